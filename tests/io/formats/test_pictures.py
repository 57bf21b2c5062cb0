import itertools

import nibabel
import numpy as np
import pytest
from PIL import Image

import parsrecon
from parsrecon import Display
from parsrecon.data.geometry import Geometry
from parsrecon.data.view import View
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


def drawn(images, geometry=None, **display):
    parsrecon.write_images("x.png", images, geometry, display=Display(**display))
    return np.asarray(Image.open("x.png"))


@pytest.mark.parametrize("side", [12, 50])
@pytest.mark.parametrize("scale", [1e-7, 1e4])
def test_tissue_shows_beside_bright_fat_and_in_much_noisy_air(rng, side, scale):
    image = np.zeros((64, 64))
    image[:side, :side], image[:2, : side // 2] = np.linspace(0.8, 1.2, side), 15
    noisy = np.abs(image + 0.08 * rng.standard_normal((64, 128)).view(complex))
    greys = drawn(scale * noisy[None])
    assert 90 < np.median(greys[2:side, :side]) < 200
    assert np.median(greys[side:]) < 25


def test_a_real_heart_is_not_dark(run, shared):
    run("reconstruct -m zero-filled -o x.png", shared / "real/one_coil/test/heart.h5")
    assert np.median(np.asarray(Image.open("x.png"))[110:150, 50:90]) > 80


def test_a_window_can_be_chosen_and_blank_images_are_black():
    ramp = np.arange(0.0, 50, 10)[None, None].repeat(2, 1)
    assert drawn(ramp, window="10:30")[0].tolist() == [0, 0, 128, 255, 255]
    assert drawn(ramp, window="100%")[0].tolist() == [0, 64, 128, 191, 255]
    assert not drawn(0 * ramp).any()
    assert not drawn(0 * ramp, window="50%").any()


@pytest.mark.parametrize(
    "options",
    ["--window 5:1 -o x.png", "--window 0 -o x.png", "--window 1e999 -o x.png", "--rotate 90"],
)
def test_a_wrong_display_is_wrong_usage(run, options):
    np.save("image.npy", heads(1))
    assert run("reconstruct image.npy", options, status=2).stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("normal", "codes", "edges"), [(2, "PLS", "ALPR"), (1, "ILA", "HLFR"), (0, "IPR", "HPFA")]
)
def test_any_storage_order_gives_the_radiologists_picture(rng, normal, codes, edges):
    """nibabel gives the expected one. Its codes say where the rows and the columns run to."""
    spacing, shape = np.array([1.0, 2, 3]), np.where(np.arange(3) == normal, 1, [8, 9, 10])
    volume = nibabel.Nifti1Image(rng.uniform(1, 2, shape), np.diag([*spacing, 1]))
    upright = volume.as_reoriented(
        nibabel.orientations.ornt_transform(
            nibabel.io_orientation(volume.affine), nibabel.orientations.axcodes2ornt(codes)
        )
    )
    for order, signs in itertools.product(
        itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)
    ):
        volume.as_reoriented(np.array([order, signs]).T).to_filename("v.nii")
        scan = parsrecon.read_scan("v.nii")
        view = View.of(scan.reference[0], scan.geometry)
        np.testing.assert_allclose(view.turned(scan.reference[0]), upright.dataobj[..., 0], 1e-6)
        rows, columns, _ = upright.header.get_zooms()
        assert (view.aspect, view.edges) == (pytest.approx(rows / columns), edges)


def test_rotation_and_the_true_aspect():
    placed = Geometry((2, 1, 1), sform=np.diag([2, 1, 1, 1]).tolist(), sform_code=1)
    usual = drawn(heads(1), placed)
    assert (usual.shape, drawn(heads(1), placed, rotate="stored").shape) == ((40, 96), (96, 40))
    for turns in (1, 2, 3):
        turned = drawn(heads(1), placed, rotate=90 * turns)
        np.testing.assert_allclose(turned, np.rot90(usual, -turns).astype(int), atol=1)


def test_only_a_picture_that_still_holds_its_image_is_scored(run):
    np.save("image.npy", heads(1) * np.linspace(0.1, 2, 40))
    command = "reconstruct image.npy -m zero-filled -o x.png --force"
    for options in ("", "--window 100% --rotate 180"):
        run(command, options)
        assert "for viewing" in run("score x.png -r image.npy --fit-scale", status=1).stderr
    run(command, "--window 100%")
    assert run("score x.png -r image.npy --fit-scale --json").rows[0]["psnr"] > 50
