"""Each command as one Python call. docs/python.md shows them in use."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.data.scan import Scan
from parsrecon.errors import SettingError
from parsrecon.io.discovery import find_sources
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.iterative import Iterative
from parsrecon.methods.registry import load_method
from parsrecon.methods.runner import Runner
from parsrecon.names import DEFAULT_METHOD
from parsrecon.networks.architecture import Architecture, Model
from parsrecon.networks.ridge import Ridge
from parsrecon.operators.matrix import SystemMatrix
from parsrecon.robustness.attack import Attacker, Finding, Objective, Search
from parsrecon.robustness.audit import Audit, audit_searches, run_audit
from parsrecon.simulation.undersampling import undersample
from parsrecon.training.dataset import training_sets
from parsrecon.training.loop import TrainResult, fit
from parsrecon.training.settings import TrainSettings

Method = str | Path | Reconstructor
Paths = str | Path | Sequence[str | Path]


def _method(method: Method) -> Reconstructor:
    return method if isinstance(method, Reconstructor) else load_method(method)


def _undersampled(scan: Scan, seed: int) -> Scan:
    return scan if scan.is_undersampled else undersample(scan, seed=seed)


def reconstruct(
    scan: Scan, method: Method = DEFAULT_METHOD, *, keep_complex: bool = False, device: str = "auto"
) -> np.ndarray:
    """The (slice, row, column) images: cropped magnitudes, or complex and uncropped."""
    return Runner(_method(method), device).images(scan, keep_complex)


def solve(
    matrix: Any, data: np.ndarray, method: Method = "tikhonov", shape: tuple[int, ...] | None = None
) -> np.ndarray:
    """The x with matrix @ x ≈ data, by any method that needs no training.

    `matrix` is dense, sparse, or a SciPy `LinearOperator`. `shape` makes x an image.
    """
    solver = _method(method)
    if not isinstance(solver, Iterative):
        raise SettingError(f"{solver} needs MRI data; use a solver, such as tikhonov or tv")
    return solver.solve_system(SystemMatrix(matrix, shape), np.asarray(data))


def attack(
    scan: Scan,
    method: Method = DEFAULT_METHOD,
    *searches: Search,
    objective: Objective | None = None,
    slices: slice | int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> list[Finding]:
    """What each search finds on each of `slices`: by default, within 1% on the middle one.

    A fully sampled scan is first undersampled with random columns at 4×.
    """
    attacker = Attacker(_method(method), searches, objective, seed, device)
    return attacker.run(_undersampled(scan, seed), slices)


def replay(scan: Scan, found: Finding, method: Method, *, seed: int = 0) -> Finding:
    """What `found`'s perturbation does to another method. That is no attack on that method."""
    return Attacker(_method(method), seed=seed).replay(_undersampled(scan, seed), found)


def audit(
    scan: Scan,
    method: Method = DEFAULT_METHOD,
    *searches: Search,
    slices: slice | int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Audit:
    """The attack over three budgets, and the detail, sampling and noise tests."""
    attacker = Attacker(_method(method), searches or audit_searches(), None, seed, device)
    return run_audit(attacker, _undersampled(scan, seed), scan, slices)


def train(
    data: Paths | None,
    output: str | Path,
    start: Architecture | Model | None = None,
    *,
    val: Paths | None = None,
    resume: bool = False,
    **settings: Any,
) -> TrainResult:
    """Train on files and folders, or on phantoms, and keep the best model in `output`.

    `start` is an architecture, by default the certified ridge cascade, or a model to fine-tune.
    `settings` are the fields of `TrainSettings`.
    """
    sources, held_out = (
        None if paths is None else find_sources([paths] if isinstance(paths, str | Path) else paths)
        for paths in (data, val)
    )
    training, validation, _ = training_sets(sources, held_out)
    start = start or Ridge(parseval=True)
    return fit(start, training, validation, Path(output), TrainSettings(**settings), resume)
