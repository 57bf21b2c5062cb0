"""From the text after `-m` to a reconstructor."""

import os
import pkgutil
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from parsrecon.errors import SettingError
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.external import load_factory, load_saved_model
from parsrecon.methods.model_file import BUNDLED_MODEL, load_model
from parsrecon.methods.network import Network
from parsrecon.methods.pytorch import PyTorch
from parsrecon.names import DEFAULT_METHOD, METHOD_NAMES, METHODS


def load_method(spec: str | Path = DEFAULT_METHOD, max_gain: float | None = None) -> Reconstructor:
    """A method's name or a model, then any settings: `"wavelet,weight=0.002"`.

    `max_gain` sets the certified model's guarantee; a method that cannot keep it is refused. The
    setting `name` only labels the method.

    >>> load_method("parseval", max_gain=3).gain_bound
    3.0
    """
    name, texts = _parse(str(spec))
    kind = pkgutil.resolve_name(f"parsrecon.methods.{METHODS[name]}") if name in METHODS else None
    types = kind.setting_types() if kind else {}
    settings = _typed(name, texts, types | {"max_gain": float, "name": str})
    label = settings.pop("name", None) or str(spec)
    own_gain = settings.pop("max_gain", max_gain and float(max_gain))
    method = kind(**settings) if kind else _load_model(name, own_gain)
    for limit in (own_gain, max_gain):
        _check_guarantee(name, method, limit)
    method.label = label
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
    if max_gain is not None and (limited := model.architecture.with_max_gain(max_gain)):
        model = replace(model, architecture=limited)
    network = Network(model)
    network.files = [] if name == DEFAULT_METHOD else [Path(name)]
    return network


def _parse(spec: str) -> tuple[str, dict[str, str]]:
    texts: dict[str, str] = {}
    # From the right, since a file's name may hold commas too.
    while not os.path.exists(spec) and (last := re.fullmatch(r"(.*),\s*([\w-]+)=([^,]*)", spec)):
        spec, key, value = last.groups()
        texts.setdefault(key.replace("-", "_"), value.strip())
    return spec, texts


def _typed(method: str, texts: dict[str, str], types: dict[str, type]) -> dict[str, Any]:
    settings = {}
    for key, text in texts.items():
        if key not in types:
            offer = ", ".join(types).replace("_", "-")
            raise SettingError(f"{method} has no setting {key!r}; it takes {offer}")
        try:
            value = text if types[key] is str else float(text)
        except ValueError:
            raise SettingError(f"the setting {key} needs a number, not {text!r}") from None
        if types[key] is int and float(value) % 1 != 0:
            raise SettingError(f"{key} must be a whole number")
        settings[key] = types[key](value)
    return settings
