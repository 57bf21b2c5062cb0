"""Train a small fastMRI VarNet on a CPU, to have a network to audit.

    python examples/train_varnet.py scans/*.h5 -o varnet.pt --minutes 3

The scans are fully sampled. Magnitude images among them get a phase and simulated coils.
"""

import time

import click
import fastmri
import numpy as np
import torch
from fastmri.data.transforms import mask_center
from fastmri.models import VarNet
from fastmri_models import WholeVarNet

import parsrecon
from parsrecon.operators.fourier import fft2c, ifft2c
from parsrecon.simulation.synthetic import loop_coils, relative_noise, smooth_phase

SIZES = {"num_cascades": 5, "chans": 6, "pools": 2, "sens_chans": 6, "sens_pools": 1}
READOUT, MOST_COILS = 32, 8


def example(scan: parsrecon.Scan, rng: np.random.Generator) -> list[torch.Tensor]:
    """Masked k-space, its mask and the true image, for a strip across the lines of one slice."""
    images = ifft2c(scan.kspace[rng.integers(len(scan))])
    if scan.simulated:
        maps = loop_coils(rng.integers(4, MOST_COILS + 1), scan.grid, rng)
        images = images * maps * smooth_phase(scan.grid, rng)
        images += relative_noise(images, np.ones(scan.grid), rng.uniform(0.01, 0.05), rng)
    images = images[rng.permutation(len(images))[:MOST_COILS]]
    images = images.swapaxes(1, 2) if rng.random() < 0.5 else images
    images = images[:, :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    # Lines alias along one axis only, so a strip is a whole problem. Tissue is drawn more often.
    energy = np.convolve((np.abs(images) ** 2).sum((0, 2)), np.ones(READOUT), "valid").astype(float)
    top = rng.choice(len(energy), p=energy / energy.sum())
    strip = images[None, :, top : top + READOUT] * np.exp(2j * np.pi * rng.random())
    settings = parsrecon.MaskSettings(rng.choice(["random", "equispaced"]), 1 / rng.choice([3, 4]))
    mask = settings.draw(strip.shape[2:], int(rng.integers(2**31)))[None, None, :1]
    arrays = (fft2c(strip) * mask).astype(np.complex64), mask, np.linalg.norm(strip, axis=1)
    return [torch.from_numpy(array.copy()) for array in arrays]


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True)
@click.option("-o", "--output", required=True, type=click.File("xb", lazy=False))
@click.option("--minutes", default=3.0, help="Of processor time.")
def main(files: tuple[str, ...], output: object, minutes: float) -> None:
    torch.manual_seed(0)
    rng, scans = np.random.default_rng(0), [parsrecon.read_scan(file) for file in files]
    model = WholeVarNet(VarNet(**SIZES))
    for cascade in model.network.cascades:
        # Starting from zero-filling saves most of a short run.
        for weights in cascade.model.unet.up_conv[-1][-1].parameters():
            torch.nn.init.zeros_(weights)
    optimizer, started, steps = torch.optim.Adam(model.parameters()), time.process_time(), 0
    while (done := (time.process_time() - started) / (60 * minutes)) < 1:
        optimizer.param_groups[0]["lr"] = 1e-2 * min(20 * done + 0.05, 1 - done)
        kspace, mask, truth = example(scans[rng.integers(len(scans))], rng)
        optimizer.zero_grad()
        if done < 0.1:
            # Random maps would teach the cascades nothing. The blurred coil images are good ones.
            pairs = torch.view_as_real(kspace / kspace.abs().max())
            middle = mask.shape[-1] // 2
            blurred = fastmri.ifft2c(mask_center(pairs, middle - 8, middle + 8)).transpose(0, 1)
            loss = (model.network.sens_net.norm_unet(blurred) - blurred).norm() / blurred.norm()
        else:
            loss = (model(kspace, mask) - truth).abs().mean() / truth.mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        steps += 1
    torch.save(model.network.state_dict(), output)
    sizes = ",".join(f"{key}={value}" for key, value in SIZES.items())
    click.echo(f"{steps} steps. Its settings: {sizes}")


if __name__ == "__main__":
    main()
