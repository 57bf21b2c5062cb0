"""What the experiments share: their options, their table and their picture."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from matplotlib.figure import Figure


def experiment(run: Callable[..., Figure]) -> click.Command:
    """A command that calls `run(quick, **its own options)` and saves the figure that it returns."""

    @click.option("--quick", is_flag=True, help="Small sizes, to see that it runs.")
    @click.option("--out", type=click.Path(path_type=Path), default=".", help="For the picture.")
    def command(out: Path, **options: Any) -> None:
        figure, path = run(**options), out / Path(run.__code__.co_filename).with_suffix(".png").name
        out.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=80)
        click.echo(f"wrote {path}", err=True)

    return click.command(help=run.__globals__["__doc__"])(command)


def table(*rows: Sequence[object]) -> None:
    """Print Markdown. The first row is the headings."""
    cells = [
        [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows
    ]
    for row in (cells[0], ["---"] * len(cells[0]), *cells[1:]):
        click.echo(f"| {' | '.join(row)} |")
    click.echo()


def gallery(*rows: dict[str, np.ndarray], side: float = 2.6) -> Figure:
    """Rows of titled images, each shown from 0 to 1."""
    figure = Figure((side * len(rows[0]), (side + 0.25) * len(rows)), layout="constrained")
    for axes, row in zip(
        figure.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True
    ):
        for axis, (title, image) in zip(axes, row.items(), strict=True):
            axis.imshow(image, "gray", vmin=0, vmax=1)
            axis.set_title(title, fontsize=10)
            axis.set_axis_off()
    return figure
