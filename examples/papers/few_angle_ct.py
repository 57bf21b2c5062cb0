"""The talk's CT example: the deep image prior against filtered back-projection, on few angles."""

import numpy as np
import scipy.sparse
from experiment import experiment, gallery, table
from matplotlib.figure import Figure
from skimage.data import shepp_logan_phantom
from skimage.transform import iradon, radon, resize

import parsrecon


def projector(side: int, angles: np.ndarray) -> scipy.sparse.csr_array:
    """Parallel beams. Each ray is sampled once a pixel, between the four pixels around it."""
    offsets, turn = np.arange(side) - side // 2, np.deg2rad(angles)[:, None]
    across, along = offsets[:, None, None], offsets
    rows = side // 2 - across * np.sin(turn) + along * np.cos(turn)
    columns = side // 2 + across * np.cos(turn) + along * np.sin(turn)
    rays = np.arange(rows.size) // side
    matrix = scipy.sparse.csr_array((side * len(angles), side * side))
    for down, right in np.ndindex(2, 2):
        row, column = np.floor(rows) + down, np.floor(columns) + right
        shares = (1 - np.abs(rows - row)) * (1 - np.abs(columns - column))
        shares *= (np.minimum(row, column) >= 0) & (np.maximum(row, column) < side)
        pixels = (row % side * side + column % side).astype(int)
        matrix += scipy.sparse.csr_array((shares.ravel(), (rays, pixels.ravel())), matrix.shape)
    return matrix


@experiment
def main(quick: bool) -> Figure:
    side = 32 if quick else 128
    truth = resize(shepp_logan_phantom(), (side, side))
    # A quarter of the π/2 · side angles that the image needs.
    angles = np.linspace(0, 180, round(np.pi / 8 * side), endpoint=False)
    sinogram = radon(truth, angles)
    sinogram += 0.02 * sinogram.mean() * np.random.default_rng(0).standard_normal(sinogram.shape)

    def solved(method: str) -> np.ndarray:
        return parsrecon.solve(projector(side, angles), sinogram, method, truth.shape)

    results = {"back-projection": (25.21, iradon(sinogram, angles))}
    for count, talk in ((100, 18.69),) if quick else ((100, 18.69), (5000, 30.34)):
        results[f"prior, {count} steps"] = talk, solved(f"deep-prior,iterations={count},held-out=0")
    results["total variation"] = "not tried", solved("tv,weight=0.0001,iterations=500")
    rows = [
        (name, talk, parsrecon.score(image[None], truth[None]).psnr)
        for name, (talk, image) in results.items()
    ]
    table(("Method", "Talk: PSNR", "Ours"), *rows)
    return gallery({"truth": truth} | {name: image for name, (_, image) in results.items()})


if __name__ == "__main__":
    main()
