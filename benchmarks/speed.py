"""Ours and the peers in turn on the same data: median seconds, their ratios, and the quality.

    python benchmarks/speed.py DATA [GROUP]...

DATA has train/, val/, real/, raw/, masks/ and weights/. `bart` must be on PATH. SigPy and PyTorch
are installed in benchmarks/.peers, unless --peers names a Python that has them. The group `varnet`
needs PyTorch and fastmri beside parsrecon.
"""

import compileall
import os
import sys
import tempfile
from pathlib import Path

import click
import networks
import reconstruction
import scaling
from timing import Bench, show

import parsrecon


def small_commands(bench: Bench) -> None:
    commands = {
        "importing": "python -c 'import numpy, h5py, nibabel'",
        "lipschitz": "parsrecon lipschitz",
        "mask": "parsrecon mask --kind gaussian --shape 256x256 --force",
        "info": f"parsrecon info '{bench.data / 'val/brain_singlecoil.h5'}'",
        "--help": "parsrecon --help",
    }
    show("Small commands, against importing NumPy, h5py and nibabel", bench.race(commands), {})


GROUPS = {
    "one-coil": reconstruction.one_coil,
    "folder": reconstruction.folder,
    "coils": reconstruction.coils,
    "real": reconstruction.real_scans,
    "library": reconstruction.library,
    "many-coils": scaling.many_coils,
    "volume": scaling.volume,
    "cores": scaling.cores,
    "audit": scaling.audit,
    "small": small_commands,
    "training": networks.training,
    "varnet": networks.against_varnet,
    "attack": networks.attack,
    "warm": networks.warm,
}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path, resolve_path=True))
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
@click.option("--peers", help="A Python that has SigPy and PyTorch.")
def main(data: Path, groups: tuple[str, ...], peers: str | None) -> None:
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # As installing does. A checkout may have no bytecode.
    compileall.compile_dir(Path(parsrecon.__file__).parent, quiet=1)
    for group in groups or GROUPS:
        with tempfile.TemporaryDirectory() as folder:
            GROUPS[group](Bench(data, peers, Path(folder)))


if __name__ == "__main__":
    main()
