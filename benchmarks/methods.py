"""Every method and defence: its PSNR, the gain found, its bound and its time, as Markdown.

    python benchmarks/methods.py DATA MODELS [NAME]...

DATA has train/, val/ and masks/. A model that is not in MODELS yet is trained there.
"""

import subprocess
import sys
import time
from pathlib import Path

import click
import numpy as np

import parsrecon
from parsrecon.reports.text import bound

CASCADE = "--arch deepmrinet --width 16 --kernel-size 3 --steps 1500"
TRAINED = {
    "ridge": "--scales 1 --steps 1000",
    "learned-tikhonov": "--arch learned-tikhonov --steps 100",
    "lista": "--arch lista --steps 500",
    "unet": "--arch unet --steps 3000",
    "dagan": "--arch dagan --steps 3000",
    "cascade": CASCADE,
    "adversarial": f"{CASCADE} --adversarial 0.03",
    "jacobian": f"{CASCADE} --jacobian-penalty",
    "decay": f"{CASCADE} --weight-decay",
    "noise": f"{CASCADE} --input-noise 0.03",
    "constrained": f"{CASCADE} --parseval",
}
ON_ONE_COIL = ("zero-filled", "parseval", "wavelet", "tv", "analytic-prior", "deep-prior")
ON_COILS = ("sense", "landweber", "tikhonov")
# Each of the deep prior's steps is a whole fit.
ATTACK_STEPS, DEEP_PRIOR_STEPS = 20, 3


def row(data: Path, models: Path, name: str) -> str:
    model = models / f"{name}.h5"
    if name in TRAINED and not model.exists():
        train = [sys.executable, "-m", "parsrecon", "train", data / "train", "-o", model]
        subprocess.run([*train, *TRAINED[name].split()], check=True, stdout=sys.stderr)
    method = parsrecon.load_method(model if name in TRAINED else name)
    file, mask = ("7coil", "equispaced_216") if name in ON_COILS else ("singlecoil", "gaussian_25")
    scan = parsrecon.undersample(
        parsrecon.read_scan(data / f"val/brain_{file}.h5"),
        parsrecon.read_mask(data / f"masks/{mask}.npy"),
    )
    started = time.process_time()
    images = parsrecon.reconstruct(scan, method)
    seconds = (time.process_time() - started) / len(scan)
    steps = DEEP_PRIOR_STEPS if name == "deep-prior" else ATTACK_STEPS
    (found,) = parsrecon.attack(scan, method, parsrecon.BudgetSearch(0.01, steps))
    psnr = parsrecon.score(images, np.asarray(scan.reference)).psnr
    cells = (
        name,
        f"{psnr:.2f}",
        f"{found.gain:.2f}",
        bound(found.scan_gain_bound),
        f"{seconds:.2g}",
    )
    return f"| {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("models", type=click.Path(path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice([*ON_ONE_COIL, *ON_COILS, *TRAINED]))
def main(data: Path, models: Path, names: tuple[str, ...]) -> None:
    click.echo(
        "| Method | PSNR | Gain found | Bound | Core seconds a slice |\n|---|---|---|---|---|"
    )
    for name in names or (*ON_ONE_COIL, *TRAINED, *ON_COILS):
        click.echo(row(data, models, name))


if __name__ == "__main__":
    main()
