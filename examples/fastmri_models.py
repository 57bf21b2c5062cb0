"""fastMRI's own VarNet and U-Net, from the `fastmri` package.

    parsrecon audit scan.h5 -m torch:examples/fastmri_models.py:varnet,checkpoint=varnet.pt
    parsrecon audit scan.h5 -m torch:examples/fastmri_models.py:unet,checkpoint=unet.pt

The sizes default to those of fastMRI's published weights. Others follow as `,chans=8`.
"""

import fastmri
import torch
from fastmri.data import transforms
from fastmri.models import Unet, VarNet


class WholeVarNet(torch.nn.Module):
    """It finds its own coil maps, so it has no third parameter for ours."""

    takes_only_lines = True

    def __init__(self, network: VarNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, kspace: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        if mask.shape[-1] == 1:  # The lines are rows, and VarNet knows only columns.
            return self.forward(kspace.mT, mask.mT).mT
        # Its layers work at any scale but for their rounding, and files' scales differ greatly.
        scale = kspace.detach().abs().max()
        pairs = torch.view_as_real((kspace / scale).contiguous())
        return scale * self.network(pairs, mask[..., None] > 0)


class WholeUnet(torch.nn.Module):
    """With the steps that fastMRI takes around it. It sees and returns the cropped image."""

    def __init__(self, network: Unet) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, kspace: torch.Tensor, mask: torch.Tensor, image_shape: tuple[int, int]
    ) -> torch.Tensor:
        coil_images = torch.view_as_complex(fastmri.ifft2c(torch.view_as_real(kspace)))
        image = torch.linalg.vector_norm(transforms.center_crop(coil_images, image_shape), dim=1)
        image, mean, spread = transforms.normalize_instance(image, eps=1e-11)
        return self.network(image.clamp(-6, 6)[:, None])[:, 0] * spread + mean


def _loaded(network: torch.nn.Module, checkpoint: str, prefix: str) -> torch.nn.Module:
    """From bare weights, or from a checkpoint of fastMRI's Lightning modules."""
    weights = torch.load(checkpoint, map_location="cpu", weights_only=True)
    if "state_dict" in weights:
        weights = {
            name.removeprefix(prefix): value
            for name, value in weights["state_dict"].items()
            if name.startswith(prefix)
        }
    network.load_state_dict(weights)
    return network


def varnet(checkpoint: str, **sizes: int) -> WholeVarNet:
    return WholeVarNet(_loaded(VarNet(**sizes), checkpoint, "varnet."))


def unet(checkpoint: str, chans: int = 256, num_pool_layers: int = 4) -> WholeUnet:
    return WholeUnet(_loaded(Unet(1, 1, chans, num_pool_layers), checkpoint, "unet."))
