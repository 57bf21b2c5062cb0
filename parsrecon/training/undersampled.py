"""An undersampled slice, and which of its samples may be held out from a network."""

from dataclasses import replace

import numpy as np

from parsrecon.calibration.block import calibration_block
from parsrecon.data.measurement import Measurement, calibrate, can_calibrate, measure
from parsrecon.data.preparation import compress
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.fourier import crop, fft2c, ifft2c
from parsrecon.training.patches import central
from parsrecon.training.slices import COILS

_RESERVED_SHARE = 0.1
_FEWEST_SPARE = 3
"""One each to validate on, to hold out in training, and to give to the network."""


def trained_sides(scan: Scan) -> tuple[int, ...]:
    """The sides that shape its examples. Refuses a scan that cannot be self-supervised."""
    middle = len(scan) // 2
    if scan.coils > 1 and scan.read(middle)[1].any() and not can_calibrate(scan, middle):
        raise InputError("it is undersampled, with no coil maps and no calibration region")
    measured = scan.typical_mask if scan.is_cartesian else scan.read(middle)[1]
    if spare_samples(scan, measured).sum() < _FEWEST_SPARE:
        raise InputError("it is undersampled, with too few samples to hold any out")
    if not scan.is_cartesian:
        return ()
    axis = line_axis(scan, measured)
    return scan.grid if axis is None else (scan.grid[1 - axis],)


def line_axis(scan: Scan, measured: np.ndarray) -> int | None:
    """The axis along which the samples form whole lines or readouts, if they do."""
    if not scan.is_cartesian:
        return 1
    for axis in (0, 1):
        if np.array_equal(measured, measured.any(axis, keepdims=True) & scan.acquired):
            return axis
    return None


def spare_samples(scan: Scan, measured: np.ndarray) -> np.ndarray:
    """The lines, readouts or points that may be held out, in a shape that broadcasts to the mask.

    A scanner skips whole lines, so a network should learn to fill in whole lines. The calibration
    block stays, since the coil maps come from it.
    """
    axis, block = line_axis(scan, measured), np.zeros_like(measured)
    if scan.is_cartesian:
        calibration_block(measured).of(block)[:] = True
    if axis is None:
        return measured & ~block
    return measured.any(axis, keepdims=True) & ~block.any(axis, keepdims=True)


def some_of(spare: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """That share of the `spare` samples, and at least one."""
    places, chosen = np.flatnonzero(spare), np.zeros_like(spare)
    chosen.flat[rng.choice(places, max(1, round(share * len(places))), replace=False)] = True
    return chosen


def reserved_samples(scan: Scan) -> np.ndarray:
    """Those that validation scores a prepared slice on. They are the same all run."""
    measured = scan.read(0)[1]
    spare = spare_samples(scan, measured)
    return measured & some_of(spare, _RESERVED_SHARE, np.random.default_rng(0))


def parted(scan: Scan, given: np.ndarray, held_out: np.ndarray) -> tuple[Measurement, Measurement]:
    """A prepared slice's `given` samples with its maps, and its `held_out` ones with none."""

    def only(mask: np.ndarray) -> Measurement:
        sampling = scan.sampling(mask, 0)
        return Measurement(sampling.weigh(scan.kspace[0][None] * mask), Acquisition(sampling))

    (kspace, acquisition), coils = only(given), measure(scan, 0).acquisition.sensitivities
    return Measurement(kspace, acquisition.with_sensitivities(coils)), only(held_out)


def with_overlap(scan: Scan, rng: np.random.Generator) -> Scan:
    """A prepared slice plus a fainter copy, shifted across its lines, as if anatomy had folded in.

    A network that never meets folding learns to erase it. A shift is a phase ramp in k-space, so
    it needs no missing sample. A slice that could not be calibrated again is left as it is.
    """
    kspace, measured = scan.read(0)
    is_lines = scan.is_cartesian and line_axis(scan, measured) == 0
    if not (scan.coils > 1 and is_lines and calibration_block(measured).is_usable):
        return scan
    columns = scan.grid[1]
    turns = np.arange(columns) * round(columns * rng.uniform(0.35, 0.65)) / columns + rng.random()
    factor = np.complex64(1 + rng.uniform(0.2, 0.8) * np.exp(2j * np.pi * turns))
    return replace(scan, kspace=Stack.of(kspace[None] * factor), maps=None, noise_levels=None)


def prepared(scan: Scan, index: int, sizes: dict[int, int]) -> Scan | None:
    """One slice in memory, on few coils, with its maps and no reference. None if it is unusable.

    Its lines are columns, and its sides are cut to the `sizes` that it shares with other scans.
    """
    part = _in_memory(replace(scan.select(index), reference=None))
    kspace, measured = part.read(0)
    if not kspace.any() or (scan.coils > 1 and not can_calibrate(part, 0)):
        return None
    part = replace(part, masks=Stack.of(measured[None]), unacquired=None)
    if scan.is_cartesian:
        part = replace(part, unacquired=~scan.acquired)
    if scan.coils > 1:
        part = _in_memory(calibrate(_in_memory(compress(part, COILS))))
    part = _on_common_grid(part, sizes) if scan.is_cartesian else part
    return part if spare_samples(part, part.read(0)[1]).sum() >= _FEWEST_SPARE else None


def _in_memory(scan: Scan) -> Scan:
    stacks = {
        name: Stack.of(np.asarray(stack))
        for name, stack in vars(scan).items()
        if type(stack) is Stack
    }
    return replace(scan, **stacks)  # type: ignore[arg-type]


def _on_common_grid(scan: Scan, sizes: dict[int, int]) -> Scan:
    kspace, measured = scan.read(0)
    acquired, axis = scan.acquired, line_axis(scan, measured)
    maps = scan.maps[0] if scan.maps else None
    shape = [sizes.get(side, side) for side in scan.grid]
    if axis is not None:

        def upright(array: np.ndarray) -> np.ndarray:
            """With the readout down the rows, and without its oversampling."""
            array = array.swapaxes(-2, -1) if axis else array
            return crop(array, (scan.image_shape[axis], array.shape[-1]))

        kspace = fft2c(upright(ifft2c(kspace)))
        maps = maps if maps is None else upright(maps)
        measured, acquired = (
            np.broadcast_to(mask.any(axis), kspace.shape[1:]) for mask in (measured, acquired)
        )
        # Strips of it are trained on, so any number of rows will do.
        shape = [len(measured), shape[1 - axis]]
    # The noise is spread over all of k-space, and the signal is at its centre.
    kept = np.float32(np.sqrt(np.prod(shape) / np.prod(scan.grid)))
    return Scan(
        Stack.of(central(kspace, shape)[None].copy()),
        Stack.of(central(measured, shape)[None]),
        maps=None if maps is None else Stack.of(_resampled(maps, shape)[None]),
        noise_levels=scan.noise_levels and Stack.of(kept * np.asarray(scan.noise_levels)),
        unacquired=~central(acquired, shape),
    )


def _resampled(maps: np.ndarray, shape: list[int]) -> np.ndarray:
    """By linear interpolation, which cannot raise their norm."""
    for axis, size in zip((-2, -1), shape, strict=True):
        length = maps.shape[axis]
        places = ((np.arange(size) - size // 2) * length / size + length // 2).clip(0, length - 1)
        before, after = (maps.take(at(places).astype(int), axis) for at in (np.floor, np.ceil))
        share = np.float32(places % 1).reshape(-1, *[1] * (-1 - axis))
        maps = before + share * (after - before)
    return maps
