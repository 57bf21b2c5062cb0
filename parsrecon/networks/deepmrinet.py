"""DeepMRINet (Schlemper et al., 2018), and its Parseval form (Lohne, 2019).

Each stage is a small CNN with a skip, followed by a data step.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from parsrecon.backend.arrays import Array, from_channels, ops_for, to_channels
from parsrecon.certify.certificate import Certificate, cascade_bound
from parsrecon.certify.spectra import LayerSpectrum, layer_spectrum
from parsrecon.errors import SettingError
from parsrecon.networks.architecture import Architecture, Weights
from parsrecon.networks.parseval import convex_skip, orthogonal, retract, sigmoid
from parsrecon.operators.acquisition import Acquisition


@dataclass(frozen=True)
class DeepMRINet(Architecture):
    """The defaults are the thesis's sizes with hard data consistency."""

    name: ClassVar[str] = "deepmrinet"
    learning_rate: ClassVar[float] = 1e-3
    is_faster_compiled: ClassVar[bool] = True
    has_parseval_form: ClassVar[bool] = True
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "thesis": {"lambdas": (0.2,)},
        "original": {
            "stages": 5,
            "width": 64,
            "kernel_sizes": (3,) * 5,
            "leak": 0.0,
            "final_tanh": False,
        },
    }

    stages: int = 4
    width: int = 32
    kernel_sizes: tuple[int, ...] = (5, 5, 3, 3, 3)
    """One for each convolution of a stage."""
    lambdas: tuple[float, ...] = ()
    """The weight of the data: one for all stages, or one each. None, or inf, is hard."""
    leak: float = 0.2
    final_tanh: bool = True
    beta: float = 0.5
    """The step of the Parseval retraction."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (1 <= self.stages <= 100 and 1 <= self.width <= 1024):
            raise SettingError("deepmrinet takes 1 to 100 stages and a width of 1 to 1024")
        if not 1 <= len(self.kernel_sizes) <= 100 or set(self.kernel_sizes) - {1, 3, 5, 7, 9}:
            raise SettingError("deepmrinet takes 1 to 100 convolutions of odd size, up to 9")
        if len(self.lambdas) not in (0, 1, self.stages) or not all(x > 0 for x in self.lambdas):
            raise SettingError(f"give one positive λ, or one for each of {self.stages} stages")
        if not (0 <= self.leak <= 1 and 0 < self.beta <= 0.5):
            raise SettingError("need 0 ≤ leak ≤ 1 and 0 < β ≤ 0.5")

    @classmethod
    def from_shorthands(cls, sizes: dict[str, Any]) -> dict[str, Any]:
        sizes = dict(sizes)
        kernels = sizes.get("kernel_sizes", cls.kernel_sizes)
        depth, side = sizes.pop("depth", len(kernels)), sizes.pop("kernel_size", None)
        sides = (side or (*kernels, 3)[min(at, len(kernels))] for at in range(min(depth, 101)))
        return sizes | {"kernel_sizes": tuple(sides)}

    @property
    def data_steps(self) -> list[float]:
        """Each stage's τ = λ / (1 + λ)."""
        lambdas = np.broadcast_to(self.lambdas or math.inf, self.stages).tolist()
        return [1 / (1 + 1 / weight) for weight in lambdas]

    @property
    def work(self) -> float:
        return sum(map(math.prod, self.weight_shapes().values())) / 12_000

    def layer_names(self, stage: int) -> list[str]:
        return [f"stage{stage + 1}.conv{at + 1}" for at in range(len(self.kernel_sizes))]

    def describe(self) -> str:
        return (
            f"{'Parseval' if self.parseval else 'unconstrained'} deepmrinet of {self.stages} "
            f"stages, {len(self.kernel_sizes)} convolutions each, {self.width} channels wide"
        )

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        channels = [2, *[self.width] * (len(self.kernel_sizes) - 1), 2]
        shapes: dict[str, tuple[int, ...]] = {}
        for stage in range(self.stages):
            for at, layer in enumerate(self.layer_names(stage)):
                size = self.kernel_sizes[at]
                shapes[f"{layer}.kernel"] = (size, size, channels[at], channels[at + 1])
                shapes[f"{layer}.bias"] = (channels[at + 1],)
            if self.parseval:
                shapes[f"stage{stage + 1}.skip"] = (1,)
        return shapes

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        weights = {
            name: orthogonal(shape, rng) if name.endswith("kernel") else np.zeros(shape, np.float32)
            for name, shape in self.weight_shapes().items()
        }
        if not self.parseval:
            # Small last layers start each stage near the identity.
            for stage in range(self.stages):
                weights[f"{self.layer_names(stage)[-1]}.kernel"] *= 0.1
        return weights

    def rate_factor(self, name: str) -> float:
        # A skip's logit has whole units to travel, where a kernel has hundredths.
        return 50.0 if name.endswith("skip") else 1.0

    def constrain(self, weights: Weights) -> Weights:
        return {
            name: retract(value, self.beta) if self.parseval and name.endswith("kernel") else value
            for name, value in weights.items()
        }

    def cascade(self, weights: Weights, kspace: Array, acquisition: Acquisition) -> Array:
        image = zero_filled = acquisition.adjoint(kspace)
        for stage, step in enumerate(self.data_steps):
            denoised = self._denoise(weights, stage, to_channels(image[:, 0], -1))
            image = acquisition.data_step(from_channels(denoised, -1)[:, None], zero_filled, step)
        return acquisition.expand(image)

    def _denoise(self, weights: Weights, stage: int, channels: Array) -> Array:
        ops, hidden, layers = ops_for(channels), channels, self.layer_names(stage)
        for layer in layers:
            kernel = weights[f"{layer}.kernel"]
            hidden = ops.conv2d(hidden, kernel / self._divisor(kernel)) + weights[f"{layer}.bias"]
            if layer != layers[-1]:
                hidden = ops.leaky_relu(hidden, self.leak)
        hidden = ops.tanh(hidden) if self.final_tanh else hidden
        if self.parseval:
            return convex_skip(channels, hidden, weights[f"stage{stage + 1}.skip"])
        return channels + hidden

    def _divisor(self, kernel: Array) -> int:
        """Dividing by the kernel's side turns orthonormal rows into a non-expansive convolution."""
        return kernel.shape[0] if self.parseval else 1

    def _stage_spectra(self, weights: Weights, stage: int) -> list[LayerSpectrum]:
        kernels = {layer: weights[f"{layer}.kernel"] for layer in self.layer_names(stage)}
        return [layer_spectrum(name, w, self._divisor(w)) for name, w in kernels.items()]

    def spectra(self, weights: Weights, acquisition: Acquisition) -> list[LayerSpectrum]:
        return [layer for at in range(self.stages) for layer in self._stage_spectra(weights, at)]

    def certificate(self, weights: Weights) -> Certificate:
        def stage_gain(stage: int) -> float:
            product = math.prod(layer.norm for layer in self._stage_spectra(weights, stage))
            if not self.parseval:
                return 1 + product
            share = sigmoid(weights[f"stage{stage + 1}.skip"].astype(np.float64)).item()
            return share + (1 - share) * product

        steps = self.data_steps
        bound = cascade_bound((stage_gain(stage), step) for stage, step in enumerate(steps))
        return Certificate(
            bound, self.scaling, keeps_samples="one coil" if steps[-1] == 1 else "never"
        )
