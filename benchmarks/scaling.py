"""How time and memory grow with coils, slices and cores, and what attacks and audits cost."""

import csv
from dataclasses import replace

import click
import numpy as np
from reconstruction import brains, knees
from timing import Bench, medians, show

import parsrecon
from parsrecon import BudgetSearch, Scan
from parsrecon.data.stack import Stack
from parsrecon.robustness.attack import Attacker

_TIMED_STEPS = 4


def write_bare(bench: Bench, name: str, scan: Scan) -> str:
    """The command that reconstructs it."""
    parsrecon.write_scan(bench.folder / f"{name}.h5", replace(scan, reference=None))
    return f"parsrecon reconstruct {name}.h5 -o image.h5 --force"


def many_coils(bench: Bench) -> None:
    commands = {
        f"{count} coils": write_bare(
            bench, str(count), brains(bench, 1, (320, 320), "equispaced-fraction", count)
        )
        for count in (64, 32)
    }
    show("320², equispaced 4×, one slice", bench.race(commands), {})


def volume(bench: Bench) -> None:
    some, order = knees(bench, 5), [at % 5 for at in range(35)]
    kspace = Stack.of(np.asarray(some.kspace)).select(order)
    scan = replace(some, kspace=kspace, masks=some.masks.select(order), reference=None)
    seconds, memory = bench.with_memory(write_bare(bench, "volume", scan))
    click.echo(f"640×368, 15 coils, 35 slices: {seconds:.1f} s, {memory:.2f} GB")


def cores(bench: Bench) -> None:
    for name, scan in {
        "15 coils, 4 slices": knees(bench, 4),
        "15 coils, 1 slice": knees(bench, 1),
        "One coil, 40 slices": brains(bench, 40, (256, 256), "random"),
    }.items():
        command = write_bare(bench, "scan", scan)
        show(name, bench.race({f"--jobs {n}": f"{command} -j {n}" for n in (1, 2)}), {})

    def hundred_steps(jobs: int) -> float:
        """From the history, between two validations, and so with no compilation."""
        data = bench.data / "real/train/brain_7coil.h5"
        options = f"--val '{data.with_name('small_brain_16coil.h5')}' --kind random --steps 200"
        bench.run(f"parsrecon train '{data}' --parseval {options} --jobs {jobs} --force")
        with (bench.folder / "model.history.csv").open() as history:
            first, second = (float(row["seconds"]) for row in csv.DictReader(history))
        return second - first

    show("100 training steps, 7 coils", {f"--jobs {n}": hundred_steps(n) for n in (1, 2)}, {})


def audit(bench: Bench) -> None:
    parsrecon.write_scan(bench.folder / "scan.h5", knees(bench, 1))
    scan, method = parsrecon.read_scan(bench.folder / "scan.h5"), parsrecon.load_method()
    unit = medians({"": lambda: parsrecon.reconstruct(scan, method)})[""]
    probe, rng = Attacker(method).probe(scan, 0), np.random.default_rng(0)
    start = BudgetSearch(steps=1).find(probe, probe.noise(1, rng), rng, lambda: None)
    search = BudgetSearch(steps=_TIMED_STEPS)
    step = medians({"": lambda: search.find(probe, start, rng, lambda: None)})[""] / _TIMED_STEPS
    click.echo(f"640×368, 15 coils: a warm reconstruction of one slice takes {unit:.2f} s")
    click.echo(f"  a warm attack step: {step:.2f} s, or {step / unit:.1f} reconstructions")
    seconds, memory = bench.with_memory("parsrecon audit scan.h5 -m parseval --json")
    click.echo(f"  an audit: {seconds:.0f} s, or {seconds / unit:.0f}; {memory:.2f} GB")
