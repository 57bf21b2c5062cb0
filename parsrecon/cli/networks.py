"""The options of `train` that choose a network, or a model to start from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from parsrecon.cli.options import given, name_or_file, numbers, option_group
from parsrecon.names import ARCHITECTURE_NAMES, DEFAULT_METHOD

if TYPE_CHECKING:
    from parsrecon.networks.architecture import Architecture, Model


@dataclass(frozen=True)
class NetworkChoice:
    init: str | None
    parseval: bool
    max_gain: float | None
    name: str | None
    preset: str | None
    stages: int | None
    width: int | None
    kernel_size: int | None
    scales: int | None
    depth: int | None
    lambdas: tuple[float, ...] | None
    beta: float | None

    def start(self, is_cartesian: bool) -> Architecture | Model:
        from parsrecon.training.start import starting_point

        shape = given(**vars(self) | {"init": None})
        return starting_point(self.init, is_cartesian=is_cartesian, **shape)


network_options = option_group(
    "network",
    NetworkChoice,
    click.option(
        "--parseval", is_flag=True, help="Constrain the network, so that it has a useful bound."
    ),
    click.option(
        "--max-gain",
        type=float,
        show_default="4, or what several coils need",
        help="Ridge: the guarantee to train for. Implies --parseval.",
    ),
    click.option(
        "--init",
        metavar="MODEL",
        shell_complete=name_or_file(DEFAULT_METHOD),
        help="Fine-tune a model file, or the bundled model: parseval.",
    ),
    click.option(
        "--arch",
        "name",
        type=click.Choice(ARCHITECTURE_NAMES),
        show_default="ridge",
        help="The architecture.",
    ),
    click.option(
        "--preset",
        type=click.Choice(["thesis", "original"]),
        help="The sizes of a paper. Deepmrinet has both; unet and dagan, original.",
    ),
    click.option(
        "--stages",
        type=int,
        show_default="ridge: set by the gain; deepmrinet 4, lista 12",
        help="Steps of the cascade. Given K, ridge takes plain steps, with a bound of √(K + 1).",
    ),
    click.option(
        "--width",
        type=int,
        show_default="ridge 12, deepmrinet 32, unet 24, dagan 24, lista 24, learned-tikhonov 12",
        help="Filters in a layer, or in the first one.",
    ),
    click.option(
        "--kernel-size",
        type=int,
        show_default="ridge 4, lista 5, learned-tikhonov 4; deepmrinet 5,5,3,3,3",
        help="The side of every filter.",
    ),
    click.option(
        "--scales",
        type=int,
        show_default="ridge 3",
        help="Grids to filter on, each half as fine as the one before.",
    ),
    click.option(
        "--depth",
        type=int,
        show_default="deepmrinet 5, unet 4, dagan 4",
        help="Convolutions in a stage, or levels of a U-Net.",
    ),
    click.option(
        "--lambda",
        "lambdas",
        type=numbers(float, "0.2 or 0.2,1,inf"),
        show_default="inf",
        help="Deepmrinet: the weight of the data, for all stages or for each.",
    ),
    click.option(
        "--beta",
        type=float,
        show_default="0.5",
        help="Deepmrinet: the step of the Parseval retraction.",
    ),
)
