from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parsrecon.cli import options
from parsrecon.cli.output import Printer
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import MaskChoice, mask_options
from parsrecon.cli.targets import Targets, check_free
from parsrecon.core.errors import SettingError
from parsrecon.reports.text import bound, number

if TYPE_CHECKING:
    from parsrecon.networks.architecture import Architecture, Model
    from parsrecon.training.checkpoint import Progress


def _start(
    init: str | None, parseval: bool, max_gain: float | None, **shape: Any
) -> "Architecture | Model":
    from parsrecon.methods.model_file import BUNDLED_MODEL, load_model
    from parsrecon.networks.catalogue import choose_architecture

    shape = options.given(**shape)
    if not init:
        return choose_architecture(
            parseval=parseval or max_gain is not None, **options.given(max_gain=max_gain), **shape
        )
    model = load_model(BUNDLED_MODEL if init == "parseval" else init)
    if shape.pop("name", model.architecture.name) != model.architecture.name or shape:
        raise SettingError("--init brings its own architecture; drop the options that shape one")
    if (parseval or max_gain is not None) and not model.architecture.parseval:
        raise SettingError(
            f"{init} is unconstrained, so training from it cannot give a Parseval model"
        )
    if max_gain is None:
        return model
    if not hasattr(model.architecture, "max_gain"):
        raise SettingError("only the ridge architecture takes --max-gain")
    return replace(model, architecture=replace(model.architecture, max_gain=max_gain))  # type: ignore[call-arg]


@click.command()
@click.argument("data", nargs=-1, type=options.ANY_PATH)
@click.option(
    "--val",
    type=options.ANY_PATH,
    multiple=True,
    show_default="some subjects of DATA",
    help="Scans to validate on.",
)
@options.output_option("The model file. Without it, model.h5 in the current folder.")
@click.option(
    "--parseval", is_flag=True, help="Constrain the network, so that it has a useful bound."
)
@click.option(
    "--max-gain",
    type=float,
    show_default="4",
    help="Ridge: the guarantee to train for. Implies --parseval.",
)
@click.option("--dial", is_flag=True, help="Ridge: train for every guarantee from 1.5 to 10.")
@click.option(
    "--init", metavar="MODEL", help="Fine-tune a model file, or the bundled model: parseval."
)
@click.option(
    "--arch",
    "name",
    type=click.Choice(["ridge", "deepmrinet"]),
    show_default="ridge",
    help="The architecture.",
)
@click.option(
    "--preset",
    type=click.Choice(["thesis", "original"]),
    help="Deepmrinet: the sizes and λ of one of the papers.",
)
@click.option(
    "--stages", type=int, show_default="15; deepmrinet 4", help="Denoisers, each with a data step."
)
@click.option("--width", type=int, show_default="12; deepmrinet 32", help="Filters in a layer.")
@click.option(
    "--kernel-size",
    type=int,
    show_default="4; deepmrinet 5,5,3,3,3",
    help="The side of every filter.",
)
@click.option("--depth", type=int, show_default="5", help="Deepmrinet: convolutions in a stage.")
@click.option(
    "--lambda",
    "lambdas",
    type=options.numbers(float, "0.2 or 0.2,1,inf"),
    show_default="inf",
    help="Deepmrinet: the weight of the data, for all stages or for each.",
)
@click.option(
    "--beta",
    type=float,
    show_default="0.5",
    help="Deepmrinet: the step of the Parseval retraction.",
)
@click.option("--steps", type=int, help="Stop after this many steps.")
@click.option("--epochs", type=float, help="Stop after this many passes over the data's pixels.")
@click.option("--minutes", type=float, help="Stop after this long.")
@click.option(
    "--optimizer", type=click.Choice(["adam", "sgd"]), default="adam", help="SGD has momentum 0.9."
)
@click.option(
    "--learning-rate",
    "--lr",
    type=float,
    show_default="0.006; deepmrinet 0.001; a fifth with --init",
    help="The highest rate.",
)
@click.option("--batch-size", type=int, default=1, help="Patches in a step.")
@mask_options("every kind", "2× to 8×")
@click.option(
    "--noise",
    type=float,
    default=0.12,
    help="Half the patches get noise, of up to this share of their norm.",
)
@click.option(
    "--coil-share", type=float, default=0.0, help="The share of steps that simulate several coils."
)
@click.option("--resume", is_flag=True, help="Go on from the checkpoint beside the output.")
@options.force_option
@reader_options
@options.seed_option
@options.device_option
@options.printer_options
def train(
    data: tuple[Path, ...],
    val: tuple[Path, ...],
    output: str | None,
    dial: bool,
    steps: int | None,
    epochs: float | None,
    minutes: float | None,
    optimizer: str,
    learning_rate: float | None,
    batch_size: int,
    choice: MaskChoice,
    noise: float,
    coil_share: float,
    resume: bool,
    force: bool,
    reader: Reader,
    seed: int,
    device: str,
    printer: Printer,
    **network: Any,
) -> None:
    """Train a reconstruction network.

    DATA are fully sampled scans or images, in files or folders; with none, it trains on generated
    phantoms. With no limit it stops when validation stalls, or after 10 minutes. The best model so
    far is kept in the output, with a loss history and a checkpoint beside it.

    \b
    Examples:
      parsrecon train scans/ --parseval --minutes 30 -o model.h5
      parsrecon train scans/ --init parseval --minutes 10 -o tuned.h5
      parsrecon train scans/ --arch deepmrinet --preset thesis --parseval --epochs 2 -o thesis.h5
    """
    from parsrecon.io.discovery import find_sources
    from parsrecon.networks.architecture import Model
    from parsrecon.training.checkpoint import checkpoint_path
    from parsrecon.training.dataset import training_sets
    from parsrecon.training.examples import Sampling
    from parsrecon.training.loop import TrainSettings, fit, history_path

    start = _start(**network)
    mask = choice.settings if choice.given.keys() - {"rate"} else None
    sampling = Sampling(
        mask, choice.settings.rate if "rate" in choice.given else None, noise, coil_share
    )
    settings = TrainSettings(
        steps, epochs, minutes, batch_size, optimizer, learning_rate, sampling, dial, seed, device
    )
    path = Path(output or ".", "model.h5" if Targets(output).is_folder else "")
    if path.suffix not in (".h5", ".hdf5"):
        raise SettingError("a model file's name ends in .h5")
    checkpoint = checkpoint_path(path)
    if resume and not checkpoint.exists():
        raise SettingError(f"there is no {checkpoint} to resume from; a finished run leaves none")
    if checkpoint.exists() and not (resume or force):
        raise SettingError(
            f"{checkpoint} is from an unfinished run; add --resume, or --force to start again"
        )
    sources, held_out = find_sources(data, path), find_sources(val, path)
    inputs = [*(source.path for source in sources + held_out), Path(network["init"] or ".")]
    for written in (path, history_path(path)):
        check_free(written, force or resume, inputs)

    if not data:
        printer.note("no data was given, so this trains on generated phantoms")
    silent = Printer(quiet=True)
    training, validation, notice = training_sets(
        sources if data else None,
        held_out if val else None,
        lambda source: reader.open(source, silent),
    )
    architecture = start.architecture if isinstance(start, Model) else start
    printer.note(f"training on {len(training)} slices: {architecture.describe()}")
    printer.note(notice)

    with printer.progress("training", 1) as update:
        seen = 0

        def show(progress: "Progress") -> None:
            nonlocal seen
            detail = f"step {progress.steps}, loss {number(progress.loss, '.3f')}"
            update(
                completed=progress.fraction,
                detail=f"{detail}, best {number(progress.best_psnr)} dB",
            )
            if len(progress.history) > seen and progress.history[-1]["step"] == progress.steps:
                seen = len(progress.history)
                printer.note(f"{detail}, validation {progress.history[-1]['val_psnr']:.2f} dB")

        try:
            result = fit(start, training, validation, path, settings, resume, show)
        except KeyboardInterrupt:
            printer.note(f"stopped; add --resume to go on from {checkpoint}")
            raise SystemExit(130) from None

    gain_bound = architecture.certificate(result.model.weights).gain_bound
    printer.result(
        {
            "output": str(path),
            "architecture": architecture.describe(),
            "steps": result.steps,
            "val_psnr": result.val_psnr,
            "gain_bound": gain_bound,
            "history": str(history_path(path)),
        },
        f"{path}: {result.steps} steps, validation PSNR {result.val_psnr:.2f} dB, "
        f"proved gain bound {bound(gain_bound)}",
    )
