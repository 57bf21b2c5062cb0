"""What the values of an array show, where its file does not say."""

import numpy as np

from parsrecon.calibration.block import calibration_block
from parsrecon.errors import InputError
from parsrecon.operators.fourier import centre, ifft2c, uncentre

# K-space has most of its energy in this share of each axis.
_MIDDLE = 1 / 6
_MOST_SPIKES, _SPIKE_CONTRAST = 16, 30


def _energy(values: np.ndarray) -> np.ndarray:
    return np.sum(np.abs(values.astype(np.complex128)) ** 2, 0)


def _middle(shape: tuple[int, ...], fraction: float) -> np.ndarray:
    rows, columns = (np.abs(np.arange(n) - n // 2) <= fraction * n / 2 for n in shape)
    return np.outer(rows, columns)


def _middle_share(values: np.ndarray, fraction: float) -> float:
    """The share of the energy in the middle `fraction` of both axes."""
    energy = _energy(values)
    return float(energy[_middle(energy.shape, fraction)].sum() / (energy.sum() or 1))


def find_spikes(kspace: np.ndarray) -> np.ndarray:
    """The lone points of (coil, row, column) values, away from any centre, that rival its peak."""
    size = np.sqrt(_energy(kspace))
    is_central = _middle(size.shape, _MIDDLE) | uncentre(_middle(size.shape, _MIDDLE))
    spikes = ~is_central & (size > size[is_central].max() / 2)
    if spikes.sum() > _MOST_SPIKES or not size[is_central].any():
        return np.zeros_like(spikes)
    for row, column in np.argwhere(spikes):
        around = size[max(row - 3, 0) : row + 4, max(column - 3, 0) : column + 4]
        spikes[row, column] = size[row, column] > _SPIKE_CONTRAST * np.median(around[around > 0])
    return spikes


def find_domain(values: np.ndarray) -> str:
    """Whether a (coil, row, column) slice is k-space, whose energy crowds about one point."""
    if not np.iscomplexobj(values):
        return "image"
    values = values * ~find_spikes(values)
    here, transformed = (
        max(_middle_share(part, _MIDDLE), _middle_share(centre(part), _MIDDLE))
        for part in (values, ifft2c(values))
    )
    if here > 0.25 and here > 1.5 * transformed:
        return "kspace"
    if transformed > 0.25 and transformed > 1.5 * here:
        return "image"
    raise InputError(
        "its content could be k-space or an image; add --domain kspace or --domain image"
    )


def has_zero_frequency_in_corner(kspace: np.ndarray) -> bool:
    return _middle_share(centre(kspace), _MIDDLE) > max(0.25, 4 * _middle_share(kspace, _MIDDLE))


def is_split_over_corners(image: np.ndarray) -> bool:
    """An object that merely lies in one corner, or along one edge, is not."""
    if _middle_share(centre(image), 1 / 2) <= 4 * _middle_share(image, 1 / 2):
        return False
    energy = _energy(image)
    halves = np.array_split(energy, 2)
    corners = [part.sum() for half in halves for part in np.array_split(half, 2, axis=1)]
    return bool(min(corners) > 0.01 * energy.sum())


def are_coils(kspace: np.ndarray) -> bool:
    """Whether (plane, row, column) k-space shows one object under different smooth weights.

    Such weights explain over 80% of the difference between real coils' images, and under 60% of
    that between slices.
    """
    block = calibration_block(np.asarray(kspace.any(0)))
    if min(block.shape) < 12:
        return False
    values = block.of(kspace).astype(np.complex128)
    # An object with no detail could be smooth weights itself.
    if _middle_share(values, 1 / 3) > 0.998:
        return False
    window = np.sqrt(np.outer(*(np.hanning(size + 2)[1:-1] for size in block.shape)))
    images = np.abs(ifft2c(values * window)).reshape(len(values), -1).T
    down, across = np.meshgrid(*(np.linspace(-1, 1, n) for n in block.shape), indexing="ij")
    weights = np.polynomial.legendre.legvander2d(down.ravel(), across.ravel(), [4, 4])
    weighted = weights * np.linalg.norm(images, axis=1, keepdims=True)
    difference, unexplained = (
        np.linalg.norm(images - basis @ np.linalg.lstsq(basis, images)[0])
        for basis in (weighted[:, :1], weighted)
    )
    return bool(difference > 0.1 * np.linalg.norm(images) and unexplained < 0.23 * difference)


def are_readouts(values: np.ndarray) -> bool:
    """Every spoke or spiral arm meets the centre, so all peak about as high, at one sample."""
    sizes = np.abs(values).sum(0)
    if not np.iscomplexobj(values) or sizes.max() <= 10 * np.median(sizes):
        return False
    return any(
        len(rows) > 1
        and rows.max(1).min() > 0.5 * rows.max()
        and np.ptp(rows.argmax(1)) < 0.1 * rows.shape[1]
        for rows in (sizes, sizes.T)
    )
