import numpy as np
import pytest
from PIL import Image

from tests.io.checks import assert_picture
from tests.samples import heads

pytestmark = pytest.mark.usefixtures("run")


@pytest.mark.parametrize(
    ("name", "dtype"), [("a.png", np.uint8), ("a.png", np.uint16), ("a.tif", np.uint16)]
)
def test_pictures_keep_their_depth(name, dtype):
    pixels = (heads(1) * np.iinfo(dtype).max).astype(dtype)
    Image.fromarray(pixels[0]).save(name)
    assert_picture(name, pixels)


def test_grey_saved_as_colour_is_the_same():
    pixels = (heads(1) * 255).astype(np.uint8)
    for mode in ("RGBA", "P", "LA"):
        Image.fromarray(pixels[0]).convert(mode).save("a.png")
        assert_picture("a.png", pixels)
