"""The certified cascade. Each stage is a ridge denoiser followed by a data step.

The denoiser is a gradient step on a `RidgePenalty`. With strengths from 0 to 2 it is
non-expansive, so only the data steps add to the gain. docs/certificate.md has the proof.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from parsrecon.backend.arrays import Array, clip, ops_for, squared_modulus, times
from parsrecon.certify.certificate import Certificate, cascade_bound
from parsrecon.certify.scaling import unit_norm
from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.errors import SettingError
from parsrecon.networks import ridge_controller
from parsrecon.networks.architecture import Architecture, Weights
from parsrecon.networks.ridge_controller import StageSettings, stage_settings
from parsrecon.networks.ridge_penalty import RidgePenalty, check_size, hold_size
from parsrecon.networks.stages import (
    DEFAULT_GAIN,
    HIGHEST_GAIN,
    LOWEST_GAIN,
    LOWEST_GAIN_OFF_GRID,
    Stages,
    data_step,
    gain_for_coils,
)
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.reduction import fill_by


@dataclass(frozen=True)
class Ridge(Architecture):
    """The architecture of the bundled model.

    >>> Ridge(max_gain=3).parseval, Ridge().parseval
    (True, False)
    """

    name: ClassVar[str] = "ridge"
    learning_rate: ClassVar[float] = 6e-3
    is_faster_compiled: ClassVar[bool] = False
    has_parseval_form: ClassVar[bool] = True
    keeps_coils: ClassVar[bool] = True
    needs_grid: ClassVar[bool] = False
    sets: ClassVar[int | None] = None

    max_gain: float | None = None
    """Sets the number of stages, and implies `parseval`. None: 4, or what several coils need."""
    width: int = 12
    """Filters in each stage, at each scale."""
    kernel_size: int = 4
    banks: int = 12
    """A stage's filters are a blend of this many stored banks."""
    hidden: int = 64
    """The controller's width."""
    scales: int = 3
    over_relaxed: bool = True
    """Data steps have a learned τ of up to 2, and the bound covers the intensity scale."""

    def __post_init__(self) -> None:
        if self.parseval is None:
            object.__setattr__(self, "parseval", self.max_gain is not None)
        if not LOWEST_GAIN <= self._limit <= HIGHEST_GAIN:
            raise SettingError(
                f"the maximum gain runs from {LOWEST_GAIN:g} to {HIGHEST_GAIN:g}, "
                f"not {self.max_gain:g}"
            )
        if not (3 <= self.kernel_size <= 9 and 1 <= self.width <= 128 and 1 <= self.scales <= 4):
            raise SettingError("ridge takes 1 to 128 filters of size 3 to 9, at 1 to 4 scales")
        if not (1 <= self.banks <= 32 and 1 <= self.hidden <= 1024):
            raise SettingError("ridge takes 1 to 32 banks and 1 to 1024 hidden units")

    @classmethod
    def from_shorthands(cls, sizes: dict[str, Any]) -> dict[str, Any]:
        sizes = dict(sizes)
        if "stages" in sizes:
            if "max_gain" in sizes or not 2 <= sizes["stages"] <= 99:
                raise SettingError("ridge takes 2 to 99 stages or a maximum gain, which sets them")
            sizes |= {"max_gain": math.sqrt(sizes.pop("stages") + 1), "over_relaxed": False}
        return sizes

    @property
    def _limit(self) -> float:
        return DEFAULT_GAIN if self.max_gain is None else self.max_gain

    def stages(self, max_gain: float | None = None) -> Stages:
        """The plan for a limit: by default, its own."""
        plan = Stages.over_relaxed if self.over_relaxed else Stages.plain
        return plan(max_gain or self._limit)

    def with_max_gain(self, max_gain: float) -> Ridge:
        return replace(self, max_gain=max_gain)

    @property
    def chooses_gain(self) -> bool:
        return self.max_gain is None

    def suited_to(self, mask: np.ndarray, coils: int) -> Ridge:
        if self.chooses_gain and coils > 1:
            return self.with_max_gain(gain_for_coils(mask, coils))
        return self

    def check_off_grid(self) -> None:
        # There the fill also makes up the measured part's size, so a tight limit darkens the image.
        if self._limit < LOWEST_GAIN_OFF_GRID:
            raise SettingError(
                f"along a trajectory, the maximum gain must be {LOWEST_GAIN_OFF_GRID:g} or more"
            )

    def dial_options(self, max_gain: float) -> dict[str, Any]:
        number, *rest = self.stages(max_gain)
        # Arrays, not Python numbers, so that a new value needs no new compilation.
        return {"stages": Stages(np.int32(number), *map(np.float32, rest))}

    @property
    def work(self) -> float:
        return self.stages().number * self.width * self.kernel_size**2 / 750

    def describe(self) -> str:
        return (
            f"{'certified' if self.parseval else 'unconstrained'} ridge cascade of "
            f"{self.stages().number} stages, {self.width} filters of "
            f"{self.kernel_size}×{self.kernel_size} each"
            + (f" at {self.scales} scales" if self.scales > 1 else "")
        )

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return ridge_controller.weight_shapes(
            self.scales, self.banks, self.width, self.kernel_size**2, self.hidden
        )

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        shapes = self.weight_shapes()
        weights = {name: np.zeros(shape) for name, shape in shapes.items()}
        for name, spread in {
            "filters.kernel": 0.03,
            "controller.place": 0.8,
            "controller.mask": 0.5,
            "controller.bias": 0.5,
            "blend.matrix": 0.5,
        }.items():
            weights[name] = spread * rng.standard_normal(shapes[name])
        weights["filters.kernel"][:: self.banks] += np.eye(self.width, self.kernel_size**2)
        # The cascade's length starts without effect, and gains one only if training varies it.
        weights["controller.place"][-1] = 0
        weights["blend.bias"][:: self.banks] = 1
        weights["threshold.bias"][:] = 0.5
        # Each scale's first filter is a mean, and an image should not pay for being bright.
        weights["threshold.bias"][:: self.width] = -2
        weights["imaginary.bias"][:] = 0.3
        weights["carry.bias"][0] = -0.7
        return self.constrain({name: value.astype(np.float32) for name, value in weights.items()})

    def constrain(self, weights: Weights) -> Weights:
        return weights | {"filters.kernel": hold_size(weights["filters.kernel"], self.scales)}

    def check(self, weights: Weights) -> None:
        super().check(weights)
        check_size(weights["filters.kernel"], self.scales)

    def settings(
        self, weights: Weights, acquisition: Acquisition, stages: Stages | None = None
    ) -> StageSettings:
        """Of every stage. With `stages`, there is room for as many as any limit needs."""
        count = self.stages(HIGHEST_GAIN if stages else None).number
        form = bool(self.parseval), self.over_relaxed
        return stage_settings(weights, acquisition, stages or self.stages(), count, *form)

    def cascade(
        self,
        weights: Weights,
        kspace: Array,
        acquisition: Acquisition,
        stages: Stages | None = None,
    ) -> Array:
        """`stages` overrides `max_gain`, and may hold tensors."""
        settings, stages = self.settings(weights, acquisition, stages), stages or self.stages()
        ops, sampling = ops_for(kspace), acquisition.sampling
        start = sampling.back_project(kspace)
        run = _run_with_maps if acquisition.sensitivities else _run_without_maps
        radius = ops.real_like(stages.fill_limit, start) * unit_norm(sampling.grid)

        def limited(fill: Array, squares: Array) -> Array:
            return clip(fill, ops.sum(squares, (1, 2, 3), keepdims=True), radius)

        def fill_of(start: Array, part: Acquisition) -> Array:
            if self.over_relaxed and not sampling.is_cartesian:
                # This fill is not orthogonal to the data, so the proof measures it by ⟨z, fill⟩.
                denoised = run(start, part, settings.without_step(stages.number), stages.number)
                fill = denoised - sampling.alias(denoised)
                return limited(fill, ops.real(ops.conj(denoised) * fill))
            fill = run(start, part, settings, stages.number) - start
            return limited(fill, squared_modulus(fill)) if self.over_relaxed else fill

        return start + fill_by(fill_of, start, acquisition)

    def certificate(self, weights: Weights) -> Certificate:
        lowest, highest = ridge_controller.strength_range(weights, bool(self.parseval))
        gain, stages = max(1.0, 1 - lowest, highest - 1), self.stages()
        # The earlier a share is spent, the more stages amplify it, so this split is the worst.
        shares = [stages.shared_budget, *[0.0] * (stages.number - 2), 1.0]
        if not self.over_relaxed:
            shares = stages.plain_shares(stages.number)[:, 0].tolist()
        bound = cascade_bound((gain, data_step(share)) for share in shares)
        scaling = self.scaling
        if self.over_relaxed and scaling == "norm":
            bound, scaling = max(math.hypot(bound, stages.fill_limit), self._limit), "none"
        return Certificate(bound, scaling, keeps_samples="always", fixes_zero=True)

    def spectra(self, weights: Weights, acquisition: Acquisition) -> list[LayerSpectrum]:
        """Of each stage's W = √|s| V, whose norm may reach √2."""
        settings = self.settings(weights, acquisition)
        return [
            settings.at(index).penalty.layer_spectrum(f"stage{index + 1}")
            for index in range(self.stages().number)
        ]


def _run_without_maps(
    start: Array, acquisition: Acquisition, settings: StageSettings, number: Array
) -> Array:
    """The state is the image's spectrum, where a data step on the grid needs no FFT."""
    ops, sampling = ops_for(start), acquisition.sampling

    def stage(index: Array, spectra: Array, constants: Any) -> Array:
        settings, measured = constants
        penalty, step, _ = settings.at(index)
        spectra = spectra - penalty.gradient(spectra)
        return spectra + times(measured - sampling.alias_spectra(spectra), step)

    measured, limit = ops.fft2(start), settings.carry.shape[0]
    return ops.ifft2(ops.iterate(stage, measured, (settings, measured), number, limit))


def _run_with_maps(
    start: Array, acquisition: Acquisition, settings: StageSettings, number: Array
) -> Array:
    """The state is the coil images z, and beside them the images S* z."""
    ops, sampling = ops_for(start), acquisition.sampling

    def stage(index: Array, state: Any, constants: Any) -> Any:
        (coil_images, images), (settings, start, coils) = state, constants
        penalty, step, carry = settings.at(index)
        # The later sets hold little, and lose nothing by being denoised in every other stage.
        turn = ops.real_like((number - index) % 2, carry)
        change = times(images, 1 - carry) - _removed(penalty, images, turn)

        def of_strip(part: Any, coil_images: Array) -> tuple[Array, Array]:
            if ops.is_known_zero(part(reach)):
                # Lines that no map reaches affect no others, and end as the data has them.
                return part(start), 0 * part(change)
            strip = coils.with_maps(part(coils.maps))
            coil_images = times(coil_images, carry)
            coil_images += strip.forward(part(change))
            coil_images += times(part(start) - sampling.alias(coil_images), step)
            return coil_images, strip.adjoint(coil_images)

        return ops.in_strips(of_strip, [coil_images], sampling.line_axis)

    coils: Any = acquisition.sensitivities
    reach = ops.any(coils.maps != 0, (1, 2))
    first, limit = (start, coils.adjoint(start)), settings.carry.shape[0]
    return ops.iterate(stage, first, (settings, start, coils), number, limit)[0]


def _removed(penalty: RidgePenalty, images: Array, later_share: Array) -> Array:
    """What the denoiser takes from the first set's image, and a share of that for the others."""
    ops, sets = ops_for(images), images.shape[1]
    if sets > 1 and ops.is_known_zero(later_share):
        first = penalty._replace(thresholds=penalty.thresholds[:, :, :1])
        return ops.concat([_removed(first, images[:, :1], later_share), 0 * images[:, 1:]], 1)
    is_first = ops.real_like(np.arange(sets)[:, None, None] == 0, images)
    removed = ops.ifft2(penalty.gradient(ops.fft2(images)))
    return times(removed, ops.maximum(is_first, later_share))
