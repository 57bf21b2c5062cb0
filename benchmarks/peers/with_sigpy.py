"""SigPy's L1WaveletRecon on each slice of KSPACE.npy, a process for each core.

python with_sigpy.py KSPACE.npy WEIGHT IMAGES.npy, or `warm` in place of the images.
"""

import multiprocessing
import os
import sys
import timeit

import numpy as np
import sigpy.mri


def reconstruct(kspace: np.ndarray) -> np.ndarray:
    scale = np.abs(sigpy.ifft(kspace)).max()
    recon = sigpy.mri.app.L1WaveletRecon(
        kspace / scale, np.ones_like(kspace), float(sys.argv[2]), max_iter=100, show_pbar=False
    )
    return scale * np.abs(recon.run())


if __name__ == "__main__":
    slices = np.load(sys.argv[1])
    # The first slice compiles SigPy's kernels, which the other processes then inherit.
    first = reconstruct(slices[0])
    if sys.argv[3] == "warm":
        print(np.median(timeit.repeat(lambda: reconstruct(slices[0]), number=1, repeat=5)))
    else:
        with multiprocessing.get_context("fork").Pool(os.process_cpu_count()) as pool:
            np.save(sys.argv[3], [first, *pool.map(reconstruct, slices[1:], 1)])
