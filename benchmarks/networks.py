"""Training, inference and attack against the same jobs in PyTorch."""

import json
from collections.abc import Callable

import numpy as np
import real_scans
from timing import HERE, Bench, medians, show

import parsrecon
from parsrecon import Scan
from parsrecon.backend.threads import in_parallel, usable_cores
from parsrecon.data.measurement import measure
from parsrecon.methods.network import Network
from parsrecon.networks.architecture import Model
from parsrecon.training.batch import TrainingBatch
from parsrecon.training.replicas import Replicas
from parsrecon.training.settings import TrainSettings
from parsrecon.training.step import Trainer

PSNR, GAIN = 36.6, 19
PEERS_SECONDS, PEERS_STEPS = 400, 250


def undersampled(bench: Bench, name: str, mask: str) -> Scan:
    pattern = parsrecon.read_mask(bench.data / "masks" / f"{mask}.npy")
    return parsrecon.undersample(parsrecon.read_scan(bench.data / "val" / f"{name}.h5"), pattern)


def for_pytorch(scan: Scan) -> dict[str, np.ndarray]:
    """The uncentred spectra of the centred images."""
    images = parsrecon.reconstruct(scan, "zero-filled", keep_complex=True)
    mask = np.fft.ifftshift(scan.read(0)[1])[None]
    return {
        "kspace": np.fft.fft2(images, norm="ortho") * mask,
        "mask": mask,
        "truth": np.asarray(scan.reference),
    }


def race_to(
    bench: Bench,
    case: str,
    goal: float,
    peer: str,
    ours: Callable[[int], tuple[float, float]],
    ladder: tuple[int, ...],
) -> None:
    """The peer stops when it gets there. Ours has a schedule, so its shortest good run counts."""
    took, output = bench.run(f"{bench.peer('with_pytorch')} {peer}")
    theirs = json.loads(output)
    for steps in ladder:
        seconds, result = ours(steps)
        if result >= goal:
            break
    show(
        case,
        {"PyTorch": took - theirs["paused"], "parsrecon": seconds},
        {
            "PyTorch": f"{theirs['result']:.2f} in {theirs['steps']} steps",
            "parsrecon": f"{result:.2f} in {steps} steps",
        },
    )


def training(bench: Bench) -> None:
    scan = undersampled(bench, "brain_singlecoil", "gaussian_25")
    brains = sorted((bench.data / "train").glob("brain_*"))
    images = np.concatenate([parsrecon.read_scan(path).reference for path in brains])
    masks = np.fft.ifftshift(
        [parsrecon.make_mask("gaussian", (64, 64), seed=at) for at in range(500)], (1, 2)
    )
    np.savez(bench.folder / "case.npz", images=images, masks=masks, **for_pytorch(scan))

    def ours(steps: int) -> tuple[float, float]:
        options = f"--parseval --kind gaussian --rate 0.25 --steps {steps} --force"
        seconds, _ = bench.run(f"parsrecon train '{bench.data / 'train'}' {options}")
        found = parsrecon.reconstruct(scan, bench.folder / "model.h5")
        return seconds, parsrecon.score(found, np.asarray(scan.reference)).psnr

    race_to(
        bench,
        f"Training to {PSNR} dB",
        PSNR,
        f"train case.npz {PSNR} {PEERS_SECONDS}",
        ours,
        (50, 100, 200, 400, 800),
    )


def against_varnet(bench: Bench) -> None:
    """Two architectures, each trained as suits it. VarNet is given five times our time."""
    tests = [case for case in real_scans.cases(bench.data) if case.folder == "test"]
    references = [real_scans.reference_of(case.kspace) for case in tests]

    def of_bart(at: int) -> float:
        return max(real_scans.psnr(x, references[at]) for x in real_scans.bart_images(tests[at]))

    def score(method: str) -> float:
        loaded = parsrecon.load_method(method)
        images = [parsrecon.reconstruct(case.scan, loaded)[0] for case in tests]
        return float(np.mean(list(map(real_scans.psnr, images, references, strict=True))))

    goal, scans = np.mean(list(in_parallel(of_bart, len(tests)))), f"'{bench.data}'/real/train"
    for steps in (50, 100, 200, 400):
        ours, _ = bench.run(f"parsrecon train {scans} --parseval --steps {steps} --force")
        if (reached := score(str(bench.folder / "model.h5"))) >= goal:
            break
    # Its limit is of processor time, on every core.
    minutes, examples = 5 * ours * usable_cores() / 60, HERE.parent / "examples"
    theirs, said = bench.run(
        f"python '{examples}/train_varnet.py' {scans}/*.h5 -o varnet.pt --minutes {minutes}"
    )
    settings = f"checkpoint={bench.folder}/varnet.pt,{said.split()[-1]}"
    of_varnet = score(f"torch:{examples}/fastmri_models.py:varnet,{settings}")
    show(
        f"Training with coils, to tuned BART's {goal:.2f} dB",
        {"E2E-VarNet": theirs, "parsrecon": ours},
        {
            "E2E-VarNet": f"{of_varnet:.2f} in {said.split()[0]} steps",
            "parsrecon": f"{reached:.2f} in {steps} steps",
        },
    )


def attack(bench: Bench) -> None:
    scan, weights = (
        undersampled(bench, "attack_case", "lines_3x_192"),
        bench.data / "weights/deepmrinet_d5_c5.npz",
    )
    np.savez(bench.folder / "case.npz", **for_pytorch(scan))
    parsrecon.write_scan(bench.folder / "case.h5", scan)

    def ours(steps: int) -> tuple[float, float]:
        seconds, output = bench.run(
            f"parsrecon attack case.h5 -m '{weights}' --steps {steps} --json"
        )
        return seconds, json.loads(output)["gain"]

    race_to(
        bench,
        f"Attacking DeepMRINet to a gain of {GAIN}",
        GAIN,
        f"attack case.npz '{weights}' {GAIN} {PEERS_STEPS}",
        ours,
        (10, 15, 20, 30, 60),
    )


def warm(bench: Bench) -> None:
    theirs = json.loads(bench.run(f"{bench.peer('with_pytorch')} warm")[1])
    scan, network = (
        undersampled(bench, "brain_singlecoil", "gaussian_25").select(0),
        parsrecon.DeepMRINet(),
    )
    model, measured = (
        Model(network, network.initial_weights(np.random.default_rng(0))),
        measure(scan, 0),
    )
    runner, trainer = (
        parsrecon.Runner(Network(model), "cpu"),
        Trainer(model, TrainSettings(), Replicas("cpu")),
    )
    kspace = measured.kspace / np.abs(scan.reference[0]).max()
    batch = TrainingBatch(kspace, measured.acquisition, 0 * kspace, np.stack([kspace] * 2, 1))
    jobs = {
        "inference": lambda: runner.images(scan),
        "training step": lambda: trainer.step([batch], 1e-3, {}),
    }
    for job in jobs.values():
        job()
    for name, seconds in medians(jobs).items():
        show(
            f"The thesis's cascade, warm {name}, 256²",
            {"PyTorch": theirs[name], "parsrecon": seconds},
            {},
        )
