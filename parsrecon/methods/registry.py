"""From the text after `-m` to a reconstructor."""

import os
import pkgutil
import re
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from parsrecon.errors import SettingError
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.external import load_factory, load_saved_model
from parsrecon.methods.model_file import BUNDLED_FOR_TRAJECTORIES, BUNDLED_MODEL, load_model
from parsrecon.methods.network import Network
from parsrecon.methods.onnx_model import Onnx
from parsrecon.methods.program import PREFIX, Program
from parsrecon.methods.pytorch import PyTorch
from parsrecon.names import DEFAULT_METHOD, METHOD_NAMES, METHODS

_SHARED_TYPES = {"max_gain": float, "name": str}
_SETTING = re.compile(r",\s*([\w-]+)=([^,]*)$")
_FACTORY = re.compile(r"(torch:)?(.+\.py):(\w+)")
_PYTORCH_ENDINGS, _KERAS_ENDINGS = (".pt", ".pth", ".ckpt", ".safetensors"), (".keras",)


def load_method(
    spec: str | Path = DEFAULT_METHOD, max_gain: float | None = None, device: str = "auto"
) -> Reconstructor:
    """A method's name, a model or a command, then any settings: `"wavelet,weight=0.002"`.

    `max_gain` sets the certified model's guarantee; a method that cannot keep it is refused. The
    setting `name` only labels the method. A `device` of `cpu` keeps a PyTorch model off the GPU.

    >>> load_method("parseval", max_gain=3).gain_bound
    3.0
    """
    name, texts = parse_method(str(spec))
    shared = _typed(name, {key: texts.pop(key) for key in _SHARED_TYPES if key in texts}, {})
    own_gain = shared.get("max_gain", max_gain and float(max_gain))
    method = _load(name, texts, own_gain, device)
    # A command has labelled itself, without the folders in it.
    method.label = shared.get("name") or (method.label if name.startswith(PREFIX) else str(spec))
    for limit in (own_gain, max_gain):
        _check_guarantee(method, limit)
    method.max_gain = own_gain
    return method


def _check_guarantee(method: Reconstructor, max_gain: float | None) -> None:
    if max_gain is not None and not (method.gain_bound or float("inf")) <= max_gain:
        has = (
            "no proved bound"
            if method.gain_bound is None
            else f"a bound of {method.gain_bound:.4g}"
        )
        raise SettingError(f"{method} has {has}, so it cannot keep a maximum gain of {max_gain:g}")


def _load(name: str, texts: dict[str, str], max_gain: float | None, device: str) -> Reconstructor:
    if name in METHODS:
        kind = pkgutil.resolve_name(f"parsrecon.methods.{METHODS[name]}")
        return kind(**_typed(name, texts, kind.setting_types()))
    if name.startswith(PREFIX):
        return Program(name.removeprefix(PREFIX), **_typed(PREFIX, texts, Program.setting_types()))
    if code := _FACTORY.fullmatch(name):
        file, arguments = Path(code[2]), {key: _argument(text) for key, text in texts.items()}
        if not os.path.isfile(file):
            raise SettingError(f"there is no file {file}")
        if code[1]:
            return PyTorch(file, code[3], arguments, may_use_gpu=device in ("auto", "gpu"))
        return load_factory(file, code[3], arguments)
    _check_is_model(name)
    if name.lower().endswith(".onnx"):
        return Onnx(Path(name), **_typed(name, texts, Onnx.setting_types()))
    _typed(name, texts, {})
    if name != DEFAULT_METHOD and os.path.isdir(name):
        return load_saved_model(Path(name))
    return _load_network(name, max_gain)


def _check_is_model(name: str) -> None:
    file = name.removeprefix("torch:")
    if file.lower().endswith(_PYTORCH_ENDINGS + _KERAS_ENDINGS):
        prefix = "" if file.lower().endswith(_KERAS_ENDINGS) else "torch:"
        raise SettingError(
            f"{file} does not say how to call its network; write a function build(checkpoint) "
            f"that loads and returns it, and give -m {prefix}model.py:build,checkpoint={file}"
        )
    if file.endswith(".py"):
        raise SettingError(f"name the function that makes the model, as in {name}:build")
    if name != DEFAULT_METHOD and not os.path.exists(name):
        raise SettingError(f"{name!r} is no model file, and none of {', '.join(METHOD_NAMES)}")


def _load_network(name: str, max_gain: float | None) -> Network:
    model = load_model(BUNDLED_MODEL if name == DEFAULT_METHOD else name)
    if max_gain is not None and (limited := model.architecture.with_max_gain(max_gain)):
        model = replace(model, architecture=limited)
    network = Network(model, BUNDLED_FOR_TRAJECTORIES if name == DEFAULT_METHOD else None)
    network.files = [] if name == DEFAULT_METHOD else [Path(name)]
    return network


def parse_method(spec: str) -> tuple[str, dict[str, str]]:
    """What the text after `-m` names, and the settings that follow it."""
    texts: dict[str, str] = {}
    end = _end_of_command(spec) if spec.startswith(PREFIX) else 0
    # From the right, since a file's name may hold commas too.
    while not os.path.exists(spec) and (last := _SETTING.search(spec, end)):
        spec = spec[: last.start()]
        texts.setdefault(last[1].replace("-", "_"), last[2].strip())
    return spec, texts


def _end_of_command(spec: str) -> int:
    """Where only our own settings follow, outside any quotes. Other commas are the command's."""
    keys = "|".join(Program.setting_types() | _SHARED_TYPES).replace("_", "[-_]")
    for comma in re.finditer(rf",(?=(\s*({keys})=[^,{{}}]*(,|$))+$)", spec):
        with suppress(ValueError):
            shlex.split(spec[: comma.start()])
            return comma.start()
    return len(spec)


def _argument(text: str) -> object:
    """For a user's factory: a number or a truth value if it reads as one, and is no file's name."""
    if not os.path.isfile(text):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _typed(method: str, texts: dict[str, str], types: dict[str, type]) -> dict[str, Any]:
    settings, types = {}, types | _SHARED_TYPES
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
