"""What a user's model asks for, and what it must return.

PyTorch's worker runs this file too, so it imports nothing from the package.
"""

import inspect
import runpy
from typing import Any, NamedTuple


class Interface(NamedTuple):
    takes_maps: bool = True
    needs_maps: bool = False
    """It cannot be called without them, so one coil gets a map of ones."""
    takes_image_shape: bool = False
    takes_only_lines: bool = False


class WrongModel(Exception):
    """Its text goes on from the model's name, and says what to do."""


def factory_in(file: str, name: str) -> Any:
    # Compilers need a module's name to be an identifier, which runpy's own is not.
    if name not in (names := runpy.run_path(file, run_name="own_model")):
        raise WrongModel(f"is not there: the file defines no {name}")
    return names[name]


def interface_of(model: Any, function: Any) -> Interface:
    """From the parameters of `function`, which a call of `model` runs."""
    if not callable(model):
        raise WrongModel(
            f"made a {type(model).__name__}, which cannot be called; return the model itself"
        )
    takes_only_lines = bool(getattr(model, "takes_only_lines", False))
    try:
        parameters = dict(inspect.signature(function).parameters)
    except ValueError:
        # Compiled code does not show its parameters.
        return Interface(takes_only_lines=takes_only_lines)
    takes_image_shape = parameters.pop("image_shape", None) is not None
    kinds = [parameter.kind.name for parameter in parameters.values()]
    positional = [each for each in parameters.values() if each.kind.name.startswith("POSITIONAL")]
    # Keras layers have this third parameter, and it is not for maps.
    third = [each for each in positional[2:3] if each.name != "training"]
    return Interface(
        takes_maps=bool(third) or "VAR_POSITIONAL" in kinds,
        needs_maps=any(each.default is each.empty for each in third),
        takes_image_shape=takes_image_shape,
        takes_only_lines=takes_only_lines,
    )


def only_image(result: Any) -> Any:
    if not hasattr(result, "shape"):
        index = {dict: '["image"]', tuple: "[0]", list: "[0]"}
        pick = next((text for kind, text in index.items() if isinstance(result, kind)), "")
        what = "nothing" if result is None else f"a {type(result).__name__}"
        how = f", as in `lambda *inputs: model(*inputs){pick}`" if pick else ""
        raise WrongModel(f"returned {what}; make it return the image alone{how}")
    return result
