"""The demo: the bundled model and a rival get the same slice, and the same attack."""

from collections.abc import Callable
from pathlib import Path

from parsrecon.backend.runtime import device_kind
from parsrecon.backend.threads import in_parallel, stop_if_given_up
from parsrecon.batches.auditor import Method
from parsrecon.batches.files import Paths, check_outputs, has_mark
from parsrecon.data.display import Display
from parsrecon.data.measurement import calibrate
from parsrecon.data.scan import Scan
from parsrecon.errors import SettingError
from parsrecon.io.provenance import encode_record
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.registry import load_method
from parsrecon.names import DEFAULT_METHOD
from parsrecon.reports.comparison import Comparison
from parsrecon.reports.figures import check_figure_name, save_figure
from parsrecon.robustness.attack import Attacker, Finding, slice_numbers
from parsrecon.robustness.audit import OBJECTIVE
from parsrecon.robustness.searches import BudgetSearch
from parsrecon.simulation.masks import MaskSettings
from parsrecon.simulation.sample_scan import sample_scan
from parsrecon.simulation.undersampling import undersample

RIVAL = "wavelet"
"""The usual compressed sensing. It has no bound, needs no training, and takes every scan."""
GAIN_WITH_COILS = 6.0
"""On real scans the model's PSNR at this bound is near the rival's, so gains can be compared."""
STEPS = 12
_OF_THE_SAMPLE = "parsrecon demo of the sample scan"


def check_picture(path: Path, of_sample: bool, force: bool, read: Paths = ()) -> None:
    """The sample scan's picture may replace an earlier one of itself, and nothing else."""
    check_figure_name(path)
    check_outputs(read, [path], force or (of_sample and has_mark(path, _OF_THE_SAMPLE)))


def mask_kind(scan: Scan) -> str:
    """Scanners space their lines evenly, and coils unfold that. One coil needs random lines."""
    return "equispaced" if scan.coils > 1 else "random"


def demo(
    scan: Scan | None = None,
    output: str | Path | None = None,
    rival: Method = RIVAL,
    *,
    max_gain: float | None = None,
    slices: slice | int | None = None,
    steps: int = STEPS,
    seed: int = 0,
    display: Display | None = None,
    force: bool = False,
    device: str = "auto",
    on_step: Callable[[], None] = lambda: None,
) -> Comparison:
    """Reconstruct one slice with `rival` and the bundled model, and attack each within 1%.

    Without `scan`, it takes the sample scan. A fully sampled scan keeps every fourth column and
    the centre or, with one coil, a random quarter of the columns. `max_gain` is by default 6, or
    the model's own for one coil. `output` names the picture: a .png, .pdf or .svg.
    """
    of_sample, searches = scan is None, [BudgetSearch(steps=steps)]
    if output:
        check_picture(Path(output), of_sample, force)
    scan = sample_scan() if scan is None else scan
    index, *others = slice_numbers(scan, slices)
    if others:
        raise SettingError("the demo shows one slice; `parsrecon audit` takes several")
    if not scan.is_undersampled:
        scan = undersample(scan, MaskSettings(mask_kind(scan)), seed=seed)
    if scan.coils > 1:
        # With the maps fixed, the bound covers every error that the search may try.
        scan, max_gain = calibrate(scan), GAIN_WITH_COILS if max_gain is None else max_gain
    if not isinstance(rival, Reconstructor):
        rival = load_method(rival, device=device)
    attackers = [
        Attacker(method, searches, OBJECTIVE, seed, device)
        for method in (rival, load_method(DEFAULT_METHOD, max_gain))
    ]
    # A scan that either method refuses fails here, before the wait for TensorFlow.
    for attacker in attackers:
        attacker.probe(scan, index)
    device_kind(device)

    def step() -> None:
        stop_if_given_up()
        on_step()

    def attack(at: int) -> Finding:
        return attackers[at].run(scan, index, step)[0]

    # Compiling keeps only one core busy. A user's own code may not be safe in a thread.
    comparison = Comparison(scan, *in_parallel(attack, 2, 1 if rival.is_external else None))
    if output:
        record = encode_record("picture", command=_OF_THE_SAMPLE if of_sample else "demo")
        save_figure(comparison.figure(display), Path(output), record, is_compact=True)
    return comparison
