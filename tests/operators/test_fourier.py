import numpy as np
from hypothesis import given

from parsrecon.operators.fourier import crop, fft2c, ifft2c
from tests.samples import dft_matrix, random_complex, seeds, shapes


@given(shapes, seeds)
def test_fourier_transform_is_the_centred_dft(shape, rng):
    image = random_complex(rng, 2, *shape)
    expected = dft_matrix(shape[0]) @ image @ dft_matrix(shape[1])
    np.testing.assert_allclose(fft2c(image), expected, atol=1e-12)
    np.testing.assert_allclose(ifft2c(expected), image, atol=1e-12)


def test_crop_starts_where_fastmri_does():
    assert crop(np.arange(8)[None], (1, 5)).tolist() == [[1, 2, 3, 4, 5]]
