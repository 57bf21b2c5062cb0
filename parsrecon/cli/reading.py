"""The options that say how to read a scan."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parsrecon.cli.options import ANY_PATH, Pattern, name_or_file, option_group
from parsrecon.cli.output import Printer
from parsrecon.io.fingerprint import fingerprint
from parsrecon.names import MIXED_TRAJECTORIES, TRAJECTORY_KINDS

if TYPE_CHECKING:
    from parsrecon.data.scan import Scan
    from parsrecon.io.discovery import Source

SHAPE = Pattern(
    "ROWSxCOLUMNS",
    r"(\d+)(?:[x×X,](\d+))?",
    lambda rows, columns: (int(rows), int(columns or rows)),
    "256x256",
)


@dataclass(frozen=True)
class Reader:
    key: str | None = None
    axes: tuple[str, ...] | None = None
    domain: str | None = None
    slice_axis: int | None = None
    recentre: bool = True
    maps: Path | None = None
    coils: int | None = None
    whiten: bool = True
    trajectory: str | None = None
    """A file, or else a kind to simulate, which is no business of the reader's."""
    density_weights: Path | None = None
    shape: tuple[int, int] | None = None

    @property
    def trajectory_file(self) -> Path | None:
        is_file = self.trajectory not in (None, *TRAJECTORY_KINDS, MIXED_TRAJECTORIES)
        return Path(str(self.trajectory)) if is_file else None

    @property
    def _files(self) -> dict[str, Any]:
        return {
            "maps": self.maps,
            "trajectory": self.trajectory_file,
            "density_weights": self.density_weights,
        }

    @property
    def files(self) -> list[Path]:
        """Those that it reads beside each scan."""
        return [path for path in self._files.values() if path]

    def settings(self, slices: slice | None) -> dict[str, Any]:
        contents = {name: path and fingerprint(path) for name, path in self._files.items()}
        return asdict(self) | contents | {"slices": slices and [slices.start, slices.stop]}

    def open(self, source: Source, printer: Printer, slices: slice | None = None) -> Scan:
        from parsrecon.io.reader import read_scan

        scan = read_scan(source.files, **vars(self) | self._files)
        for note in scan.notes:
            printer.note(f"{source.path}: {note}")
        return scan.select_in_frames(slices) if slices else scan


reader_options = option_group(
    "reader",
    Reader,
    click.option("--key", help="The array or measurement to read, in a file that has several."),
    click.option(
        "--axes",
        type=Pattern(
            "names",
            r"(.+)",
            lambda text: tuple(text.replace(" ", "").split(",")),
            "coil,row,column",
        ),
        help="The order of the axes, if the file does not say, as in coil,row,column. The names "
        "are time, slice, coil, row, column and complex.",
    ),
    click.option(
        "--domain",
        type=click.Choice(["kspace", "image"]),
        help="What the array holds, if the file does not say.",
    ),
    click.option(
        "--slice-axis",
        type=click.IntRange(0, 2),
        show_default="the header's, or 2",
        help="The axis of a NIfTI volume that slices are stacked on.",
    ),
    click.option(
        "--recentre/--no-recentre",
        default=True,
        help="Shift k-space or an image that is clearly off centre, and print a note.",
    ),
    click.option(
        "--maps",
        type=ANY_PATH,
        show_default="the file's, or estimated",
        help="A file of coil maps, such as calibrate or BART's ecalib writes.",
    ),
    click.option(
        "--coils",
        type=click.IntRange(1),
        show_default="all",
        help="Compress to this many virtual coils.",
    ),
    click.option(
        "--whiten/--no-whiten",
        default=True,
        help="Decorrelate the coils, if the file has a noise scan.",
    ),
    click.option(
        "--trajectory",
        metavar="FILE|KIND",
        shell_complete=name_or_file(*TRAJECTORY_KINDS),
        help="A file with the k-space position of each sample. Or a trajectory to simulate on a "
        "full scan: radial (golden angle), radial-even or spiral. In train, 'mixed' simulates both "
        "spokes and spirals.",
    ),
    click.option(
        "--shape",
        type=SHAPE,
        show_default="what the trajectory spans",
        help="The grid to reconstruct a non-Cartesian scan on.",
    ),
    click.option(
        "--density-weights",
        type=ANY_PATH,
        show_default="the file's, or computed",
        help="A file with a weight for each point of the trajectory.",
    ),
)
