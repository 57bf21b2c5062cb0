"""Our compiled functions on a GPU that has JAX but no TensorFlow.

    python benchmarks/gpu.py DATA FOLDER      # exports them, with their inputs and CPU results
    python benchmarks/peers/with_jax.py FOLDER  # on the GPU: compares, and times

The reconstruction's expected result is NumPy's. The gradients' are TensorFlow's, on this CPU.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

import parsrecon
from parsrecon.backend.runtime import compiled, single_precision, tensorflow
from parsrecon.data.measurement import measure
from parsrecon.io.discovery import find_sources
from parsrecon.robustness.probe import Differentiator, Distance
from parsrecon.training.dataset import training_sets
from parsrecon.training.examples import Examples
from parsrecon.training.loss import TrainingLoss
from parsrecon.training.settings import TrainSettings


def export(path: Path, function: Callable[..., Any], nest: Any, on_numpy: bool = False) -> None:
    tf, tensors = tensorflow(), single_precision(nest)
    leaves = tf.nest.flatten(tensors)
    arrays = [leaf for leaf in leaves if leaf is not None]

    def of_arrays(*given: Any) -> list[Any]:
        rest = iter(given)
        whole = tf.nest.pack_sequence_as(
            tensors, [None if x is None else next(rest) for x in leaves]
        )
        # XLA drops unused parameters, so each is made to count.
        used = tf.add_n([tf.math.real(tf.reshape(each, [-1])[0]) for each in given])
        return [*tf.nest.flatten(function(*whole)), used]

    run = compiled(of_arrays)
    path.with_suffix(".mlir").write_text(run.experimental_get_compiler_ir(*arrays)("stablehlo"))
    for _ in range(2):
        started = time.perf_counter()
        results = [function(*nest)] if on_numpy else list(map(np.asarray, run(*arrays)[:-1]))
    np.savez_compressed(
        path,
        seconds=time.perf_counter() - started,
        **{f"input{at:03}": array for at, array in enumerate(arrays)},
        **{f"expected{at:03}": result for at, result in enumerate(results)},
    )


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path))
def main(data: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    full = parsrecon.read_scan(data / "real/train/brain_16coil.h5")
    scan = parsrecon.undersample(full, np.load(data / "real/masks/brain_16coil_4x.npy") != 0)
    method, measured = parsrecon.load_method().for_scan(scan), measure(scan, 0)
    export(folder / "reconstruction", method.coil_images, tuple(measured), on_numpy=True)

    anchor, scale = np.asarray(scan.reference), np.linalg.norm(measured.kspace) / 100
    distance = Distance(anchor, np.ones(anchor.shape))
    export(folder / "attack", Differentiator(method)._ascend, (measured, distance, scale))

    slices = training_sets(find_sources([data / "real/train"]))[0]
    sampling = parsrecon.Sampling(parsrecon.MaskSettings("random"), coil_share=1)
    batch, model = Examples(slices, sampling).draw(0, range(16)), method.model
    loss = TrainingLoss(model.architecture, TrainSettings())
    export(folder / "training", lambda *given: loss(*given, {}), (model.weights, batch))


if __name__ == "__main__":
    main()
