import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parsrecon.backend import numpy_ops
from parsrecon.backend.arrays import from_channels, norm, to_channels
from tests.samples import seeds, shapes


def test_channels_round_trip():
    counting = np.arange(48.0).reshape(2, 3, 4, 2)
    np.testing.assert_array_equal(to_channels(from_channels(counting, -1), -1), counting)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_norm_survives_any_scale(scale):
    assert norm(np.complex64([[3, 4j]]) * scale).item() == pytest.approx(5 * scale, rel=1e-6, abs=0)


@given(shapes, st.integers(3, 5), seeds)
def test_a_linear_filter_bank_is_a_circular_convolution(shape, size, rng):
    images, matrix = rng.standard_normal((1, 2, *shape)), rng.standard_normal((size**2, size**2))
    taps = list(np.ndindex(size, size))
    expected = sum(
        matrix[a, b] * np.roll(images, np.subtract(taps[a], taps[b]), (2, 3))
        for a, b in np.ndindex(matrix.shape)
    )
    result = numpy_ops.filter_bank(
        images, matrix[None, None], lambda z: z, np.eye(size**2)[None, None]
    )
    np.testing.assert_allclose(result, expected, atol=1e-10)


def test_conv2d_matches_scipy(rng):
    from scipy.signal import correlate

    images, kernel = rng.standard_normal((1, 9, 7, 2)), rng.standard_normal((5, 5, 2, 1))
    expected = sum(correlate(images[0, ..., c], kernel[..., c, 0], "same") for c in (0, 1))
    np.testing.assert_allclose(numpy_ops.conv2d(images, kernel)[0, ..., 0], expected, atol=1e-12)
