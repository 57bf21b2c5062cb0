"""BART's dimensions are obeyed, or refused by name."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import Scan, read_scan
from parsrecon.errors import InputError
from tests.io.checks import assert_picture
from tests.io.raw_files import to_kspace_3d
from tests.samples import coil_images, heads, random_complex, to_kspace

pytestmark = pytest.mark.usefixtures("run")


def write_bart(name, values, dimensions):
    """`dimensions` gives BART's number for each axis of `values`."""
    sizes = [dict(zip(dimensions, values.shape, strict=True)).get(at, 1) for at in range(16)]
    Path(f"{name}.hdr").write_text(f"# Dimensions\n{' '.join(map(str, sizes))}\n")
    ordered = values.transpose(np.argsort(dimensions)).astype(np.complex64)
    Path(f"{name}.cfl").write_bytes(ordered.tobytes("F"))
    return f"{name}.cfl"


def read_bart(name):
    sizes = map(int, Path(f"{name}.hdr").read_text().splitlines()[1].split())
    return np.fromfile(f"{name}.cfl", np.complex64).reshape(tuple(sizes), order="F")


def test_time_stays_in_its_dimension(run):
    kspace = to_kspace(coil_images(6)).reshape(3, 2, 3, 48, 40)
    write_bart("k", kspace, (10, 13, 3, 0, 1))
    run("undersample k.cfl --rate 1 -o again.cfl")
    np.testing.assert_array_equal(read_bart("again"), read_bart("k"))
    run("reconstruct again.cfl -m zero-filled -o x.cfl")
    write_bart("expected", heads(6).reshape(3, 2, 48, 40), (10, 13, 0, 1))
    np.testing.assert_allclose(read_bart("x"), read_bart("expected"), atol=1e-5)


@pytest.mark.parametrize("shape", [(12, 12, 12), (10, 12, 14)])
def test_a_volume_of_maps_is_sliced_as_its_kspace_is(rng, shape):
    maps = random_complex(rng, 2, 3, *shape)
    write_bart("k", to_kspace_3d(maps[0]), (3, 0, 1, 2))
    scan = read_scan("k.cfl", domain="kspace", maps=write_bart("maps", maps, (4, 3, 0, 1, 2)))
    for at in range(shape[0]):
        np.testing.assert_allclose(scan.kspace[at], to_kspace(maps[0, :, at]), atol=1e-4)
        np.testing.assert_allclose(scan.maps[at], maps[:, :, at], atol=1e-6)


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_3d_kspace_with_maps_from_ecalib(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for command in (
        "phantom -3 -x 24 -s 4 c",
        "fft -u 7 c k",
        "ecalib -m1 -r 12 -k 4 k maps",
        "rss 8 c x",
    ):
        subprocess.run(["bart", *command.split()], check=True, capture_output=True)
    images = parsrecon.reconstruct(read_scan("k.cfl", maps="maps.cfl"), "landweber")
    truth = np.abs(read_bart("x").squeeze())
    assert np.linalg.norm(images - truth) < 0.05 * np.linalg.norm(truth)


def test_maps_for_each_slice_serve_every_frame(rng):
    write_bart("k", to_kspace(coil_images(6)).reshape(3, 2, 3, 48, 40), (10, 13, 3, 0, 1))
    maps = random_complex(rng, 2, 3, 48, 40)
    scan = read_scan("k.cfl", maps=write_bart("maps", maps, (13, 3, 0, 1)))
    np.testing.assert_allclose(np.asarray(scan.maps)[:, 0], np.tile(maps, (3, 1, 1, 1)), atol=1e-6)


@pytest.mark.parametrize(
    ("dimensions", "axes"),
    [
        ((2, 0, 1), "row,column,coil"),
        ((5, 0, 1), "row,column,coil"),
        ((3, 0, 1), "row,column,slice,coil"),
    ],
)
def test_axes_are_obeyed(dimensions, axes):
    write_bart("k", to_kspace(coil_images(1))[0], dimensions)
    assert_picture("k.cfl", heads(1), axes=tuple(axes.split(",")))
    with pytest.raises(InputError, match="--axes"):
        read_scan("k.cfl", axes=("row", "column"))


def test_averages_are_a_mean_of_what_each_sampled():
    kspace = to_kspace(heads(1))[0]
    is_even = np.arange(40) % 2 == 0
    write_bart("k", np.stack([kspace + is_even, (kspace - 1) * is_even]), (14, 0, 1))
    assert_picture("k.cfl", heads(1))


def test_sets_and_rarer_dimensions(rng):
    assert_picture(write_bart("x", coil_images(1, 2)[0], (4, 0, 1)), heads(1))
    scan = read_scan(write_bart("x", heads(3), (6, 0, 1)))
    assert (scan.geometry.frames, "coefficients" in scan.notes[1]) == (3, True)
    with pytest.raises(InputError, match="coil maps"):
        read_scan(write_bart("maps", random_complex(rng, 2, 3, 8, 8), (4, 3, 0, 1)))
    with pytest.raises(InputError, match="dimension 4"):
        read_scan(write_bart("k", to_kspace(heads(2)), (4, 0, 1)))


def test_a_guess_is_said_once():
    write_bart("k", to_kspace_3d(np.moveaxis(coil_images(8, 2, (16, 12)), 0, -1)), (3, 0, 1, 2))
    assert read_scan("k.cfl").notes == ("read as kspace, going by its content; --domain overrides",)


@pytest.mark.parametrize("name", ["k.cfl", "k.h5", "k.nii"])
def test_our_own_files_are_never_guessed_at(name):
    for images in (
        np.fft.fftshift(heads(2), (1, 2)),
        heads(2) * (-1) ** np.indices((48, 40)).sum(0),
    ):
        scan = Scan.of_images(images)
        parsrecon.write_scan(name, scan)
        assert read_scan(name).notes == ()
        np.testing.assert_array_equal(read_scan(name).kspace[0], scan.kspace[0])
        parsrecon.write_images(name, scan.kspace.map(lambda values: values[0], scan.grid))
        assert (read_scan(name).from_images, read_scan(name).notes) == (True, ())
