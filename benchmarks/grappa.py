"""GRAPPA on the real scans with coils: `python benchmarks/grappa.py DATA`."""

import time
from pathlib import Path

import click
from real_scans import cases, psnr, reference_of

import parsrecon
from parsrecon.methods.grappa import Grappa
from parsrecon.reports.text import bound


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    grappa = Grappa()
    click.echo("| Scan | Zero-filled | `grappa` | Exact gain | Mean g-factor | Seconds |")
    for case in (case for case in cases(data) if len(case.kspace) > 1):
        scan, reference = case.scan, reference_of(case.kspace)
        plain, start = parsrecon.reconstruct(scan, "zero-filled")[0], time.process_time()
        image = parsrecon.reconstruct(scan, grappa)[0]
        seconds = time.process_time() - start
        g_factor = grappa.g_factor(scan, 0)[reference > 0.1 * reference.max()].mean()
        click.echo(
            f"| `{case.name}` | {psnr(plain, reference):.1f} | {psnr(image, reference):.1f} | "
            f"{bound(grappa.fixed_gain(scan, 0).bound)} | {g_factor:.2f} | {seconds:.2f} |"
        )


if __name__ == "__main__":
    main()
