"""The Parseval classes in a user's own Keras model."""

import numpy as np
import pytest

from parsrecon import ParsreconError
from parsrecon.backend.runtime import tensorflow


@pytest.fixture
def keras():
    tensorflow().keras.utils.set_random_seed(0)
    return tensorflow().keras


def singular_values(kernel):
    return np.linalg.svd(np.reshape(kernel, (-1, kernel.shape[-1])), compute_uv=False)


def test_a_model_trains_within_its_bounds_and_survives_saving(keras, rng, tmp_path):
    from parsrecon.layers import ConvexSkip, ParsevalConstraint, layer_bounds

    constraint = ParsevalConstraint(passes=2)
    parseval = {"kernel_constraint": constraint, "kernel_initializer": constraint.initializer}
    inputs = keras.Input((6, 6, 2))
    changed = keras.layers.Conv2D(2, (3, 5), padding="same", activation="relu", **parseval)(inputs)
    outputs = keras.layers.Dense(3, **parseval)(ConvexSkip(0.8)([inputs, changed]))
    model, data = keras.Model(inputs, outputs), rng.standard_normal((32, 6, 6, 2))
    model.compile(keras.optimizers.Adam(0.01), "mse")
    model.fit(data, 9 * data[..., :1].repeat(3, -1), epochs=3, batch_size=4, verbose=0)
    model.save(tmp_path / "m.keras")

    loaded = keras.models.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded(data), model(data))
    assert loaded.layers[1].kernel_constraint.passes == 2
    assert float(loaded.layers[2].logit) > np.log(4)
    assert [0.3 < layer.norm < 1.001 for layer in layer_bounds(loaded)] == [True, True]


def test_each_pass_starts_from_the_last(keras, rng):
    from parsrecon.layers import ParsevalConstraint

    kernel = 0.1 * rng.standard_normal((3, 3, 2, 4))
    once, many = (ParsevalConstraint(0.5, n, non_expansive=False)(kernel) for n in (1, 12))
    before = singular_values(kernel)
    np.testing.assert_allclose(singular_values(once), 1.5 * before - 0.5 * before**3)
    np.testing.assert_allclose(singular_values(many), 1)


def test_row_sampling_moves_some_rows_and_still_converges(keras, rng):
    from parsrecon.layers import ParsevalConstraint

    constraint, kernel = ParsevalConstraint(row_share=0.5), 0.2 * rng.standard_normal((12, 6))
    assert np.any(constraint(kernel) != kernel, 0).sum() == 3
    for _ in range(80):
        kernel = constraint(kernel)
    np.testing.assert_allclose(singular_values(kernel), 1, atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "options", "shape"),
    [
        ("Conv2D", {"kernel_size": (2, 5), "strides": 2}, (7, 8, 2)),
        ("Conv2D", {"kernel_size": 3, "dilation_rate": 2, "padding": "same"}, (7, 8, 2)),
        ("Conv2DTranspose", {"kernel_size": 4, "strides": 2}, (5, 5, 2)),
        ("Conv1D", {"kernel_size": 4, "padding": "causal"}, (30, 2)),
    ],
)
def test_layer_bounds_exceed_the_dense_norm(keras, kind, options, shape):
    from parsrecon.layers import layer_bounds

    layer, size = getattr(keras.layers, kind)(3, use_bias=False, **options), np.prod(shape)
    matrix = np.reshape(layer(np.eye(size).reshape(size, *shape)), (size, -1))
    assert 1 <= layer_bounds(layer)[0].norm / np.linalg.norm(matrix, 2) < 2.2


def test_a_layer_without_a_proof_is_refused(keras):
    from parsrecon.layers import layer_bounds

    model = keras.Sequential([keras.Input((4, 4, 2)), keras.layers.DepthwiseConv2D(3, name="deep")])
    with pytest.raises(ParsreconError, match="layer deep"):
        layer_bounds(model)
