"""The devices and machines that train together, through `tf.distribute`.

Each keeps its own copy of the weights and takes the same averaged step, so nothing is mirrored.
"""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parsrecon.backend.runtime import device_kind, tensorflow
from parsrecon.errors import ParsreconError, SettingError


class WorkerLostError(ParsreconError):
    """Another worker went away."""


def _is_slurm_step() -> bool:
    return "TF_CONFIG" not in os.environ and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1


def worker_place() -> tuple[int, int]:
    """This process's number, which is 0 for the chief, and how many there are."""
    if _is_slurm_step():
        return int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_STEP_NUM_TASKS"])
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


class Replicas:
    """It waits for every worker. Make it before any other work in TensorFlow."""

    def __init__(self, device: str) -> None:
        tf, kind = tensorflow(), device_kind(device)
        rank, workers = worker_place()
        self.is_chief, self.has_gpus = rank == 0, kind == "GPU"
        if workers > 1:
            if not self.has_gpus:
                tf.config.set_visible_devices([], "GPU")
            resolver = _slurm_resolver(workers) if _is_slurm_step() else None
            self._strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
        elif len(devices := tf.config.list_logical_devices(kind)) > 1:
            self._strategy = tf.distribute.MirroredStrategy(devices)
        else:
            self._strategy = None
        self.size = self._strategy.num_replicas_in_sync if self._strategy else 1
        local = self.size // workers
        self.places = range(rank * local, (rank + 1) * local)
        """Which of the `size` devices are this process's."""
        self._spread = tf.function(self._spread_out, autograph=False)

    def mean(self, function: Callable[..., Any], shared: Any, parts: Sequence[Any]) -> Any:
        """Of `function(shared, part)` over all devices. `parts` has one for each of `places`."""
        if not self._strategy:
            return function(shared, parts[0])
        errors = tensorflow().errors
        try:
            # Reading a value waits for the others, and so for word that one is lost.
            return tensorflow().nest.map_structure(
                np.asarray, self._spread(function, shared, parts)
            )
        except (
            errors.UnavailableError,
            errors.AbortedError,
            errors.CancelledError,
            errors.UnknownError,
        ) as error:
            raise WorkerLostError(
                "a worker was lost; start them all again with --resume"
            ) from error

    def from_chief(self, value: float) -> float:
        """The chief's `value`, on every worker, so that all decide alike."""
        own = np.float64(value * self.is_chief * self.size / len(self.places))
        return float(self.mean(_second, (), [np.asarray(own)] * len(self.places)))

    def _spread_out(self, function: Callable[..., Any], shared: Any, parts: Sequence[Any]) -> Any:
        tf, strategy = tensorflow(), self._strategy

        dealt = strategy.experimental_distribute_values_from_function(
            lambda context: parts[context.replica_id_in_sync_group % len(parts)]
        )

        def run(part: Any) -> Any:
            # As one vector, it takes one exchange.
            result = function(shared, part)
            return result, tf.concat(
                [tf.reshape(leaf, [-1]) for leaf in tf.nest.flatten(result)], 0
            )

        results, vectors = strategy.run(run, (dealt,))
        like = strategy.experimental_local_results(results)[0]
        shapes = [leaf.shape for leaf in tf.nest.flatten(like)]
        pieces = tf.split(
            strategy.reduce("MEAN", vectors, None), [shape.num_elements() for shape in shapes]
        )
        return tf.nest.pack_sequence_as(like, list(map(tf.reshape, pieces, shapes)))


def _second(_: Any, value: Any) -> Any:
    return value


def _slurm_resolver(workers: int) -> Any:
    resolvers = tensorflow().distribute.cluster_resolver
    # It is asked only for addresses: Slurm has shown each task its own GPUs already. The job's
    # number keeps jobs that share a node off each other's ports.
    slurm = resolvers.SlurmClusterResolver(
        port_base=20000 + 16 * (int(os.environ.get("SLURM_JOB_ID", 0)) % 700),
        gpus_per_node=workers,
        gpus_per_task=1,
        auto_set_gpu=False,
    )
    gpus = {"GPU": len(tensorflow().config.get_visible_devices("GPU"))}
    return resolvers.SimpleClusterResolver(
        slurm.cluster_spec(), "", *slurm.get_task_info(), num_accelerators=gpus, rpc_layer="grpc"
    )
