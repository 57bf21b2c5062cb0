import os
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parsrecon.backend.threads import using_cores
from parsrecon.batches.files import check_free
from parsrecon.batches.targets import Targets
from parsrecon.cli import options
from parsrecon.cli.networks import NetworkChoice, network_options
from parsrecon.cli.output import Printer
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import MaskChoice, mask_options
from parsrecon.cli.targets import reading_settings
from parsrecon.errors import SettingError
from parsrecon.names import LOSSES
from parsrecon.reports.text import method_bound_text, number

if TYPE_CHECKING:
    from parsrecon.training.checkpoint import Progress


def _check_outputs(path: Path, resume: bool, force: bool) -> None:
    from parsrecon.training.checkpoint import check_output, checkpoint_path, written_files

    check_output(path, resume)
    checkpoint = checkpoint_path(path)
    if os.path.isfile(checkpoint) and not (resume or force):
        raise SettingError(
            f"{checkpoint} is from an unfinished run; add --resume, or --force to start again"
        )
    for written in written_files(path):
        check_free(written, force or resume)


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
@network_options
@click.option("--dial", is_flag=True, help="Ridge: train for every guarantee from 1.5 to 20.")
@click.option(
    "--vgg",
    metavar="imagenet|FILE",
    shell_complete=options.name_or_file("imagenet"),
    show_default="none: that term is off",
    help="Dagan: VGG16 for the perceptual loss, downloaded by Keras or from a weights file.",
)
@click.option("--steps", type=int, help="Stop after this many steps.")
@click.option("--epochs", type=float, help="Stop after this many passes over the data's pixels.")
@click.option("--minutes", type=float, help="Stop after training for this long.")
@click.option(
    "--loss",
    type=click.Choice(LOSSES),
    default=LOSSES[0],
    help="What training makes small: the logarithm of the squared error, L1, or 1 - SSIM.",
)
@click.option(
    "--optimizer", type=click.Choice(["adam", "sgd"]), default="adam", help="SGD has momentum 0.9."
)
@click.option(
    "--learning-rate",
    "--lr",
    type=float,
    show_default="ridge 0.006, learned-tikhonov 0.02, others 0.001; half of that with --init",
    help="The highest rate.",
)
@click.option(
    "--batch-size",
    type=int,
    show_default="16 for each GPU; on a CPU its cores, from 2 to 8, or 4 for a U-Net",
    help="Patches in a step, over all devices. Those that do not fit in memory run in pieces.",
)
@click.option(
    "--mixed-precision",
    is_flag=True,
    help="Convolve in bfloat16, for GPUs. Models are saved and run in float32.",
)
@mask_options("every kind", "2× to 8×")
@click.option(
    "--spokes",
    type=click.IntRange(1),
    show_default="those of 1× to 10×",
    help="With a radial --trajectory: the spokes that a scan of the data's size will have.",
)
@click.option(
    "--noise",
    type=float,
    default=0.12,
    help="Some patches get noise, of up to this share of their norm.",
)
@click.option(
    "--coil-share",
    type=float,
    show_default="that of the slices",
    help="The share of steps with several coils: the scans' own, or simulated ones.",
)
@click.option(
    "--adversarial",
    type=float,
    default=0.0,
    is_flag=False,
    flag_value=0.01,
    metavar="[BUDGET]",
    help="Defence: also train on attacked data. Alone, it means a budget of 0.01.",
)
@click.option(
    "--jacobian-penalty",
    type=float,
    default=0.0,
    is_flag=False,
    flag_value=0.3,
    metavar="[WEIGHT]",
    help="Defence: penalise the squared gain of random noise. Alone, it means 0.3.",
)
@click.option(
    "--weight-decay",
    type=float,
    default=0.0,
    is_flag=False,
    flag_value=1e-3,
    metavar="[WEIGHT]",
    help="Defence: penalise the weights' summed squares. Alone, it means 0.001.",
)
@click.option(
    "--input-noise",
    type=float,
    default=0.0,
    help="Defence: noise of this share of the data's norm, which the target does not get.",
)
@click.option("--resume", is_flag=True, help="Go on from the checkpoint beside the output.")
@options.force_option
@reader_options
@options.seed_option
@options.device_option
@click.option("-j", "--jobs", type=click.IntRange(1), show_default="all", help="Cores to use.")
@options.printer_options
def train(
    data: tuple[Path, ...],
    val: tuple[Path, ...],
    output: str | None,
    network: NetworkChoice,
    choice: MaskChoice,
    spokes: int | None,
    noise: float,
    coil_share: float | None,
    resume: bool,
    force: bool,
    reader: Reader,
    printer: Printer,
    **values: Any,
) -> None:
    """Train a reconstruction network.

    DATA are scans or images, in files or folders; with none, it trains on generated phantoms.
    Undersampled scans train self-supervised, by predicting samples that are held out. With no
    limit it stops when validation stalls, or after 10 minutes. The best model so far is kept in
    the output, with a loss history, a learning curve and a checkpoint beside it.

    \b
    Examples:
      parsrecon train scans/ --parseval --minutes 30 -o model.h5
      parsrecon train scans/ --init parseval --minutes 10 -o tuned.h5
      parsrecon train scans/ --arch unet --adversarial 0.02 --steps 2000 -o unet.h5
      parsrecon train scans/ --arch deepmrinet --preset thesis --parseval --epochs 2 -o thesis.h5
    """
    from parsrecon.batches.training import training_sources
    from parsrecon.methods.network import Network
    from parsrecon.networks.architecture import Model
    from parsrecon.reports.training import outcome_lines, save_learning_curve
    from parsrecon.simulation.trajectories import full_spokes
    from parsrecon.training.checkpoint import checkpoint_path, curve_path, history_path
    from parsrecon.training.cluster import worker_place
    from parsrecon.training.dataset import training_sets
    from parsrecon.training.defences import Defences
    from parsrecon.training.loop import fit
    from parsrecon.training.sampling import Sampling
    from parsrecon.training.settings import TrainSettings

    start = network.start(is_cartesian=not reader.trajectory)
    mask = choice.settings if choice.given.keys() - {"rate"} else None
    rate = choice.settings.rate if "rate" in choice.given else None
    trajectory = None if reader.trajectory_file else reader.trajectory
    if spokes and (rate or not str(trajectory).startswith("radial")):
        raise SettingError("--spokes needs a radial --trajectory, and no rate")
    sampling = Sampling(mask, rate, noise, coil_share, trajectory)
    defences = Defences(**{field.name: values.pop(field.name) for field in fields(Defences)})
    settings = TrainSettings(sampling=sampling, defences=defences, **values)
    path = Path(output or ".", "model.h5" if Targets(output).is_folder else "")
    read = [Path(name) for name in (network.init, settings.vgg, *reader.files) if name]
    sources, held_out = training_sources(data or None, val or None, path, read)
    _check_outputs(path, resume, force)
    is_chief = worker_place()[0] == 0
    # Each worker names its own device, since one machine's CUDA may be broken.
    own_printer, printer = printer, printer if is_chief else Printer(quiet=True)

    if not data:
        printer.note("no data was given, so this trains on generated phantoms")
    silent = Printer(quiet=True)
    files = len({source.path for source in (*(sources or ()), *(held_out or ()))})
    with printer.progress(f"reading {files} files", files) as advance, using_cores(settings.jobs):
        training, validation, notice = training_sets(
            sources,
            held_out,
            lambda source: reader.open(source, silent),
            Printer(quiet=not is_chief).note,
            reading_settings(reader),
            advance,
        )
    if not any(item.is_cartesian for item in training):
        start = network.start(is_cartesian=False)
    if spokes:
        rate = min(1, spokes / full_spokes(training[0].shape))
        settings = replace(settings, sampling=replace(sampling, fixed_rate=rate))
    architecture = start.architecture if isinstance(start, Model) else start
    printer.note(f"training on {len(training)} slices: {architecture.describe()}")
    if count := sum(bool(item.load_undersampled) for item in training):
        printer.note(
            f"{'they' if count == len(training) else f'{count} of them'} are undersampled, so "
            "training is self-supervised: it holds out measured samples, and predicts them"
        )
    printer.note(notice)
    with using_cores(settings.jobs):
        own_printer.note_device(settings.device)
    if architecture.is_adversarial and not settings.vgg:
        printer.note("the perceptual loss is off, since --vgg gave no weights for it")

    with printer.progress("training", 1) as update:
        seen = 0

        def show(progress: Progress) -> None:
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
            if checkpoint_path(path).exists():
                printer.note(f"stopped; add --resume to go on from {checkpoint_path(path)}")
            raise SystemExit(130) from None

    if not is_chief:
        return
    method = Network(result.model)
    save_learning_curve(result, curve_path(path))
    printer.result(
        {
            "output": str(path),
            "architecture": architecture.describe(),
            "steps": result.steps,
            "val_psnr": result.val_psnr,
            "start_psnr": result.start_psnr,
            "bundled_psnr": result.bundled_psnr,
            "wavelet_psnr": result.wavelet_psnr,
            "has_helped": result.has_helped,
            "is_self_supervised": result.is_self_supervised,
            "gain_bound": method.gain_bound,
            "history": str(history_path(path)),
            "curve": str(curve_path(path)),
        },
        f"{path}: {result.steps} steps, {method_bound_text(method)}",
        *outcome_lines(result),
    )
