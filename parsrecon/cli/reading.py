"""The options that say how to read a scan."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parsrecon.cli.options import ANY_PATH, Pattern, option_group
from parsrecon.cli.output import Printer
from parsrecon.io.fingerprint import fingerprint

if TYPE_CHECKING:
    from parsrecon.data.scan import Scan
    from parsrecon.io.discovery import Source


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

    def settings(self, slices: slice | None) -> dict[str, Any]:
        return asdict(self) | {
            "maps": self.maps and fingerprint(self.maps),
            "slices": slices and [slices.start, slices.stop],
        }

    def open(self, source: "Source", printer: Printer, slices: slice | None = None) -> "Scan":
        from parsrecon.io.reader import read_scan

        scan = read_scan(source.files, **vars(self))
        for note in scan.notes:
            printer.note(f"{source.path}: {note}")
        return scan.select_in_frames(slices) if slices else scan


reader_options = option_group(
    "reader",
    Reader,
    click.option("--key", help="The array to read, in a file that has several."),
    click.option(
        "--axes",
        type=Pattern(
            "names",
            r"(.+)",
            lambda text: tuple(text.replace(" ", "").split(",")),
            "coil,row,column",
        ),
        help="A bare array's axes, in order, out of time, slice, coil, row, column and complex.",
    ),
    click.option(
        "--domain", type=click.Choice(["kspace", "image"]), help="What a bare array holds."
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
        help="Shift k-space or an image that is plainly off centre, and say so.",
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
)
