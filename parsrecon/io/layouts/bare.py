"""Arrays that say neither their axes nor their domain. What content cannot settle is refused."""

from dataclasses import replace

import numpy as np

from parsrecon.data.geometry import Geometry
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack, from_the_middle
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import Axes, ReadOptions, arrange, frame_count
from parsrecon.io.arrays.checks import guarded
from parsrecon.io.arrays.stored import StoredArray
from parsrecon.operators.fourier import centre, ifft2c


def bare_scan(
    array: StoredArray, layout: str, options: ReadOptions, axes: Axes | None = None
) -> Scan:
    """The scan in `array`. `axes` are the format's own, if it has any."""
    stated = options.axes or axes
    axes = stated or _likely_axes(array.shape)
    stack = arrange(array, axes)
    sample = _sample(stack)
    domain = options.domain or find_domain(sample)
    has_third_axis = len(stack) > 1
    if not stated and has_third_axis and domain == "kspace":
        raise InputError(
            f"its k-space of shape {array.shape} may be of coils or of slices; add "
            f"--axes {','.join(axes).replace('slice', 'coil')} or --axes {','.join(axes)}"
        )
    scan = Scan.of_images(stack) if domain == "image" else _kspace_scan(stack, sample)
    geometry = Geometry(frames=frame_count(array, axes))
    scan = replace(scan, layout=layout, axes=axes, geometry=geometry)
    if not options.domain and np.iscomplexobj(sample):
        scan = scan.noting(f"read as {domain}, going by its content; --domain overrides")
    if not stated and has_third_axis:
        scan = scan.noting(f"read with axes {','.join(axes)}; --axes overrides")
    return scan


def _likely_axes(shape: tuple[int, ...]) -> Axes:
    long = [at for at, size in enumerate(shape) if size > 1]
    sizes = [shape[at] for at in long]
    if len(long) < 2:
        raise InputError(f"an array of shape {shape} is no image")
    if len(long) > 3 or (len(long) == 3 and sizes[-1] == 2):
        example = ["time"] * 8 + ["slice", "coil"][: len(shape) - 2 - (shape[-1] == 2)]
        example += ["row", "column"] + ["complex"] * (shape[-1] == 2)
        raise InputError(
            f"an array of shape {shape} does not say what its axes are; name them, as in "
            f"--axes {','.join(example[-len(shape) :])}"
        )
    names = ["row", "column"]
    if len(long) == 3:
        # Slices are usually the odd size out, or else the fewest.
        last = sizes[1] != sizes[2] and (sizes[0] == sizes[1] or sizes[2] < sizes[0])
        names.insert(2 if last else 0, "slice")
    return tuple(names[long.index(at)] if at in long else "time" for at in range(len(shape)))


def _sample(stack: Stack) -> np.ndarray:
    """The slice nearest the middle that is not blank."""
    for index in from_the_middle(len(stack)):
        if (values := guarded(stack)[index]).any():
            break
    return values


def _middle_share(values: np.ndarray, fraction: float) -> float:
    """The share of the energy in the middle `fraction` of both axes."""
    energy = np.sum(np.abs(values.astype(np.complex128)) ** 2, 0)
    rows, columns = (np.abs(np.arange(n) - n // 2) <= fraction * n / 2 for n in energy.shape)
    return float(energy[rows][:, columns].sum() / (energy.sum() or 1))


def find_domain(values: np.ndarray) -> str:
    """Whether a (coil, row, column) slice is k-space, whose energy crowds about one point."""
    if not np.iscomplexobj(values):
        return "image"
    here, transformed = (
        max(_middle_share(part, 1 / 6), _middle_share(centre(part), 1 / 6))
        for part in (values, ifft2c(values))
    )
    if here > 0.25 and here > 1.5 * transformed:
        return "kspace"
    if transformed > 0.25 and transformed > 1.5 * here:
        return "image"
    raise InputError(
        "its content could be k-space or an image; add --domain kspace or --domain image"
    )


def with_image_centred(kspace: np.ndarray) -> np.ndarray:
    """Centred k-space whose image was transformed without a shift, made to follow `ifft2c`."""
    down, across = (
        np.exp(2j * np.pi * (np.arange(n) - n // 2) * (n // 2) / n) for n in kspace.shape[-2:]
    )
    return kspace * np.outer(down, across).astype(np.complex64)


def _kspace_scan(stack: Stack, sample: np.ndarray) -> Scan:
    """Undo the two shifts that people most often leave out."""
    stack, notes = stack.map(lambda kspace: kspace.astype(np.complex64, copy=False)), []
    if _middle_share(centre(sample), 1 / 6) > max(0.25, 4 * _middle_share(sample, 1 / 6)):
        stack, sample = stack.map(centre), centre(sample)
        notes.append("its zero frequency was in the corner, and was moved to the centre")
    image = ifft2c(sample)
    if _middle_share(centre(image), 1 / 2) > 4 * _middle_share(image, 1 / 2):
        stack = stack.map(with_image_centred)
        notes.append("its image was split over the corners, and was moved to the centre")
    return Scan(stack, notes=tuple(notes))
