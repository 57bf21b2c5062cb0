"""PSNR against gain, proved and found, for the dial and its rivals. Draws the README's figure.

    python benchmarks/tradeoff.py DATA MODELS

DATA has val/, masks/ and weights/. MODELS has unconstrained.h5 and thesis-parseval.h5, trained as
docs/benchmarks.md shows. Each result is kept in MODELS/results, so a stopped run goes on.
The figure is MODELS/tradeoff.png.
"""

import json
from pathlib import Path

import click
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import parsrecon

MASKS = {"gaussian_25": "Gaussian points, 25%", "lines_4x": "random lines, 4×"}
DIAL = (1.5, 2, 3, 4, 6, 10)
STEPS = 40

Result = dict[str, float | None]


def rivals(data: Path, models: Path) -> dict[str, str | Path]:
    return {
        "zero-filled": "zero-filled",
        "compressed sensing": "wavelet",
        "thesis, Parseval": models / "thesis-parseval.h5",
        "thesis, unconstrained": models / "unconstrained.h5",
        "published DeepMRINet": data / "weights" / "deepmrinet_d5_c5.npz",
    }


def measure(scan: parsrecon.Scan, spec: str | Path, cache: Path) -> Result:
    """PSNR over the volume, and a 1% attack on its middle slice."""
    method = parsrecon.load_method(spec)
    kept = json.loads(cache.read_text()) if cache.exists() else {}
    if kept.get("settings") != (settings := json.dumps(method.settings)):
        images = parsrecon.reconstruct(scan, method)
        (found,) = parsrecon.attack(scan, method, parsrecon.BudgetSearch(0.01, STEPS))
        psnr = parsrecon.score(images, np.asarray(scan.reference)).psnr
        kept = {
            "settings": settings,
            "psnr": psnr,
            "found": found.gain,
            "bound": found.scan_gain_bound,
        }
        cache.parent.mkdir(exist_ok=True)
        cache.write_text(json.dumps(kept))
    return {key: kept[key] for key in ("psnr", "found", "bound")}


def draw(axis: Axes, results: dict[str, Result]) -> None:
    dial = [results.pop(f"L = {gain}") for gain in DIAL]
    psnrs = [result["psnr"] for result in dial]
    for key, style, fill in (("found", "o-", "C0"), ("bound", "o--", "white")):
        label = f"parsrecon: {'gain found' if key == 'found' else 'proved bound'}"
        axis.plot([result[key] for result in dial], psnrs, style, color="C0", mfc=fill, label=label)
    for gain, result in zip(DIAL, dial, strict=True):
        axis.annotate(
            f"L = {gain}",
            (result["bound"], result["psnr"]),
            (9, -6),
            textcoords="offset points",
            color="C0",
            fontsize=8,
        )
    for (name, result), marker, colour in zip(results.items(), "sD^vX", range(1, 6), strict=True):
        is_useful = result["bound"] is not None and result["bound"] < 100
        label = name if is_useful else f"{name} (no useful bound)"
        axis.plot(result["found"], result["psnr"], marker, color=f"C{colour}", ms=8, label=label)
        if is_useful:
            axis.plot(result["bound"], result["psnr"], marker, color=f"C{colour}", ms=8, mfc="none")
    axis.set(xscale="log", xlabel="gain under a 1% attack")
    axis.set_xticks([1, 2, 4, 10, 20], ["1", "2", "4", "10", "20"])
    axis.minorticks_off()
    axis.grid(alpha=0.25)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("models", type=click.Path(exists=True, path_type=Path))
def main(data: Path, models: Path) -> None:
    full = parsrecon.read_scan(data / "val" / "brain_singlecoil.h5")
    methods = rivals(data, models) | {f"L = {gain}": f"parseval,max-gain={gain}" for gain in DIAL}
    figure = Figure((11, 4.8), layout="constrained")
    axes = figure.subplots(1, len(MASKS), sharex=True)
    for axis, (mask, title) in zip(axes, MASKS.items(), strict=True):
        scan = parsrecon.undersample(full, parsrecon.read_mask(data / "masks" / f"{mask}.npy"))
        results = {}
        for name, spec in methods.items():
            results[name] = measure(scan, spec, models / "results" / f"{mask} {name}.json")
            click.echo(f"{mask}: {name}: {results[name]}")
        draw(axis, results)
        axis.set(title=title, ylabel="PSNR, dB")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(models / "tradeoff.png", dpi=100)


if __name__ == "__main__":
    main()
