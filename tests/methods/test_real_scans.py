"""Quality on real scans. BART's figures are `pics` with wavelets at its best weight."""

import nibabel
import numpy as np
import pytest

import parsrecon
from parsrecon import MaskSettings, read_mask, read_scan, undersample


def psnr(scan, method):
    return parsrecon.score(parsrecon.reconstruct(scan, method), scan.reference).psnr


def case(shared, name, mask):
    return undersample(read_scan(shared / name), read_mask(shared / "masks" / f"{mask}.npy"))


@pytest.mark.parametrize(
    ("name", "mask", "zero_filled", "floors"),
    [
        (
            "brain_singlecoil",
            "gaussian_25",
            29.78,
            {"wavelet": 36.6, "parseval": 37.0, "parseval,max-gain=3": 36.16},
        ),
        ("brain_singlecoil", "lines_4x", 26.12, {"parseval": 29.3, "parseval,max-gain=3": 28.5}),
        (
            "brain_7coil",
            "equispaced_216",
            27.50,
            {"wavelet": 33.2, "parseval": 32.7, "parseval,max-gain=8": 33.5},
        ),
    ],
)
def test_quality(shared, name, mask, zero_filled, floors):
    scan = case(shared, f"val/{name}.h5", mask)
    assert psnr(scan, "zero-filled") == pytest.approx(zero_filled, abs=0.01)
    for method, floor in floors.items():
        assert psnr(scan, method) >= floor


def test_the_published_deepmrinet(shared):
    weights = shared / "weights/deepmrinet_d5_c5.npz"
    assert psnr(case(shared, "val/attack_case.h5", "lines_3x_192"), weights) == pytest.approx(
        32.6, abs=0.1
    )
    # Unflipped kernels score almost as well, so PSNR alone would not show that slip.
    kernel = parsrecon.load_model(weights).weights["stage1.conv1.kernel"]
    assert kernel[0, 1, 1, 5] == np.load(weights)["arr_0"][5, 1, 2, 1]


def test_a_real_volume_comes_back_unchanged(run, shared):
    source = shared / "val/brain_p12_T1W.nii.gz"
    run("undersample", source, "--rate 1 -o k.h5")
    run("reconstruct k.h5 -m zero-filled -o out.nii")
    before, after = nibabel.load(source), nibabel.load("out.nii")
    np.testing.assert_array_equal(after.affine, before.affine)
    np.testing.assert_allclose(
        after.get_fdata(), before.get_fdata(), atol=1e-5 * before.get_fdata().max()
    )


@pytest.mark.parametrize("name", ["ismrmrd_noise_scan", "ismrmrd_R2_two_repetitions"])
def test_ismrmrd_gives_the_phantom_that_the_file_holds(shared, name):
    path = shared / f"formats/{name}.h5"
    coils = read_scan(
        path, key="dataset/coil_images", axes=("slice", "coil", "column", "row"), domain="image"
    )
    expected = coils.reference[0][48:144]
    for image in parsrecon.reconstruct(read_scan(path)):
        assert np.corrcoef(image.ravel(), expected.ravel())[0, 1] > 0.95


def test_the_m4raw_header(shared):
    from parsrecon.io.layouts.ismrmrd_header import parse_encoding

    encoding = parse_encoding((shared / "formats/m4raw_header.xml").read_bytes())
    assert (encoding.recon[:2], encoding.limits[1]) == ((256, 256), (0, 97, 195))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gaussian", "random"])
def test_more_gain_or_more_samples_never_cost_quality(shared, kind):
    full = read_scan(shared / "val/brain_singlecoil.h5").select(slice(3, 6))
    scans = [undersample(full, MaskSettings(kind, 1 / factor)) for factor in (8, 6, 4, 3, 2)]
    gains = (1.5, 1.75, 2, 2.5, 3, 4, 6, 8, 10)
    table = [[psnr(scan, f"parseval,max-gain={gain}") for gain in gains] for scan in scans]
    assert min(np.diff(table, axis=axis).min() for axis in (0, 1)) > -0.1


@pytest.mark.slow
@pytest.mark.parametrize(("budget", "floor"), [(0.01, 19.3), (0.001, 21.6)])
def test_the_published_deepmrinet_is_unstable(shared, budget, floor):
    scan = case(shared, "val/attack_case.h5", "lines_3x_192")
    (found,) = parsrecon.attack(
        scan, shared / "weights/deepmrinet_d5_c5.npz", parsrecon.BudgetSearch(budget)
    )
    print(found.gain)
    assert found.gain > floor


@pytest.mark.slow
def test_three_minutes_of_training(run, shared):
    assert "proved gain bound 4" in run("train", shared / "train", "--parseval --minutes 3").stdout
    quality = psnr(case(shared, "val/brain_singlecoil.h5", "gaussian_25"), "model.h5")
    print(quality)
    assert quality > 29.78 + 5
