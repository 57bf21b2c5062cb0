import shutil
import subprocess

import nibabel
import numpy as np
import pytest
import twixtools

import parsrecon
from parsrecon import read_scan
from parsrecon.errors import InputError
from parsrecon.io.discovery import find_sources
from tests.io import files
from tests.io.checks import assert_picture, traced_peak
from tests.io.raw_files import to_kspace_3d
from tests.io.twix_files import PATIENT, SLICE, lines, protocol, readout, write_kspace, write_twix
from tests.samples import coil_images, heads, random_complex, to_kspace

SHAPE = (24, 20)
HEADS = heads(3, SHAPE)
IMAGES = coil_images(3, 2, SHAPE)
KSPACE = to_kspace(IMAGES)
PLAIN = protocol(*SHAPE)
REAL = ["product_gre", "two_measurements", "pulseq_2coil", "vb_4coil"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "meas.dat"


def by_twixtools(path, **options):
    return twixtools.read_twix(str(path), verbose=False, parse_pmu=False, **options)[-1]


@pytest.mark.parametrize("vb", [False, True])
def test_the_writer_and_the_reader_agree_with_twixtools(path, vb):
    other = readout(np.ones((0, 0)), "SYNCDATA")
    write_twix(path, (PLAIN, [other, *lines(KSPACE[0])[:9], other, *lines(KSPACE[0])[9:]]), vb=vb)
    blocks = by_twixtools(path, parse_geometry=False)["mdb"]
    theirs = np.stack([block.data for block in blocks if block.is_image_scan()], -1)
    np.testing.assert_array_equal(theirs, KSPACE[0])
    np.testing.assert_array_equal(read_scan(path).kspace[0], KSPACE[0])


@pytest.mark.parametrize("name", REAL)
def test_real_files_match_twixtools(shared, name):
    path = shared / "twix" / f"{name}.dat"
    mapped = twixtools.map_twix(by_twixtools(path, parse_geometry=False))["image"]
    mapped.flags["zf_missing_lines"] = False
    theirs = mapped[:].reshape(-1, *mapped.shape[-3:]).transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(np.asarray(read_scan(path).kspace), theirs)


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_a_real_file_matches_bart(shared, tmp_path):
    path = shared / "twix" / "product_gre.dat"
    command = ["bart", "twixread", "-x320", "-y160", "-c2", path, tmp_path / "k"]
    subprocess.run(command, check=True, capture_output=True)
    theirs = np.fromfile(tmp_path / "k.cfl", np.complex64).reshape(2, 160, 320).swapaxes(1, 2)
    np.testing.assert_array_equal(read_scan(path).kspace[0], theirs)


@pytest.mark.parametrize("name", REAL[:2])
def test_real_geometry_matches_twixtools_and_gravity(shared, run, name):
    path = shared / "twix" / f"{name}.dat"
    result = run("reconstruct -m zero-filled -o x.nii --quiet", path)
    assert not result.stderr
    volume, (theirs,) = nibabel.load("x.nii"), by_twixtools(path)["geometry"]
    to_lps = np.diag([-1, -1, 1, 1]) @ volume.affine
    phase, read, normal = theirs.prs_to_pcs().T
    expected = np.transpose([read, phase, normal]) * theirs.voxelsize
    np.testing.assert_allclose(to_lps[:3, :3], expected, atol=1e-4)
    middle = [volume.shape[0] // 2, volume.shape[1] // 2, 0, 1]
    np.testing.assert_allclose((to_lps @ middle)[:3], theirs.offset, atol=1e-3)
    # The round phantom has a bubble, and so a flat top, on its anterior side.
    image = nibabel.as_closest_canonical(volume).get_fdata().reshape(*volume.shape[:2], -1)[..., 0]
    inside = image > 0.4 * np.percentile(image, 95)
    widths = np.array([np.ptp(np.flatnonzero(row)) for row in inside.T if row.sum() > 8])
    assert widths[-1] > 1.5 * widths[0]


def test_real_measurements_that_twixtools_joined(shared, path):
    first, last = (
        by_twixtools(shared / "twix" / f"{name}.dat", keep_acqend=True) for name in REAL[1::-1]
    )
    first["mdb"][0].add_flag("NOISEADJSCAN")
    last["mdb"][80].add_flag("RAWDATACORRECTION")
    twixtools.write_twix([first, last], str(path))
    scan = read_scan(path, whiten=False)
    np.testing.assert_array_equal(scan.noise, first["mdb"][0].data)
    np.testing.assert_array_equal(scan.kspace[0][..., 79], last["mdb"][79].data)
    # As its protocol lists them.
    factors = [[2.010299 - 0.193098j], [2.003815 + 0.141164j]]
    np.testing.assert_allclose(scan.kspace[0][..., 80], last["mdb"][80].data * factors, rtol=1e-6)


def test_real_epi_is_refused(shared):
    with pytest.raises(InputError, match="it is EPI"):
        read_scan(shared / "twix" / "epi.dat")


def test_oversampling_is_cropped_on_both_axes(path):
    padded = np.pad(IMAGES[0], ((0, 0), (12, 12), (5, 5)), constant_values=0.1)
    settings = {"sKSpace.lPhaseEncodingLines": 30}
    header = protocol(*SHAPE, settings, {"flReadoutOSFactor": 2, "flPhaseOS": 0.5})
    assert_picture(write_twix(path, (header, lines(to_kspace(padded)))), HEADS[:1])
    assert read_scan(path).geometry.spacing == (2, 2, 3)


def test_oversampling_that_a_tool_removed_is_not_cropped_again(path):
    assert_picture(write_kspace(path, KSPACE[0], derived={"flReadoutOSFactor": 2}), HEADS[:1])


def test_partial_fourier_an_asymmetric_echo_and_a_coarse_phase_resolution(path):
    header = protocol(*SHAPE, {"sKSpace.lPhaseEncodingLines": 16}, {"iNoOfFourierLines": 12})
    kept = lines(KSPACE[0, :, 4:], chosen=slice(6, 18), first=6, CenterCol=8)
    scan, expected = read_scan(write_twix(path, (header, kept))), np.zeros_like(KSPACE[0])
    expected[:, 4:, 6:18] = KSPACE[0, :, 4:, 6:18]
    np.testing.assert_array_equal(scan.kspace[0], expected)
    assert (scan.acceleration, scan.notes) == (1, ())
    assert scan.partial_fourier_gap.any()


def test_slices_go_by_position_and_echoes_are_frames(path):
    readouts = []
    for counter, at in enumerate([1, 2, 0]):
        common = {"Sli": counter, "place": (5, 0, 4 * at)}
        readouts += lines(KSPACE[at], **common)
        readouts += lines(KSPACE[at, :, ::-1] / 2, "REFLECT", Eco=1, **common)
    assert_picture(write_twix(path, (PLAIN, readouts)), np.concatenate([HEADS, HEADS / 2]))
    geometry = read_scan(path).geometry
    assert (geometry.frames, geometry.spacing) == (2, (2, 2, 4))


def test_a_free_counter_is_a_frame_only_if_lines_recur(path):
    halves = lines(KSPACE[0], chosen=slice(9)) + lines(KSPACE[0], chosen=slice(9, 20), Idb=1)
    assert_picture(write_twix(path, (PLAIN, halves)), HEADS[:1])
    assert_picture(write_twix(path, (PLAIN, halves + lines(KSPACE[1], Ida=1))), HEADS[:2])


def test_a_volume_with_oversampled_partitions(path):
    volume = np.pad(np.moveaxis(coil_images(4, 2, SHAPE), 0, -1), [(0, 0)] * 3 + [(1, 1)])
    settings = {
        "sKSpace.ucDimension": "0x4",
        "sKSpace.lPartitions": 6,
        "sKSpace.lImagesPerSlab": 4,
        "sKSpace.dSliceOversamplingForDialog": 0.5,
        f"{SLICE}.dThickness": 12,
    }
    write_twix(path, (protocol(*SHAPE, settings), lines(to_kspace_3d(volume))))
    assert_picture(path, heads(4, SHAPE).transpose(1, 2, 0))
    # As twixtools' `rps_to_prs` has it, partitions run against the normal.
    np.testing.assert_allclose(np.diag(read_scan(path).geometry.sform), [-2, 2, -3, 1], atol=1e-5)


def test_averages_signs_and_readouts_that_are_not_kspace(path, rng):
    noise = random_complex(rng, 2, *SHAPE)
    readouts = lines(KSPACE[0] + noise) + lines(noise - KSPACE[0], "SIGNREV", Ave=1)
    for flag in ("PHASCOR", "RTFEEDBACK", "PHASESTABSCAN", "RETRO_DUMMYSCAN", "noname60"):
        readouts += lines(noise, flag, chosen=[10])
    assert_picture(write_twix(path, (PLAIN, readouts)), HEADS[:1])


def test_lines_of_another_gain_are_corrected(path):
    listed = """<ParamDouble."dRawDataCorrectionFactorIm"> { } }
        { { "A" } { 91.6 } { 2.01 } { -0.19 } } { { "B" } { 99.2 } { 3.0 } { } }"""
    quieter = KSPACE[0] / np.array([2.01 - 0.19j, 3])[:, None, None]
    readouts = lines(quieter, "RAWDATACORRECTION", chosen=slice(8, 13))
    readouts += lines(KSPACE[0], chosen=np.r_[:8, 13:20])
    assert_picture(write_twix(path, (protocol(*SHAPE, extra=listed), readouts)), HEADS[:1])
    with pytest.raises(InputError, match="gain changes"):
        read_scan(write_twix(path, (PLAIN, readouts)))


@pytest.mark.parametrize(("mode", "joins"), [("0x2", True), ("0x4", False)])
def test_reference_lines_join_the_image_only_if_integrated(path, mode, joins):
    readouts = lines(KSPACE[0], chosen=slice(0, None, 2))
    readouts += lines(KSPACE[0], "PATREFSCAN", chosen=slice(5, 15, 2 if joins else 1))
    scan = read_scan(write_twix(path, (protocol(*SHAPE, {"sPat.ucRefScanMode": mode}), readouts)))
    assert scan.typical_mask[0, 5:15].all() == joins
    np.testing.assert_array_equal(
        (scan.calibration or scan.kspace)[0][..., 5:14], KSPACE[0, ..., 5:14]
    )


def test_the_last_measurement_is_whitened_by_the_adjustment(path, rng):
    noise = (random_complex(rng, 2, 400) * [[1], [3]]).astype(np.complex64)
    adjustment = [readout(noise, "NOISEADJSCAN"), *lines(KSPACE[1])]
    write_twix(path, (PLAIN, adjustment), (PLAIN, lines(KSPACE[0])))
    np.testing.assert_array_equal(read_scan(path, whiten=False).noise, noise)
    assert read_scan(path).mixing is not None
    assert_picture(path, HEADS[:1], whiten=False)
    assert_picture(path, HEADS[1:2], whiten=False, key="measurement0")
    with pytest.raises(InputError, match=r"one of measurement0, measurement1$"):
        read_scan(path, key="measurement2")

    write_twix(path, (protocol(*SHAPE, elements="AC"), adjustment), (PLAIN, lines(KSPACE[0])))
    assert read_scan(path).notes == ("its noise scan is of other coils, and is not used",)


@pytest.mark.parametrize(
    ("settings", "derived", "flag", "cause"),
    [
        ({"ucSequenceType": "0x4"}, {}, "ONLINE", "EPI"),
        ({}, {}, "REFLECT", "EPI"),
        ({"ucSequenceType": "0x20"}, {}, "ONLINE", "spectroscopy"),
        ({"sSpecPara.lVectorSize": 1024}, {}, "ONLINE", "spectroscopy"),
        ({"sSliceAcceleration.lMultiBandFactor": 2}, {}, "ONLINE", "multiband"),
        ({}, {}, "SLICE_ACCEL_REFSCAN", "multiband"),
        ({}, {}, "2NDHADAMARPULSE", "Hadamard"),
        ({}, {"alRegridMode": "2 1"}, "ONLINE", "ramp-sampled"),
        ({"sKSpace.ucTrajectory": "0x2"}, {}, "ONLINE", "radial"),
        ({"sKSpace.ucTrajectory": "0x4"}, {}, "ONLINE", "spiral"),
        ({"sKSpace.ucTrajectory": "0x8"}, {}, "ONLINE", "BLADE"),
    ],
)
def test_what_changes_the_meaning_of_samples_is_refused(path, settings, derived, flag, cause):
    readouts = lines(KSPACE[0], chosen=slice(0, 20, 2))
    readouts += lines(KSPACE[0], flag, chosen=slice(1, 20, 2))
    with pytest.raises(InputError, match=cause):
        read_scan(write_twix(path, (protocol(*SHAPE, settings, derived), readouts)))


@pytest.mark.parametrize("vb", [False, True])
def test_every_cut_is_noticed(path, vb):
    whole = write_kspace(path, KSPACE[0], vb=vb).read_bytes()
    for size in range(30, len(whole) - 900, 173):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="damaged or cut short"):
            read_scan(path)


@pytest.mark.parametrize("fill", [b"\0", b"\xff", b"\x20"])
def test_a_damaged_stretch_is_not_taken_for_the_end(path, fill):
    whole = bytearray(write_kspace(path, KSPACE[0]).read_bytes())
    whole[-6000:-4000] = 2000 * fill
    path.write_bytes(whole)
    with pytest.raises(InputError, match="damaged or cut short"):
        read_scan(path)


def test_no_personal_field_comes_out(run, tmp_path):
    write_kspace(tmp_path / "meas.dat", KSPACE[0])
    shown = run("info meas.dat --json").output + run("info meas.dat --key x", status=1).output
    for output in ("x.h5", "x.nii"):
        shown += run("undersample meas.dat -o", output).output
        shown += (tmp_path / output).read_bytes().decode("latin1")
    assert PATIENT[:6] not in shown


def test_only_siemens_dat_files_are_found_in_a_folder(tmp_path):
    write_kspace(tmp_path / "a.dat", KSPACE[0])
    write_kspace(tmp_path / "b.dat", KSPACE[0], vb=True)
    (tmp_path / "notes.dat").write_text("1 2 3")
    (tmp_path / "empty.dat").touch()
    assert [str(source.name) for source in find_sources([tmp_path])] == ["a", "b"]


@pytest.mark.parametrize(
    ("names", "converter"),
    [
        (["P12288.7"], "ge_to_ismrmrd"),
        (["scan.raw", "scan.lab"], "philips_to_ismrmrd"),
        (["fid", "acqp"], "bruker_to_ismrmrd"),
    ],
)
def test_other_vendors_get_the_name_of_their_converter(tmp_path, names, converter):
    for name in names:
        (tmp_path / name).write_bytes(bytes(100))
    for given in (tmp_path / names[0], tmp_path):
        with pytest.raises(InputError, match=converter):
            read_scan(given)
    write_kspace(tmp_path / "converted.dat", KSPACE[0])
    assert len(read_scan(tmp_path)) == 1


def test_a_scan_archive_gets_it_too_unless_it_is_converted(tmp_path):
    path = tmp_path / "ScanArchive_1.h5"
    parsrecon.write_images(path, HEADS)
    assert len(read_scan(path)) == 3
    path.unlink()
    with pytest.raises(InputError, match="ge_to_ismrmrd"):
        read_scan(files.write_hdf5(path, control=np.zeros(9, np.uint8)) or path)


def test_memory_does_not_grow_with_the_samples_of_more_slices(path, rng):
    kspace, peaks = random_complex(rng, 16, 256, 32), []
    for slices in (4, 24):
        readouts = (each for at in range(slices) for each in lines(kspace, Sli=at))
        write_twix(path, (protocol(256, 32), readouts))
        with traced_peak() as peak:
            assert sum(1 for _ in read_scan(path).kspace) == slices
        peaks.append(peak.bytes)
    assert peaks[1] < 1.2 * peaks[0]
