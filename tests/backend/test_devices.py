"""What is said of the device. NVIDIA's tool and TensorFlow's list of GPUs are stand-ins."""

import os
from pathlib import Path

import pytest

from parsrecon.backend import runtime
from tests.cli.test_pipelines import write_scan

LISTS_A_GPU = "echo 'GPU 0: A card'"


@pytest.fixture
def machine(run, monkeypatch):
    def equip(nvidia_smi, gpus=(), has_cuda=True):
        tf = runtime.tensorflow()
        Path("nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
        Path("nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", os.getcwd(), prepend=os.pathsep)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: gpus)
        monkeypatch.setattr(tf.config.experimental, "get_device_details", dict)
        monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: has_cuda)

    return equip


@pytest.mark.parametrize(
    ("equipment", "said"),
    [
        ((LISTS_A_GPU,), "the CPU: there is a GPU, but TensorFlow could not load CUDA's libraries"),
        ((LISTS_A_GPU, (), False), "built without CUDA"),
        (("echo Driver mismatch; exit 18",), "nvidia-smi fails (Driver mismatch)"),
        ((LISTS_A_GPU, [{"device_name": "A card"}]), "the GPU (A card)"),
    ],
)
def test_the_device_is_named_with_the_reason(machine, equipment, said):
    machine(*equipment)
    assert said in runtime.describe_device("auto")
    assert runtime.describe_device("cpu") == "running on the CPU"


def test_no_gpu_and_a_hidden_one(machine, monkeypatch):
    machine("echo No devices were found; exit 6")
    assert runtime.describe_device("auto") == "running on the CPU"
    machine(LISTS_A_GPU)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES hides" in runtime.describe_device("auto")


def test_commands_say_it_once(machine, run):
    machine(LISTS_A_GPU)
    write_scan("scans/a.h5")
    write_scan("scans/b.h5")
    assert run("attack scans -m zero-filled --steps 1").stderr.count("CUDA's libraries") == 1
    assert "CUDA's libraries" in run("train --device gpu", status=2).stderr
