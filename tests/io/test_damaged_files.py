"""A damaged file gives one clear error: no traceback, no hang, and no wrong image.

Only a format with checksums can promise the last. The others must still give finite values.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from PIL import Image

import parsrecon
from parsrecon import ParsreconError, Scan
from parsrecon.io.isolation import worker
from parsrecon.io.weights import read_weights, write_weights
from parsrecon.training.checkpoint import Checkpoint
from tests import samples
from tests.io import files, twix_files

STORED = Path(__file__).parents[1] / "stored" / "v1"
IMAGES = samples.heads(2, (16, 12))
KSPACE = samples.to_kspace(samples.coil_images(1, 2, (16, 12)))


def images(path):
    parsrecon.write_images(path, IMAGES)


def scan(path):
    parsrecon.write_scan(path, parsrecon.undersample(Scan.of_images(IMAGES)))


def mask(path):
    parsrecon.write_mask(path, parsrecon.make_mask("gaussian", (16, 12)))


def fastmri(path):
    files.write_hdf5(path, kspace=KSPACE, ismrmrd_header=files.header((16, 12), (8, 8)))


def ismrmrd(path):
    readouts = [(KSPACE[0, ..., at], {"line": at}) for at in range(12)]
    files.write_ismrmrd(path, files.header((16, 12), (16, 12)), readouts)


def read_scan(path):
    opened = parsrecon.read_scan(path)
    truth = np.asarray(opened.truth or 0)
    return [parsrecon.reconstruct(opened, "zero-filled"), truth, opened.geometry.spacing]


def read_model(path):
    method = parsrecon.load_method(path)
    return [method.gain_bound, *method.model.weights.values()]


def read_checkpoint(path):
    saved = Checkpoint.load(path)
    return [saved.progress.steps, *saved.weights.values(), *saved.optimizer]


def read_mask(path):
    return [parsrecon.read_mask(path)]


# Each name has its writer, its reader, and whether the format has checksums.
FILES = {
    "scan.h5": (scan, read_scan, True),
    "scan.nii.gz": (scan, read_scan, True),
    "image.h5": (images, read_scan, True),
    "image.nii.gz": (images, read_scan, True),
    "image.png": (images, read_scan, True),
    "mask.h5": (mask, read_mask, True),
    "mask.png": (mask, read_mask, True),
    "image.npz": (lambda path: np.savez(path, IMAGES), read_scan, True),
    "model.h5": (
        lambda path: parsrecon.save_model(path, parsrecon.load_model(STORED / "deepmrinet.h5")),
        read_model,
        True,
    ),
    "checkpoint.h5": (
        lambda path: Checkpoint.load(STORED / "run.checkpoint.h5").save(path),
        read_checkpoint,
        True,
    ),
    "scan.nii": (scan, read_scan, False),
    "image.nii": (images, read_scan, False),
    "image.npy": (images, read_scan, False),
    "image.cfl": (images, read_scan, False),
    "bart.hdr": (lambda path: images(path.with_suffix(".cfl")), read_scan, False),
    "mask.npy": (mask, read_mask, False),
    "fastmri.h5": (fastmri, read_scan, False),
    "ismrmrd.h5": (ismrmrd, read_scan, False),
    "siemens.dat": (lambda path: twix_files.write_kspace(path, KSPACE[0]), read_scan, False),
    "vb.dat": (lambda path: twix_files.write_kspace(path, KSPACE[0], vb=True), read_scan, False),
    "five.mat": (lambda path: scipy.io.savemat(path, {"k": KSPACE[0, 0]}), read_scan, False),
    "packed.mat": (
        lambda path: scipy.io.savemat(path, {"k": KSPACE[0, 0]}, do_compression=True),
        read_scan,
        True,
    ),
    "seven.mat": (lambda path: files.write_matlab73(path, k=KSPACE[0, 0]), read_scan, False),
    "image.tif": (lambda path: Image.fromarray(IMAGES[0]).save(path), read_scan, False),
    "image.dcm": (
        lambda path: files.write_dicom(path, np.uint16(999 * IMAGES[0]), 0),
        read_scan,
        False,
    ),
}


def damage(whole, rng):
    """Bytes changed, zeroed or cut off, more often near the start, where the headers are."""
    data, place = bytearray(whole), int(len(whole) * rng.random() ** rng.choice([1, 3]))
    match rng.integers(8):
        case 0:
            del data[place:]
        case 1:
            data[place : place + 64] = bytes(len(data[place : place + 64]))
        case 2 | 3:
            data[place] ^= 1 << int(rng.integers(8))
        case _:
            data[place : place + 2] = rng.bytes(len(data[place : place + 2]))
    return data


def check(name, folder, seeds):
    (write, read, has_checksums), path = FILES[name], Path(folder) / name
    write(path)
    whole, expected = path.read_bytes(), read(path)
    for seed in seeds:
        print(seed, flush=True)
        path.unlink()
        path.write_bytes(damage(whole, np.random.default_rng(seed)))
        try:
            found = read(path)
        except ParsreconError as error:
            assert "report this bug" not in str(error)
            assert "\n" not in str(error)
            continue
        assert all(np.isfinite(part).all() for part in found)
        if has_checksums:
            assert len(found) == len(expected)
            assert all(map(np.array_equal, found, expected, strict=True))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FILES)
def test_a_few(name, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "PATIENCE_SECONDS", 0.3)
    check(name, tmp_path, range(25))


def test_a_stored_number_is_under_a_checksum(tmp_path):
    path, number = tmp_path / "run.h5", np.float32(0.123456)
    write_weights(path, "checkpoint", {"optimizer/0": number})
    assert read_weights(path, "checkpoint")[0] == {"optimizer/0": number}
    path.write_bytes(path.read_bytes().replace(number.tobytes(), (2 * number).tobytes()))
    with pytest.raises(ParsreconError, match="damaged"):
        read_weights(path, "checkpoint")


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_many(name, tmp_path):
    """In a process of its own, so that a crash or a hang is seen, with its seed."""
    seeds = range(int(os.environ.get("PARSRECON_MUTATIONS", 1000)))
    code = f"from {__name__} import check; check({name!r}, {str(tmp_path)!r}, {seeds})"
    done = subprocess.run(
        [sys.executable, "-Wignore", "-c", code],
        cwd=STORED.parents[2],
        capture_output=True,
        text=True,
        timeout=60 + len(seeds) / 5,
    )
    assert done.returncode == 0, f"seed {done.stdout.split()[-1:]}: {done.stderr[-1500:]}"
