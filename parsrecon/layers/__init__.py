"""Parseval networks in your own Keras model. Importing this starts TensorFlow."""

from parsrecon.layers.bounds import layer_bounds
from parsrecon.layers.parseval import ConvexSkip, ParsevalConstraint

__all__ = ["ConvexSkip", "ParsevalConstraint", "layer_bounds"]
