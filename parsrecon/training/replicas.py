"""The devices and machines that train together, through `tf.distribute`.

Each keeps its own copy of the weights and takes the same averaged step, so nothing is mirrored.
A worker computes alone, and then all exchange one vector. So one that is short of memory can take
its batch in pieces, and still keep in step.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parsrecon.backend.runtime import device_kind, tensorflow
from parsrecon.errors import ParsreconError
from parsrecon.training.cluster import is_slurm_step, slurm_addresses, worker_place


class WorkerLostError(ParsreconError):
    """Another worker went away."""


class Replicas:
    """It waits for every worker. Make it before any other work in TensorFlow."""

    def __init__(self, device: str) -> None:
        tf, kind = tensorflow(), device_kind(device)
        rank, self._workers = worker_place()
        self.is_chief, self.has_gpus = rank == 0, kind == "GPU"
        if self._workers > 1:
            if not self.has_gpus:
                tf.config.set_visible_devices([], "GPU")
            resolver = _slurm_resolver(rank) if is_slurm_step() else None
            self._strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
        elif len(devices := tf.config.list_logical_devices(kind)) > 1:
            self._strategy = tf.distribute.MirroredStrategy(devices)
        else:
            self._strategy = None
        self.size = self._strategy.num_replicas_in_sync if self._strategy else 1
        local = self.size // self._workers
        self.is_one_cpu = local == 1 and not self.has_gpus
        self.places = range(rank * local, (rank + 1) * local)
        """Which of the `size` devices are this process's."""
        self._spread = tf.function(self._spread_out, autograph=False)
        self._exchange = tf.function(self._all_reduce, autograph=False)

    def local_mean(self, function: Callable[..., Any], shared: Any, parts: Sequence[Any]) -> Any:
        """Of `function(shared, part)` over this process's devices, with a part for each."""
        if len(parts) == 1:
            return function(shared, parts[0])
        return self._spread(function, shared, parts)

    def pooled(self, results: list[Any]) -> list[Any]:
        """Nests of arrays whose mean is that of all workers' means, however many each one has."""
        if self._workers == 1:
            return results
        nest = tensorflow().nest
        leaves = [np.mean(parts, 0) for parts in zip(*map(nest.flatten, results), strict=True)]
        vector = self._mean(np.concatenate([leaf.ravel() for leaf in leaves]))
        pieces = np.split(vector, np.cumsum([leaf.size for leaf in leaves])[:-1])
        shaped = [piece.reshape(leaf.shape) for piece, leaf in zip(pieces, leaves, strict=True)]
        return [nest.pack_sequence_as(results[0], shaped)]

    def from_chief(self, value: float) -> float:
        """The chief's `value`, on every worker, so that all decide alike."""
        if self._workers == 1:
            return float(value)
        return self._mean(np.array([value * self._workers if self.is_chief else 0], float)).item()

    def _mean(self, vector: np.ndarray) -> np.ndarray:
        errors = tensorflow().errors
        try:
            # Reading a value waits for the others, and so for word that one is lost.
            return np.asarray(self._exchange(vector))
        except (
            errors.UnavailableError,
            errors.AbortedError,
            errors.CancelledError,
            errors.UnknownError,
        ) as error:
            raise WorkerLostError(
                "a worker was lost; start them all again with --resume"
            ) from error

    def _all_reduce(self, vector: Any) -> Any:
        copies = self._strategy.run(tensorflow().identity, (vector,))
        return self._strategy.reduce("MEAN", copies, None)

    def _spread_out(self, function: Callable[..., Any], shared: Any, parts: Sequence[Any]) -> Any:
        tf, strategy = tensorflow(), self._strategy
        dealt = strategy.experimental_distribute_values_from_function(
            lambda context: parts[context.replica_id_in_sync_group % len(parts)]
        )
        results = strategy.run(lambda part: function(shared, part), (dealt,))
        return tf.nest.map_structure(
            lambda *leaves: tf.add_n(leaves) / len(leaves),
            *strategy.experimental_local_results(results),
        )


def _slurm_resolver(rank: int) -> Any:
    tf = tensorflow()
    # Slurm has shown each task its own GPUs already.
    return tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec({"worker": slurm_addresses()}),
        task_type="worker",
        task_id=rank,
        num_accelerators={"GPU": len(tf.config.get_visible_devices("GPU"))},
        rpc_layer="grpc",
    )
