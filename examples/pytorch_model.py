"""parsrecon attack image.h5 -m torch:examples/pytorch_model.py:build"""

from collections.abc import Callable

import numpy as np
import torch


def build() -> Callable[..., torch.Tensor]:
    kernel = torch.tensor(np.random.default_rng(0).normal(0, 0.3, (1, 1, 3, 3))).float()

    def reconstruct(kspace: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        shifted = torch.fft.ifft2(torch.fft.ifftshift(kspace, (2, 3)), norm="ortho")
        image = torch.fft.fftshift(shifted, (2, 3)).abs()
        return (image + torch.relu(torch.conv2d(image, kernel, padding=1)))[:, 0]

    return reconstruct
