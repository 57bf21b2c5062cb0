"""Each command as one Python call. docs/python.md shows them in use."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.batches.attempts import all_rows
from parsrecon.batches.auditor import Auditor, Method
from parsrecon.batches.methods import method_files
from parsrecon.batches.plan import plan_jobs
from parsrecon.batches.reconstruction import image_product, reconstruct_job
from parsrecon.batches.targets import Targets
from parsrecon.batches.training import training_sources
from parsrecon.data.display import Display
from parsrecon.data.metrics import Scores, score_scans
from parsrecon.data.scan import Scan
from parsrecon.errors import InputError, SettingError
from parsrecon.io.discovery import Source, find_sources
from parsrecon.io.pairing import References
from parsrecon.io.reader import read_scan
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.iterative import Iterative
from parsrecon.methods.registry import load_method
from parsrecon.methods.runner import Runner
from parsrecon.names import AUDITED_METHODS, DEFAULT_METHOD
from parsrecon.operators.matrix import SystemMatrix
from parsrecon.robustness.attack import Attacker, Finding, Objective, Search
from parsrecon.robustness.audit import OBJECTIVE, Audit, AuditedScan, audit_searches
from parsrecon.simulation.masks import MaskSettings
from parsrecon.simulation.undersampling import undersample
from parsrecon.training.checkpoint import curve_path
from parsrecon.training.cluster import worker_place
from parsrecon.training.dataset import training_sets
from parsrecon.training.loop import TrainResult, fit
from parsrecon.training.settings import TrainSettings
from parsrecon.training.start import Start, starting_point

Paths = str | Path | Sequence[str | Path]


def _method(method: Method, device: str = "auto") -> Reconstructor:
    return method if isinstance(method, Reconstructor) else load_method(method, device=device)


def _listed(paths: Paths) -> Sequence[str | Path]:
    return [paths] if isinstance(paths, str | Path) else paths


def _sources(inputs: Paths, targets: Targets) -> list[Source]:
    if not (sources := find_sources(_listed(inputs), targets.folder)):
        raise InputError("no scans were found in the inputs")
    return sources


def _undersampled(scan: Scan, seed: int, mask: MaskSettings | None = None) -> Scan:
    return scan if scan.is_undersampled else undersample(scan, mask, seed=seed)


def reconstruct(
    scan: Scan, method: Method = DEFAULT_METHOD, *, keep_complex: bool = False, device: str = "auto"
) -> np.ndarray:
    """The (slice, row, column) images: cropped magnitudes, or complex and uncropped.

    >>> scan = Scan.of_kspace(np.ones((2, 32, 24)), mask=np.arange(24) % 3)
    >>> reconstruct(scan).shape
    (2, 32, 24)
    """
    return Runner(_method(method, device), device).images(scan, keep_complex)


def reconstruct_files(
    inputs: Paths,
    output: str | Path,
    method: Method = DEFAULT_METHOD,
    *,
    format: str | None = None,
    force: bool = False,
    skip_existing: bool = False,
    keep_complex: bool = False,
    display: Display | None = None,
    device: str = "auto",
) -> list[dict[str, Any]]:
    """Reconstruct files and folders as the command does, and return the rows of its `--json`.

    An input that fails has only `input` and `error`. An existing output is replaced with `force`.
    With `skip_existing` it is kept if it was made from the same content in the same way, and its
    row is the one that it records, with no `seconds`.

    >>> from parsrecon import write_scan
    >>> write_scan("scans/a.h5", undersample(Scan.of_images(np.eye(32)[None])))
    >>> (first,) = reconstruct_files("scans", "images/", "zero-filled")
    >>> (again,) = reconstruct_files("scans", "images/", "zero-filled", skip_existing=True)
    >>> again["output"], again["psnr"] == first["psnr"], again["seconds"]
    ('images/a.nii.gz', True, None)
    """
    reconstructor = _method(method, device)
    targets = Targets(str(output), format, force, skip_existing)
    sources = _sources(inputs, targets)
    product = image_product(reconstructor, keep_complex, display or Display())
    jobs = {
        job.source: job for job in plan_jobs(sources, targets, product, method_files(reconstructor))
    }
    runner = Runner(reconstructor, device, scans=len(jobs))
    return all_rows(lambda source: [reconstruct_job(jobs[source], runner)], jobs)


def solve(
    matrix: Any, data: np.ndarray, method: Method = "tikhonov", shape: tuple[int, ...] | None = None
) -> np.ndarray:
    """The x with matrix @ x ≈ data, by any method that needs no training.

    `matrix` is dense, sparse, or a SciPy `LinearOperator`. `shape` makes x an image.

    >>> solve(2 * np.eye(3), [2, 4, 6], "landweber").round(3)
    array([1., 2., 3.])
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

    >>> from parsrecon import BudgetSearch
    >>> (found,) = attack(Scan.of_images(np.eye(16)[None]), "zero-filled", BudgetSearch(steps=1))
    >>> round(found.gain, 3), found.perturbation.shape, found.attacked.shape
    (1.0, (1, 16, 16), (16, 16))
    """
    attacker = Attacker(_method(method, device), searches, objective, seed, device)
    return attacker.run(_undersampled(scan, seed), slices)


def replay(scan: Scan, found: Finding, method: Method, *, seed: int = 0) -> Finding:
    """What `found`'s perturbation does to another method. That is no attack on that method.

    A fully sampled scan gets the mask that the perturbation was found under.
    """
    scan = scan if scan.is_undersampled else undersample(scan, found.measured.sampled)
    return Attacker(_method(method), seed=seed).replay(scan, found)


def audit(
    scan: Scan,
    method: Method = DEFAULT_METHOD,
    *searches: Search,
    objective: Objective = OBJECTIVE,
    slices: slice | int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Audit:
    """The attacks over three budgets, and the detail, sampling and noise tests.

    `objective` is that of the search for gain. A search for error follows it.
    """
    attacker = Attacker(_method(method, device), searches or audit_searches(), None, seed, device)
    return AuditedScan(_undersampled(scan, seed), scan, slices, objective).audit(attacker)


def audit_files(
    inputs: Paths,
    methods: Sequence[Method] = AUDITED_METHODS,
    *searches: Search,
    output: str | Path | None = None,
    report: str | Path | None = None,
    summary: str | Path | None = None,
    mask: MaskSettings | None = None,
    objective: Objective = OBJECTIVE,
    slices: slice | int | None = None,
    display: Display | None = None,
    force: bool = False,
    skip_existing: bool = False,
    seed: int = 0,
    device: str = "auto",
) -> list[dict[str, Any]]:
    """Audit files and folders as the command does, and return the rows of its `--json`.

    `output` is a folder for the figures, `report` the page, and `summary` the table of means.
    `mask` is for fully sampled scans. A method that fails has a row with its `error`.
    """
    # Matplotlib takes a second to load, which the other calls need not wait for.
    from parsrecon.batches.auditing import AuditRun

    methods = [methods] if isinstance(methods, Method) else methods
    auditor = Auditor(methods, searches or audit_searches(), objective, seed, device)
    targets = Targets(str(output) if output else None, None, force, skip_existing)
    page, table = (Path(path) if path else None for path in (report, summary))
    run = AuditRun(auditor, slices, targets, display or Display(), page, table)
    # As the command records them, so that each resumes the other.
    settings = {"mask": asdict(mask or MaskSettings()), "noise": 0.0, "phase": False, "seed": seed}
    if slices is not None:
        chosen = slices if isinstance(slices, slice) else slice(slices, slices + 1)
        settings["slices"] = [chosen.start or 0, chosen.stop]

    def open_scan(source: Source) -> tuple[Scan, Scan]:
        return _undersampled(scan := read_scan(source.files), seed, mask), scan

    sources = run.plan(_sources(inputs, targets), settings)
    rows = all_rows(lambda source: run.asked_for(run.audit(source, open_scan)), sources)
    run.finish(rows)
    return rows


def score_files(
    images: str | Path, reference: str | Path, *, fit_scale: bool = False
) -> dict[Path, Scores]:
    """The scores of a file, or of each in a folder, against its namesake in `reference`.

    >>> from parsrecon import write_images
    >>> write_images("truth/a.h5", np.full((1, 8, 8), 10.0))
    >>> write_images("images/a.nii", np.full((1, 8, 8), 9.0))
    >>> [round(scores.psnr) for scores in score_files("images", "truth").values()]
    [20]
    """
    references = References(reference)
    return {
        source.path: score_scans(
            read_scan(source.files), read_scan(references.of(source).files), fit_scale
        )
        for source in find_sources([images])
    }


def train(
    data: Paths | None,
    output: str | Path,
    start: Start = None,
    *,
    parseval: bool = False,
    max_gain: float | None = None,
    val: Paths | None = None,
    resume: bool = False,
    **settings: Any,
) -> TrainResult:
    """Train on files and folders, or on phantoms, and keep the best model in `output`.

    `start` is an architecture, by default the ridge cascade. Or it is a model to fine-tune: a
    `Model`, its file, or `parseval` for the bundled one. `parseval` and `max_gain` are as the
    command's options, and `settings` are the fields of `TrainSettings`.
    """
    # Matplotlib is slow to import, and no other call here needs it.
    from parsrecon.reports.training import save_learning_curve

    read = [Path(name) for name in (start, settings.get("vgg")) if isinstance(name, str | Path)]
    chosen = TrainSettings(**settings)
    first = starting_point(start, parseval, max_gain, not chosen.sampling.trajectory)
    data, val = (None if paths is None else _listed(paths) for paths in (data, val))
    sources, held_out = training_sources(data, val, Path(output), read)
    training, validation, _ = training_sets(sources, held_out)
    if not any(item.is_cartesian for item in training):
        first = starting_point(start, parseval, max_gain, is_cartesian=False)
    result = fit(first, training, validation, Path(output), chosen, resume)
    if worker_place()[0] == 0:
        save_learning_curve(result, curve_path(Path(output)))
    return result
