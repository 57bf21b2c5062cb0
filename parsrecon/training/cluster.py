"""Which workers there are and which one this is, from Slurm's variables or from `TF_CONFIG`."""

import itertools
import json
import os
import re

from parsrecon.errors import SettingError

_FIRST_PORT, _PORTS_FOR_A_JOB, _JOBS = 20000, 16, 700


def is_slurm_step() -> bool:
    return "TF_CONFIG" not in os.environ and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1


def worker_place() -> tuple[int, int]:
    """This process's number, which is 0 for the chief, and how many there are."""
    if is_slurm_step():
        return int(os.environ["SLURM_PROCID"]), len(slurm_addresses())
    if "TF_CONFIG" not in os.environ:
        return 0, 1
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        members = [
            (job, index)
            for job in ("chief", "worker")
            for index in range(len(config["cluster"].get(job, ())))
        ]
        return members.index((config["task"]["type"], int(config["task"]["index"]))), len(members)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise SettingError(
            "TF_CONFIG needs a cluster of workers, and a task with one's type and index"
        ) from error


def slurm_addresses() -> list[str]:
    """`host:port` of each task, by rank.

    TensorFlow's own resolver sorts the hosts as text, and knows no range inside a name.
    """
    hosts = _expand_hosts(os.environ.get("SLURM_STEP_NODELIST", ""))
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    counts = [int(count) for count, repeats in runs for _ in range(int(repeats or 1))]
    if (len(counts), sum(counts)) != (len(hosts), int(os.environ["SLURM_STEP_NUM_TASKS"])):
        raise SettingError(
            "SLURM_STEP_NODELIST, SLURM_STEP_TASKS_PER_NODE and SLURM_STEP_NUM_TASKS do not "
            "agree; start the workers with srun, or set TF_CONFIG"
        )
    # The job's number keeps jobs that share a node off each other's ports.
    port = _FIRST_PORT + _PORTS_FOR_A_JOB * (int(os.environ.get("SLURM_JOB_ID", 0)) % _JOBS)
    return [
        f"{host}:{port + at}"
        for host, count in zip(hosts, counts, strict=True)
        for at in range(count)
    ]


def _expand_hosts(listing: str) -> list[str]:
    """Of a list such as `login,rack[1-2]n[08-10,12]-ib`."""
    hosts: list[str] = []
    for pattern in re.findall(r"(?:[^,\[\]]|\[[\d,-]+\])+", listing):
        pieces = re.split(r"\[(.*?)\]", pattern)
        choices = [_numbers(piece) if at % 2 else [piece] for at, piece in enumerate(pieces)]
        hosts += map("".join, itertools.product(*choices))
    return hosts


def _numbers(ranges: str) -> list[str]:
    return [
        str(number).zfill(len(first))
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges)
        for number in range(int(first), int(last or first) + 1)
    ]
