"""The architectures, by the names that `--arch` and model files use."""

import pkgutil
from dataclasses import asdict, fields
from typing import Any

from parsrecon.errors import InputError, SettingError
from parsrecon.names import ARCHITECTURES
from parsrecon.networks.architecture import Architecture


def architecture_class(name: str) -> type[Architecture]:
    return pkgutil.resolve_name(f"parsrecon.networks.{ARCHITECTURES[name]}")


def describe_architecture(architecture: Architecture) -> dict[str, Any]:
    return {"name": architecture.name, **asdict(architecture)}


def build_architecture(description: dict[str, Any]) -> Architecture:
    """The inverse of `describe_architecture`, after a trip through JSON."""
    fields: dict[str, Any] = {
        key: tuple(v) if isinstance(v, list) else v for key, v in description.items()
    }
    if (name := fields.pop("name")) not in ARCHITECTURES:
        raise InputError(f"its architecture {name!r} is unknown here; upgrade parsrecon")
    return architecture_class(name)(**fields)


def choose_architecture(
    name: str = "ridge", preset: str | None = None, **sizes: Any
) -> Architecture:
    """An architecture from a preset, its fields, and the shorthands of `parsrecon train`."""
    if name not in ARCHITECTURES:
        raise SettingError(f"the architecture is one of {', '.join(ARCHITECTURES)}")
    kind = architecture_class(name)
    if preset and preset not in kind.presets:
        raise SettingError(f"the {name} architecture has no preset {preset}; see --arch")
    sizes = kind.from_shorthands((kind.presets[preset] if preset else {}) | sizes)
    if foreign := sorted(sizes.keys() - {field.name for field in fields(kind)}):
        raise SettingError(
            f"the {name} architecture takes no {foreign[0].replace('_', '-')}; see --arch"
        )
    return kind(**sizes)
