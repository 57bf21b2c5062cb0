"""`reconstruct` against BART and SigPy, each with 100 iterations and its best weight."""

from dataclasses import replace

import numpy as np
from skimage.transform import resize
from timing import Bench, medians, show

import parsrecon
from parsrecon import MaskSettings, Scan
from parsrecon.backend.threads import in_parallel, usable_cores
from parsrecon.operators.fourier import crop
from parsrecon.simulation.synthetic import coil_maps, complex_noise

WEIGHTS = (0.0003, 0.001, 0.003, 0.01)
OURS = ("parseval", "wavelet")
KNEE_GRID, KNEE_IMAGE = (640, 368), (320, 320)
"""As in fastMRI, whose files say that the middle of an oversampled grid is the image."""
SOLVED_ROWS, SOLVED_COILS = 352, 6
"""What our methods reduce such a scan of 15 coils to."""


def brains(bench: Bench, count: int, shape: tuple[int, int], kind: str, coils: int = 1) -> Scan:
    """Slices from the middle of the unseen person's volume, at another size and with coils."""
    volume, rng = (
        parsrecon.read_scan(bench.data / "val/brain_p12_T1W.nii.gz").reference,
        np.random.default_rng(0),
    )
    side, first = min(shape), (len(volume) - count) // 2
    images = np.float32(
        [resize(volume[(first + at) % len(volume)], (side, side), 3) for at in range(count)]
    )
    images = np.pad(images, [(0, 0), *(((size - side) // 2,) * 2 for size in shape)])
    if coils > 1:
        images = images[:, None] * coil_maps(coils, shape, rng)
        images += 0.002 * np.abs(images).max() * complex_noise(images.shape, rng)
    scan = Scan.of_images(images)
    if shape == KNEE_GRID:
        scan = replace(scan, crop=KNEE_IMAGE, reference=None)
    return parsrecon.undersample(scan, MaskSettings(kind), phase=True)


def psnr(bench: Bench, names: list[str], scan: Scan) -> float:
    parts = [parsrecon.read_scan(bench.folder / name, domain="image").reference for name in names]
    images = crop(np.concatenate(parts), scan.image_shape)
    return parsrecon.score(images, np.asarray(scan.reference)).psnr


def bart(scan: Scan, weight: float, slices: range, is_reduced: bool, tag: str) -> str:
    """With many slices, BART is fastest as one process for each core.

    If it `is_reduced`, it first takes our steps: it crops the readout, and compresses the coils.
    """
    kspace, maps, steps = "k{}", "ones", []
    if is_reduced:
        kspace, spare = f"{tag}k{{}}", f"{tag}h{{}}"
        steps += [f"fft -iu 1 k{{}} {spare}", f"resize -c 0 {SOLVED_ROWS} {spare} {kspace}"]
        steps += [f"fft -u 1 {kspace} {spare}", f"cc -G -p {SOLVED_COILS} {spare} {kspace}"]
    if scan.coils > 1:
        maps = f"{tag}maps{{}}"
        steps.append(f"ecalib -m1 {kspace} {maps}")
    steps.append(f"pics -S -i100 -R W:3:0:{weight} {kspace} {maps} {tag}{{}}")
    line = " && ".join(f"bart {step}" for step in steps)
    threads = "OMP_NUM_THREADS=1" * (len(slices) > 1)
    return (
        f"seq {slices[0]} {slices[-1]} | {threads} xargs -P{usable_cores()} -I{{}} sh -c '{line}'"
    )


def tuned_bart(bench: Bench, scan: Scan, is_reduced: bool) -> dict[str, tuple[str, list[str]]]:
    """Its name, with its command and outputs."""
    each, middle = range(len(scan)), len(scan) // 2

    def of_weight(at: int) -> float:
        command = bart(scan, WEIGHTS[at], range(middle, middle + 1), is_reduced, f"try{at}_")
        bench.run(f"export OMP_NUM_THREADS=1; {command}")
        return psnr(bench, [f"try{at}_{middle}.cfl"], scan.select(middle))

    weight = WEIGHTS[np.argmax(list(in_parallel(of_weight, len(WEIGHTS))))]
    name, tag = ("BART, cropped and compressed", "reduced") if is_reduced else ("BART", "whole")
    outputs = [f"{tag}{at}.cfl" for at in each]
    return {f"{name}, weight {weight}": (bart(scan, weight, each, is_reduced, tag), outputs)}


def compare(
    bench: Bench,
    case: str,
    scan: Scan,
    with_sigpy: bool = False,
    is_folder: bool = False,
) -> None:
    # Like a scanner's, our input has no reference; the peers are not asked to score either.
    bare, each, middle = replace(scan, reference=None), range(len(scan)), len(scan) // 2
    parsrecon.write_images(bench.folder / "ones.cfl", np.ones((1, *scan.grid)))
    parsrecon.write_scan(bench.folder / "k.h5", bare)
    for at in each:
        parsrecon.write_scan(bench.folder / f"k{at}.cfl", bare.select(at))
        if is_folder:
            parsrecon.write_scan(bench.folder / f"scans/{at}.h5", bare.select(at))

    jobs = tuned_bart(bench, scan, is_reduced=False)
    if scan.grid == KNEE_GRID:
        jobs |= tuned_bart(bench, scan, is_reduced=True)
    if with_sigpy:
        np.save(bench.folder / "k.npy", np.asarray(scan.kspace))
        np.save(bench.folder / "middle.npy", scan.kspace[middle][None])

        def of_sigpy(weight: float) -> float:
            bench.run(f"{bench.peer('with_sigpy')} middle.npy {weight} sigpy.npy")
            return psnr(bench, ["sigpy.npy"], scan.select(middle))

        weight = max(WEIGHTS, key=of_sigpy)
        command = f"OMP_NUM_THREADS=1 {bench.peer('with_sigpy')} k.npy {weight} sigpy.npy"
        jobs[f"SigPy, weight {weight}"] = (command, ["sigpy.npy"])
    for method in OURS:
        paths = f"scans --format h5 -o {method}" if is_folder else f"k.h5 -o {method}.h5"
        outputs = [f"{method}/{at}.h5" for at in each] if is_folder else [f"{method}.h5"]
        jobs[method] = (f"parsrecon reconstruct {paths} -m {method} --force", outputs)
    seconds = bench.race({name: command for name, (command, _) in jobs.items()})
    scores = {name: f"{psnr(bench, files, scan):.2f} dB" for name, (_, files) in jobs.items()}
    show(case, seconds, scores, len(jobs) - len(OURS))


def one_coil(bench: Bench) -> None:
    for side, kind in ((256, "random"), (320, "gaussian")):
        for count in (1, 40):
            scan = brains(bench, count, (side, side), kind)
            compare(bench, f"{side}², {kind} 4×, {count} slices", scan, with_sigpy=count > 1)


def folder(bench: Bench) -> None:
    compare(
        bench,
        "100 scans of one slice, 256², gaussian 4×",
        brains(bench, 100, (256, 256), "gaussian"),
        is_folder=True,
    )


def knees(bench: Bench, count: int) -> Scan:
    """Of the size of fastMRI's knees."""
    return brains(bench, count, KNEE_GRID, "equispaced-fraction", 15)


def coils(bench: Bench) -> None:
    compare(bench, "640×368, 15 coils, equispaced 4×, 4 slices", knees(bench, 4))


def real_scans(bench: Bench) -> None:
    for name, mask in (
        ("val/brain_singlecoil.h5", "gaussian_25"),
        ("val/brain_singlecoil.h5", "lines_4x"),
        ("raw/brain_1coil_kspace.mat", "gaussian_25"),
        ("raw/brain_1coil_kspace.mat", "lines_4x"),
        ("val/brain_7coil.h5", "equispaced_216"),
    ):
        pattern = parsrecon.read_mask(bench.data / "masks" / f"{mask}.npy")
        compare(
            bench,
            f"{name}, {mask}",
            parsrecon.undersample(parsrecon.read_scan(bench.data / name), pattern),
        )


def library(bench: Bench) -> None:
    scan = brains(bench, 1, (256, 256), "random")
    np.save(bench.folder / "k.npy", np.asarray(scan.kspace))
    seconds = {"SigPy": float(bench.run(f"{bench.peer('with_sigpy')} k.npy 0.001 warm")[1])}
    seconds |= medians({name: lambda name=name: parsrecon.reconstruct(scan, name) for name in OURS})
    show("A warm library call, 256², one slice", seconds, {})
