"""What a training run starts from: a new network, or a model to fine-tune."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from parsrecon.errors import SettingError
from parsrecon.methods.model_file import BUNDLED_FOR_TRAJECTORIES, BUNDLED_MODEL, load_model
from parsrecon.names import DEFAULT_METHOD
from parsrecon.networks.architecture import Architecture, Model
from parsrecon.networks.catalogue import choose_architecture

Start = Architecture | Model | str | Path | None


def starting_point(
    start: Start = None,
    parseval: bool = False,
    max_gain: float | None = None,
    is_cartesian: bool = True,
    **shape: Any,
) -> Architecture | Model:
    """`start` may name a model file, or `parseval` for the bundled one. None: a new network.

    `shape` is what `choose_architecture` takes. A maximum gain implies `parseval`.
    """
    is_constrained = parseval or max_gain is not None
    if start is None:
        shape |= {} if max_gain is None else {"max_gain": max_gain}
        return choose_architecture(parseval=is_constrained, **shape)
    if isinstance(start, str | Path):
        bundled = BUNDLED_MODEL if is_cartesian else BUNDLED_FOR_TRAJECTORIES
        start = load_model(bundled if start == DEFAULT_METHOD else start)
    architecture = start.architecture if isinstance(start, Model) else start
    if shape.pop("name", architecture.name) != architecture.name or shape:
        raise SettingError("--init brings its own architecture; drop the options that shape one")
    if is_constrained and not architecture.parseval:
        if isinstance(start, Model):
            raise SettingError(
                "the model is unconstrained, so training from it cannot give a Parseval model"
            )
        architecture = replace(architecture, parseval=True)
    limited = architecture if max_gain is None else architecture.with_max_gain(max_gain)
    if limited is None:
        raise SettingError("only the ridge architecture takes --max-gain")
    return replace(start, architecture=limited) if isinstance(start, Model) else limited
