"""The training loop: its limits, schedule, validation, and the files that it keeps."""

import json
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.backend.runtime import on_device
from parsrecon.backend.signals import uninterrupted
from parsrecon.backend.threads import in_parallel, using_cores
from parsrecon.errors import ParsreconError, SettingError
from parsrecon.methods.model_file import load_model, save_model
from parsrecon.methods.network import Network
from parsrecon.methods.registry import load_method
from parsrecon.names import DEFAULT_METHOD, MIXED_TRAJECTORIES
from parsrecon.networks.architecture import Architecture, Model
from parsrecon.networks.catalogue import build_architecture, describe_architecture
from parsrecon.networks.stages import DEFAULT_GAIN, HIGHEST_GAIN, LOWEST_GAIN
from parsrecon.training.batch import TrainingBatch
from parsrecon.training.checkpoint import (
    Checkpoint,
    Progress,
    check_output,
    checkpoint_path,
    history_path,
)
from parsrecon.training.examples import SQUARE, Examples
from parsrecon.training.replicas import Replicas, WorkerLostError
from parsrecon.training.settings import TrainSettings
from parsrecon.training.slices import TrainingSlice, data_fingerprint
from parsrecon.training.step import Trainer
from parsrecon.training.validation import Validation

DEFAULT_MINUTES = 10
_PATIENCE = 5
_GPU_BATCH_SIZE, _CPU_BATCH_SIZES = 16, (2, 8)
_VALIDATIONS, _FEWEST_STEPS_APART, _MOST_STEPS_APART = 12, 100, 2000
_CHECKPOINT_SECONDS = 30
_WARM_UP_STEPS = 30
_ENDLESS = 1 << 60
_USUAL_GAIN_WITH_COILS = 10
_LEAST_RISE = 0.05
"""In dB. A smaller rise of the validation score is no sign that training helped."""


class DivergedError(ParsreconError):
    """Training met NaN."""


@dataclass(frozen=True)
class TrainResult:
    model: Model
    """The best on the validation set. Workers other than the chief have the last."""
    steps: int
    val_psnr: float
    history: list[dict[str, float]]
    start_psnr: float
    bundled_psnr: float
    wavelet_psnr: float
    """On the same validation data: of the network before its first step, the bundled model and
    `wavelet`. Workers other than the chief have NaN."""
    is_self_supervised: bool
    """All the scores are on held-out samples, for want of true images."""

    @property
    def has_helped(self) -> bool:
        return not self.val_psnr < self.start_psnr + _LEAST_RISE


def fit(
    start: Architecture | Model,
    training: Sequence[TrainingSlice],
    validation: Sequence[TrainingSlice],
    output: Path,
    settings: TrainSettings,
    resume: bool = False,
    on_step: Callable[[Progress], None] = lambda _: None,
) -> TrainResult:
    """Train, keeping the best model in `output`, with its history and a checkpoint beside it.

    With several workers, each makes this call with the same arguments, and only the chief writes.
    """
    check_output(output, resume)
    with using_cores(settings.jobs):
        run = _Run(start, training, validation, output, settings, resume)
        with on_device(settings.device):
            run.train(on_step)
        progress, is_chief = run.progress, run.replicas.is_chief
        return TrainResult(
            load_model(output) if is_chief else run.model(),
            progress.steps,
            progress.best_psnr or 0,
            progress.history,
            *(run.baselines() if is_chief else (math.nan, math.nan, math.nan)),
            all(item.load_undersampled for item in validation),
        )


def _suited(
    settings: TrainSettings,
    architecture: Architecture,
    slices: Sequence[TrainingSlice],
    validation: Sequence[TrainingSlice],
) -> TrainSettings:
    """The settings for this data. Refuses those that it gives no effect."""
    sampling, full = settings.sampling, [item for item in slices if not item.load_undersampled]
    if len(full) < len(slices) and architecture.is_adversarial:
        raise SettingError("dagan's discriminator needs true images, so it needs full scans")
    # With none to train on, masks and simulated coils are only for full scans to validate on.
    full = full or [item for item in validation if not item.load_undersampled]
    if not full and (sampling.mask or sampling.fixed_rate or sampling.trajectory):
        raise SettingError(
            "undersampled scans train under their own sampling; drop the options that choose one"
        )
    if any(item.load_undersampled and not item.is_cartesian for item in slices):
        architecture.check_off_grid()
    if full and not (sampling.mask or any(item.is_cartesian for item in full)):
        sampling = replace(sampling, trajectory=sampling.trajectory or MIXED_TRAJECTORIES)
    if sampling.coil_share is None:
        share = sum(item.load_coils is not None for item in full) / (len(full) or 1)
        sampling = replace(sampling, coil_share=share)
    settings = replace(settings, sampling=sampling)
    settings.check_against(architecture)
    return settings


class _Run:
    def __init__(
        self,
        start: Architecture | Model,
        training: Sequence[TrainingSlice],
        validation: Sequence[TrainingSlice],
        output: Path,
        settings: TrainSettings,
        resume: bool,
    ) -> None:
        saved = Checkpoint.load(checkpoint_path(output)) if resume else None
        self.is_fine_tuning = isinstance(start, Model)
        if saved and saved.is_migrated:
            # Defaults have changed since, so the same command would now build another network.
            start = Model(build_architecture(saved.recipe["architecture"]), saved.weights)
        if not isinstance(start, Model):
            start = Model(start, start.initial_weights(np.random.default_rng(settings.seed)))
        self.architecture, self.training, self.output = start.architecture, training, output
        if saved and settings.sampling.coil_share is None:
            share = saved.recipe["sampling"]["coil_share"]
            settings = replace(settings, sampling=replace(settings.sampling, coil_share=share))
        self.start, settings = start, _suited(settings, start.architecture, training, validation)
        self.validation = Validation(validation, settings.sampling)
        self.examples = Examples(
            training,
            settings.sampling,
            settings.seed,
            self.architecture.patch_multiple,
            self.architecture.sets,
        )
        self.replicas = Replicas(settings.device)
        resumed_size = saved.recipe["batch_size"] if saved else None
        self.batch_size = self._batch_size(settings.batch_size or resumed_size)
        self.settings = settings = replace(settings, batch_size=self.batch_size)
        self.learning_rate = settings.learning_rate or self.architecture.learning_rate * (
            0.5 if self.is_fine_tuning else 1
        )
        self.step_limit = min(settings.steps or math.inf, self._epoch_steps())
        self.has_limit = bool(settings.steps or settings.epochs or settings.minutes)
        self.second_limit = 60 * (
            settings.minutes or (math.inf if self.has_limit else DEFAULT_MINUTES)
        )

        recipe = {"architecture": describe_architecture(self.architecture), **asdict(settings)}
        recipe |= {"training_set": len(training), "validation_set": len(validation)}
        recipe["data_set"] = data_fingerprint(training, validation)
        recipe["starting_point"] = "model" if self.is_fine_tuning else "random"
        # A model records no paths.
        recipe["vgg"] = bool(settings.vgg)
        for changeable in ("steps", "epochs", "minutes", "device", "jobs"):
            del recipe[changeable]
        self.recipe: dict[str, Any] = json.loads(json.dumps(recipe))
        if saved:
            saved.check_recipe(self.recipe)
            start = Model(self.architecture, saved.weights)
        self.progress = saved.progress if saved else Progress()
        if not output.exists():
            # The best model so far was removed, so the next one has no score to beat.
            self.progress.history.clear()
        with on_device(settings.device):
            self.trainer = Trainer(start, settings, self.replicas)
        if saved:
            self.trainer.restore(saved.optimizer)

    def _batch_size(self, given: int | None) -> int:
        # By the machine's cores and not by `jobs`, which must not change the model.
        cores = self.replicas.from_chief(np.clip(os.process_cpu_count() or 1, *_CPU_BATCH_SIZES))
        on_cpu = self.architecture.batch_size or round(cores)
        each = _GPU_BATCH_SIZE if self.replicas.has_gpus else on_cpu
        if given and given % self.replicas.size:
            raise SettingError(
                f"a batch of {given} cannot be shared among {self.replicas.size} devices"
            )
        return given or each * self.replicas.size

    def _epoch_steps(self) -> float:
        if not self.settings.epochs:
            return math.inf
        patches = sum(math.prod(item.shape) for item in self.training) / math.prod(SQUARE)
        return math.ceil(self.settings.epochs * patches / self.batch_size)

    def train(self, on_step: Callable[[Progress], None]) -> None:
        progress = self.progress
        # This also holds the chief back from writing until every worker has read the checkpoint.
        if self.replicas.from_chief(progress.steps) != progress.steps:
            raise SettingError("this worker's checkpoint is not the chief's; use a shared folder")
        self._save_checkpoint()
        first = progress.steps
        try:
            # Threads draw the coming batches while a step is taken.
            with closing(in_parallel(lambda at: self._draw(first + at), _ENDLESS)) as batches:
                self._loop(batches, on_step)
        except KeyboardInterrupt, WorkerLostError:
            self._save_checkpoint()
            raise
        if self.replicas.is_chief:
            progress.write_history(history_path(self.output))
            checkpoint_path(self.output).unlink(missing_ok=True)

    def baselines(self) -> tuple[float, float, float]:
        psnr, first = self.validation.psnr, self.progress.history[0]
        start = first["val_psnr"] if first["step"] == 0 else psnr(Network(self.start))
        return start, psnr(load_method(DEFAULT_METHOD)), psnr(load_method("wavelet"))

    def _loop(
        self, batches: Iterator[list[TrainingBatch]], on_step: Callable[[Progress], None]
    ) -> None:
        progress, saved_at = self.progress, self.progress.seconds
        # A model to fine-tune is the one to beat. A stop may have come just before a validation.
        if (self.is_fine_tuning and not progress.history) or self._is_validation_due():
            self._validate()
        started = time.monotonic() - progress.seconds
        while self._fraction() < 1 and not self._has_stalled():
            self._step(next(batches))
            progress.seconds = self.replicas.from_chief(time.monotonic() - started)
            progress.fraction = self._fraction()
            is_due = self._is_validation_due()
            if is_due:
                self._validate()
            if is_due or progress.seconds > saved_at + _CHECKPOINT_SECONDS:
                self._save_checkpoint()
                saved_at = progress.seconds
            on_step(progress)
        if not progress.history or progress.history[-1]["step"] < progress.steps:
            self._validate()

    def _fraction(self, steps: float | None = None, seconds: float | None = None) -> float:
        steps = self.progress.steps if steps is None else steps
        seconds = self.progress.seconds if seconds is None else seconds
        return max(steps / self.step_limit, seconds / self.second_limit)

    def _draw(self, step: int) -> list[TrainingBatch]:
        """A batch for each of this process's devices."""
        each = self.batch_size // self.replicas.size
        return [
            self.examples.draw(step, range(place * each, (place + 1) * each))
            for place in self.replicas.places
        ]

    def _step(self, batches: list[TrainingBatch]) -> None:
        progress = self.progress
        seed = (self.settings.seed, progress.steps)
        schedule = min(1, (progress.steps + 1) / _WARM_UP_STEPS, 1.5 * (1 - self._fraction()))
        options = self._dial(batches[0], np.random.default_rng([*seed, 2]))
        # A checkpoint must not have an update that its count of steps lacks.
        with uninterrupted():
            loss = self.trainer.step(batches, self.learning_rate * schedule, options)
            if not math.isfinite(loss):
                raise self._diverged()
            progress.steps += 1
            memory = max(0.01, 1 / progress.steps)
            progress.loss = (1 - memory) * (progress.loss or 0) + memory * loss

    def _dial(self, batch: TrainingBatch, rng: np.random.Generator) -> dict[str, Any]:
        """The limit on the gain for one step: mostly near the one that such a scan would get."""
        coils = batch.kspace.shape[1]
        if not (self.settings.dial or (self.architecture.chooses_gain and coils > 1)):
            return {}
        usual, spread = (_USUAL_GAIN_WITH_COILS, 0.3) if coils > 1 else (DEFAULT_GAIN, 0.1)
        gain = usual * math.exp(rng.normal(0, spread))
        if self.settings.dial and rng.random() < 0.3:
            gain = math.exp(rng.uniform(math.log(LOWEST_GAIN), math.log(HIGHEST_GAIN)))
        return self.architecture.dial_options(min(max(gain, LOWEST_GAIN), HIGHEST_GAIN))

    def _is_validation_due(self) -> bool:
        last = self.progress.history[-1] if self.progress.history else {"step": 0, "seconds": 0}
        apart = self.progress.steps - last["step"]
        has_advanced = (
            self._fraction() - self._fraction(last["step"], last["seconds"]) >= 1 / _VALIDATIONS
        )
        return apart >= _MOST_STEPS_APART or (apart >= _FEWEST_STEPS_APART and has_advanced)

    def _has_stalled(self) -> bool:
        scores = [row["val_psnr"] for row in self.progress.history]
        earlier, recent = scores[:-_PATIENCE], scores[-_PATIENCE:]
        return not self.has_limit and bool(earlier) and max(recent) < max(earlier) + 0.01

    def model(self) -> Model:
        weights = self.trainer.weights
        if not all(np.isfinite(value).all() for value in weights.values()):
            raise self._diverged()
        return Model(self.architecture, weights)

    def _diverged(self) -> DivergedError:
        kept = (
            f"{self.output} holds the last good model"
            if self.progress.history
            else "no model was saved"
        )
        return DivergedError(
            f"training met NaN at step {self.progress.steps + 1}; {kept}. Lower --learning-rate"
        )

    def _validate(self) -> None:
        model, progress, is_chief = self.model(), self.progress, self.replicas.is_chief
        psnr = self.replicas.from_chief(self.validation.psnr(Network(model)) if is_chief else 0)
        if math.isnan(psnr):
            raise self._diverged()
        if is_chief and (progress.best_psnr is None or psnr > progress.best_psnr):
            model.training.update(self.recipe, steps=progress.steps, val_psnr=psnr)
            del model.training["architecture"]
            save_model(self.output, model)
        progress.record(psnr)
        if is_chief:
            progress.write_history(history_path(self.output))

    def _save_checkpoint(self) -> None:
        if self.replicas.is_chief:
            state = Checkpoint(self.model().weights, self.trainer.state, self.progress, self.recipe)
            state.save(checkpoint_path(self.output))
