"""The way in: a table of readouts to a scan."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from parsrecon.data.scan import Scan
from parsrecon.errors import InputError, NotAScanError
from parsrecon.io.readouts.calibration import Parts, calibration_parts, reference_grid
from parsrecon.io.readouts.grid import Grid, centred_on_echo, stated_grid
from parsrecon.io.readouts.images import Images, by_image, gather_images
from parsrecon.io.readouts.parts import SeveralScansError
from parsrecon.io.readouts.slicing import Slicing
from parsrecon.io.readouts.table import Encoding, Loader, Role, is_image, kept_samples

_NOISE_READOUTS = 512


def sort_readouts(
    table: np.ndarray, load: Loader, encoding_of: Callable[[int], Encoding], recentre: bool = True
) -> Scan:
    """The scan in `table`, which holds rows of `READOUT`. Samples are loaded as slices are used.

    `recentre` lets the echo overrule a stated centre of k-space that is far from it.
    """
    image = image_readouts(table)
    encoding, coils = encoding_of(int(image["encoding"][0])), int(image["coils"][0])
    image, references = _with_embedded(image, table[table["role"] == Role.CALIBRATION], encoding)
    images = gather_images(image, encoding)
    groups, notes = list(images.readouts.values()), images.notes

    grid = stated_grid(encoding, image)
    grid.check(image)
    slicing = Slicing(grid, encoding, _slice_axis(grid, images))
    slicing.check_size(len(groups), coils)
    if recentre:
        middle = list(images.readouts)[len(groups) // images.frames // 2]
        grid, moves = centred_on_echo(grid, image[image["slice"] == middle[-1]], load)
        slicing, notes = Slicing(grid, encoding, slicing.axis), notes + moves

    calibration = None
    if coils > 1:
        placed, left_out = _placed(references, grid, image, encoding_of)
        calibration, sums = calibration_parts(images.readouts, grid, placed, encoding)
        notes += left_out + sums
    geometry, unplaced = slicing.geometry(np.array([group[0] for group in groups]), images.frames)
    scan = Scan(
        slicing.stack([[(grid, group)] for group in groups], coils, load),
        calibration=slicing.stack(calibration, coils, load) if calibration else None,
        noise=noise_scan(table, coils, load),
        unacquired=slicing.unacquired(image),
        crop=slicing.crop,
        geometry=geometry,
        axes=("time", "slice", "coil", "row", "column"),
        notes=(*notes, *unplaced),
    )
    # The counters give the masks without a pass over the samples, unless zeros stand in for some.
    masks = slicing.masks(groups)
    if np.array_equal(scan.typical_mask, masks[len(scan) // 2]):
        return replace(scan, masks=masks, unacquired=~scan.acquired)
    return replace(scan, masks=masks) if _has_true_zeros(groups[len(groups) // 2], load) else scan


def require_images(table: np.ndarray) -> None:
    if not is_image(table).any():
        raise NotAScanError("it has no image readouts, so it may be a noise or reference scan")


def image_readouts(table: np.ndarray) -> np.ndarray:
    """They all have one encoding, and one number of coils."""
    require_images(table)
    image = table[is_image(table)]
    if np.ptp(image["encoding"]):
        raise SeveralScansError("its images have several encodings", "encoding")
    if np.ptp(image["coils"]):
        raise InputError("its image readouts differ in their number of coils; split the file")
    return image


def _has_true_zeros(readouts: np.ndarray, load: Loader) -> bool:
    """Whether zeros lie between the samples of a readout, as in a simulated phantom's k-space."""
    places = (np.flatnonzero(values.any(0)) for values in load(readouts))
    has_gaps = [np.ptp(each) >= len(each) for each in places if len(each)]
    return bool(np.mean(has_gaps) > 0.9)


def _with_embedded(
    image: np.ndarray, references: np.ndarray, encoding: Encoding
) -> tuple[np.ndarray, np.ndarray]:
    """The image's readouts with any calibration lines of the same scan, and the other lines."""
    if not encoding.is_calibration_embedded:
        return image, references
    is_alike = (references["encoding"] == image["encoding"][0]) & (
        references["coils"] == image["coils"][0]
    )
    joined, apart, keys = [image], [references[~is_alike]], by_image(image).keys()
    for key, group in by_image(references[is_alike]).items():
        (joined if key in keys else apart).append(group)
    return np.concatenate(joined), np.concatenate(apart)


def _slice_axis(grid: Grid, images: Images) -> int:
    """The readout is never undersampled, so a 3-D scan is sliced there, unless slabs must join."""
    if grid.shape[2] == 1:
        return 2
    if len(images.readouts) == images.frames:
        return 0
    for image in images.readouts.values():
        sampled = grid.mask(image)
        partitions = np.unique(image["steps"][:, 1])
        if sampled.sum() < sampled.any(1).sum() * (np.ptp(partitions) + 1):
            raise SeveralScansError("its slabs have undersampled partitions", "slice")
    return 2


def _placed(
    references: np.ndarray, grid: Grid, image: np.ndarray, encoding_of: Callable[[int], Encoding]
) -> tuple[Parts, list[str]]:
    """Reference lines that do not fit are left out, as maps may be given or not be needed."""
    parts, notes, encoding = [], [], encoding_of(int(image["encoding"][0]))
    for number in np.unique(references["encoding"]).tolist():
        lines = references[references["encoding"] == number]
        try:
            parts.append((reference_grid(lines, encoding_of(number), grid, encoding, image), lines))
        except InputError as error:
            notes.append(f"{len(lines)} calibration lines are left out: {error}")
    return parts, notes


def noise_scan(table: np.ndarray, coils: int, load: Loader) -> np.ndarray | None:
    readouts = table[(table["role"] == Role.NOISE) & (table["coils"] == coils)][:_NOISE_READOUTS]
    if not len(readouts):
        return None
    noise = np.concatenate(list(map(kept_samples, readouts, load(readouts), strict=True)), 1)
    if not np.isfinite(noise).all():
        raise InputError("its noise scan holds NaN or infinity; convert it again")
    return noise
