"""Saving and loading models: our own files, and DeepMRINet's published weights."""

from pathlib import Path

import numpy as np

from parsrecon.errors import InputError, ParsreconError
from parsrecon.io.faults import parsing
from parsrecon.io.formats import sniff
from parsrecon.io.formats.numpy import npz_arrays
from parsrecon.io.weights import read_weights, write_weights
from parsrecon.networks.architecture import Model
from parsrecon.networks.catalogue import build_architecture, describe_architecture
from parsrecon.networks.deepmrinet import DeepMRINet
from parsrecon.networks.migrations import migrate

BUNDLED_MODEL = Path(__file__).parent.parent / "models" / "parseval.h5"
BUNDLED_FOR_TRAJECTORIES = BUNDLED_MODEL.with_name("parseval_trajectories.h5")
"""The same network, fine-tuned on spokes and spirals."""


def save_model(path: str | Path, model: Model) -> None:
    """Write the architecture and its weights to an .h5 file."""
    architecture = describe_architecture(model.architecture)
    write_weights(
        Path(path), "model", model.weights, architecture=architecture, training=model.training
    )


def load_model(path: str | Path = BUNDLED_MODEL) -> Model:
    """Load a model file or DeepMRINet's published .npz. Neither can run code.

    >>> save_model("copy.h5", load_model())
    >>> load_model("copy.h5").architecture.name
    'ridge'
    """
    try:
        with parsing():
            if sniff(Path(path)) == "npz":
                return _published_deepmrinet(Path(path))
            arrays, record = read_weights(Path(path), "model")
            weights = {name: array.astype(np.float32) for name, array in arrays.items()}
            settings, weights = migrate(record["architecture"], weights, record["format_version"])
            return Model(build_architecture(settings), weights, record["training"])
    except ParsreconError as error:
        raise InputError(f"{path}: {error}") from error


def _published_deepmrinet(path: Path) -> Model:
    architecture = DeepMRINet(scaling="peak", **DeepMRINet.presets["original"])
    names, arrays = list(architecture.weight_shapes()), npz_arrays(path)
    if set(arrays) != {f"arr_{at}" for at in range(len(names))}:
        raise InputError(
            f"DeepMRINet's published weights are arr_0 to arr_{len(names) - 1}, and these are not"
        )
    weights = {name: arrays[f"arr_{at}"].load() for at, name in enumerate(names)}
    for name, array in weights.items():
        # Theano convolves where we correlate, so the kernels are flipped.
        ordered = array[..., ::-1, ::-1].transpose(2, 3, 1, 0) if array.ndim == 4 else array
        weights[name] = np.ascontiguousarray(ordered, np.float32)
    return Model(architecture, weights)
