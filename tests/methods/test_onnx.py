"""ONNX files, in the layouts that exporters give them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import Scan
from parsrecon.errors import InputError
from tests.calibration.test_espirit import LINES, noisy_kspace
from tests.io.files import write_hdf5
from tests.samples import heads

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
DOUBLE = "y = Add(image, image)"


@pytest.fixture
def model(tmp_path):
    def save(inputs, body=DOUBLE, outputs="float y"):
        # With no shape, ONNX's text means a scalar.
        outputs = outputs.replace("float ", "float[] ")
        text = f'<ir_version: 8, opset_import: ["": 17]> g ({inputs}) => ({outputs}) {{{body}}}'
        onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
        return str(tmp_path / "m.onnx")

    return save


@pytest.fixture
def scan():
    return parsrecon.undersample(Scan.of_images(heads(1)), phase=True)


@pytest.mark.parametrize(
    ("shape", "is_complex"),
    [
        ("1,1,48,40", False),
        ("N,H,W,1", False),
        ("H,W", False),
        ("N,2,H,W", True),
        ("1,48,40,2", True),
        ("1,1,H,W,2", True),
    ],
)
def test_images_go_in_and_out_in_any_layout(shape, is_complex, model, scan):
    plain = parsrecon.reconstruct(scan, "zero-filled", keep_complex=True)
    got = parsrecon.reconstruct(scan, model(f"float[{shape}] image"), keep_complex=True)
    assert got == pytest.approx(2 * (plain if is_complex else abs(plain)), abs=1e-5)


def test_kspace_and_a_mask_of_lines_as_varnet_takes_them(model, scan):
    method = model(
        "float[1,C,H,W,2] masked_kspace, bool[1,1,1,W,1] mask",
        "lines = Cast<to=1>(mask) y = Add(masked_kspace, lines)",
    )
    got = parsrecon.reconstruct(scan, method, keep_complex=True)
    assert got[0] == pytest.approx(scan.kspace[0][0] + (1 + 1j) * scan.typical_mask, abs=1e-5)
    points = parsrecon.undersample(Scan.of_images(heads(1)), parsrecon.MaskSettings("gaussian"))
    with pytest.raises(InputError, match="only masks of whole lines"):
        parsrecon.reconstruct(points, method)


def test_coils_are_combined_for_a_model_of_magnitudes(model):
    scan = Scan.of_kspace(noisy_kspace(0, 3), LINES)
    got = parsrecon.reconstruct(scan, model("float[1,1,H,W] x", "y = Add(x, x)"))
    assert got == pytest.approx(2 * parsrecon.reconstruct(scan, "zero-filled"), rel=1e-4)


def test_a_model_of_the_cropped_shape_at_the_scale_of_its_training(model, scan):
    scan = replace(scan, crop=(31, 30), reference=None)
    plain = parsrecon.reconstruct(scan, "zero-filled")
    got = parsrecon.reconstruct(
        scan, model("float[1,1,31,30] image", "y = Tanh(image)") + ",peak=3"
    )
    peak = plain.max()
    assert got == pytest.approx(np.tanh(3 * plain / peak) * peak / 3, abs=0.02)


@pytest.mark.parametrize(
    ("parts", "cause", "remedy"),
    [
        (["float[1,1,32,32] image"], r"\(1, 1, 32, 32\), and this scan's is \(1, 1, 48, 40\)", ""),
        (["float[1,H,W,2] x", "y = Neg(x)"], "does not say what it takes", ",input=image"),
        (["float[H,W] image, float[1] weight"], "input names from", ""),
        (["float[1,H,W] kspace", "y = Neg(kspace)"], "no axis of 2", ""),
        (
            ["float[H,W] image", f"{DOUBLE} z = Neg(y)", "float y, float z"],
            "returns y, z",
            ",output=z",
        ),
        (["float[H,W] image", "y = MatMul(image, image)"], "raised", ""),
    ],
)
def test_what_cannot_be_known_is_not_guessed(parts, cause, remedy, model, scan):
    with pytest.raises(InputError, match=cause):
        parsrecon.reconstruct(scan, model(*parts))
    assert not remedy or parsrecon.reconstruct(scan, model(*parts) + remedy).any()


def test_a_damaged_file_gets_one_line(run):
    write_hdf5("image.h5", image=heads(1))
    Path("m.onnx").write_text("not a model")
    assert run("reconstruct image.h5 -m m.onnx", status=1).stderr.count("\n") == 1
