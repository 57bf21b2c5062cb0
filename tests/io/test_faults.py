"""An error in reading says what really happened."""

import errno
import os
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pytest

import parsrecon
from parsrecon.errors import InputError
from parsrecon.io.isolation.worker import isolated
from tests.io.checks import traced_peak
from tests.samples import heads

pytestmark = pytest.mark.usefixtures("run")


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize(
    ("place", "error", "cause"),
    [
        ("numpy.memmap", MemoryError(), "not enough memory"),
        ("numpy.memmap", OSError(errno.EIO, "failed"), "cannot read it: Input/output error"),
        ("numpy.memmap", ValueError("too short"), r"damaged or cut short \(too short\)"),
        ("parsrecon.io.layouts.bare.arrange", MemoryError(), "not enough memory"),
        ("parsrecon.io.layouts.bare.arrange", KeyError("oops"), "KeyError.*report this bug"),
    ],
)
def test_only_a_parsers_complaint_is_damage(monkeypatch, place, error, cause):
    np.save("image.npy", heads(1)[0])
    monkeypatch.setattr(place, failing(error))
    with pytest.raises(InputError, match=cause) as caught:
        parsrecon.read_scan("image.npy")
    assert ("damaged" in str(caught.value)) == ("damaged" in cause)


def test_the_worker_reports_in_the_same_way():
    with pytest.raises(InputError, match="not enough memory"):
        isolated(bytearray, 1 << 60)
    with pytest.raises(InputError, match="ZeroDivisionError"):
        isolated(divmod, 1, 0)


def test_a_pipe_is_passed_over_in_a_folder_and_refused_by_name(run):
    np.save("image.npy", heads(1)[0])
    for name in ("x.h5", "x.cfl", "x.hdr", "x.dcm", "x"):
        os.mkfifo(name)
    assert [row["input"] for row in run("info . --json").rows] == ["image.npy"]
    for read in (parsrecon.read_scan, parsrecon.read_mask, parsrecon.load_model):
        for name in ("x.h5", "x.cfl"):
            with pytest.raises(InputError, match="a pipe"):
                read(name)
    assert "a pipe" in run("info image.npy --maps x.h5", status=1).stderr


def test_a_folder_deeper_than_python_recurses(run):
    folders = [Path("d/" * depth) for depth in range(1, 1201)]
    for folder in folders:
        folder.mkdir()
    np.save(image := folders[-1] / "image.npy", heads(1)[0])
    try:
        assert [row["input"] for row in run("info d --json").rows] == [str(image)]
    finally:
        image.unlink()
        for folder in reversed(folders):
            folder.rmdir()


def write_declared(name, shape):
    """A few bytes that declare a large array."""
    if name.endswith(".npz"):
        with zipfile.ZipFile(name, "w") as archive, archive.open("a.npy", "w") as stream:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(stream, header)
    else:
        header = nibabel.Nifti1Header()
        header.set_data_shape(shape)
        with nibabel.openers.Opener(name, "wb") as stream:
            header.write_to(stream)


@pytest.mark.parametrize("name", ["x.nii.gz", "x.nii", "x.npz"])
@pytest.mark.parametrize("read", [parsrecon.read_scan, parsrecon.read_mask])
def test_declared_sizes_are_refused_before_memory_is_taken(name, read):
    write_declared(name, (20000, 20000))
    with traced_peak() as peak, pytest.raises(InputError, match=r"20000.* allowed"):
        read(name)
    assert peak.bytes < 5e6


@pytest.mark.parametrize("name", ["x.nii.gz", "x.nii"])
def test_a_size_within_the_limits_is_not_believed_either(name):
    write_declared(name, (4000, 4000, 50))
    with traced_peak() as peak, pytest.raises(InputError, match="cut short"):
        parsrecon.read_scan(name)
    assert peak.bytes < 5e6
