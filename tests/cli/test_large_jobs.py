import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import parsrecon
from parsrecon import Scan
from tests.cli.test_pipelines import COMMAND, tree
from tests.io.files import header
from tests.samples import coil_images, heads, to_kspace

pytestmark = pytest.mark.slow


def peak_megabytes(*arguments):
    """Through a small parent, since a child's peak starts at its parent's size."""
    parent = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"
    )
    output = subprocess.check_output([sys.executable, "-c", parent, *COMMAND, *arguments])
    print(arguments, megabytes := int(output.split()[-1]), "MB")
    return megabytes


def test_memory_does_not_grow_with_the_slices(run):
    mask = parsrecon.make_mask("random", (640, 368))[0]
    one = to_kspace(coil_images(1, 15, (640, 368)))[0] * mask
    with h5py.File("k.h5", "w") as file:
        file.update(mask=mask, ismrmrd_header=header((640, 368), (320, 320)))
        kspace = file.create_dataset("kspace", (40, *one.shape), one.dtype)
        for index in range(40):
            kspace[index] = one
    few, many = (
        peak_megabytes("reconstruct", "k.h5", "--slices", f":{n}", "-j", "2", "-o", f"{n}.nii.gz")
        for n in (4, 40)
    )
    Path("k.h5").unlink()
    assert many < min(2000, 1.2 * few)


def test_a_killed_run_resumes_to_the_same_images(run):
    for at in range(200):
        images = (
            coil_images(2, 3, seed=at) if at % 5 == 0 else heads(1 + at % 3, (48, 40 + at % 4), at)
        )
        scan = parsrecon.undersample(Scan.of_images(images), parsrecon.MaskSettings("random", 0.5))
        path = Path(f"scans/{at % 7}/{at}{('.h5', '.nii.gz', '.cfl')[at % 3]}")
        parsrecon.write_scan(path, scan)
        if at in (9, 100, 191):
            path.write_bytes(path.read_bytes()[:700])
    run("reconstruct scans -o unbroken", status=1)

    process = subprocess.Popen(
        [*COMMAND, "reconstruct", "scans", "-o", "out", "--json"], stdout=subprocess.PIPE
    )
    for _ in range(100):
        process.stdout.readline()
    process.kill()
    process.communicate()
    assert 97 <= len(tree("out")) < 197
    run("reconstruct scans -o out --skip-existing", status=1)
    assert tree("out") == tree("unbroken")
    assert len(tree("out")) == 197
    for name in tree("out"):
        assert Path("out", name).read_bytes() == Path("unbroken", name).read_bytes()


def test_memory_does_not_grow_with_the_slices_of_a_radial_scan(run):
    full = Scan.of_images(coil_images(1, 8, (128, 128)))
    one = parsrecon.undersample(full, parsrecon.TrajectorySettings(spokes=200))
    np.save("points.npy", one.trajectories[0])
    np.save("k.npy", np.broadcast_to(one.kspace[0], (40, *one.kspace.shape[1:])))
    command = "reconstruct k.npy --trajectory points.npy --axes slice,coil,row,column -m sense"
    few, many = (peak_megabytes(*f"{command} --slices :{n} -o {n}.h5".split()) for n in (4, 40))
    assert many < 1.2 * few
