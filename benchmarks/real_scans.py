"""PSNR inside the anatomy on real scans, beside BART tuned for each case.

    python benchmarks/real_scans.py DATA [-m METHOD]... [--pictures FOLDER]

DATA has real/. `bart` must be on PATH.
"""

import itertools
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from scipy import ndimage

import parsrecon

WEIGHTS = (0.0003, 0.001, 0.003, 0.01)
GROUPS = {
    "coils, trained on": ("train",),
    "coils, test": ("test",),
    "coils, all": ("train", "test"),
    "one coil, test": ("one_coil/test",),
}


class Case(NamedTuple):
    folder: str
    name: str
    kspace: np.ndarray
    """(coil, row, column), fully sampled."""
    mask: np.ndarray

    @property
    def scan(self) -> parsrecon.Scan:
        return parsrecon.Scan.of_kspace((self.kspace * self.mask)[None], self.mask)


def cases(data: Path) -> Iterator[Case]:
    """The first slice of each scan, under each of its masks."""
    for folder in ("train", "test", "one_coil/test"):
        for path in sorted((data / "real" / folder).glob("*.h5")):
            kspace = parsrecon.read_scan(path).kspace[0]
            for mask in sorted((data / "real/masks").glob(f"{path.stem}_*.npy")):
                yield Case(folder, mask.stem, kspace, np.load(mask) != 0)


def transform(array: np.ndarray, fft=np.fft.ifft2) -> np.ndarray:  # noqa: ANN001
    return np.fft.fftshift(fft(np.fft.ifftshift(array, (-2, -1)), norm="ortho"), (-2, -1))


def reference_of(kspace: np.ndarray) -> np.ndarray:
    return np.linalg.norm(transform(kspace), axis=0)


def psnr(image: np.ndarray, reference: np.ndarray) -> float:
    """Inside the anatomy, so that the air earns nothing."""
    blurred = ndimage.gaussian_filter(reference, 2)
    tissue = ndimage.binary_closing(blurred > 0.12 * np.percentile(blurred, 99), iterations=3)
    error = np.mean((image - reference)[ndimage.binary_fill_holes(tissue)].astype(float) ** 2)
    return float(10 * np.log10(float(reference.max()) ** 2 / error))


def bart_images(case: Case) -> Iterator[np.ndarray]:
    """For each weight and number of sets: as it comes, and with the measured samples put back."""
    measured = case.kspace * case.mask
    coils, rows, columns = measured.shape
    with tempfile.TemporaryDirectory() as folder:

        def bart(line: str) -> None:
            environment = os.environ | {"OMP_NUM_THREADS": "1"}
            command = ["bart", *line.split()]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

        def load(name: str, count: int) -> np.ndarray:
            values = np.fromfile(Path(folder, f"{name}.cfl"), np.complex64)
            return values.reshape(-1, count, columns, rows).swapaxes(2, 3)

        parsrecon.write_scan(Path(folder, "k.cfl"), case.scan)
        for sets in (1, 2)[:coils]:
            bart(f"ecalib -m{sets} k maps" if coils > 1 else f"ones 2 {rows} {columns} maps")
            for weight in WEIGHTS:
                bart(f"pics -S -i100 -R W:3:0:{weight} k maps x")
                coil_images = (load("maps", coils) * load("x", 1)).sum(0)
                yield np.linalg.norm(coil_images, axis=0)
                yield reference_of(
                    np.where(case.mask, measured, transform(coil_images, np.fft.fft2))
                )


def draw(path: Path, reference: np.ndarray, images: dict[str, np.ndarray]) -> None:
    """Each image at a window that shows the tissue, over its error at five times that contrast."""
    from matplotlib.figure import Figure

    figure = Figure((4 * (len(images) + 1), 8), layout="constrained")
    axes, white = figure.subplots(2, len(images) + 1), np.percentile(reference, 98)
    for (top, bottom), (name, image) in zip(
        axes.T, ({"reference": reference} | images).items(), strict=True
    ):
        top.imshow(image, "gray", vmin=0, vmax=white)
        top.set_title(name if image is reference else f"{name}, {psnr(image, reference):.1f} dB")
        bottom.imshow(np.abs(image - reference), "gray", vmin=0, vmax=white / 5)
    for axis in axes.flat:
        axis.set_axis_off()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("-m", "--method", "methods", multiple=True, default=("parseval", "wavelet"))
@click.option("--pictures", type=click.Path(path_type=Path), help="A folder to draw each case in.")
def main(data: Path, methods: tuple[str, ...], pictures: Path | None) -> None:
    names, leads = ("zero-filled", "BART", *methods), {}
    click.echo(f"{'':28}" + "".join(f"{name[-14:]:>16}" for name in names))
    for case in cases(data):
        reference = reference_of(case.kspace)
        best = max(bart_images(case), key=lambda image: psnr(image, reference))
        images = {
            name: best if name == "BART" else parsrecon.reconstruct(case.scan, name)[0]
            for name in names
        }
        scores = np.array([psnr(image, reference) for image in images.values()])
        leads.setdefault(case.folder, []).append(scores - scores[1])
        click.echo(f"{case.name:28}" + "".join(f"{score:16.2f}" for score in scores))
        if pictures:
            draw(pictures / f"{case.name}.png", reference, images)
    click.echo("Over BART: mean; worst")
    for group, folders in GROUPS.items():
        rows = np.array(list(itertools.chain(*(leads[folder] for folder in folders))))
        cells = (f"{column.mean():+.2f}; {column.min():+.2f}" for column in rows.T)
        click.echo(f"{group:28}" + "".join(f"{cell:>16}" for cell in cells))


if __name__ == "__main__":
    main()
