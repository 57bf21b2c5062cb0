"""Reconstructing one input of a batch."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from typing import Any

from parsrecon.batches.job import Job, Recorder
from parsrecon.batches.targets import Product
from parsrecon.data.display import Display
from parsrecon.data.scan import Scan
from parsrecon.io.discovery import Source
from parsrecon.io.formats import IMAGE_OUTPUTS
from parsrecon.io.reader import read_scan
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.runner import Runner, Written

Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


def image_product(
    method: Reconstructor, keep_complex: bool, display: Display, **preparation: Any
) -> Product:
    """`preparation` has any settings of reading and undersampling that are not the defaults."""
    settings = method.settings | {"complex": keep_complex} | display.settings | preparation
    return Product(
        "reconstruct", "image", IMAGE_OUTPUTS, "reconstructed", settings, display=display
    )


def reconstruct_job(
    job: Job,
    runner: Runner,
    open_scan: Callable[[Source], Scan] = lambda source: read_scan(source.files),
    progress: Progress = lambda *_: nullcontext(lambda: None),
) -> dict[str, Any]:
    """Its row of results. `seconds` is None if an earlier run made the images."""
    settings, started = job.product.settings, time.perf_counter()
    keep_complex = settings["complex"]

    def write(record: Recorder) -> None:
        scan = open_scan(job.source)
        with progress(job.source.path.name, len(scan)) as advance:
            runner.write(
                scan,
                job.output,
                keep_complex,
                settings,
                advance,
                lambda written: record(_results(scan, keep_complex, written)),
                job.product.display,
            )

    results, was_skipped = job.run(write)
    seconds = None if was_skipped else round(time.perf_counter() - started, 3)
    return job.names | {"method": str(runner.method)} | results | {"seconds": seconds}


def _results(scan: Scan, keep_complex: bool, written: Written) -> dict[str, Any]:
    scores = written.scores
    return {
        "layout": scan.layout,
        "shape": [len(scan), *(scan.grid if keep_complex else scan.image_shape)],
        "coils": scan.coils,
        "acceleration": scan.acceleration,
        "simulated": scan.simulated,
        # It keeps its column, but is not recorded: equal runs give equal files.
        "seconds": None,
        "gain_bound": written.gain_bound,
        "bound_assumes": written.bound_assumes,
        **(asdict(scores) if scores else dict.fromkeys(("psnr", "ssim", "nmse"))),
    }
