"""The options that choose a mask, and undersampling with them."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parsrecon.cli.options import ANY_PATH, FiniteRange, option_group, seed_option, single_option
from parsrecon.cli.output import Printer
from parsrecon.errors import InputError, SettingError
from parsrecon.io.fingerprint import fingerprint
from parsrecon.names import KINDS, MIXED_TRAJECTORIES, TRAJECTORY_KINDS

if TYPE_CHECKING:
    import numpy as np

    from parsrecon.data.scan import Scan
    from parsrecon.simulation.masks import MaskSettings

# No image is left long before this, and far more would overflow.
_MOST_NOISE = 1000


@dataclass(frozen=True)
class MaskChoice:
    """Each field is None unless the user gave it."""

    kind: str | None = None
    rate: float | None = None
    acceleration: float | None = None
    center_fraction: float | None = None
    spread: float | None = None
    phase_axis: int | None = None

    def __post_init__(self) -> None:
        if self.rate is not None and self.acceleration is not None:
            raise SettingError("give --rate or --acceleration, not both")

    @property
    def given(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        if "acceleration" in given:
            given["rate"] = 1 / given.pop("acceleration")
        return given

    @property
    def settings(self) -> MaskSettings:
        from parsrecon.simulation.masks import MaskSettings

        return MaskSettings(**self.given)


def mask_options(kinds: str = "random", rates: str = "0.25") -> Any:
    return option_group(
        "choice",
        MaskChoice,
        click.option(
            "--kind", type=click.Choice(KINDS), show_default=kinds, help="The kind of mask."
        ),
        click.option(
            "--rate", type=float, show_default=rates, help="The fraction of k-space to sample."
        ),
        click.option(
            "--acceleration",
            type=FiniteRange(1),
            help="The speed-up, in place of --rate: 4 samples a quarter.",
        ),
        click.option(
            "--center-fraction",
            type=float,
            show_default="set by the kind and the rate",
            help="The width of the fully sampled centre, as a fraction of the width of k-space.",
        ),
        click.option(
            "--spread",
            type=float,
            show_default="0.2",
            help="A Gaussian mask's standard deviation, as a fraction of the width of k-space.",
        ),
        click.option(
            "--phase-axis",
            type=click.IntRange(0, 1),
            show_default="1",
            help="Whether a mask of lines skips columns (1) or rows (0).",
        ),
    )


@dataclass(frozen=True)
class Undersampler:
    choice: MaskChoice
    mask: Path | None
    noise: float
    phase: bool
    seed: int
    spokes: int | None = None
    trajectory_kind: str | None = field(default_factory=lambda: _kind_of_trajectory())
    trajectory_file: Path | None = None

    def __post_init__(self) -> None:
        if self.spokes and not self.trajectory_kind:
            raise SettingError("--spokes needs --trajectory radial, radial-even or spiral")
        takes = {"rate"} if self.trajectory_kind else set()
        if self._is_off_grid and (self.mask or self.choice.given.keys() - takes):
            raise SettingError("give a trajectory or a mask, not both")
        if self.mask and self.choice.given:
            raise SettingError("give --mask, or a kind and a rate, not both")
        # A bad mask is reported once, before any scan is read.
        _ = self._pattern

    @property
    def _is_off_grid(self) -> bool:
        return bool(self.trajectory_kind or self.trajectory_file)

    @cached_property
    def _pattern(self) -> Any:
        """What `undersample` takes."""
        from parsrecon.io.reader import read_mask, read_trajectory
        from parsrecon.simulation.trajectories import TrajectorySettings

        if self.trajectory_file:
            return read_trajectory(self.trajectory_file)
        if self.trajectory_kind:
            acceleration = 1 / self.choice.settings.rate if self.choice.given else None
            return TrajectorySettings(self.trajectory_kind, self.spokes, acceleration)
        if not self.mask:
            return self.choice.settings
        try:
            return read_mask(self.mask)
        except InputError as error:
            raise InputError(f"{self.mask}: {error}") from error

    def mask_for(self, grid: tuple[int, int]) -> np.ndarray:
        """A mask file keeps its own size."""
        if self._is_off_grid:
            raise SettingError("--trajectory needs --scan")
        pattern = self._pattern
        return (
            pattern.reshape(-1, pattern.shape[-1]) if self.mask else pattern.draw(grid, self.seed)
        )

    @property
    def is_asked_for(self) -> bool:
        return bool(self.mask or self.choice.given or self.noise or self.phase or self._is_off_grid)

    @property
    def settings(self) -> dict[str, Any]:
        file = self.mask or self.trajectory_file
        mask = fingerprint(file) if file else asdict(self._pattern)
        return {"mask": mask, "noise": self.noise, "phase": self.phase, "seed": self.seed}

    def preferring(self, kind: str) -> Undersampler:
        """With this kind of mask, unless the user chose how to sample."""
        if self.mask or self.choice.kind or self._is_off_grid:
            return self
        return replace(self, choice=replace(self.choice, kind=kind))

    def apply(self, scan: Scan, name: Path, printer: Printer) -> Scan:
        from parsrecon.simulation.undersampling import undersample

        result = undersample(
            scan, self._pattern, noise=self.noise, phase=self.phase, seed=self.seed
        )
        if result.is_undersampled and not (self.mask or self.choice.kind or self._is_off_grid):
            lines = "columns" if self.choice.settings.phase_axis else "rows"
            printer.note(
                f"{name}: undersampled with random {lines} at {result.acceleration:.3g}×; "
                "--kind or --mask changes that"
            )
        if scan.simulated:
            phase = (
                "with a synthetic phase"
                if self.phase
                else "with no phase, which flatters any method; --phase adds one"
            )
            printer.note(f"{name}: k-space is simulated from magnitude images, {phase}")
        return result

    def apply_if_full(self, scan: Scan, name: Path, printer: Printer) -> Scan:
        return (
            scan
            if scan.is_undersampled and not self.is_asked_for
            else self.apply(scan, name, printer)
        )


def _kind_of_trajectory() -> str | None:
    """--trajectory is the reader's option, since it may also name a file of the scan's own."""
    context = click.get_current_context(silent=True)
    given = context.params.get("trajectory") if context else None
    return given if given in (*TRAJECTORY_KINDS, MIXED_TRAJECTORIES) else None


def undersampler_options(command: Any, kinds: str = "random") -> Any:
    own = option_group(
        "undersampler",
        Undersampler,
        single_option("--mask", type=ANY_PATH, help="A mask file, instead of a kind and a rate."),
        click.option(
            "--spokes",
            type=int,
            show_default="enough spokes for 4×, or 16 interleaves",
            help="The number of spokes or spiral interleaves to simulate.",
        ),
        click.option(
            "--noise",
            type=FiniteRange(0, _MOST_NOISE),
            default=0.0,
            help="Add noise of this size: 0.02 is 2% of the data's norm.",
        ),
        click.option(
            "--phase", is_flag=True, help="Give magnitude images a smooth synthetic phase."
        ),
        seed_option,
    )
    return mask_options(kinds)(own(command))
