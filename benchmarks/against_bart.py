"""Whole commands, ours and BART's in turn on the same data: median seconds, and PSNR.

    python benchmarks/against_bart.py DATA

DATA has val/, raw/ and masks/. `bart` and `parsrecon` must be on PATH.
"""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import click
import numpy as np

import parsrecon

BART_WEIGHTS = (0.0003, 0.001, 0.003, 0.01)
OURS = ("parseval", "wavelet")
CASES = (
    ("val/brain_singlecoil.h5", "gaussian_25"),
    ("val/brain_singlecoil.h5", "lines_4x"),
    ("raw/brain_1coil_kspace.mat", "gaussian_25"),
    ("raw/brain_1coil_kspace.mat", "lines_4x"),
    ("val/brain_7coil.h5", "equispaced_216"),
    ("val/brain_p12_T1W.nii.gz", "lines_4x"),
)


def seconds(commands: list[str], folder: Path) -> float:
    started = time.perf_counter()
    for command in commands:
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def psnr(files: list[Path], scan: parsrecon.Scan) -> float:
    images = np.concatenate([parsrecon.read_scan(file, domain="image").reference for file in files])
    return parsrecon.score(images, np.asarray(scan.reference)).psnr


def bart_commands(scan: parsrecon.Scan, weight: float) -> list[str]:
    commands = []
    for at in range(len(scan)):
        commands += [f"bart ecalib -m1 k{at} maps"] * (scan.coils > 1)
        commands.append(f"bart pics -S -i100 -R W:3:0:{weight} k{at} maps x{at}")
    return commands


def compare(scan: parsrecon.Scan, folder: Path, repeats: int) -> None:
    parsrecon.write_scan(folder / "k.h5", scan)
    parsrecon.write_images(folder / "maps.cfl", np.ones((1, *scan.grid)))
    for at in range(len(scan)):
        parsrecon.write_scan(folder / f"k{at}.cfl", scan.select(at))

    def on_middle_slice(weight: float) -> float:
        middle = len(scan) // 2
        each = 1 + (scan.coils > 1)
        seconds(bart_commands(scan, weight)[each * middle :][:each], folder)
        return psnr([folder / f"x{middle}.cfl"], scan.select(middle))

    weight = max(BART_WEIGHTS, key=on_middle_slice)
    jobs = {
        f"bart, weight {weight}": (
            bart_commands(scan, weight),
            [f"x{at}.cfl" for at in range(len(scan))],
        )
    }
    for at, method in enumerate(OURS):
        jobs[method] = (
            [f"parsrecon reconstruct k.h5 -m {method} -o ours{at}.h5 --force"],
            [f"ours{at}.h5"],
        )
    rounds = [[seconds(commands, folder) for commands, _ in jobs.values()] for _ in range(repeats)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for (name, (_, files)), median in zip(jobs.items(), medians, strict=True):
        quality = psnr([folder / file for file in files], scan)
        click.echo(f"  {name:22}{quality:6.2f} dB {median:7.2f} s {medians[0] / median:6.1f}×")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--repeats", default=3, show_default=True)
def main(data: Path, repeats: int) -> None:
    for name, mask in CASES:
        pattern = parsrecon.read_mask(data / "masks" / f"{mask}.npy")
        scan = parsrecon.undersample(parsrecon.read_scan(data / name), pattern, phase=True)
        click.echo(f"{name}, {mask}, {len(scan)} slices")
        with tempfile.TemporaryDirectory() as folder:
            compare(scan, Path(folder), repeats)


if __name__ == "__main__":
    main()
