"""Every file that a run will read and write, settled before it starts."""

from collections.abc import Sequence
from pathlib import Path

from parsrecon.batches.files import Paths, check_apart, identity
from parsrecon.batches.job import Job, is_side_file
from parsrecon.batches.targets import Product, Targets
from parsrecon.errors import InputError, SettingError
from parsrecon.io.discovery import Source
from parsrecon.io.provenance import Record
from parsrecon.io.reader import read_record


def plan_jobs(
    sources: Sequence[Source],
    targets: Targets,
    product: Product,
    also_read: Paths = (),
    also_written: Paths = (),
) -> list[Job]:
    """A job for each source, unless it is an output that an earlier run left among the inputs.

    The list is the same before, during and after a run, so shards agree on it.
    """
    jobs = [
        Job(source, targets.files(source.name, product), product, targets) for source in sources
    ]
    writers: dict[object, list[Job]] = {}
    for job in jobs:
        for path in job.outputs:
            writers.setdefault(identity(path), []).append(job)
    jobs = [
        job
        for job in jobs
        if not any(
            _wrote(other, job.source) for other in writers.get(identity(job.source.path), ())
        )
    ]

    taken: dict[Path, Job] = {}
    for job in jobs:
        if (other := taken.setdefault(job.output, job)) is not job:
            remedy = "rename one, or run them apart" if targets.is_folder else "give -o a folder"
            raise SettingError(
                f"{other.source.path} and {job.source.path} would both be written to "
                f"{job.output}; {remedy}"
            )
    check_apart(
        [*source_files([job.source for job in jobs]), *also_read],
        [*(path for job in jobs for path in job.outputs), *also_written],
    )
    return jobs


def source_files(sources: Sequence[Source]) -> list[Path]:
    return [file for source in sources for file in source.files]


def record_of(path: Path) -> Record:
    """Empty for a file that cannot be read."""
    try:
        return read_record(path)
    except InputError:
        return {}


def _wrote(job: Job, found: Source) -> bool:
    """Whether a source at the place of one of the job's outputs is that output."""
    if found is job.source or not found.was_found:
        return False
    if not job.targets.output or is_side_file(found.path, job.product):
        return True
    record, product = record_of(found.path), job.product
    if "command" in record:
        return record["command"] == product.command
    # Release 0.2.0 recorded only the kind and the settings.
    return record.get("kind") == product.kind and bool(record.get("settings"))
