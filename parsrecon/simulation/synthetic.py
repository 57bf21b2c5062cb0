"""Simulated parts of a measurement: phase, coils, noise and phantoms."""

import math

import numpy as np

Extent = tuple[float, ...]
"""The share of a whole image's height and width that a patch covers."""


def _grid(shape: tuple[int, ...], extent: Extent = (1, 1)) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = (
        np.linspace(-half, half, size, dtype=np.float32)
        for size, half in zip(shape, extent, strict=True)
    )
    return rows[:, None], columns[None, :]


def smooth_field(
    shape: tuple[int, ...], rng: np.random.Generator, extent: Extent = (1, 1)
) -> np.ndarray:
    """A random quadratic surface that varies by about 1 across the image."""
    y, x = _grid(shape, extent)
    a, b, c, d, e = rng.standard_normal(5).tolist()
    return a * x + b * y + (c * x * x + d * x * y + e * y * y) / 2


def smooth_phase(
    shape: tuple[int, ...], rng: np.random.Generator, strength: float = 1.0, extent: Extent = (1, 1)
) -> np.ndarray:
    """Complex numbers of modulus 1 whose angle varies smoothly, as a scanner's phase does."""
    angle = rng.uniform(0, 2 * np.pi) + strength * smooth_field(shape, rng, extent)
    return (np.cos(angle) + 1j * np.sin(angle)).astype(np.complex64)


def coil_maps(coils: int, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """The sensitivities of a ring of surface coils, (coil, row, column), with Σ|S|² = 1."""
    y, x = _grid(shape)
    angles = 2 * np.pi * (np.arange(coils) + rng.uniform(-0.3, 0.3, coils) + rng.random()) / coils
    ring, falloff = rng.uniform(1.0, 1.6), rng.uniform(0.5, 1.3)
    maps = np.stack(
        [
            ((y - ring * np.sin(at)) ** 2 + (x - ring * np.cos(at)) ** 2 + 0.1) ** -falloff
            * smooth_phase(shape, rng, 0.6)
            for at in angles
        ]
    )
    return (maps / np.linalg.norm(maps, axis=0)).astype(np.complex64)


def loop_coils(coils: int, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """The fields of overlapping loops, (coil, row, column), which are strongest near the edge.

    Each loop is two long wires with opposite currents, so its phase turns as a real coil's does.
    The loops make a ring, or two pads as on a chest.
    """
    y, x = _grid(shape)
    centres = 2 * np.pi * (np.arange(coils) + rng.uniform(-0.2, 0.2, coils)) / coils
    if rng.random() < 0.3:
        centres -= 0.3 * np.sin(2 * centres)
    centres += rng.uniform(0, 2 * np.pi)
    half, radius = rng.uniform(0.8, 1.5) * np.pi / max(coils, 6), rng.uniform(0.95, 1.3)

    def wire(angle: float, distance: float) -> np.ndarray:
        across, down = x - radius * math.cos(angle), y - radius * math.sin(angle)
        return (across - 1j * down) / (across**2 + down**2 + distance**2)

    loops = zip(centres.tolist(), rng.uniform(0.15, 0.5, coils).tolist(), strict=True)
    return np.stack(
        [
            (wire(at - half, distance) - wire(at + half, distance)) * smooth_phase(shape, rng, 0.4)
            for at, distance in loops
        ]
    )


def complex_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """White Gaussian noise of variance 1."""
    pairs = rng.standard_normal((*shape, 2), np.float32) * np.float32(np.sqrt(0.5))
    return pairs.view(np.complex64)[..., 0]


def ripples(shape: tuple[int, ...], rng: np.random.Generator, frequency: float) -> np.ndarray:
    """A complex random field of variance 1, with waves of about `frequency` cycles a pixel."""
    down, across = (np.fft.fftfreq(size) for size in shape)
    spectrum = np.exp(-(down[:, None] ** 2 + across**2) / (2 * frequency**2))
    return np.fft.ifft2(
        spectrum / np.linalg.norm(spectrum) * complex_noise(shape, rng), norm="forward"
    )


def relative_noise(
    kspace: np.ndarray, mask: np.ndarray, level: float, rng: np.random.Generator
) -> np.ndarray:
    """Noise on the sampled points, with ‖noise‖ = level · ‖kspace‖."""
    noise = complex_noise(kspace.shape, rng) * mask
    size = np.linalg.norm(kspace.astype(np.complex128))
    return (noise * (level * size / np.linalg.norm(noise))).astype(kspace.dtype)


def phantom(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """A random head-like image of shaded ellipses, with values from 0 to 1."""
    y, x = _grid(shape)

    def ellipse(centre: np.ndarray, axes: np.ndarray, angle: float) -> np.ndarray:
        across, down = x - centre[0], y - centre[1]
        u = across * np.cos(angle) + down * np.sin(angle)
        v = down * np.cos(angle) - across * np.sin(angle)
        return (u / axes[0]) ** 2 + (v / axes[1]) ** 2 <= 1

    outline, tilt = rng.uniform(0.6, 0.92, 2), rng.uniform(0, np.pi)
    inside = ellipse(np.zeros(2), 0.92 * outline, tilt)
    image = np.where(inside, 0.35, 0.9 * ellipse(np.zeros(2), outline, tilt))
    for size in rng.uniform(0.15, 0.65, 30) ** 2:
        part = ellipse(rng.uniform(-0.6, 0.6, 2), size * rng.uniform(0.3, 1, 2), rng.uniform(0, 4))
        image += (part & inside) * rng.uniform(-0.2, 0.25) * (1 + 0.4 * smooth_field(shape, rng))
    return np.clip(image, 0, 1).astype(np.float32)
