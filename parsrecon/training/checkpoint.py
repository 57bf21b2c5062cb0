"""All that a training run needs to go on after it was stopped."""

import csv
import functools
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.errors import InputError, SettingError
from parsrecon.io.atomic import replacing
from parsrecon.io.weights import read_weights, write_weights
from parsrecon.networks.architecture import Weights
from parsrecon.networks.migrations import migrate


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0.0
    fraction: float = 0.0
    """Of the whole run."""
    loss: float | None = None
    """A running mean."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """At each validation: `step`, `seconds`, `loss` and `val_psnr`."""

    @property
    def best_psnr(self) -> float | None:
        return max((row["val_psnr"] for row in self.history), default=None)

    def record(self, val_psnr: float) -> None:
        row = {"step": self.steps, "seconds": round(self.seconds, 1), "loss": self.loss}
        self.history.append(row | {"val_psnr": val_psnr})

    def write_history(self, path: Path) -> None:
        with replacing(path) as partial, partial.open("w", newline="") as stream:
            table = csv.DictWriter(stream, list(self.history[0]))
            table.writeheader()
            table.writerows(self.history)


@dataclass(frozen=True)
class Checkpoint:
    weights: Weights
    optimizer: list[np.ndarray]
    """Its memory, then any discriminator's weights."""
    progress: Progress
    recipe: dict[str, Any]
    """The settings that a resumed run must share."""
    is_migrated: bool = False
    """It was stored by a release whose architecture had other settings."""

    def save(self, path: Path) -> None:
        arrays = {f"weights/{name}": value for name, value in self.weights.items()}
        arrays |= {f"optimizer/{at}": value for at, value in enumerate(self.optimizer)}
        write_weights(
            path, "checkpoint", arrays, progress=asdict(self.progress), recipe=self.recipe
        )

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        try:
            arrays, record = read_weights(path, "checkpoint")
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        weights = {name[8:]: value for name, value in arrays.items() if name.startswith("weights/")}
        optimizer = [arrays[f"optimizer/{at}"] for at in range(len(arrays) - len(weights))]
        recipe, progress = record["recipe"], Progress(**record["progress"])
        upgrade = functools.partial(
            migrate, recipe["architecture"], version=record["format_version"]
        )
        architecture, upgraded = upgrade(weights)
        if architecture == recipe["architecture"]:
            return cls(weights, optimizer, progress, recipe)
        # After two counters, the optimiser has one or two arrays for each weight, in their order.
        slots = (len(optimizer) - 2) // len(weights)
        memories = [
            upgrade(dict(zip(sorted(weights), optimizer[2 + slot :: slots], strict=True)))[1]
            for slot in range(slots)
        ]
        optimizer[2:] = [memory[name] for name in sorted(upgraded) for memory in memories]
        return cls(upgraded, optimizer, progress, recipe | {"architecture": architecture}, True)

    def check_recipe(self, recipe: dict[str, Any]) -> None:
        if changed := [
            name for name in self.recipe if _differ(self.recipe[name], recipe.get(name))
        ]:
            raise SettingError(
                f"the checkpoint was made with another {changed[0].replace('_', ' ')}; repeat the "
                "first command with --resume, or start again with --force"
            )


def _differ(saved: Any, given: Any) -> bool:
    """A setting that came after the checkpoint's release counts as None there."""
    if isinstance(saved, dict) and isinstance(given, dict):
        return any(_differ(saved.get(name), given.get(name)) for name in saved | given)
    return bool(saved != given)


def check_output(output: Path, resume: bool) -> None:
    """Refuse a run that could not save its model, or has nothing to resume."""
    if output.suffix not in (".h5", ".hdf5"):
        raise SettingError("a model file's name ends in .h5")
    if resume and not (checkpoint := checkpoint_path(output)).exists():
        raise SettingError(f"there is no {checkpoint} to resume from; a finished run leaves none")


def checkpoint_path(output: Path) -> Path:
    return output.with_name(f"{output.stem}.checkpoint.h5")


def written_files(output: Path) -> list[Path]:
    return [output, history_path(output), curve_path(output), checkpoint_path(output)]


def curve_path(output: Path) -> Path:
    return output.with_name(f"{output.stem}.curve.png")


def history_path(output: Path) -> Path:
    return output.with_name(f"{output.stem}.history.csv")
