"""From the text after `-m` to a reconstructor."""

import os
import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from parsrecon.core.errors import SettingError
from parsrecon.core.names import DEFAULT_METHOD, METHOD_NAMES
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.compressed_sensing import TotalVariation, Wavelet
from parsrecon.methods.external import load_factory, load_saved_model
from parsrecon.methods.model_file import BUNDLED_MODEL, load_model
from parsrecon.methods.network import Network
from parsrecon.methods.pytorch import PyTorch
from parsrecon.methods.sense import Sense
from parsrecon.methods.zero_filled import ZeroFilled
from parsrecon.networks.ridge import Ridge

_SOLVERS = {solver.name: solver for solver in (Wavelet, TotalVariation, Sense)}


def load_method(spec: str | Path = DEFAULT_METHOD, max_gain: float | None = None) -> Reconstructor:
    """A method's name or a model, then any settings: `"wavelet,weight=0.002"`.

    `max_gain` sets the certified model's guarantee; a method that cannot keep it is refused.
    """
    name, settings = _parse(str(spec))
    own_gain = settings.pop("max_gain", max_gain)
    method: Reconstructor
    if name in _SOLVERS:
        known = [field.name for field in fields(_SOLVERS[name])]
        _check_names(name, settings, known)
        if settings.get("iterations", 0) % 1:
            raise SettingError("iterations must be a whole number")
        typed: dict[str, Any] = {
            key: int(value) if key == "iterations" else value for key, value in settings.items()
        }
        method = _SOLVERS[name](**typed)
    else:
        _check_names(name, settings, ["max_gain"])
        method = ZeroFilled() if name == ZeroFilled.name else _load_model(name, own_gain)
    for limit in (own_gain, max_gain):
        _check_guarantee(name, method, limit)
    method.label = str(spec)
    return method


def _check_guarantee(name: str, method: Reconstructor, max_gain: float | None) -> None:
    if max_gain is not None and not (method.gain_bound or float("inf")) <= max_gain:
        has = (
            "no proved bound"
            if method.gain_bound is None
            else f"a bound of {method.gain_bound:.4g}"
        )
        raise SettingError(f"{name} has {has}, so it cannot keep a maximum gain of {max_gain:g}")


def _load_model(name: str, max_gain: float | None) -> Reconstructor:
    if code := re.fullmatch(r"(torch:)?(.+\.py):(\w+)", name):
        return (PyTorch if code[1] else load_factory)(Path(code[2]), code[3])
    if name != DEFAULT_METHOD and os.path.isdir(name):
        return load_saved_model(Path(name))
    if name != DEFAULT_METHOD and not os.path.exists(name):
        raise SettingError(f"{name!r} is no model file, and none of {', '.join(METHOD_NAMES)}")
    model = load_model(BUNDLED_MODEL if name == DEFAULT_METHOD else name)
    if max_gain is not None and isinstance(model.architecture, Ridge):
        model = replace(model, architecture=replace(model.architecture, max_gain=max_gain))
    return Network(model)


def _parse(spec: str) -> tuple[str, dict[str, float]]:
    settings: dict[str, float] = {}
    # From the right, since a file's name may hold commas too.
    while not os.path.exists(spec) and (last := re.fullmatch(r"(.*),\s*([\w-]+)=([^,]*)", spec)):
        spec, key, value = last.groups()
        try:
            settings.setdefault(key.replace("-", "_"), float(value))
        except ValueError:
            raise SettingError(f"the setting {key} needs a number, not {value!r}") from None
    return spec, settings


def _check_names(method: str, settings: dict[str, float], known: list[str]) -> None:
    if unknown := sorted(settings.keys() - known):
        offer = ", ".join(known).replace("_", "-")
        raise SettingError(f"{method} has no setting {unknown[0]!r}; it takes {offer}")
