"""What a file should look like once it is read."""

import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

import parsrecon
from parsrecon import read_scan


def picture(path, **options):
    return parsrecon.reconstruct(read_scan(path, **options), "zero-filled")


def assert_picture(path, expected, **options):
    np.testing.assert_allclose(picture(path, **options), expected, atol=1e-5 * np.max(expected))


@contextmanager
def traced_peak():
    """Afterwards, `bytes` is the most that Python and NumPy held at once inside."""
    peak = SimpleNamespace()
    tracemalloc.start()
    try:
        yield peak
    finally:
        peak.bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
