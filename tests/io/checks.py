"""What a file should look like once it is read."""

import numpy as np

import parsrecon
from parsrecon import read_scan


def picture(path, **options):
    return parsrecon.reconstruct(read_scan(path, **options), "zero-filled")


def assert_picture(path, expected, **options):
    np.testing.assert_allclose(picture(path, **options), expected, atol=1e-5 * np.max(expected))
