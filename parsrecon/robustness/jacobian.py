"""A reconstructor's derivative at one slice: its largest singular values, and a check of it."""

from dataclasses import dataclass

import numpy as np

from parsrecon.errors import InputError
from parsrecon.robustness.probe import Distance, Probe, length, unit

_FLOAT64_STEP = 1e-7
_FLOAT32_STEPS = (3e-4, 3e-3, 3e-5)
_TOLERANCE = 0.03


@dataclass(frozen=True)
class LocalSpectrum:
    singular_values: list[float]
    """Largest first. Each is measured from below, and nears the true one with more steps."""
    pattern: np.ndarray
    """The most amplified change of k-space, (coil, row, column), of norm 1."""
    response: np.ndarray
    """What it does to the image."""


def _push(probe: Probe, direction: np.ndarray, budget: float) -> np.ndarray:
    """J v, by a finite difference. It uses no gradient."""
    step = budget * probe.size
    return probe.change(step * direction) / step


def _pull(probe: Probe, image: np.ndarray) -> np.ndarray:
    """J* w, by the method's own gradient."""
    distance = Distance(probe.clean.image - probe.size * image, np.ones(image.shape))
    return probe.ascent(np.zeros_like(probe.measured.kspace), probe.size, distance)[1].astype(
        complex
    )


def local_spectrum(
    probe: Probe, start: np.ndarray, steps: int = 8, count: int = 3
) -> LocalSpectrum:
    """The Jacobian's singular values within the Krylov space of `start` (Lanczos's method)."""
    budget = _FLOAT32_STEPS[0] if probe.method.is_single_precision else _FLOAT64_STEP
    basis, images = [unit(probe.packed(start).astype(complex))], list[np.ndarray]()
    while True:
        images.append(_push(probe, probe.unpacked(basis[-1]), budget))
        if len(images) == steps:
            break
        following = unit(probe.packed(_pull(probe, images[-1])))
        for earlier in 2 * basis:
            following = following - np.vdot(earlier, following).real * earlier
        if length(following) < 1e-4:
            break
        basis.append(unit(following))
    # The method is not complex-differentiable, so real and imaginary parts are separate unknowns.
    matrix = np.array([np.concatenate([image.real, image.imag], None) for image in images])
    blends = np.linalg.svd(matrix, full_matrices=False)[0].T[:count]
    patterns = np.tensordot(blends, np.array(basis), 1)
    # Measured again: at a kink the responses do not add up, and their sum would overstate the gain.
    responses = [_push(probe, probe.unpacked(each), budget) for each in patterns]
    values = [length(response) for response in responses]
    first = int(np.argmax(values))
    pattern = probe.unpacked(patterns[first])[0].astype(np.complex64)
    return LocalSpectrum(sorted(values, reverse=True), pattern, responses[first][0])


def check_gradient(probe: Probe, rng: np.random.Generator) -> None:
    """Refuse a method whose gradient disagrees with finite differences: it would pass as robust."""
    probe = probe.with_fixed_maps()
    probe.check_repeatable(budget=1e-3)
    direction = unit(probe.noise(1, rng))
    for _ in range(2):
        for budget in _FLOAT32_STEPS:
            image = (_push(probe, direction, budget) - _push(probe, -direction, budget)) / 2
            pulled = _pull(probe, image)
            ratio = np.vdot(direction, pulled).real / (length(image) ** 2 or 1)
            if abs(ratio - 1) < _TOLERANCE:
                break
        else:
            fault = f"{ratio:.2f} times what finite differences show" if ratio else "missing"
            raise InputError(
                f"the gradient of {probe.method} is {fault}, so an attack would miss; "
                "remove any detach, stop_gradient or NumPy step"
            )
        direction = unit(pulled)
