"""PNG and TIFF."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence, PngImagePlugin

from parsrecon.data.limits import check_bytes, check_scan_shape
from parsrecon.data.scan import Scan
from parsrecon.data.view import FOR_VIEWING, View
from parsrecon.errors import NotAScanError
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.arrays.stored import Arrays, StoredArray
from parsrecon.io.atomic import replacing
from parsrecon.io.faults import decoding
from parsrecon.io.formats.driver import Driver, Planes
from parsrecon.io.provenance import (
    RECORD_NAME,
    LateRecord,
    Record,
    decode_record,
    extended,
    refuse_other_kinds,
)


class Picture(Driver):
    def read_scan(self, files: Sequence[Path], options: ReadOptions) -> Scan:
        refuse_other_kinds(record := self.read_record(files[0]))
        layout = FOR_VIEWING if record.get("for_viewing") else "picture"
        scan = Scan.of_images(_load(files[0]))
        return replace(scan, layout=layout, axes=("slice", "row", "column"))

    def read_arrays(self, path: Path) -> Arrays:
        return {"pages": StoredArray.of(_load(path))}

    def read_record(self, path: Path) -> Record:
        with decoding(), Image.open(path) as picture:
            return decode_record(picture.info.get(RECORD_NAME))

    def write_planes(self, path: Path, planes: Planes, record: LateRecord) -> None:
        images = np.abs(np.asarray(planes.stack)).astype(np.float32)
        view = View() if planes.dtype is bool else View.of(images, planes.geometry, planes.display)
        _write_png(path, images, view, record())


@decoding()
def _load(path: Path) -> np.ndarray:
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


def _write_png(path: Path, images: np.ndarray, view: View, record: str) -> None:
    """(slice, row, column) magnitudes side by side, in 8 bits."""
    shown = np.stack([_square_pixels(image, view.aspect) for image in view.turned(images)])
    count, rows, columns = shown.shape
    across = math.ceil(math.sqrt(count))
    tiles = np.zeros((math.ceil(count / across) * across, rows, columns), np.uint8)
    tiles[:count] = np.rint(view.greys(shown) * 255)
    sheet = tiles.reshape(-1, across, rows, columns).swapaxes(1, 2).reshape(-1, across * columns)
    is_kept = view.black == 0 and view.white >= images.max() and np.array_equal(shown, images)
    drawn = {"window": [view.black, view.white], "for_viewing": not is_kept}
    text = PngImagePlugin.PngInfo()
    text.add_text(RECORD_NAME, extended(record, lambda: drawn)())
    with replacing(path) as partial:
        Image.fromarray(sheet).save(partial, "PNG", pnginfo=text)


def _square_pixels(image: np.ndarray, aspect: float) -> np.ndarray:
    """The coarser axis is stretched, so that nothing is lost."""
    height, width = image.shape
    size = round(width * max(1, 1 / aspect)), round(height * max(1, aspect))
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))
