"""The training loop: its limits, schedule, validation, and the files that it keeps."""

import csv
import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.core.arrays.runtime import on_device
from parsrecon.core.errors import InputError, ParsreconError, SettingError
from parsrecon.core.metrics import score
from parsrecon.core.scan import Scan
from parsrecon.core.stack import in_parallel
from parsrecon.core.undersampling import undersample
from parsrecon.io.atomic import replacing
from parsrecon.methods.model_file import describe_architecture, load_model, save_model
from parsrecon.methods.network import Network
from parsrecon.methods.runner import Runner
from parsrecon.networks.architecture import Architecture, Model
from parsrecon.networks.ridge import DEFAULT_GAIN, HIGHEST_GAIN, LOWEST_GAIN, Ridge, Stages
from parsrecon.training.checkpoint import Checkpoint, Progress, checkpoint_path
from parsrecon.training.dataset import TrainingSlice
from parsrecon.training.examples import SQUARE, Sampling, draw_batch
from parsrecon.training.step import OPTIMIZERS, Learner

DEFAULT_MINUTES = 10
_PATIENCE = 5
_VALIDATION_SLICES = 6
_VALIDATIONS, _FEWEST_STEPS_APART, _MOST_STEPS_APART = 12, 100, 2000
_CHECKPOINT_SECONDS = 30
_WARM_UP_STEPS = 30


class DivergedError(ParsreconError):
    """Training met NaN."""


@dataclass(frozen=True)
class TrainSettings:
    """Training ends at the first of its limits; with none, when validation stalls."""

    steps: int | None = None
    epochs: float | None = None
    """An epoch draws as many pixels in patches as the training set has."""
    minutes: float | None = None
    batch_size: int = 1
    optimizer: str = "adam"
    learning_rate: float | None = None
    """None: the architecture's own."""
    sampling: Sampling = field(default_factory=Sampling)
    dial: bool = False
    """Train a ridge cascade for every maximum gain, not just its own."""
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        sizes = (self.steps, self.epochs, self.minutes, self.batch_size, self.learning_rate)
        if not all(size is None or 0 < size < math.inf for size in sizes):
            raise SettingError("the limits, the batch size and the learning rate must be positive")
        if self.optimizer not in OPTIMIZERS:
            raise SettingError(f"the optimizer is one of {', '.join(OPTIMIZERS)}")


@dataclass(frozen=True)
class TrainResult:
    model: Model
    """The best on the validation set."""
    steps: int
    val_psnr: float
    history: list[dict[str, float]]


def history_path(output: Path) -> Path:
    return output.with_name(f"{output.stem}.history.csv")


def fit(
    start: Architecture | Model,
    training: Sequence[TrainingSlice],
    validation: Sequence[TrainingSlice],
    output: Path,
    settings: TrainSettings,
    resume: bool = False,
    on_step: Callable[[Progress], None] = lambda _: None,
) -> TrainResult:
    """Train, keeping the best model in `output`, with its history and a checkpoint beside it."""
    run = _Run(start, training, validation, output, settings, resume)
    with on_device(settings.device):
        run.train(on_step)
    checkpoint_path(output).unlink(missing_ok=True)
    best = load_model(output)
    return TrainResult(best, run.progress.steps, best.training["val_psnr"], run.progress.history)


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
        self.is_fine_tuning = isinstance(start, Model)
        if not isinstance(start, Model):
            start = Model(start, start.initial_weights(np.random.default_rng(settings.seed)))
        self.architecture, self.weights = start.architecture, start.weights
        if settings.dial and not isinstance(self.architecture, Ridge):
            raise SettingError("only the ridge architecture has a dial")
        self.training, self.output, self.settings = training, output, settings
        self.validation = _validation_scans(validation, settings.sampling)
        self.learning_rate = settings.learning_rate or self.architecture.learning_rate * (
            0.2 if self.is_fine_tuning else 1
        )
        self.step_limit = min(settings.steps or math.inf, self._epoch_steps())
        self.has_limit = bool(settings.steps or settings.epochs or settings.minutes)
        self.second_limit = 60 * (
            settings.minutes or (math.inf if self.has_limit else DEFAULT_MINUTES)
        )

        recipe = {"architecture": describe_architecture(self.architecture), **asdict(settings)}
        recipe |= {"training_set": len(training), "validation_set": len(validation)}
        for changeable in ("steps", "epochs", "minutes", "device"):
            del recipe[changeable]
        self.recipe: dict[str, Any] = json.loads(json.dumps(recipe))
        self.progress, self.optimizer_state = Progress(), list[np.ndarray]()
        if resume:
            saved = Checkpoint.load(checkpoint_path(output))
            saved.check_recipe(self.recipe)
            self.weights, self.optimizer_state, self.progress = (
                saved.weights,
                saved.optimizer,
                saved.progress,
            )

    def _epoch_steps(self) -> float:
        if not self.settings.epochs:
            return math.inf
        patches = len(self.training) * self.training[0].load().size / math.prod(SQUARE)
        return math.ceil(self.settings.epochs * patches / self.settings.batch_size)

    def train(self, on_step: Callable[[Progress], None]) -> None:
        progress, started = self.progress, time.monotonic() - self.progress.seconds
        learner = Learner(Model(self.architecture, self.weights), self.settings.optimizer)
        if self.optimizer_state:
            learner.restore_optimizer(self.optimizer_state)
        if self.is_fine_tuning and not progress.history:
            # The starting model is the one to beat.
            self._validate(learner)
        self._save_checkpoint(learner)
        try:
            self._loop(learner, started, on_step)
        except KeyboardInterrupt:
            self._save_checkpoint(learner)
            raise

    def _loop(self, learner: Learner, started: float, on_step: Callable[[Progress], None]) -> None:
        progress, saved_at = self.progress, self.progress.seconds
        while self._fraction() < 1 and not self._has_stalled():
            self._step(learner)
            progress.seconds = time.monotonic() - started
            progress.fraction = self._fraction()
            is_due = self._is_validation_due()
            if is_due:
                self._validate(learner)
            if is_due or progress.seconds > saved_at + _CHECKPOINT_SECONDS:
                self._save_checkpoint(learner)
                saved_at = progress.seconds
            on_step(progress)
        if not progress.history or progress.history[-1]["step"] < progress.steps:
            self._validate(learner)

    def _fraction(self, steps: float | None = None, seconds: float | None = None) -> float:
        steps = self.progress.steps if steps is None else steps
        seconds = self.progress.seconds if seconds is None else seconds
        return max(steps / self.step_limit, seconds / self.second_limit)

    def _step(self, learner: Learner) -> None:
        progress, settings = self.progress, self.settings
        # Each step has its own stream, so a resumed run draws what an unbroken one would.
        rng = np.random.default_rng([settings.seed, progress.steps])
        batch = draw_batch(self.training, settings.sampling, settings.batch_size, rng)
        warmth = min(1, (progress.steps + 1) / _WARM_UP_STEPS, 1.5 * (1 - self._fraction()))
        loss = learner.step(
            batch, self.learning_rate * warmth, _draw_stages(rng) if settings.dial else None
        )
        if not math.isfinite(loss):
            raise self._diverged()
        progress.steps += 1
        memory = max(0.01, 1 / progress.steps)
        progress.loss = (1 - memory) * (progress.loss or 0) + memory * loss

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

    def _model(self, learner: Learner) -> Model:
        weights = learner.weights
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

    def _validate(self, learner: Learner) -> None:
        model, progress = self._model(learner), self.progress
        runner = Runner(Network(model), "numpy")

        def psnr(index: int) -> float:
            scan = self.validation[index]
            return min(100.0, score(runner.images(scan), np.asarray(scan.reference)).psnr)

        try:
            mean = float(np.mean(list(in_parallel(psnr, len(self.validation)))))
        except InputError as error:
            raise self._diverged() from error
        if progress.best_psnr is None or mean > progress.best_psnr:
            model.training.update(self.recipe, steps=progress.steps, val_psnr=mean)
            del model.training["architecture"]
            save_model(self.output, model)
        row = {
            "step": progress.steps,
            "seconds": round(progress.seconds, 1),
            "loss": progress.loss,
            "val_psnr": mean,
        }
        progress.history.append(row)  # type: ignore[arg-type]
        with (
            replacing(history_path(self.output)) as partial,
            partial.open("w", newline="") as stream,
        ):
            table = csv.DictWriter(stream, list(row))
            table.writeheader()
            table.writerows(progress.history)

    def _save_checkpoint(self, learner: Learner) -> None:
        state = Checkpoint(
            self._model(learner).weights, learner.optimizer_state, self.progress, self.recipe
        )
        state.save(checkpoint_path(self.output))


def _draw_stages(rng: np.random.Generator) -> Stages:
    """Mostly near the default, since long cascades cost more and change less."""
    low, usual, high = np.log([LOWEST_GAIN, DEFAULT_GAIN, HIGHEST_GAIN])
    log_gain = rng.uniform(low, high) if rng.random() < 0.45 else rng.normal(usual - 0.05, 0.15)
    stages = Stages.within(float(np.clip(np.exp(log_gain), LOWEST_GAIN, HIGHEST_GAIN)))
    # Round gains, which users choose most, have no soft first stage.
    return stages if rng.random() < 0.4 else Stages(stages.number, 1.0)


def _validation_scans(slices: Sequence[TrainingSlice], sampling: Sampling) -> list[Scan]:
    """A few whole slices from across the set, under masks that stay the same all run."""
    count = min(len(slices), _VALIDATION_SLICES)
    images = [slices[int((at + 0.5) * len(slices) / count)].load() for at in range(count)]
    scans = [
        undersample(Scan.of_images(image[None]), mask, phase=True, seed=seed)
        for seed, image in enumerate(images)
        for mask in sampling.validation_masks()
        if image.any()
    ]
    if not scans:
        raise InputError("the validation slices are blank; give others with --val")
    return scans
