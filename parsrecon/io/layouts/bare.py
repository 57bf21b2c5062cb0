"""Arrays that say neither their axes nor their domain. What content cannot settle is refused."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from parsrecon.data.geometry import Geometry
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack, from_the_middle
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import Axes, ReadOptions, arrange, frame_count
from parsrecon.io.arrays.checks import guarded
from parsrecon.io.arrays.stored import StoredArray
from parsrecon.io.layouts import guesses
from parsrecon.operators.fourier import centre, ifft2c

_MOVED = "and was moved to the centre; --no-recentre overrides"


def bare_scan(
    array: StoredArray, layout: str, options: ReadOptions, axes: Axes | None = None
) -> Scan:
    """The scan in `array`. `axes` are the format's own, if it has any."""
    stated = options.axes or axes
    axes = stated or _likely_axes(array.shape)
    stack = arrange(array, axes)
    domain, notes = judge_domain(stack, options)
    if not stated and len(stack) > 1:
        if domain == "kspace":
            raise InputError(
                f"its k-space of shape {array.shape} may be of coils or of slices; add "
                f"--axes {','.join(axes).replace('slice', 'coil')} or --axes {','.join(axes)}"
            )
        notes.append(f"read with axes {','.join(axes)}; --axes overrides")
    scan = Scan.of_images(stack) if domain == "image" else _kspace_scan(stack, options)
    geometry = Geometry(frames=frame_count(array, axes))
    return replace(scan, layout=layout, axes=axes, geometry=geometry, notes=(*notes, *scan.notes))


def judge_domain(stack: Stack, options: ReadOptions) -> tuple[str, list[str]]:
    """The domain, and a note if it was a guess."""
    if options.domain:
        return options.domain, []
    sample = _sample(stack)[1]
    if guesses.are_readouts(sample):
        raise InputError(
            "it looks like non-Cartesian readouts; give their --trajectory, or else --domain"
        )
    domain = guesses.find_domain(sample)
    note = f"read as {domain}, going by its content; --domain overrides"
    return domain, [note] * np.iscomplexobj(sample)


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
    names = with_third_axis(sizes, "slice") if len(long) == 3 else ("row", "column")
    return tuple(names[long.index(at)] if at in long else "time" for at in range(len(shape)))


def with_third_axis(sizes: Sequence[int], name: str) -> Axes:
    """Slices and coils are usually the odd size out, or else the fewest."""
    is_last = sizes[1] != sizes[2] and (sizes[0] == sizes[1] or sizes[2] < sizes[0])
    return ("row", "column", name) if is_last else (name, "row", "column")


def _sample(stack: Stack) -> tuple[int, np.ndarray]:
    """The slice nearest the middle that is not blank. One with NaN is refused only when used."""
    for index in from_the_middle(len(stack)):
        if np.isfinite(values := stack[index]).all() and values.any():
            return index, values
    return index, guarded(stack)[index]


def shifted_image(kspace: np.ndarray, shifts: tuple[int, ...]) -> np.ndarray:
    """Centred k-space whose image is rolled by so many rows and columns."""
    down, across = (
        np.exp(-2j * np.pi * (np.arange(size) - size // 2) * shift / size)
        for size, shift in zip(kspace.shape[-2:], shifts, strict=True)
    )
    return kspace * np.outer(down, across).astype(np.complex64)


def with_image_centred(kspace: np.ndarray) -> np.ndarray:
    """Centred k-space whose image was transformed without a shift, made to follow `ifft2c`."""
    return shifted_image(kspace, tuple(-(size // 2) for size in kspace.shape[-2:]))


def _kspace_scan(stack: Stack, options: ReadOptions) -> Scan:
    """Undo the two shifts that people most often leave out."""
    stack, notes = stack.map(lambda kspace: kspace.astype(np.complex64, copy=False)), []
    index, sample = _sample(stack)
    if (spikes := guesses.find_spikes(sample)).any():
        row, column = np.argwhere(spikes)[0]
        notes.append(
            f"slice {index} has a spike at row {row}, column {column}, which will stripe its image"
        )
    sample = sample * ~spikes
    if options.recentre and guesses.has_zero_frequency_in_corner(sample):
        stack, sample = stack.map(centre), centre(sample)
        notes.append(f"its zero frequency was in the corner, {_MOVED}")
    if options.recentre and guesses.is_split_over_corners(ifft2c(sample)):
        stack = stack.map(with_image_centred)
        notes.append(f"its image was split over the corners, {_MOVED}")
    return Scan(stack, notes=tuple(notes))
