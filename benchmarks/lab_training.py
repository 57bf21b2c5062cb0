"""What a few minutes of `parsrecon train` give on a lab's own scans. PSNR inside the anatomy.

    python benchmarks/lab_training.py DATA [full|undersampled|fine-tuning]... [--minutes M]

DATA has real/ and val/. The models and their learning curves are kept in -o.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import click
import numpy as np
from real_scans import Case, cases, draw, psnr, reference_of, transform

import parsrecon
from parsrecon import MaskSettings, Scan
from parsrecon.simulation.synthetic import complex_noise, loop_coils, smooth_phase

SHADING, NOISE = 30, 0.004
"""The brightest side of a head over its darkest, and the noise over the brightest tissue."""


def report(name: str, model: Path, tests: Sequence[Case]) -> None:
    click.echo(name)
    for label, method in {"trained": model, "bundled": "parseval", "wavelet": "wavelet"}.items():
        images = [parsrecon.reconstruct(case.scan, method)[0] for case in tests]
        scores = [psnr(x, reference_of(c.kspace)) for x, c in zip(images, tests, strict=True)]
        cells = " ".join(f"{score:.2f}" for score in scores)
        click.echo(f"  {label:10}{np.mean(scores):6.2f} dB   ({cells})")
    shown = {
        label: parsrecon.reconstruct(tests[2].scan, method)[0]
        for label, method in {"trained": model, "bundled": "parseval"}.items()
    }
    draw(model.with_suffix(".png"), reference_of(tests[2].kspace), shown)


def real_tests(data: Path) -> list[Case]:
    return [case for case in cases(data) if case.folder == "test"]


def full(data: Path, folder: Path, minutes: float | None) -> None:
    model = folder / "full.h5"
    parsrecon.train(data / "real/train", model, parseval=True, minutes=minutes or 5)
    report("From scratch, on full scans", model, real_tests(data))


def undersampled(data: Path, folder: Path, minutes: float | None) -> None:
    for path in (data / "real/train").glob("*.h5"):
        scan = parsrecon.undersample(parsrecon.read_scan(path), MaskSettings(rate=1 / 3))
        bare = Scan.of_kspace(np.asarray(scan.kspace), scan.typical_mask)
        parsrecon.write_scan(folder / "undersampled" / path.name, bare)
    model = folder / "undersampled.h5"
    parsrecon.train(folder / "undersampled", model, parseval=True, minutes=minutes or 5)
    report("From scratch, on their copies under random lines at 3×", model, real_tests(data))


def shaded_kspace(data: Path) -> np.ndarray:
    """(slice, coil, row, column): the unseen person, under coils that favour one side."""
    volume, rng = parsrecon.read_scan(data / "val/brain_p12_T1W.nii.gz"), np.random.default_rng(0)
    images = np.asarray(volume.reference)
    images = images[len(images) // 2 - 12 : len(images) // 2 + 12]
    shape = images.shape[1:]
    coils = loop_coils(8, shape, rng) * SHADING ** -np.linspace(0, 1, shape[0])[:, None]
    seen = np.stack([coils * image * smooth_phase(shape, rng) for image in images])
    seen /= np.percentile(np.linalg.norm(seen, axis=1), 99.9)
    noisy = seen + NOISE / np.sqrt(len(coils)) * complex_noise(seen.shape, rng)
    return transform(noisy, np.fft.fft2).astype(np.complex64)


def fine_tuning(data: Path, folder: Path, minutes: float | None) -> None:
    kspace, model = shaded_kspace(data), folder / "tuned.h5"
    parsrecon.write_scan(folder / "shaded.h5", Scan.of_kspace(kspace[:17]))
    parsrecon.train(folder / "shaded.h5", model, "parseval", minutes=minutes or 3)
    masks = [MaskSettings("equispaced", 1 / each).draw(kspace.shape[2:]) for each in (4, 6)]
    tests = [Case("", "", held_out, mask) for held_out in kspace[19::2] for mask in masks]
    report("Fine-tuned on shaded slices; held-out ones at 4× and 6×", model, tests)


RUNS: dict[str, Callable[[Path, Path, float | None], None]] = {
    "full": full,
    "undersampled": undersampled,
    "fine-tuning": fine_tuning,
}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("runs", nargs=-1, type=click.Choice(list(RUNS)))
@click.option("--minutes", type=float, show_default="5, or 3 to fine-tune")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="lab-training")
def main(data: Path, runs: tuple[str, ...], minutes: float | None, output: Path) -> None:
    for name in runs or RUNS:
        RUNS[name](data, output, minutes)


if __name__ == "__main__":
    main()
