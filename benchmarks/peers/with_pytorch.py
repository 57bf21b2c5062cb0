"""The thesis's cascade in plain, eager PyTorch. Each job prints one JSON object.

python with_pytorch.py warm
python with_pytorch.py train CASE.npz PSNR SECONDS
python with_pytorch.py attack CASE.npz WEIGHTS.npz GAIN STEPS
"""

import itertools
import json
import sys
import time
import timeit

import numpy as np
import torch
from torch import Tensor, nn

PATCH, BATCH = 64, 4


class Cascade(nn.Module):
    """K-space and masks are (batch, row, column), uncentred."""

    def __init__(self, is_published: bool = False) -> None:
        super().__init__()
        stages, width, sizes = (5, 64, [3] * 5) if is_published else (4, 32, [5, 5, 3, 3, 3])
        channels, self.stages = [2, *[width] * 4, 2], nn.ModuleList()
        for _ in range(stages):
            layers = []
            for at, size in enumerate(sizes):
                layers.append(nn.Conv2d(channels[at], channels[at + 1], size, padding=size // 2))
                layers.append(nn.LeakyReLU(0 if is_published else 0.2, inplace=True))
            self.stages.append(nn.Sequential(*layers[:-1], *[] if is_published else [nn.Tanh()]))

    def forward(self, kspace: Tensor, mask: Tensor) -> Tensor:
        image = torch.fft.ifft2(kspace, norm="ortho")
        scale = image.abs().amax((1, 2), keepdim=True)
        image = image / scale
        for stage in self.stages:
            # This view is channels-last, which is PyTorch's faster layout on a CPU.
            change = stage(torch.view_as_real(image).permute(0, 3, 1, 2))
            spectrum = torch.fft.fft2(
                image + torch.complex(change[:, 0], change[:, 1]), norm="ortho"
            )
            image = torch.fft.ifft2(torch.where(mask, kspace / scale, spectrum), norm="ortho")
        return image * scale


def learn(model: Cascade, optimizer: torch.optim.Optimizer, target: Tensor, mask: Tensor) -> None:
    errors = (model(torch.fft.fft2(target, norm="ortho") * mask, mask) - target).abs() ** 2
    optimizer.zero_grad()
    torch.log(errors.mean((1, 2)) + 1e-5).mean().backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()


def warm() -> dict:
    model, image = Cascade(), torch.randn(1, 256, 256, dtype=torch.complex64)
    optimizer, mask = torch.optim.Adam(model.parameters()), torch.rand(image.shape) < 0.25
    jobs = {
        "inference": torch.inference_mode()(lambda: model(image, mask)),
        "training step": lambda: learn(model, optimizer, image, mask),
    }
    return {
        name: np.median(timeit.repeat(job, number=1, repeat=8)[1:]) for name, job in jobs.items()
    }


def train(case: str, goal: str, most_seconds: str) -> dict:
    """Adam on random patches. The clock stops while the validation scan is scored."""
    data = {name: torch.tensor(array) for name, array in np.load(case).items()}
    model, rng, paused = Cascade(), np.random.default_rng(0), 0.0
    optimizer, started = torch.optim.Adam(model.parameters(), 1e-3), time.perf_counter()
    average = torch.optim.swa_utils.AveragedModel(
        model, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.97)
    )
    ramp, checked = torch.linspace(-0.25, 0.25, PATCH), 0.0

    def patch() -> Tensor:
        image = data["images"][rng.integers(len(data["images"]))]
        top, left = rng.integers(16, len(image) - 16 - PATCH, 2)
        cut = image[top : top + PATCH, left : left + PATCH].rot90(int(rng.integers(4)))
        down, across, turn = rng.standard_normal(3)
        return (cut / image.max() + 1e-3) * torch.exp(
            1j * (down * ramp[:, None] + across * ramp + 9 * turn)
        )

    for step in itertools.count(1):
        masks = data["masks"][rng.integers(len(data["masks"]), size=BATCH)]
        learn(model, optimizer, torch.stack([patch() for _ in range(BATCH)]), masks)
        average.update_parameters(model)
        seconds = time.perf_counter() - started - paused
        if seconds > max(15, 1.2 * checked):
            with torch.inference_mode():
                images = torch.cat([average(one[None], data["mask"]) for one in data["kspace"]])
            error = ((images.abs() - data["truth"]) ** 2).mean()
            psnr, checked = float(10 * torch.log10(data["truth"].max() ** 2 / error)), seconds
            print(f"step {step}, {seconds:.0f} s: {psnr:.2f} dB", file=sys.stderr)
            paused = time.perf_counter() - started - seconds
            if psnr >= float(goal) or seconds > float(most_seconds):
                return {"result": psnr, "steps": step, "paused": paused}
    raise AssertionError("unreachable")


def attack(case: str, weights: str, goal: str, most_steps: str) -> dict:
    """Projected Adam on 1% of the k-space, with a step of the perturbation's root mean square."""
    model, arrays = Cascade(is_published=True).requires_grad_(False), np.load(weights)
    for at, parameter in enumerate(model.parameters()):
        values = torch.tensor(arrays[f"arr_{at}"])
        parameter.copy_(values.flip(2, 3) if values.ndim == 4 else values)
    kspace, mask = (torch.tensor(np.load(case)[name]) for name in ("kspace", "mask"))
    clean, radius, best = model(kspace, mask), 0.01 * kspace.norm(), 0.0
    change = (torch.randn_like(kspace) * mask).requires_grad_()
    optimizer = torch.optim.Adam([change], float((2 * mask.sum()) ** -0.5), maximize=True)
    for step in range(1, int(most_steps) + 1):  # noqa: B007
        with torch.no_grad():
            change /= change.norm()
        gain = (model(kspace + radius * change * mask, mask) - clean).norm() / radius
        if (best := max(best, gain.item())) >= float(goal):
            break
        optimizer.zero_grad()
        gain.backward()
        optimizer.step()
    return {"result": best, "steps": step, "paused": 0}


if __name__ == "__main__":
    torch.manual_seed(0)
    print(json.dumps({"warm": warm, "train": train, "attack": attack}[sys.argv[1]](*sys.argv[2:])))
