"""`-m run:...`: another program as the reconstructor."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import Scan, load_method
from parsrecon.errors import InputError, SettingError
from tests.calibration.test_espirit import LINES, noisy_kspace
from tests.io.files import write_hdf5
from tests.samples import heads, to_kspace

PICS = "run:bart pics -S -R W:3:0:0.001 {kspace} {maps} {output}"
INVERSE = "image = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(k, (1, 2)), norm='ortho'), (1, 2))"
needs_bart = pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")


def python(code, *words):
    """A program with the k-space in `k`, its coil images in `image`, and a function `save`."""
    start = "import sys, numpy as np; k = np.load(sys.argv[1]); "
    start += "save = lambda values: np.save(sys.argv[2], values)"
    command = [sys.executable, "-c", f"{start}; {INVERSE}; {code}", "{kspace.npy}", "{output.npy}"]
    return "run:" + shlex.join([*command, *words])


def shell(line):
    return "run:" + shlex.join(["sh", "-c", line, "{kspace}", "{output}"])


@pytest.fixture(autouse=True)
def private_files_are_removed(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("with space")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    yield
    assert not list(folder.glob("parsrecon-*"))


@pytest.fixture
def scan():
    return parsrecon.undersample(Scan.of_images(heads(1, (23, 18))))


def has_ended(pid):
    for _ in range(100):
        status = Path(f"/proc/{pid}/status")
        if not status.exists() or "zombie" in status.read_text():
            return True
        time.sleep(0.05)
    return False


def test_numpy_files_hold_what_the_manual_says():
    scan = Scan.of_kspace(noisy_kspace(0, 3), LINES)
    code = (
        "mask, maps = map(np.load, sys.argv[3:]); assert mask.shape == k.shape[1:]; "
        "assert ((k != 0) == mask).all(); save((maps.conj() * image).sum(0))"
    )
    got = parsrecon.reconstruct(scan, python(code, "{mask.npy}", "{maps.npy}"))
    own = parsrecon.reconstruct(scan, "zero-filled")
    assert np.linalg.norm(got - own) < 0.15 * np.linalg.norm(own)


def test_a_program_that_asks_for_no_maps_needs_no_calibration_lines():
    scan = Scan.of_kspace(noisy_kspace(0, 3), np.arange(len(LINES)) % 2)
    got = parsrecon.reconstruct(scan, python("save(np.linalg.norm(image, axis=0))"))
    assert got == pytest.approx(parsrecon.reconstruct(scan, "zero-filled"), rel=1e-4)
    with pytest.raises(InputError, match="give --maps"):
        parsrecon.reconstruct(scan, python("", "{maps}"))


@needs_bart
@pytest.mark.parametrize("shape", [(23, 18), (16, 21)])
def test_bart_reads_our_files_and_we_read_its(shape, rng):
    images = heads(1, shape) * np.exp(1j * rng.random(shape))
    scan = Scan.of_kspace(to_kspace(images))
    got = parsrecon.reconstruct(scan, "run:bart fft -u -i 3 {kspace} {output}", keep_complex=True)
    assert got == pytest.approx(images, abs=1e-5)
    mask = rng.random(shape) < 0.5
    copy = shell('bart fmac "$2" "$3" "$1"') + " {mask} {maps}"
    assert parsrecon.reconstruct(Scan.of_kspace(to_kspace(images), mask), copy)[0] == pytest.approx(
        1.0 * mask
    )


@needs_bart
def test_bart_with_our_maps_is_as_good_as_with_its_own(shared):
    real = shared / "real"
    full = parsrecon.read_scan(real / "test/folded_brain_8coil.h5")
    scan = parsrecon.undersample(full, np.load(real / "masks/folded_brain_8coil_4x.npy"))
    alone = shell(
        'bart ecalib "$0" "$1m" && bart pics -S -R W:3:0:0.001 "$0" "$1m" "$1x" '
        '&& bart rss 16 "$1x" "$1"'
    )
    ours, own = (
        parsrecon.score(parsrecon.reconstruct(scan, method), scan.reference).psnr
        for method in (PICS, alone)
    )
    assert ours > own - 0.5 > 28


@pytest.mark.parametrize(
    ("tail", "words", "name"),
    [
        (" -o a=1,b=2", ["-o", "a=1,b=2"], None),
        (" -o a=1,b=2,name=Bob's BART,timeout=30", ["-o", "a=1,b=2"], "Bob's BART"),
        (" 'a=1,name=b'", ["a=1,name=b"], None),
        (" a,name=b {mask.npy}", ["a,name=b", "mask.npy"], None),
        (" '$(touch x); *' > y {other}", ["$(touch x); *", ">", "y", "{other}"], None),
    ],
)
def test_words_reach_the_program_as_they_are(tail, words, name, scan, run):
    code = f"assert [word.rpartition('/')[2] for word in sys.argv[3:]] == {words!r}; save(image)"
    method = load_method(python(code) + tail)
    assert parsrecon.reconstruct(scan, method).any()
    assert str(method) == name or str(method).startswith("run:python")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (
            shell("echo started; echo ERROR: no licence >&2; echo bye; exit 3"),
            "status 3: ERROR: no licence",
        ),
        (shell("kill -SEGV $$"), "Segmentation fault"),
        (shell("cat"), "wrote nothing"),
        (shell('cp "$0.hdr" "$1.hdr"; echo > "$1.cfl"'), "cannot be read: its .cfl does not have"),
        (python("open(sys.argv[2], 'w').write('text')"), "cannot be read"),
        (python("save(np.array([print]))"), "no pickle"),
        (python("save(image * np.nan)"), "NaN"),
        (python("save(image[0].T)"), r"shape \(18, 23\), where \(1, 23, 18\)"),
        (python("save(image[0, 1:])"), "returned shape"),
        (python("save([image, image])"), "returned shape"),
        ("run:no-such-program {kspace} {output}", "not on PATH"),
    ],
)
def test_a_fault_gets_one_line(command, cause, scan):
    with pytest.raises(InputError, match=cause) as caught:
        parsrecon.reconstruct(scan, f"{command},name=Theirs")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "command",
    [
        "",
        "cat {kspace}",
        "cp {kspace} {output} 'a",
        "cp {kspace} {output},timeout=0",
        "cp {kspace} {output},max-gain=3",
    ],
)
def test_wrong_usage(command):
    with pytest.raises(SettingError):
        load_method(f"run:{command}")


def test_a_blank_slice_does_not_cost_the_volume():
    scan = Scan.of_images(heads(2) * [[[0]], [[1]]])
    images = parsrecon.reconstruct(scan, python("save(image / abs(image).max())"))
    assert images.max((1, 2)) == pytest.approx([0, 1])


def test_a_hang_ends_with_all_that_the_program_started(scan, run):
    with pytest.raises(InputError, match=r"stopped after 0\.5 s"):
        parsrecon.reconstruct(scan, shell("sleep 60 & echo $! > pid; wait") + ",timeout=0.5")
    assert has_ended(int(Path("pid").read_text()))


def test_a_stop_ends_the_programs_of_every_thread(run):
    write_hdf5("image.h5", image=heads(4))
    method = shell("echo $$ >> pids; exec sleep 60")
    command = [
        sys.executable,
        "-m",
        "parsrecon",
        "reconstruct",
        "image.h5",
        "-j",
        "2",
        "-m",
        method,
    ]
    with subprocess.Popen(command) as child:
        while child.poll() is None and not (
            Path("pids").exists() and Path("pids").read_text().count("\n") == 2
        ):
            time.sleep(0.05)
        child.send_signal(signal.SIGTERM)
        assert child.wait(20) == 1
    assert all(map(has_ended, Path("pids").read_text().split()))


def test_its_files_are_inputs_and_their_folders_are_never_shown(run):
    write_hdf5("image.h5", image=heads(1))
    weights = Path("Jane Doe/weights.npy").absolute()
    weights.parent.mkdir()
    np.save(weights, 2.0)
    code = "save(image * np.load(sys.argv[3].partition('=')[2]))"
    method = Path(python(code, f"--weights={weights}"))
    reconstruct = "reconstruct image.h5 --json -m", method
    done = run(*reconstruct, "-o out.h5")
    assert done.rows[0]["method"].endswith("--weights=weights.npy")
    assert "both an input" in run(*reconstruct, "--force -o", weights, status=2).stderr
    weights.write_text("changed")
    assert "other settings" in run(*reconstruct, "-o out.h5 --skip-existing", status=1).output
    complaint = Path(python("sys.exit(' '.join(sys.argv[1:]))", str(weights)))
    failed = run("reconstruct image.h5 --json -m", complaint, status=1)
    assert "status 1: kspace.npy output.npy weights.npy" in failed.stderr
    shown = done.output + failed.output + Path("out.h5").read_text("latin-1")
    assert "Doe" not in shown
    assert os.path.dirname(sys.executable) not in shown


def test_debug_shows_all_that_it_printed(run):
    write_hdf5("image.h5", image=heads(1))
    method = Path(shell("echo earlier; echo last; exit 1") + ",name=Theirs")
    assert "earlier" in run("reconstruct image.h5 --debug -m", method, status=1).stderr
    assert "earlier" not in run("reconstruct image.h5 -m", method, status=1).stderr
