import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import BudgetSearch, External, Scan
from parsrecon.backend.runtime import tensorflow
from parsrecon.errors import InputError
from parsrecon.operators.fourier import ifft2c
from tests.io.files import write_hdf5
from tests.samples import heads

EXAMPLES = Path(__file__).parents[2] / "examples"
TENSORFLOW = Path(f"{EXAMPLES}/tensorflow_model.py:build")


@pytest.fixture
def gain_of(run):
    write_hdf5("image.h5", image=heads(1))

    def attack(method):
        (row,) = run("attack image.h5 --steps 30 --json -m", method).rows
        assert (row["gain_bound"], row["scan_gain_bound"], row["gradient_steps"]) == (
            None,
            None,
            30,
        )
        return row["gain"]

    return attack


def test_a_saved_model_equals_its_factory(gain_of):
    subprocess.run([sys.executable, EXAMPLES / "saved_model.py", "exported"], check=True)
    assert 1.05 < gain_of("exported") == pytest.approx(gain_of(TENSORFLOW), rel=1e-3)


@pytest.mark.skipif(
    "PARSRECON_TORCH_PYTHON" not in os.environ,
    reason="needs PyTorch, through $PARSRECON_TORCH_PYTHON",
)
def test_pytorch_equals_tensorflow(gain_of):
    assert gain_of(Path(f"torch:{EXAMPLES}/pytorch_model.py:build")) == pytest.approx(
        gain_of(TENSORFLOW), rel=0.02
    )


def test_a_functional_keras_model_is_called_with_a_list():
    keras = tensorflow().keras
    inputs = [keras.Input((1, 48, 40), dtype=dtype) for dtype in ("complex64", "float32")]
    model = keras.Model(
        inputs, keras.layers.Lambda(lambda pair: 2 * ifft2c(pair[0]), (1, 48, 40))(inputs)
    )
    assert parsrecon.attack(Scan.of_images(heads(1)), External(model), BudgetSearch(steps=2))[
        0
    ].gain == pytest.approx(2, rel=1e-4)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda kspace, _: ifft2c(kspace.numpy()), "is missing"),
        (lambda kspace, _: ifft2c(kspace + tensorflow().stop_gradient(kspace)), "0.50 times"),
        (
            lambda kspace, _: ifft2c(kspace) * np.random.default_rng().random(),
            "new image each time",
        ),
        (lambda kspace, _: kspace[..., 0], "returned shape"),
        (lambda kspace: kspace, "raised TypeError"),
    ],
)
def test_a_faulty_model_is_an_error_not_a_robust_one(model, cause):
    with pytest.raises(InputError, match=cause):
        parsrecon.attack(Scan.of_images(heads(1)), External(model))


def test_a_child_that_cannot_load_says_why(run):
    Path("broken.py").write_text("import no_such_framework")
    assert "PARSRECON_TORCH_PYTHON" in run("lipschitz torch:broken.py:build", status=1).stderr
