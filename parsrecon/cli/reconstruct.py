import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from parsrecon.cli import options
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.output import Printer, Row
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options
from parsrecon.cli.targets import Targets, target_options
from parsrecon.io.formats import IMAGE_OUTPUTS
from parsrecon.reports.text import bound, coverage_text, scores_text

if TYPE_CHECKING:
    from parsrecon.io.discovery import Source


@click.command()
@options.method_option()
@options.max_gain_option
@options.slices_option("all")
@click.option("--complex", "keep_complex", is_flag=True, help="Write the complex, uncropped image.")
@target_options(IMAGE_OUTPUTS, "NAME_reconstructed.nii.gz in the current folder")
@reader_options
@undersampler_options
@options.device_option
@batch_options
@options.printer_options
def reconstruct(
    method: str,
    max_gain: float | None,
    slices: slice | None,
    keep_complex: bool,
    targets: Targets,
    reader: Reader,
    undersampler: Undersampler,
    device: str,
    batch: Batch,
    printer: Printer,
) -> None:
    """Turn k-space into images.

    INPUTS are files, folders, or - for a list on stdin. A scan with a reference is scored as
    fastMRI does. Given a mask or a kind, a fully sampled scan is undersampled first.

    \b
    Examples:
      parsrecon reconstruct scan.h5 -o image.nii.gz
      parsrecon reconstruct scan.h5 --max-gain 8 -o sharper.png
      parsrecon reconstruct undersampled/ -m wavelet -o images/ --json
    """
    from parsrecon.methods.registry import load_method
    from parsrecon.methods.runner import Runner

    reconstructor = load_method(method, max_gain)
    protected = [Path(method), undersampler.mask, reader.maps]
    plan = targets.plan(batch.sources(targets.output), IMAGE_OUTPUTS, "reconstructed", protected)
    runner = Runner(reconstructor, device, scans=len(plan) // batch.shard[1] or 1)
    settings = runner.settings(keep_complex) | reader.settings(slices) | undersampler.settings

    def work(source: "Source") -> list[Row]:
        path, started = plan[source], time.perf_counter()
        if targets.is_done(path, settings):
            return []
        scan = reader.open(source, printer, slices)
        if undersampler.is_asked_for:
            scan = undersampler.apply(scan, source.path, printer)
        elif scan.from_images:
            printer.note(f"{source.path}: images already; --kind or --mask undersamples them first")
        with printer.progress(source.path.name, len(scan)) as advance:
            scores, gain_bound, assumed = runner.write(scan, path, keep_complex, settings, advance)
        row = {
            "input": str(source.path),
            "output": str(path),
            "method": method,
            "layout": scan.layout,
            "shape": [len(scan), *(scan.grid if keep_complex else scan.image_shape)],
            "coils": scan.coils,
            "acceleration": scan.acceleration,
            "simulated": scan.simulated,
            "seconds": round(time.perf_counter() - started, 3),
            "gain_bound": gain_bound,
            "bound_assumes": assumed,
            **(asdict(scores) if scores else dict.fromkeys(("psnr", "ssim", "nmse"))),
        }
        facts = [scan.layout, f"{scan.acceleration:.2f}×", method]
        facts.append(f"gain bound {bound(gain_bound)}")
        if reconstructor.chooses_gain and scan.coils > 1:
            facts[-1] += f" (chosen for this mask and {scan.coils} coils; --max-gain sets it)"
        covers = [f"  The bound holds {coverage_text(assumed)}."] if assumed else []
        quality = f"; {scores_text(scores)}" if scores else ""
        printer.result(row, f"{source.path} → {path}: {', '.join(facts)}{quality}", *covers)
        return [row]

    batch.run(plan, work, printer, targets.force)
