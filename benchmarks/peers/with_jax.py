"""Runs what benchmarks/gpu.py exported, on JAX's first device, and compares it with the CPU.

python with_jax.py FOLDER
"""

import statistics
import sys
import time
from pathlib import Path

import jax
import numpy as np
from jax.extend import backend


def main(folder: Path) -> None:
    jax.config.update("jax_enable_x64", True)
    device = jax.devices()[0]
    print(f"{device.device_kind}, JAX {jax.__version__}")
    for path in sorted(folder.glob("*.mlir")):
        stored = np.load(path.with_suffix(".npz"))
        inputs, expected = (
            [stored[name] for name in sorted(stored) if name.startswith(kind)]
            for kind in ("input", "expected")
        )
        started = time.perf_counter()
        options = backend.get_compile_options(1, 1)
        program = backend.get_backend().compile_and_load(path.read_text(), [device], options)
        compiling, seconds = time.perf_counter() - started, []
        for _ in range(11):
            started = time.perf_counter()
            results = [np.asarray(x) for x in program.execute(jax.device_put(inputs, device))]
            seconds.append(time.perf_counter() - started)
        error = max(
            np.linalg.norm(found - wanted) / (np.linalg.norm(wanted) or 1)
            for found, wanted in zip(results[:-1], expected, strict=True)
        )
        print(
            f"{path.stem}: {1e3 * statistics.median(seconds[1:]):.1f} ms with transfers, against "
            f"{1e3 * stored['seconds']:.0f} on the CPU; compiled in {compiling:.1f} s; "
            f"largest relative difference {error:.1e}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
