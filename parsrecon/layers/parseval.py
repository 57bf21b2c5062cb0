"""The Parseval constraint and the convex skip (Cissé et al., 2017; Lohne, 2019), for Keras."""

import math
from collections.abc import Sequence
from typing import Any

from parsrecon.backend.arrays import Array
from parsrecon.backend.runtime import tensorflow
from parsrecon.errors import SettingError
from parsrecon.networks.parseval import convex_skip, retract

tf = tensorflow()
keras = tf.keras


@keras.utils.register_keras_serializable("parsrecon")
class ParsevalConstraint(keras.constraints.Constraint):  # type: ignore[name-defined]
    """A `kernel_constraint` that draws a dense or convolutional kernel towards a Parseval frame.

    Keras applies it after each update and not at the start, so give the layer
    `kernel_initializer=constraint.initializer`.

    Args:
        beta: The step of the retraction, up to 0.5.
        passes: Retractions after each update.
        row_share: Retract only this share of the filters or units, drawn afresh each time.
        non_expansive: Aim at a convolution of norm 1 at most, by dividing the frame by the root of
            the number of taps. Otherwise it is the unfolded matrix that has norm 1.
    """

    def __init__(
        self, beta: float = 0.5, passes: int = 1, row_share: float = 1.0, non_expansive: bool = True
    ) -> None:
        if not (0 < beta <= 0.5 and passes >= 1 and 0 < row_share <= 1):
            raise SettingError("need 0 < β ≤ 0.5, a pass or more, and 0 < row_share ≤ 1")
        self.beta, self.passes = beta, passes
        self.row_share, self.non_expansive = row_share, non_expansive

    @property
    def initializer(self) -> _ParsevalStart:
        """A random kernel that meets the constraint exactly."""
        return _ParsevalStart(self.non_expansive)

    def __call__(self, kernel: Array) -> Array:
        divisor, units = _divisor(kernel.shape, self.non_expansive), kernel.shape[-1]
        rows = tf.transpose(tf.reshape(kernel * divisor, (-1, units)))
        chosen = tf.random.shuffle(tf.range(units)) if self.row_share < 1 else tf.range(units)
        chosen = chosen[: math.ceil(self.row_share * units)]
        part = tf.transpose(tf.gather(rows, chosen))
        for _ in range(self.passes):
            part = retract(part, self.beta)
        rows = tf.tensor_scatter_nd_update(rows, chosen[:, None], tf.transpose(part))
        return tf.reshape(tf.transpose(rows), kernel.shape) / divisor

    def get_config(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("beta", "passes", "row_share", "non_expansive")
        }


@keras.utils.register_keras_serializable("parsrecon")
class _ParsevalStart(keras.initializers.Initializer):  # type: ignore[name-defined]
    def __init__(self, non_expansive: bool) -> None:
        self.non_expansive = non_expansive

    def __call__(self, shape: Sequence[int], dtype: Any = None) -> Array:
        return keras.initializers.Orthogonal(1 / _divisor(shape, self.non_expansive))(shape, dtype)

    def get_config(self) -> dict[str, Any]:
        return {"non_expansive": self.non_expansive}


def _divisor(shape: Sequence[int], non_expansive: bool) -> float:
    return math.sqrt(math.prod(shape[:-2])) if non_expansive else 1.0


@keras.utils.register_keras_serializable("parsrecon")
class ConvexSkip(keras.layers.Layer):  # type: ignore[name-defined]
    """`ConvexSkip()([skipped, changed])` is α · skipped + (1 - α) · changed.

    α starts at `share`, and stays from 0 to 1 as it is trained.
    """

    def __init__(self, share: float = 0.5, **options: Any) -> None:
        if not 0 < share < 1:
            raise SettingError("the share lies between 0 and 1")
        super().__init__(**options)
        self.share = share
        start = keras.initializers.Constant(math.log(share / (1 - share)))
        self.logit = self.add_weight(shape=(), initializer=start, name="logit")

    def call(self, inputs: Sequence[Array]) -> Array:
        skipped, changed = inputs
        return convex_skip(skipped, changed, tf.cast(self.logit, skipped.dtype))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"share": self.share}
