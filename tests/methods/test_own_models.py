import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import BudgetSearch, External, Scan
from parsrecon.backend.runtime import tensorflow
from parsrecon.errors import InputError
from parsrecon.operators.fourier import crop, ifft2c
from tests.io.files import write_hdf5
from tests.samples import coil_images, heads, to_kspace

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
        (lambda kspace, mask: (kspace, mask), "returned a tuple"),
        (lambda kspace, _: ifft2c(kspace) * np.nan, "NaN"),
        (
            lambda kspace, _: tensorflow().custom_gradient(lambda x: (x, lambda _: 1 / 0))(kspace),
            "gradient of external raised ZeroDivisionError",
        ),
    ],
)
def test_a_faulty_model_is_an_error_not_a_robust_one(model, cause):
    with pytest.raises(InputError, match=cause):
        parsrecon.attack(Scan.of_images(heads(1)), External(model))


def test_a_child_that_cannot_load_says_why(run):
    Path("broken.py").write_text("import no_such_framework")
    assert "PARSRECON_TORCH_PYTHON" in run("lipschitz torch:broken.py:build", status=1).stderr


@pytest.mark.parametrize("wrap", ["eager", "saved"])
@pytest.mark.parametrize("layer", ["BatchNormalization", "Dropout"])
def test_training_mode_is_caught_inside_a_function(layer, wrap, tmp_path):
    tf, scan = tensorflow(), Scan.of_images(heads(1))
    made = getattr(tf.keras.layers, layer)(*[0.1] * (layer == "Dropout"))
    made.build((1, 1, 48, 40))

    def reconstruct(is_training):
        def call(kspace, mask):
            return made(abs(ifft2c(kspace)), training=is_training)

        if wrap == "eager":
            return parsrecon.reconstruct(scan, External(call))
        module, types = tf.Module(), (tf.complex64, tf.float32)
        signature = [tf.TensorSpec((1, 1, 48, 40), dtype) for dtype in types]
        module.__call__ = tf.function(call, input_signature=signature, autograph=False)
        module.state = [variable.value for variable in made.variables]
        tf.saved_model.save(module, tmp_path / str(is_training))
        return parsrecon.reconstruct(scan, tmp_path / str(is_training))

    assert reconstruct(False) == pytest.approx(heads(1), abs=1e-3)
    with pytest.raises(InputError, match="training=False"):
        reconstruct(True)


def test_a_model_gets_what_its_parameters_ask_for():
    padding = np.broadcast_to(abs(np.arange(40) - 19.5) > 17, (48, 40))
    full = replace(Scan.of_kspace(to_kspace(coil_images(1))), unacquired=padding, crop=(31, 30))
    scan, seen = parsrecon.undersample(full), {}

    def without_maps(kspace, mask, image_shape):
        seen["mask"] = mask
        return crop(tensorflow().norm(ifft2c(kspace), axis=1), image_shape)

    got = parsrecon.reconstruct(scan, External(without_maps))
    assert got == pytest.approx(parsrecon.reconstruct(scan, "zero-filled"), abs=1e-5)
    assert np.array_equal(seen["mask"][0, 0], scan.typical_mask)
    assert scan.padding.any()
    with_maps = External(lambda kspace, mask, maps: ifft2c(kspace) * maps)
    assert parsrecon.reconstruct(Scan.of_images(heads(1)), with_maps) == pytest.approx(
        heads(1), abs=1e-5
    )


def test_a_factorys_files_are_part_of_the_method(run):
    write_hdf5("image.h5", image=heads(1))
    Path("own.py").write_text(
        "import numpy as np\n"
        "def build(checkpoint, power, tag):\n"
        "    return lambda kspace, mask: mask * np.load(checkpoint) ** power"
    )
    Path("Doe").mkdir()
    np.save("Doe/a.npy", 2.0)
    command = "reconstruct image.h5 -m own.py:build,checkpoint=Doe/a.npy,tag=Doe/b,power="
    run(f"{command}3 -o out.npy")
    assert np.load("out.npy") == pytest.approx(8)
    assert b"Doe" not in Path("out.npy").read_bytes()
    run(f"{command}3,name=Mine -o out.npy --skip-existing")
    assert "other settings" in run(f"{command}2 -o out.npy --skip-existing", status=1).output
    assert "both an input" in run(f"{command}3 -o Doe/a.npy --force", status=2).stderr
    np.save("Doe/a.npy", 3.0)
    assert "other settings" in run(f"{command}3 -o out.npy --skip-existing", status=1).output


@pytest.mark.parametrize(
    ("method", "status", "remedy"),
    [
        ("a.pt", 2, "torch:model.py:build,checkpoint=a.pt"),
        ("torch:a.pt", 2, "torch:model.py:build,checkpoint=a.pt"),
        ("own.py", 2, "own.py:build"),
        ("own.py:make", 1, "defines no make"),
        ("own.py:weights", 1, "made a dict"),
        ("own.py:weights,chans=2", 1, "unexpected keyword argument 'chans'"),
        ("own.py:leave", 1, "raised SystemExit"),
    ],
)
def test_what_is_no_model_gets_one_line(run, method, status, remedy):
    Path("a.pt").touch()
    Path("own.py").write_text("def weights(): return {}\ndef leave(): raise SystemExit(0)")
    (line,) = run("lipschitz", method, status=status).stderr.splitlines()
    assert remedy in line


@pytest.mark.parametrize("prefix", ["", "torch:"])
@pytest.mark.parametrize("command", ["--debug lipschitz", "lipschitz --debug", "lipschitz"])
def test_debug_shows_the_models_traceback(run, command, prefix):
    Path("own.py").write_text("def build():\n    return 1 / 0")
    said = run(command, f"{prefix}own.py:build", status=1).stderr
    assert ('File "own.py", line 2' in said) == ("--debug" in command)
