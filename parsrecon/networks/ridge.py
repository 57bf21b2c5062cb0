"""The certified cascade. Each stage is a ridge denoiser followed by a data step.

The denoiser is a gradient step on a `RidgePenalty`. With strengths from 0 to 2 it is
non-expansive, so K stages have a gain of at most √(K + 1).

A small controller sets the filters, thresholds and strengths of each stage from its place in the
cascade and from the mask. That is how one set of weights serves every K and every mask.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, times
from parsrecon.certify.certificate import Certificate, cascade_bound
from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.errors import SettingError
from parsrecon.networks.architecture import Architecture, Weights
from parsrecon.networks.frames import cosine_basis
from parsrecon.networks.mask_features import FEATURE_COUNT, mask_features
from parsrecon.networks.ridge_penalty import RidgePenalty, check_size, hold_size
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.fourier import ifft2c, uncentre

LOWEST_GAIN, DEFAULT_GAIN, HIGHEST_GAIN = 1.5, 4.0, 10.0
_PLACE_FEATURES = 4


class Stages(NamedTuple):
    """How a limit on the gain is spent: on whole stages, after a first one that may be softer."""

    number: Array
    first_share: Array
    """What the first stage adds to the squared gain, from 0 to 1. The others add 1."""

    @classmethod
    def within(cls, max_gain: float) -> "Stages":
        whole, remainder = divmod(max_gain**2 - 1, 1)
        if math.sqrt(whole + 2) <= max_gain:
            return cls(int(whole) + 1, 1.0)
        # Rounding the share down keeps rounding from lifting the bound past the limit.
        share = math.floor(remainder * 1024 - 1e-6) / 1024
        return cls(int(whole) + 1, share) if share > 0 else cls(int(whole), 1.0)


class _StageSettings(NamedTuple):
    penalty: RidgePenalty
    data_step: Array
    carry: Array
    """From -1 to 1: what is kept of the coil images' part that the maps cannot explain."""


@dataclass(frozen=True)
class Ridge(Architecture):
    name: ClassVar[str] = "ridge"
    learning_rate: ClassVar[float] = 6e-3
    is_faster_compiled: ClassVar[bool] = False
    has_parseval_form: ClassVar[bool] = True
    keeps_coils: ClassVar[bool] = True

    max_gain: float = DEFAULT_GAIN
    """Sets the number of stages. It is a bound only with `parseval`."""
    width: int = 12
    """Filters in each stage."""
    kernel_size: int = 4
    banks: int = 8
    """A stage's filters are a blend of this many stored banks."""
    hidden: int = 48
    """The controller's width."""

    def __post_init__(self) -> None:
        if not LOWEST_GAIN <= self.max_gain <= HIGHEST_GAIN:
            raise SettingError(
                f"the maximum gain runs from {LOWEST_GAIN:g} to {HIGHEST_GAIN:g}, "
                f"not {self.max_gain:g}"
            )
        if not 3 <= self.kernel_size <= 9 or not 1 <= self.width <= 128:
            raise SettingError("ridge takes 1 to 128 filters of size 3 to 9")
        if not (1 <= self.banks <= 32 and 1 <= self.hidden <= 1024):
            raise SettingError("ridge takes 1 to 32 banks and 1 to 1024 hidden units")

    @classmethod
    def from_shorthands(cls, sizes: dict[str, Any]) -> dict[str, Any]:
        sizes = dict(sizes)
        if "stages" in sizes:
            if "max_gain" in sizes or not 2 <= sizes["stages"] <= 99:
                raise SettingError("ridge takes 2 to 99 stages or a maximum gain, which sets them")
            sizes["max_gain"] = math.sqrt(sizes.pop("stages") + 1)
        return sizes

    @property
    def work(self) -> float:
        return Stages.within(self.max_gain).number * self.width * self.kernel_size**2 / 1000

    def describe(self) -> str:
        return (
            f"{'certified' if self.parseval else 'unconstrained'} ridge cascade of "
            f"{Stages.within(self.max_gain).number} stages, {self.width} filters of "
            f"{self.kernel_size}×{self.kernel_size} each"
        )

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {
            "filters.kernel": (self.banks, self.width, self.kernel_size**2),
            "controller.place": (_PLACE_FEATURES, self.hidden),
            "controller.mask": (FEATURE_COUNT, self.hidden),
            "controller.bias": (self.hidden,),
        }
        heads = {"blend": self.banks, "threshold": self.width, "strength": self.width, "carry": 1}
        for head, size in heads.items():
            shapes |= {f"{head}.matrix": (self.hidden, size), f"{head}.bias": (size,)}
        return shapes

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        shapes = self.weight_shapes()
        weights = {name: np.zeros(shape) for name, shape in shapes.items()}
        for name, spread in {
            "filters.kernel": 0.03,
            "controller.place": 0.8,
            "controller.mask": 0.6,
            "controller.bias": 0.5,
            "blend.matrix": 0.5,
        }.items():
            weights[name] = spread * rng.standard_normal(shapes[name])
        weights["filters.kernel"][0] += np.eye(self.width, self.kernel_size**2)
        # The cascade's length starts without effect, and gains one only if training varies it.
        weights["controller.place"][-1] = 0
        weights["blend.bias"][0] = 1
        weights["threshold.bias"][0] = -2
        weights["carry.bias"][0] = -0.5
        return self.constrain({name: value.astype(np.float32) for name, value in weights.items()})

    def constrain(self, weights: Weights) -> Weights:
        return weights | {"filters.kernel": hold_size(weights["filters.kernel"])}

    def check(self, weights: Weights) -> None:
        super().check(weights)
        check_size(weights["filters.kernel"])

    def cascade(
        self,
        weights: Weights,
        kspace: Array,
        acquisition: Acquisition,
        stages: Stages | None = None,
    ) -> Array:
        """`stages` overrides `max_gain`, and may hold tensors."""
        ops = ops_for(kspace)
        limit = Stages.within(HIGHEST_GAIN if stages else self.max_gain).number
        stages = stages or Stages.within(self.max_gain)
        features, mask = mask_features(acquisition), uncentre(acquisition.mask)

        # The state is the spectrum of the centred coil images, so no stage needs a shift.
        def stage(index: Array, spectra: Array, constants: Any) -> Array:
            weights, measured = constants
            settings = self._settings(weights, features, stages, index)
            if acquisition.maps is None:
                spectra = spectra - settings.penalty.gradient(spectra[:, 0])[:, None]
            else:
                spectrum = ops.fft2(acquisition.combine(ops.ifft2(spectra)))
                change = times(spectrum, 1 - settings.carry) - settings.penalty.gradient(spectrum)
                seen = ops.fft2(acquisition.expand(ops.ifft2(change)))
                spectra = times(spectra, settings.carry[:, None]) + seen
            return spectra + times(measured - spectra, mask * settings.data_step)

        measured = times(ops.fft2(ifft2c(kspace)), mask)
        spectra = ops.iterate(stage, measured, (weights, measured), stages.number, limit)
        return ops.ifft2(spectra)

    def _settings(
        self, weights: Weights, features: tuple[Array, Array], stages: Stages, index: Array
    ) -> _StageSettings:
        of_mask, transposed = features
        ops, size = ops_for(of_mask), self.kernel_size
        number, first, index = (ops.real_like(value, of_mask) for value in (*stages, index))
        share = ops.minimum(first + index, 1.0)
        spent, total = first + index, first + number - 1
        progress = (spent - share) / total
        place = [
            2 * progress - 1,
            2 / (number - index),
            2 / (1 + spent - share),
            ops.log(total / (DEFAULT_GAIN**2 - 1)) / 1.5,
        ]
        hidden = ops.tanh(
            ops.stack(place)[None] @ weights["controller.place"]
            + of_mask @ weights["controller.mask"]
            + weights["controller.bias"]
        )

        def head(name: str) -> Array:
            return hidden @ weights[f"{name}.matrix"] / 5 + weights[f"{name}.bias"]

        basis = cosine_basis(size)
        flipped = basis.reshape(-1, size, size).swapaxes(1, 2).reshape(basis.shape)
        basis = ops.real_like(basis, hidden) + transposed[:, None, None] * ops.real_like(
            flipped - basis, hidden
        )
        blend = ops.tanh(head("blend")) @ ops.reshape(weights["filters.kernel"], (self.banks, -1))
        penalty = RidgePenalty(
            filters=ops.reshape(blend, (-1, self.width, size * size)) @ basis,
            thresholds=ops.exp(6 * ops.tanh(head("threshold") / 3) - 4.4 - 1.5 * progress),
            strengths=share * self._strength(head("strength")),
        )
        return _StageSettings(penalty, _data_step(share), ops.tanh(2 * head("carry"))[..., None])

    def _strength(self, raw: Array) -> Array:
        """Rises with `raw`. Keeping it from 0 to 2 is the whole of the Parseval constraint."""
        return 1 + ops_for(raw).tanh(1 + 1.5 * raw) if self.parseval else 1.75 + raw

    def _strength_range(self, weights: Weights) -> tuple[float, float]:
        """Over every mask and stage, since each hidden unit lies from -1 to 1."""
        bias = weights["strength.bias"].astype(np.float64)
        swing = np.abs(weights["strength.matrix"].astype(np.float64)).sum(0) / 5
        return float(self._strength(bias - swing).min()), float(self._strength(bias + swing).max())

    def certificate(self, weights: Weights) -> Certificate:
        lowest, highest = self._strength_range(weights)
        gain, stages = max(1.0, 1 - lowest, highest - 1), Stages.within(self.max_gain)
        steps = [_data_step(stages.first_share)] + [1.0] * (stages.number - 1)
        bound = cascade_bound((gain, step) for step in steps)
        return Certificate(bound, self.scaling, keeps_samples="always", fixes_zero=True)

    def spectra(self, weights: Weights, acquisition: Acquisition) -> list[LayerSpectrum]:
        """Of each stage's W = √|s| V, whose norm may reach √2."""
        stages, features = Stages.within(self.max_gain), mask_features(acquisition)
        return [
            self._settings(weights, features, stages, index).penalty.layer_spectrum(
                f"stage{index + 1}"
            )
            for index in range(stages.number)
        ]


def _data_step(share: Array) -> Array:
    """The τ that adds `share` to the squared gain."""
    return 2 * share / (1 + share)
