"""Searches for the perturbation of k-space that changes the image most."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from parsrecon.errors import InputError, SettingError
from parsrecon.optim.solvers import adam
from parsrecon.robustness.probe import Probe, unit

OnStep = Callable[[], None]


@dataclass(frozen=True)
class BudgetSearch:
    """Gradient ascent with momentum, on the sphere ‖δ‖ = budget · ‖y‖.

    >>> BudgetSearch(budget=0.001).steps
    60
    """

    budget: float = 0.01
    steps: int = 60

    def __post_init__(self) -> None:
        if not (1e-5 <= self.budget <= 1 and self.steps >= 1):
            raise SettingError("the budget runs from 1e-5 to 1, and a search needs a step or more")

    def find(
        self, probe: Probe, start: np.ndarray, rng: np.random.Generator, on_step: OnStep
    ) -> np.ndarray:
        radius = self.budget * probe.size
        point = unit(probe.packed(start))
        best, best_distance, velocity = point, -1.0, np.zeros_like(point)
        for step in range(self.steps):
            distance, gradient = probe.ascent(probe.unpacked(radius * point), radius)
            gradient = probe.packed(gradient)
            if distance > best_distance:
                best, best_distance = point, distance
            tangent = gradient - np.vdot(point, gradient).real * point
            velocity = 0.6 * velocity + unit(tangent)
            # Long early strides climb out of poor local peaks.
            stride = 0.6 * (1 - step / self.steps) + 0.02
            point = unit(point + stride * unit(velocity))
            on_step()
        return probe.unpacked(radius * best)


def budget_searches(
    budgets: Iterable[float] = (BudgetSearch.budget,), steps: int = BudgetSearch.steps
) -> list[BudgetSearch]:
    """Smallest first, so that each can start from the one before."""
    return [BudgetSearch(budget, steps) for budget in sorted(set(budgets))]


@dataclass(frozen=True)
class ThesisSearch:
    """Algorithm 4.1 of Lohne (2019): ascent on ½‖F(y + Ar) - F(y)‖² - ½ penalty ‖r‖².

    r is a real image. The settings are for a reconstruction with a peak of 1.
    """

    steps: int = 50
    optimizer: str = "adam"
    step_size: float = 1e-3
    penalty: float = 1.0
    start_size: float = 1e-5
    momentum: float = 0.9
    """The heavy ball's γ, or the decay of Adam's mean."""
    variance_decay: float = 0.999

    def __post_init__(self) -> None:
        if self.optimizer not in ("adam", "momentum"):
            raise SettingError("the optimizer is adam or momentum")
        if not (
            self.steps >= 1 and self.step_size > 0 and self.start_size > 0 and self.penalty >= 0
        ):
            raise SettingError(
                "the steps, step size and start size must be positive, and λ not negative"
            )
        if not (0 <= self.momentum < 1 and 0 <= self.variance_decay < 1):
            raise SettingError("the momentum and the variance decay run from 0 to below 1")

    def find(
        self, probe: Probe, start: np.ndarray, rng: np.random.Generator, on_step: OnStep
    ) -> np.ndarray:
        (kspace, acquisition), sampled = probe.measured, probe.measured.sampled
        peak = float(np.abs(probe.clean.image).max())
        if not acquisition.sensitivities and kspace.shape[1] > 1:
            raise InputError(
                "the thesis's attack needs coil maps, and this method has none; drop --algorithm"
            )

        def kspace_of(change: np.ndarray) -> np.ndarray:
            return peak * acquisition.forward(change + 0j) * sampled

        change = rng.uniform(0, self.start_size, acquisition.adjoint(kspace).shape)
        mean, variance = np.zeros_like(change), np.zeros_like(change)
        for step in range(1, self.steps + 1):
            _, pull = probe.ascent(kspace_of(change), peak)
            gradient = acquisition.adjoint(pull).real - self.penalty * change
            if self.optimizer == "momentum":
                mean = self.momentum * mean + self.step_size * gradient
                change = change + mean
            else:
                decays = (self.momentum, self.variance_decay)
                direction, (mean, variance) = adam(gradient, (mean, variance), step, decays)
                change = change + self.step_size * direction
            on_step()
        return kspace_of(change)
