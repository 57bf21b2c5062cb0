"""Bad input gets one line, no traceback, and no output."""

import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest

import parsrecon
from parsrecon import Scan
from parsrecon.io.provenance import FORMAT_VERSION
from tests.io.files import write_hdf5
from tests.samples import heads, to_kspace

FORMATS = ["x.h5", "x.nii.gz", "x.nii", "x.npy", "x.cfl", "x.png"]


def assert_refused(run, name, cause, extra=""):
    result = run(f"reconstruct {name} -m zero-filled -o out/x.nii {extra} --json -q", status=1)
    assert result.stderr.count("\n") == 1
    assert name in result.stderr
    assert cause in result.rows[0]["error"]
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("kept", [0, 0.02, 0.7])
def test_truncated(run, name, kept):
    parsrecon.write_images(name, heads(3))
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: int(kept * len(whole))])
    assert_refused(run, name, "bytes" if name == "x.cfl" else "damaged" if kept else "empty")


def test_nan_in_a_late_slice(run):
    kspace = to_kspace(heads(5))
    kspace[4, 3, 3] = np.nan
    write_hdf5("k.h5", kspace=kspace, reconstruction_esc=heads(5))
    assert_refused(run, "k.h5", "slice 4 holds NaN")


def test_missing_blank_and_out_of_range(run):
    assert_refused(run, "nowhere.h5", "No such file")
    write_hdf5("blank.h5", kspace=np.zeros((2, 8, 8), np.complex64))
    assert_refused(run, "blank.h5", "no samples")
    write_hdf5("k.h5", kspace=to_kspace(heads()))
    assert_refused(run, "k.h5", "slices 0 to 1", "--slices 2")


def test_data_in_other_files_is_never_followed(run):
    write_hdf5("other.h5", kspace=to_kspace(heads()))
    write_hdf5("link.h5", kspace=h5py.SoftLink("/z"), z=h5py.ExternalLink("other.h5", "kspace"))
    with h5py.File("storage.h5", "w") as file:
        file.create_dataset("kspace", (1, 4, 4), np.complex64, external=[("other.h5", 0, 128)])
    with h5py.File("virtual.h5", "w") as file:
        layout = h5py.VirtualLayout((2, 48, 40), np.complex64)
        layout[:] = h5py.VirtualSource("other.h5", "kspace", (2, 48, 40))
        file.create_virtual_dataset("kspace", layout)
    for name in ("link.h5", "storage.h5", "virtual.h5"):
        assert_refused(run, name, "points to another file")


@pytest.mark.parametrize("shape", [(1, 10**6, 10**6), (10**9, 8, 8), (1, 100, 4000, 4000)])
def test_declared_sizes_past_the_limits(run, shape):
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("kspace", shape, np.complex64, chunks=True)
    assert_refused(run, "huge.h5", "allowed" if len(shape) == 3 else "limit")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_no_pickle_is_loaded(run):
    np.save("a.npy", np.array([[Trap()] * 2] * 2))
    np.savez("a.npz", np.array([[Trap()] * 2] * 2))
    Path("a.pkl").write_bytes(pickle.dumps(Trap()))
    assert_refused(run, "a.npy", "no pickle")
    assert_refused(run, "a.npz", "no image")
    for name in ("a.npy", "a.npz", "a.pkl"):
        run(f"lipschitz {name}", status=1)
    assert not Path("sprung").exists()


def test_a_newer_format_version(run):
    parsrecon.save_model("model.h5", parsrecon.load_model())
    with h5py.File("model.h5", "r+") as file:
        file.attrs["parsrecon"] = json.dumps(
            json.loads(file.attrs["parsrecon"]) | {"format_version": FORMAT_VERSION + 1}
        )
    assert "upgrade parsrecon" in run("lipschitz model.h5", status=1).stderr


def test_a_blank_trajectory_beside_the_data(run):
    write_hdf5("radial.h5", kspace=to_kspace(heads()), traj=np.zeros((48, 40, 2)))
    assert_refused(run, "radial.h5", "units are ambiguous")


def test_an_undersampled_scan_is_not_undersampled_again(run):
    parsrecon.write_scan("k.h5", parsrecon.undersample(Scan.of_images(heads())))
    assert_refused(run, "k.h5", "already undersampled", "--rate 0.5")
