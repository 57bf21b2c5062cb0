"""Real scans along spokes and spirals, beside `bart pics -t`: PSNR inside the anatomy, and time.

    python benchmarks/trajectories.py DATA [quality] [speed] [pictures]

DATA has real/ and noncartesian/. `bart` and `parsrecon` must be on PATH. Pictures go into the
current folder.
"""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from real_scans import psnr
from timing import Bench, show

import parsrecon
from parsrecon import NonCartesianScan, TrajectorySettings

SCANS = ("brain_8coil", "brain_4coil")
TRAJECTORIES = {
    "40 spokes": TrajectorySettings("radial", spokes=40),
    "3× spiral": TrajectorySettings("spiral", acceleration=3),
}
WEIGHTS = (0.0001, 0.0003, 0.001, 0.003, 0.01)
METHODS = ("zero-filled", "wavelet", "parseval")


def cases(data: Path) -> Iterator[tuple[str, NonCartesianScan]]:
    for name, (label, settings) in itertools.product(SCANS, TRAJECTORIES.items()):
        full = parsrecon.read_scan(data / f"real/test/{name}.h5")
        yield f"{name}, {label}", parsrecon.undersample(full, settings)


def save_for_bart(bench: Bench, scan: NonCartesianScan) -> None:
    points = np.pad(scan.trajectories[0], ((0, 0), (0, 0), (0, 1)))
    for name, values in (("k", scan.kspace[0][..., None]), ("t", points)):
        sizes = " ".join(map(str, values.shape[::-1]))
        (bench.folder / f"{name}.hdr").write_text(f"# Dimensions\n{sizes}\n")
        values.astype(np.complex64).tofile(bench.folder / f"{name}.cfl")


def calibration(scan: NonCartesianScan) -> str:
    """ESPIRiT on an inverse NUFFT, which can diverge unless it is regularised."""
    inverse = "bart nufft -i -t -l 0.01 -d {}:{}:1 t k g".format(*scan.grid)
    return f"{inverse} && bart fft -u 3 g gk && bart ecalib -m1 gk maps"


def pics(weight: float) -> str:
    return f"bart pics -S -e -i100 -R W:3:0:{weight} -t t k maps x"


def image_in(bench: Bench, name: str) -> np.ndarray:
    return np.asarray(parsrecon.read_scan(bench.folder / name, domain="image").reference)[0]


def bart_psnr(bench: Bench, truth: np.ndarray) -> float:
    """BART's NUFFT has a scale of its own, so its image gets the one that suits it best."""
    image = image_in(bench, "x.cfl")
    return psnr(image * np.vdot(image, truth) / np.vdot(image, image), truth)


def quality(bench: Bench) -> None:
    click.echo(f"{'':26}{'BART':>12}{'its weight':>12}" + "".join(f"{m:>12}" for m in METHODS))
    for name, scan in cases(bench.data):
        save_for_bart(bench, scan)
        bench.run(calibration(scan))
        truth, scores = scan.truth[0], {}
        for weight in WEIGHTS:
            bench.run(pics(weight))
            scores[weight] = bart_psnr(bench, truth)
        best = max(scores, key=scores.get)
        ours = (psnr(parsrecon.reconstruct(scan, method)[0], truth) for method in METHODS)
        cells = "".join(f"{score:12.2f}" for score in ours)
        click.echo(f"{name:26}{scores[best]:12.2f}{best:12g}{cells}")


def speed(bench: Bench) -> None:
    for name, scan in cases(bench.data):
        save_for_bart(bench, scan)
        shape, bart = "{}x{}".format(*scan.grid), f"{calibration(scan)} && {pics(0.001)}"
        seconds = bench.race(
            {
                "BART": bart,
                "BART, one thread": f"export OMP_NUM_THREADS=1; {bart}",
                "parsrecon": f"parsrecon reconstruct k.cfl --trajectory t.cfl --shape {shape} "
                "-o ours.cfl --force",
            }
        )
        truth = scan.truth[0]
        ours = psnr(image_in(bench, "ours.cfl"), truth)
        scores = {"BART": f"{bart_psnr(bench, truth):.2f} dB", "parsrecon": f"{ours:.2f} dB"}
        show(name, seconds, scores, peers=2)


def pictures(bench: Bench) -> None:
    """The scans that were really acquired off the grid. They have no reference."""
    for points in sorted((bench.data / "noncartesian").glob("*_traj.[cn][fp]*")):
        path = points.with_stem(points.stem.removesuffix("_traj"))
        scan = parsrecon.read_scan(path, trajectory=points)
        save_for_bart(bench, scan)
        bench.run(f"{calibration(scan)} && {pics(0.001)}")
        images = [image_in(bench, "x.cfl"), *(parsrecon.reconstruct(scan, m)[0] for m in METHODS)]
        row = np.hstack([image / np.percentile(image, 99) for image in images])
        parsrecon.write_images(f"{path.stem}.png", row[None])
        click.echo(f"{path.stem}.png: BART, {', '.join(METHODS)}")


PARTS = {"quality": quality, "speed": speed, "pictures": pictures}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(data: Path, parts: tuple[str, ...]) -> None:
    for part in parts or ("quality", "speed"):
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Bench(data, None, Path(folder)))


if __name__ == "__main__":
    main()
