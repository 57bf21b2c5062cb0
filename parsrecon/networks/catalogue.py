"""The architectures, by the names that `--arch` and model files use."""

import math
from dataclasses import fields
from typing import Any

from parsrecon.core.errors import SettingError
from parsrecon.networks.architecture import Architecture
from parsrecon.networks.deepmrinet import PRESETS, DeepMRINet
from parsrecon.networks.ridge import Ridge

ARCHITECTURES: dict[str, type[Architecture]] = {Ridge.name: Ridge, DeepMRINet.name: DeepMRINet}


def choose_architecture(name: str = Ridge.name, **sizes: Any) -> Architecture:
    """An architecture from its fields, or from the shorthands that `parsrecon train` takes.

    For both: `stages` and `kernel_size`. For deepmrinet: `preset` and `depth`.
    """
    if name not in ARCHITECTURES:
        raise SettingError(f"the architecture is one of {', '.join(ARCHITECTURES)}")
    if name == Ridge.name and "stages" in sizes:
        if "max_gain" in sizes or not 2 <= sizes["stages"] <= 99:
            raise SettingError("ridge takes 2 to 99 stages or a maximum gain, which sets them")
        sizes["max_gain"] = math.sqrt(sizes.pop("stages") + 1)
    if name == DeepMRINet.name:
        sizes = (PRESETS[sizes.pop("preset")] if "preset" in sizes else {}) | sizes
        kernels = sizes.get("kernel_sizes", DeepMRINet.kernel_sizes)
        depth, side = sizes.pop("depth", len(kernels)), sizes.pop("kernel_size", None)
        sizes["kernel_sizes"] = tuple(
            side or (*kernels, 3)[min(at, len(kernels))] for at in range(min(depth, 101))
        )
    if foreign := sorted(sizes.keys() - {field.name for field in fields(ARCHITECTURES[name])}):
        raise SettingError(
            f"the {name} architecture takes no {foreign[0].replace('_', '-')}; see --arch"
        )
    return ARCHITECTURES[name](**sizes)
