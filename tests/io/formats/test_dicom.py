import shutil
import subprocess
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from scipy.spatial.transform import Rotation

import parsrecon
from parsrecon import read_scan
from parsrecon.errors import InputError
from tests.io.dicom_files import classic, enhanced, image, mosaic, write_series
from tests.io.files import write_dicom
from tests.samples import heads

pytestmark = pytest.mark.usefixtures("run")


def test_dicom_series_are_sorted_by_position(run):
    pixels = (heads(3) * 1000).astype(np.uint16)
    Path("study").mkdir()
    for name, index in zip("abc", (1, 2, 0), strict=True):
        write_dicom(f"study/{name}", pixels[index], 10 + 3 * index)
    write_dicom("study/scout.dcm", pixels[0], 0, "1.2.4")
    run("reconstruct study -m zero-filled -o out --format nii")
    volume = nibabel.load("out/study-series1.nii")
    np.testing.assert_allclose(np.moveaxis(volume.get_fdata(), -1, 0), 2 * pixels, atol=0.01)
    np.testing.assert_allclose(volume.affine @ [2, 1, 2, 1], [-5.8, -7, 16, 1], atol=1e-5)
    assert b"Jane" not in Path("out/study-series1.nii").read_bytes()


AXIAL = np.eye(3)[:2]
PIXELS = (1000 * heads(12, (16, 16))).astype(np.uint16) + 1


def converted(folder):
    scan = read_scan(folder)
    parsrecon.write_images("ours.nii", scan.reference, scan.geometry)
    return nibabel.load("ours.nii")


def assert_same_volume(ours, theirs):
    ours, theirs = map(nibabel.as_closest_canonical, (ours, theirs))
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=2e-3)
    np.testing.assert_allclose(ours.get_fdata(), theirs.get_fdata(), rtol=1e-5)


def random_series(kind, seed):
    """Its folder, its (frame, slice, row, column) values, and the affine of that order."""
    rng = np.random.default_rng(seed)
    across, down, normal = Rotation.random(random_state=seed).as_matrix()
    cosines, corner, step = (
        np.stack([across, down]),
        rng.uniform(-50, 50, 3),
        2.5 * normal * (-1) ** seed,
    )
    volumes, corners = PIXELS.reshape(2, 6, 16, 16), corner + np.outer(range(6), step)
    datasets = []
    for frame, slices in enumerate(volumes):
        numbers = {"AcquisitionNumber": frame + 1, "InstanceNumber": frame + 1}
        if kind == "mosaic":
            datasets.append(
                mosaic(slices, corner, cosines, step, RescaleSlope=3, RescaleIntercept=0, **numbers)
            )
        elif kind == "enhanced":
            datasets.append(enhanced(slices, corners, cosines, [3] * 6, **numbers))
        else:
            for at, pixels in enumerate(slices):
                numbers["InstanceNumber"] = 6 * frame + at + 1
                datasets.append(
                    classic(
                        pixels, corners[at], cosines, RescaleSlope=3, RescaleIntercept=0, **numbers
                    )
                )
    affine = nibabel.affines.from_matvec(np.stack([0.5 * down, 0.8 * across, step], 1), corner)
    known = nibabel.Nifti1Image(
        3.0 * volumes.transpose(2, 3, 1, 0), np.diag([-1, -1, 1, 1]) @ affine
    )
    return write_series("series", datasets, rng), known


@pytest.mark.parametrize("kind", ["classic", "enhanced", "mosaic"])
@pytest.mark.parametrize("seed", range(2))
def test_oblique_series_give_the_known_volume(kind, seed):
    folder, known = random_series(kind, seed)
    assert_same_volume(converted(folder), known)


@pytest.mark.skipif(not shutil.which("dcm2niix"), reason="needs dcm2niix")
@pytest.mark.parametrize("kind", ["classic", "enhanced", "mosaic"])
@pytest.mark.parametrize("seed", range(2, 5))
def test_oblique_series_agree_with_dcm2niix(kind, seed):
    folder, _ = random_series(kind, seed)
    subprocess.run(["dcm2niix", "-b", "n", "-f", "theirs%r", "-o", ".", folder], check=True)
    # It joins enhanced files into one series only for some makers.
    parts = [nibabel.load(path) for path in sorted(Path().glob("theirs*.nii"))]
    assert_same_volume(converted(folder), nibabel.concat_images(parts) if parts[1:] else parts[0])


@pytest.mark.parametrize("name", ["enhanced", "mosaic"])
def test_real_series_agree_with_dcm2niix(shared, name):
    ours, theirs = (
        converted(shared / "cases/dicom" / name),
        nibabel.load(shared / f"cases/dicom/{name}.nii.gz"),
    )
    assert_same_volume(ours, theirs)
    assert ours.header.get_zooms()[3] == theirs.header.get_zooms()[3]


def test_real_exports(shared):
    assert converted(shared / "cases/dicom/philips_export").shape == (112, 112, 4)
    folder = shared / "cases/dicom/two_echoes"
    files = sorted(
        map(pydicom.dcmread, folder.iterdir()),
        key=lambda file: (file.EchoNumbers, file.InstanceNumber),
    )
    np.testing.assert_array_equal(
        np.asarray(read_scan(folder).reference), [file.pixel_array for file in files]
    )


@pytest.mark.parametrize(
    "frames",
    [
        [{"EchoNumbers": 1}, {"EchoNumbers": 2}, {"EchoNumbers": 10}],
        [{"EchoTime": 2.5}, {"EchoTime": 7}, {"EchoTime": 12}],
        [{"ImageType": ["ORIGINAL", "PRIMARY", part]} for part in "MPI"],
        [{"AcquisitionNumber": number} for number in (1, 2, 10)],
    ],
)
def test_frames_are_sorted_by_what_they_are_and_not_by_name(rng, frames):
    datasets = [
        classic(PIXELS[at], (0, 0, at % 4), AXIAL, InstanceNumber=at % 4, **frames[at // 4])
        for at in range(12)
    ]
    scan = read_scan(write_series("series", datasets, rng))
    np.testing.assert_array_equal(np.asarray(scan.reference), PIXELS)
    assert (scan.geometry.frames, scan.notes) == (3, ())


def test_an_enhanced_file_of_shuffled_echoes_with_a_scale_for_each_frame(rng):
    order = rng.permutation(12).tolist()
    corners, echoes = [(0, 0, at % 6) for at in order], [5 + at // 6 for at in order]
    dataset = enhanced(PIXELS[order], corners, AXIAL, [at + 1 for at in order], echoes)
    scan = read_scan(write_series("series", [dataset]))
    np.testing.assert_array_equal(
        np.asarray(scan.reference), PIXELS * np.arange(1, 13)[:, None, None]
    )


def test_files_with_no_image_are_left_out_but_a_cut_one_is_not():
    datasets = [classic(PIXELS[at], (0, 0, at), AXIAL) for at in range(6)]
    for dataset, series in zip(datasets[4:], ("1.2.3", "1.2.4"), strict=True):
        del dataset.PixelData
        dataset.SOPClassUID, dataset.SeriesInstanceUID = pydicom.uid.RawDataStorage, series
    assert len(read_scan(write_series("series", datasets))) == 4
    del datasets[3].PixelData
    with pytest.raises(InputError, match="cut short"):
        read_scan(write_series("series", datasets))


def test_deflated_and_compressed_pixels():
    dataset = classic(PIXELS[0], (0, 0, 0), AXIAL)
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    np.testing.assert_array_equal(read_scan(write_series("a", [dataset])).reference[0], PIXELS[0])
    dataset = classic(PIXELS[0], (0, 0, 0), AXIAL)
    dataset.compress(pydicom.uid.RLELossless)
    np.testing.assert_array_equal(read_scan(write_series("b", [dataset])).reference[0], PIXELS[0])
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLSLossless
    with pytest.raises(InputError, match=r"JPEG-LS.*install pyjpegls"):
        read_scan(write_series("c", [dataset]))


def test_what_makes_no_volume_is_said():
    planes = [classic(PIXELS[at], (0, 0, 0), np.roll(AXIAL, at, 1)) for at in range(3)]
    uneven = [classic(PIXELS[at], (0, 0, at**2), AXIAL) for at in range(3)]
    for name, datasets in {
        "not parallel": planes,
        "not evenly": uneven,
        "no positions": [image(PIXELS[:3])],
    }.items():
        scan = read_scan(write_series(name, datasets))
        assert (len(scan), name in scan.notes[0], scan.geometry.sform) == (3, True, None)
    mixed = [classic(PIXELS[at], (0, 0, at % 2), AXIAL, EchoNumbers=min(at, 1)) for at in range(4)]
    with pytest.raises(InputError, match="echoes"):
        read_scan(write_series("mixed", mixed))
    with pytest.raises(InputError, match="missing"):
        read_scan(write_series("short", mixed[:3]))


def test_mosaics_that_move_or_lack_their_header():
    step = np.array([0, 0, 2.0])
    datasets = [
        mosaic(PIXELS[:5], at * step / 4, AXIAL, step, AcquisitionNumber=at) for at in range(3)
    ]
    scan = read_scan(write_series("moving", datasets))
    assert (scan.geometry.frames, scan.geometry.sform[2][3], "1.0 mm" in scan.notes[0]) == (
        3,
        0,
        True,
    )
    datasets[0].remove_private_tags()
    with pytest.raises(InputError, match="mosaic without"):
        read_scan(write_series("bare", datasets[:1]))
