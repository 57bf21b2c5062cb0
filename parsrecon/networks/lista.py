"""LISTA (Gregor and LeCun, 2010), with convolutions: unrolled proximal gradient descent."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from parsrecon.backend.arrays import Array, clip, from_channels, ops_for, to_channels
from parsrecon.certify.certificate import Certificate, cascade_bound
from parsrecon.certify.spectra import LayerSpectrum, layer_spectrum
from parsrecon.errors import SettingError
from parsrecon.networks.architecture import Architecture, Weights
from parsrecon.networks.frames import cosine_basis
from parsrecon.operators.acquisition import Acquisition


@dataclass(frozen=True)
class Lista(Architecture):
    """Sparse codes z make the image D z. Each layer is z ← shrink(z - E A*(A D z - y)).

    All layers share E, D and the thresholds. A data step follows the last.
    """

    name: ClassVar[str] = "lista"
    learning_rate: ClassVar[float] = 1e-3
    is_faster_compiled: ClassVar[bool] = True

    stages: int = 12
    width: int = 24
    kernel_size: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (1 <= self.stages <= 100 and 1 <= self.width <= 256):
            raise SettingError("lista takes 1 to 100 stages and 1 to 256 filters")
        if self.kernel_size not in (3, 5, 7, 9):
            raise SettingError("lista's filters have a side of 3, 5, 7 or 9")

    @property
    def work(self) -> float:
        return self.stages * self.width * self.kernel_size**2 / 500

    def describe(self) -> str:
        side = self.kernel_size
        return f"LISTA of {self.stages} layers that share {self.width} filters of {side}×{side}"

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        side = (self.kernel_size, self.kernel_size)
        return {
            "encoder.kernel": (*side, 1, self.width),
            "dictionary.kernel": (*side, self.width, 1),
            "threshold.bias": (self.width,),
        }

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        """Plain ISTA, on a frame of cosines."""
        side, shape = self.kernel_size, (self.width, self.kernel_size**2)
        filters = (np.eye(*shape) + 0.02 * rng.standard_normal(shape)) @ cosine_basis(side) / side
        encoder = filters.T.reshape(side, side, 1, self.width).astype(np.float32)
        return {
            "encoder.kernel": encoder,
            "dictionary.kernel": encoder[::-1, ::-1].swapaxes(2, 3).copy(),
            "threshold.bias": np.zeros(self.width, np.float32),
        }

    def cascade(self, weights: Weights, kspace: Array, acquisition: Acquisition) -> Array:
        ops, zero_filled = ops_for(kspace), acquisition.adjoint(kspace)

        # Real and imaginary parts go through the same filters, as two halves of the batch.
        def encode(image: Array, weights: Weights) -> Array:
            parts = ops.reshape(to_channels(image, 0), (-1, *image.shape[2:], 1))
            return ops.conv2d(parts, weights["encoder.kernel"])

        def decode(codes: Array, weights: Weights) -> Array:
            parts = ops.conv2d(codes, weights["dictionary.kernel"])
            return from_channels(ops.reshape(parts, (2, *zero_filled.shape)), 0)

        def shrink(codes: Array, weights: Weights) -> Array:
            parts = ops.reshape(codes, (2, -1, *codes.shape[1:]))
            thresholds = 2e-3 * ops.exp(10 * weights["threshold.bias"])
            return codes - ops.reshape(clip(parts, ops.sum(parts**2, 0), thresholds), codes.shape)

        def layer(_: Array, codes: Array, constants: Any) -> Array:
            weights, target, operator = constants
            misfit = operator.alias(decode(codes, weights)) - target
            return shrink(codes - encode(misfit, weights), weights)

        first, later = shrink(encode(zero_filled, weights), weights), self.stages - 1
        codes = ops.iterate(layer, first, (weights, zero_filled, acquisition), later, self.stages)
        return acquisition.expand(acquisition.data_step(decode(codes, weights), zero_filled, 1.0))

    def spectra(
        self, weights: Weights, acquisition: Acquisition | None = None
    ) -> list[LayerSpectrum]:
        return [
            layer_spectrum(name, weights[f"{name}.kernel"]) for name in ("encoder", "dictionary")
        ]

    def certificate(self, weights: Weights) -> Certificate:
        encoder, dictionary = (layer.norm for layer in self.spectra(weights))
        codes = 0.0
        for _ in range(self.stages):
            codes += encoder * (dictionary * codes + 1)
        bound = cascade_bound([(dictionary * codes, 1.0)])
        return Certificate(bound, self.scaling, keeps_samples="one coil", fixes_zero=True)
