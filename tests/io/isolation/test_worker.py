"""A library that crashes or hangs fails only its own input."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from parsrecon import Scan, read_scan, write_scan
from parsrecon.errors import InputError
from parsrecon.io.isolation import worker
from parsrecon.io.isolation.worker import allow, isolated
from tests.io.files import header, write_hdf5, write_ismrmrd
from tests.samples import heads, to_kspace

pytestmark = pytest.mark.usefixtures("run")
KSPACE = to_kspace(heads(2, (16, 12)))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(worker, "PATIENCE_SECONDS", 0.1)


def write_raw(path):
    readouts = [(KSPACE[:1, :, at], {"line": at}) for at in range(12)]
    return write_ismrmrd(Path(path), header((16, 12), (16, 12)), readouts)


def write_crashing(path):
    scipy.io.savemat(path, {"k": KSPACE[0]})
    data = bytearray(Path(path).read_bytes())
    type_of_real_part = 176
    data[type_of_real_part] = 0
    Path(path).write_bytes(data)


def write_hanging(path):
    data = bytearray(write_raw(path).read_bytes())
    heap_entry = data.index(b"GCOL") + 16
    data[heap_entry : heap_entry + 64] = bytes(64)
    Path(path).write_bytes(data)


def test_a_crash_and_a_hang_cost_only_their_own_inputs(run, impatient):
    for at in range(8):
        write_raw(f"{at}.h5")
    write_crashing("2.h5")
    write_hanging("5.h5")
    result = run("info . --json -j 2", status=1)
    errors = {row["input"]: row["error"] for row in result.rows if "error" in row}
    assert len(result.rows) == 8
    assert list(errors) == ["2.h5", "5.h5"]
    assert all("damaged" in error for error in errors.values())


def test_waiting_is_not_hanging_and_much_data_gets_more_time(impatient):
    spin = "import time\nend = time.process_time() + 0.25\nwhile time.process_time() < end: 9**999"
    start = "from parsrecon.io.isolation.worker import allow\n"
    isolated(exec, f"{start}allow()\nimport time\ntime.sleep(0.25)", {})
    isolated(exec, f"{start}allow(4e6)\n{spin}", {})
    with pytest.raises(InputError, match="hung"):
        isolated(exec, f"{start}allow()\n{spin}", {})


def test_the_callers_own_time_is_never_limited():
    allow()
    assert signal.getitimer(signal.ITIMER_VIRTUAL) == (0, 0)


def test_a_worker_that_died_between_calls_is_not_blamed_on_the_next_file():
    os.kill(isolated(os.getpid), signal.SIGSEGV)
    np.testing.assert_array_equal(read_scan(write_raw("raw.h5")).kspace[0], KSPACE[:1])


def test_a_killed_worker_is_not_called_damage():
    with pytest.raises(InputError, match=r"killed.*memory"):
        isolated(signal.raise_signal, signal.SIGKILL)


def test_an_interrupted_call_does_not_answer_the_next():
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        interrupt = f"import os, time; os.kill({os.getpid()}, {signal.SIGUSR1:d}); time.sleep(0.2)"
        isolated(exec, interrupt, {})
    signal.signal(signal.SIGUSR1, before)
    assert isolated(abs, -3) == 3


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda at: isolated(abs, -at), range(200))) == list(range(200))


def test_a_forked_process_gets_a_worker_of_its_own_and_none_is_left():
    program = (
        "import os; from parsrecon.io.isolation.worker import isolated\n"
        "isolated(abs, 0)\n"
        "if os.fork(): os.wait()\n"
        "print(isolated(os.getpid))"
    )
    workers = set(map(int, subprocess.check_output([sys.executable, "-c", program]).split()))
    assert len(workers) == 2
    for pid in workers:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_our_own_files_need_no_worker(monkeypatch):
    write_scan("ours.h5", Scan.of_images(heads()))
    monkeypatch.delattr(worker, "_own_worker")
    np.testing.assert_allclose(np.asarray(read_scan("ours.h5").truth), heads(), atol=1e-6)


def test_an_ismrmrd_file_reads_again_and_again():
    """In a process of its own, since HDF5 crashes when two openings of one file share a table."""
    write_raw("raw.h5")
    program = (
        "import numpy, parsrecon\n"
        "images = [parsrecon.reconstruct(parsrecon.read_scan('raw.h5'), 'zero-filled') "
        "for _ in range(4)]\n"
        "print(numpy.ptp(images, axis=0).max())"
    )
    assert float(subprocess.check_output([sys.executable, "-c", program])) == 0


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize(
    "write",
    [
        write_raw,
        lambda path: write_hdf5(path, kspace=KSPACE),
        lambda path: write_scan(path, Scan.of_images(heads(1, (16, 12)))),
    ],
)
def test_a_file_that_the_caller_has_open(write, mode):
    write("k.h5")
    earlier = read_scan("k.h5")
    with h5py.File("k.h5", mode) as file:
        for scan in (earlier, read_scan("k.h5")):
            np.testing.assert_allclose(scan.kspace[0], KSPACE[:1], atol=1e-6)
        assert list(file)


@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}, {"dtype": ">c16"}])
def test_slices_load_after_a_change_of_folder_but_not_from_another_file(storage, tmp_path):
    with h5py.File("k.h5", "w", userblock_size=512) as file:
        file.create_dataset("kspace", data=KSPACE, **storage)
    scan = read_scan("k.h5")
    os.chdir(tmp_path.parent)
    np.testing.assert_array_equal(scan.kspace[1], KSPACE[1:])
    write_hdf5(tmp_path / "other.h5", kspace=2 * KSPACE).replace(tmp_path / "k.h5")
    with pytest.raises(InputError, match="replaced"):
        scan.kspace[1]
