"""PNG and TIFF."""

import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence, PngImagePlugin

from parsrecon.data.limits import check_bytes, check_scan_shape
from parsrecon.errors import NotAScanError
from parsrecon.io.atomic import replacing
from parsrecon.io.provenance import RECORD_NAME, Record, decode_record


def load_picture(path: Path) -> np.ndarray:
    """(page, row, column), at the file's own bit depth."""
    # Decoding alone does not check a PNG's sums.
    with Image.open(path) as picture:
        picture.verify()
    with Image.open(path) as picture:
        shape = (getattr(picture, "n_frames", 1), 1, picture.height, picture.width)
        check_scan_shape(shape)
        check_bytes(shape, 4)
        return np.stack([_grey(page) for page in ImageSequence.Iterator(picture)])


def _grey(page: Image.Image) -> np.ndarray:
    if page.mode != "P" and len(page.getbands()) == 1:
        return np.asarray(page, np.float32)
    colours = np.asarray(page.convert("RGB"), np.float32)
    if np.ptp(colours, axis=-1).max() > 8:
        raise NotAScanError("it is a colour picture, not MR intensities; save it in greyscale")
    return colours.mean(-1)


def picture_record(path: Path) -> Record:
    with Image.open(path) as picture:
        return decode_record(picture.info.get(RECORD_NAME))


def write_png(path: Path, images: np.ndarray, record: str) -> None:
    """(slice, row, column) magnitudes side by side, in 8 bits with the peak as white."""
    count, rows, columns = images.shape
    across = math.ceil(math.sqrt(count))
    tiles = np.zeros((math.ceil(count / across) * across, rows, columns), np.uint8)
    tiles[:count] = np.rint(images / (images.max() or 1) * 255)
    sheet = tiles.reshape(-1, across, rows, columns).swapaxes(1, 2).reshape(-1, across * columns)
    text = PngImagePlugin.PngInfo()
    text.add_text(RECORD_NAME, record)
    with replacing(path) as partial:
        Image.fromarray(sheet).save(partial, "PNG", pnginfo=text)
