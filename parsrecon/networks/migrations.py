"""Bringing stored networks of earlier format versions up to date. Their images do not change."""

from typing import Any

import numpy as np

from parsrecon.networks.architecture import Weights
from parsrecon.networks.catalogue import build_architecture


def migrate(description: dict[str, Any], weights: Weights, version: int) -> tuple[Any, Weights]:
    """An architecture's stored settings and its weights, as today's version has them."""
    if version > 1 or description["name"] != "ridge":
        return description, weights
    # Version 2 gave the ridge cascade more scales, learned steps, and a controller that sees more.
    description = description | {"scales": 1, "over_relaxed": False}
    shapes = build_architecture(description).weight_shapes()
    added = ("share.", "imaginary.", "folded.")
    weights = weights | {
        name: np.zeros(shape, np.float32)
        for name, shape in shapes.items()
        if name.startswith(added)
    }
    seen = weights["controller.mask"]
    unseen = np.zeros((shapes["controller.mask"][0] - len(seen), *seen.shape[1:]), np.float32)
    return description, weights | {"controller.mask": np.concatenate([seen, unseen])}
