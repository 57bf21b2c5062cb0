"""Proved limits on the linear layers of a Keras model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from parsrecon.backend.runtime import tensorflow
from parsrecon.certify.spectra import LayerSpectrum, layer_spectrum
from parsrecon.errors import InputError


def layer_bounds(model: Any) -> list[LayerSpectrum]:
    """For each layer with a kernel: its singular values, and as `norm` a limit on its gain.

    The limit is for the layer before its activation, and holds at any input size and stride.
    """
    layers = tensorflow().keras.layers
    known = (
        layers.Dense,
        layers.Conv1D,
        layers.Conv2D,
        layers.Conv1DTranspose,
        layers.Conv2DTranspose,
    )
    spectra = []
    for layer in _leaves(model):
        if not any("kernel" in weight.name for weight in layer.weights):
            continue
        if type(layer) not in known or getattr(layer, "groups", 1) != 1:
            raise InputError(
                f"nothing is proved of the layer {layer.name}; only dense layers and ungrouped "
                "1-D and 2-D convolutions are covered"
            )
        # A stride only drops outputs, a dilation only rescales frequencies, and a transpose has
        # the same norm.
        kernel = np.asarray(layer.kernel, np.float64)
        spectra.append(layer_spectrum(layer.name, kernel.reshape((1, 1, *kernel.shape)[-4:])))
    return spectra


def _leaves(model: Any) -> Iterator[Any]:
    if hasattr(model, "layers"):
        for layer in model.layers:
            yield from _leaves(layer)
    else:
        yield model
