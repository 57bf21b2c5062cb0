"""A U-Net that cleans up the zero-filled image: the generator of DAGAN (Yang et al., 2018)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from parsrecon.backend.arrays import Array, from_channels, ops_for, to_channels
from parsrecon.certify.certificate import Certificate
from parsrecon.certify.spectra import LayerSpectrum, layer_spectrum
from parsrecon.errors import InputError, SettingError
from parsrecon.networks.architecture import Architecture, Weights
from parsrecon.networks.layers import (
    VARIANCE_FLOOR,
    batch_statistics,
    double,
    halve,
    on_blocks,
    renormalise,
    standardise,
)
from parsrecon.operators.acquisition import Acquisition

_LEAK = 0.2
_WIDEST = 8
"""Channels double at each level, up to this many times the width."""


@dataclass(frozen=True)
class UNet(Architecture):
    """Strided convolutions down and transposed ones up, joined at each level, with a plain skip."""

    name: ClassVar[str] = "unet"
    learning_rate: ClassVar[float] = 1e-3
    is_faster_compiled: ClassVar[bool] = True
    batch_size: ClassVar[int] = 4
    has_batch_norm: ClassVar[bool] = True
    presets: ClassVar[dict[str, dict[str, Any]]] = {"original": {"depth": 8, "width": 64}}

    depth: int = 4
    """How often the image is halved."""
    width: int = 24
    """Channels at the first level."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (1 <= self.depth <= 8 and 1 <= self.width <= 128):
            raise SettingError(f"{self.name} takes a depth of 1 to 8 and a width of 1 to 128")

    @property
    def patch_multiple(self) -> int:
        return 2**self.depth

    @property
    def work(self) -> float:
        return self.depth * self.width**2 / 500

    def describe(self) -> str:
        return f"{self.name} of {self.depth} levels, {self.width} channels wide at the first"

    def _kernel_shapes(self) -> dict[str, tuple[int, ...]]:
        """In the order that they run. An `up` kernel is (4, 4, out, in)."""
        widths = [self.width * min(2**level, _WIDEST) for level in range(self.depth)]
        finer = [2, *widths]
        shapes: dict[str, tuple[int, ...]] = {
            f"down{at + 1}": (4, 4, finer[at], wide) for at, wide in enumerate(widths)
        }
        for at in reversed(range(self.depth)):
            joined = widths[at] * (1 if at == self.depth - 1 else 2)
            shapes[f"up{at + 1}"] = (4, 4, finer[at] if at else self.width, joined)
        return shapes | {"output": (1, 1, self.width, 2)}

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        for layer, shape in self._kernel_shapes().items():
            channels = (shape[2] if layer.startswith("up") else shape[3],)
            shapes |= {f"{layer}.kernel": shape, f"{layer}.bias": channels}
            if _is_normalised(layer):
                shapes |= {f"{layer}.{part}": channels for part in ("scale", "mean", "variance")}
        return shapes

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        weights = {}
        for name, shape in self.weight_shapes().items():
            if name.endswith("kernel"):
                spread = 0.001 if name.startswith("output") else math.prod(shape[:3]) ** -0.5
                weights[name] = spread * rng.standard_normal(shape, np.float32)
            else:
                weights[name] = np.full(shape, name.endswith(("scale", "variance")), np.float32)
        return weights

    def check(self, weights: Weights) -> None:
        super().check(weights)
        if any(name.endswith("variance") and (value < 0).any() for name, value in weights.items()):
            raise InputError(
                "a batch norm has a negative variance; the model was changed after training"
            )

    def cascade(
        self,
        weights: Weights,
        kspace: Array,
        acquisition: Acquisition,
        statistics: Weights | None = None,
    ) -> Array:
        """Given `statistics`, batch norm is in training, and leaves the batch's own there."""
        ops, image = ops_for(kspace), acquisition.adjoint(kspace)[:, 0]

        def finish(layer: str, hidden: Array, leak: float) -> Array:
            if _is_normalised(layer):
                names = (f"{layer}.mean", f"{layer}.variance")
                running = [weights[name] for name in names]
                if statistics is None:
                    hidden = standardise(hidden, *running)
                else:
                    own = batch_statistics(hidden)
                    statistics.update(zip(names, own, strict=True))
                    hidden = renormalise(hidden, own, running)
                hidden *= weights[f"{layer}.scale"]
            return ops.leaky_relu(hidden + weights[f"{layer}.bias"], leak)

        _, rows, columns = image.shape
        margins = [(0, -size % self.patch_multiple) for size in (rows, columns)]
        hidden, skips = ops.pad(to_channels(image, -1), *margins), []
        for level in range(1, self.depth + 1):
            hidden = finish(f"down{level}", halve(hidden, weights[f"down{level}.kernel"]), _LEAK)
            skips.append(hidden)
        for level in range(self.depth, 0, -1):
            if level < self.depth:
                hidden = ops.concat([hidden, skips[level - 1]], -1)
            hidden = finish(f"up{level}", double(hidden, weights[f"up{level}.kernel"]), 0.0)
        change = ops.tanh(ops.conv2d(hidden, weights["output.kernel"]) + weights["output.bias"])
        return acquisition.expand((image + from_channels(change[:, :rows, :columns], -1))[:, None])

    def spectra(
        self, weights: Weights, acquisition: Acquisition | None = None
    ) -> list[LayerSpectrum]:
        """With each batch norm folded into the kernel before it."""
        layers = []
        for layer in self._kernel_shapes():
            kernel = weights[f"{layer}.kernel"].astype(np.float64)
            if _is_normalised(layer):
                variance = weights[f"{layer}.variance"].astype(np.float64)
                factor = weights[f"{layer}.scale"] / np.sqrt(variance + VARIANCE_FLOOR)
                kernel *= factor[:, None] if layer.startswith("up") else factor
            layers.append(layer_spectrum(layer, kernel if layer == "output" else on_blocks(kernel)))
        return layers

    def certificate(self, weights: Weights) -> Certificate:
        norms = {layer.name: layer.norm for layer in self.spectra(weights)}
        skips = np.cumprod([norms[f"down{at + 1}"] for at in range(self.depth)]).tolist()
        gain = 0.0
        for at in reversed(range(self.depth)):
            # Joining two arrays adds their squared norms.
            gain = norms[f"up{at + 1}"] * math.hypot(gain, skips[at])
        return Certificate(1 + norms["output"] * gain, self.scaling)


@dataclass(frozen=True)
class Dagan(UNet):
    """The same network. Only its training differs: `training/gan.py`."""

    name: ClassVar[str] = "dagan"
    is_adversarial: ClassVar[bool] = True


def _is_normalised(layer: str) -> bool:
    return layer not in ("down1", "output")
