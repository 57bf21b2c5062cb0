"""PyTorch models, and fastMRI's among them. PyTorch only ever runs in a child process."""

import functools
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import BudgetSearch, MaskSettings, Scan, load_method
from parsrecon.batches.methods import method_files
from parsrecon.errors import InputError
from tests.io.files import write_hdf5
from tests.methods.test_own_models import EXAMPLES, TENSORFLOW
from tests.samples import coil_images, heads, to_kspace

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch; see .ci/run")
needs_fastmri = pytest.mark.skipif(not find_spec("fastmri"), reason="needs fastmri; see .ci/run")
FASTMRI = f"torch:{EXAMPLES}/fastmri_models.py"

# fastMRI's own way from a file to an image, with nothing of ours in it.
THEIR_PIPELINE = """
import numpy as np, torch
from fastmri.data import transforms
from fastmri.models import Unet, VarNet

torch.manual_seed(0)
varnet, unet = VarNet(2, 2, 2, 2, 2).eval(), Unet(1, 1, 2, 2).eval()
torch.save(varnet.state_dict(), "varnet.pt")
torch.save({"state_dict": {f"unet.{k}": v for k, v in unet.state_dict().items()}}, "unet.ckpt")
attrs = {"padding_left": 3, "padding_right": 37, "recon_size": (31, 30, 1)}
arguments = np.load("kspace.npy"), np.load("lines.npy"), None, attrs, "", 0
torch.set_grad_enabled(False)
sample = transforms.VarNetDataTransform()(*arguments)
image = varnet(sample.masked_kspace[None], sample.mask[None])
np.save("varnet.npy", transforms.center_crop(image, sample.crop_size))
sample = transforms.UnetDataTransform("multicoil")(*arguments)
np.save("unet.npy", abs(unet(sample.image[None, None])[0] * sample.std + sample.mean))
image = (sample.image - sample.image.min())[None, None]
np.save("onnx.npy", [image[0], abs(unet(image)[0])])
axes = {"x": {2: "rows", 3: "columns"}}
torch.onnx.export(unet, image, "unet.onnx", input_names=["x"], dynamic_axes=axes, dynamo=False)
"""

# One child serves every case, since each takes seconds to start. The rows of k-space choose one.
CASES = """
import torch

def build(factor, is_checked, word):
    assert (factor, is_checked, word) == (2.5, True, "007x")
    wrapped = lambda layer: lambda x: layer(x.abs())
    cases = [
        lambda x: factor * x.mul_(1),
        wrapped(torch.nn.Sequential(torch.nn.BatchNorm2d(1), torch.nn.InstanceNorm2d(1)).eval()),
        wrapped(torch.nn.Sequential(torch.nn.InstanceNorm2d(1), torch.nn.Dropout(0))),
        wrapped(torch.nn.Sequential(torch.nn.BatchNorm2d(1))),
        wrapped(torch.nn.Dropout2d(0.1)),
        lambda x: (x, x),
        lambda x: deep_inside(),
    ]
    return lambda kspace, mask: cases[kspace.shape[2] - 8](kspace)

def deep_inside():
    print("chatter")
    raise KeyError("lost")
"""


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    file = tmp_path_factory.mktemp("cases") / "cases.py"
    file.write_text(CASES)
    method = load_method(f"torch:{file}:build,factor=2.5,is-checked=true,word=007x")
    return lambda at: parsrecon.reconstruct(Scan.of_kspace(np.ones((1, 8 + at, 8))), method)


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """A padded and cropped scan, and the folder of what fastMRI's code makes of it."""
    folder, columns = tmp_path_factory.mktemp("fastmri"), np.arange(40)
    lines, is_padding = (columns % 3 == 0) | (abs(columns - 20) < 5), (columns < 3) | (columns > 36)
    kspace = 1e-4 * to_kspace(coil_images(1)) * (lines & ~is_padding)
    np.save(folder / "kspace.npy", kspace[0])
    np.save(folder / "lines.npy", lines)
    subprocess.run([sys.executable, "-c", THEIR_PIPELINE], cwd=folder, check=True)
    unacquired = np.broadcast_to(is_padding, (48, 40))
    scan = replace(Scan.of_kspace(kspace, lines), unacquired=unacquired, crop=(31, 30))
    assert scan.padding.any()
    return scan, folder


def test_pytorch_equals_tensorflow():
    attack = functools.partial(parsrecon.attack, Scan.of_images(heads(1)))
    found, expected = (
        attack(method, BudgetSearch(steps=10))[0]
        for method in (f"torch:{EXAMPLES}/pytorch_model.py:build", TENSORFLOW)
    )
    assert found.gain == pytest.approx(expected.gain, rel=0.02)


def test_settings_reach_the_factory_and_sound_layers_pass(case):
    assert case(0) == pytest.approx(2.5)
    assert case(1).shape == (1, 9, 8)
    assert case(2).shape == (1, 10, 8)


@pytest.mark.parametrize(
    ("at", "cause"),
    [
        (3, r"BatchNorm2d in training mode.*\.eval\(\)"),
        (4, "Dropout2d in training mode"),
        (5, r"returned a tuple; .*\[0\]"),
    ],
)
def test_a_fault_says_what_to_do(case, at, cause):
    with pytest.raises(InputError, match=cause):
        case(at)


def test_the_childs_traceback_is_logged(case, caplog):
    caplog.set_level("DEBUG", "parsrecon")
    with pytest.raises(InputError, match="raised KeyError: 'lost'"):
        case(6)
    assert "in deep_inside" in caplog.text


@needs_fastmri
def test_varnet_gives_what_fastmris_code_does_and_is_attacked(theirs):
    scan, folder = theirs
    sizes = "num_cascades=2,chans=2,pools=2,sens_chans=2,sens_pools=2"
    method = load_method(f"{FASTMRI}:varnet,checkpoint={folder}/varnet.pt,{sizes}")
    expected = pytest.approx(np.load(folder / "varnet.npy"), rel=1e-2)
    assert parsrecon.reconstruct(scan, method) == expected
    assert folder / "varnet.pt" in method_files(method)
    (found,) = parsrecon.attack(scan, method, BudgetSearch(steps=4))
    assert found.gain > 2 * found.noise_gain

    kspace, mask = scan.read(0)
    turned = Scan.of_kspace(kspace.swapaxes(1, 2)[None], mask.T)
    assert parsrecon.reconstruct(turned, method).swapaxes(1, 2)[:, 8:39, 5:35] == expected
    points = parsrecon.undersample(Scan.of_images(coil_images(1)), MaskSettings("gaussian"))
    with pytest.raises(InputError, match="only masks of whole lines"):
        parsrecon.reconstruct(points, method)


@needs_fastmri
def test_unet_gives_what_fastmris_code_does_and_is_attacked(theirs):
    scan, folder = theirs
    method = f"{FASTMRI}:unet,checkpoint={folder}/unet.ckpt,chans=2,num_pool_layers=2"
    (found,) = parsrecon.attack(scan, method, BudgetSearch(steps=4))
    assert found.clean == pytest.approx(np.load(folder / "unet.npy")[0], rel=1e-2)
    assert found.gain > 2 * found.noise_gain


@needs_fastmri
def test_an_onnx_file_that_pytorch_exported(theirs):
    _, folder = theirs
    image, expected = np.load(folder / "onnx.npy")
    got = parsrecon.reconstruct(Scan.of_images(image), folder / "unet.onnx")
    assert got == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
@needs_fastmri
def test_the_training_example_makes_a_checkpoint_that_runs(run):
    write_hdf5("image.h5", image=heads())
    command = [sys.executable, EXAMPLES / "train_varnet.py", "image.h5", "-o", "v.pt"]
    said = subprocess.check_output([*command, "--minutes", "0.01"], text=True)
    method = Path(f"{FASTMRI}:varnet,checkpoint=v.pt,{said.split()[-1]}")
    assert run("reconstruct image.h5 --kind random --json -m", method).rows[0]["psnr"] > 10
