"""Outputs appear whole or not at all, whatever else runs or stops."""

import gzip
import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest

import parsrecon
from parsrecon.data.stack import Stack
from parsrecon.io.atomic import OvertakenError, replacing, together
from parsrecon.io.formats import IMAGE_OUTPUTS
from parsrecon.io.formats.late_header import write_gzipped
from parsrecon.io.reader import read_record

PAIR = Path("x.cfl"), Path("x.hdr")


def write_pair(text):
    with together(PAIR):
        for path in PAIR:
            with replacing(path) as partial:
                partial.write_text(text)


def contents():
    return {name: Path(name).read_text() for name in os.listdir()}


def test_a_run_that_is_overtaken_publishes_nothing(run):
    def start_before_the_other_and_end_after_it():
        with replacing(PAIR[0]) as partial, partial.open("w") as stream:
            stream.write("sl")
            with ThreadPoolExecutor() as other:
                other.submit(write_pair, "fast").result()
            stream.write("ow")

    with pytest.raises(OvertakenError, match=r"another run wrote x\.cfl"):
        start_before_the_other_and_end_after_it()
    assert contents() == {"x.cfl": "fast", "x.hdr": "fast"}


def test_racing_runs_never_mix_their_files(run):
    with ThreadPoolExecutor(4) as pool:
        for _ in range(50):
            errors = [run.exception() for run in [pool.submit(write_pair, n) for n in "abcd"]]
            assert None in errors
            assert Path("x.cfl").read_text() == Path("x.hdr").read_text()


def test_a_failure_keeps_the_old_files(run):
    def fail_after_one_file():
        with together(PAIR):
            with replacing(PAIR[0]) as partial:
                partial.write_text("new")
            raise KeyError

    write_pair("old")
    with pytest.raises(KeyError):
        fail_after_one_file()
    assert contents() == {"x.cfl": "old", "x.hdr": "old"}


def test_a_stop_waits_until_all_files_have_appeared(run, monkeypatch, ctrl_c):
    replace = Path.replace

    def replace_then_stop(*paths):
        replace(*paths)
        ctrl_c()

    monkeypatch.setattr(Path, "replace", replace_then_stop)
    with pytest.raises(KeyboardInterrupt):
        write_pair("new")
    assert contents() == {"x.cfl": "new", "x.hdr": "new"}


@pytest.mark.parametrize("ending", IMAGE_OUTPUTS)
def test_a_record_holds_what_is_known_only_at_the_end(run, ending):
    path, loaded = Path(f"{'n' * 248}{ending}"), []
    images = Stack((3, 8, 8), lambda at: loaded.append(at) or np.ones((8, 8)))
    parsrecon.write_images(path, images, late_fields=lambda: {"loaded": list(loaded)})
    assert read_record(path)["loaded"] == [0, 1, 2]
    assert parsrecon.read_scan(path).reference[0].any()


def test_an_hdf5_file_holds_no_time(run):
    parsrecon.write_images("x.h5", np.ones((2, 4, 4)))
    with h5py.File("x.h5") as file:
        assert [h5py.h5g.get_objinfo(item.id).mtime for item in (file, *file.values())] == [0, 0]
        assert h5py.h5o.get_info(file.id).ctime == 0


def test_numpy_reads_an_image_and_then_its_record(run):
    parsrecon.write_images("x.npy", np.ones((2, 4, 4)))
    assert np.load("x.npy", "r").sum() == 32
    with open("x.npy", "rb") as stream:
        assert np.load(stream).sum() == 32
        assert b'"kind": "image"' in np.load(stream).item()


@pytest.mark.parametrize("sizes", [[], [1], [70_000, 0, 333]])
def test_a_late_header_gives_one_sound_gzip_member(tmp_path, rng, sizes):
    blocks = [rng.bytes(size) for size in sizes]
    write_gzipped(tmp_path / "x.gz", lambda: b"header", blocks)
    written, member = (tmp_path / "x.gz").read_bytes(), zlib.decompressobj(31)
    assert member.decompress(written) == gzip.decompress(written) == b"".join([b"header", *blocks])
    assert (member.eof, member.unused_data) == (True, b"")
