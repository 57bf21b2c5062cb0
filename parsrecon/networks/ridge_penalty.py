"""A convex ridge penalty: R(x) = Σ s · huber(V x), where V is a Parseval frame of filters.

Its gradient is V*(s · clip(V x)). `clip` limits each complex response to its filter's threshold,
and s is the filter's strength.
"""

import math
from typing import NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array, from_channels, ops_for, times, to_channels
from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.errors import InputError
from parsrecon.networks.frames import whitening


class RidgePenalty(NamedTuple):
    filters: Array
    """(batch, filter, tap), before whitening."""
    thresholds: Array
    strengths: Array
    """Both (batch, filter)."""

    @property
    def _size(self) -> int:
        return math.isqrt(self.filters.shape[-1])

    def gradient(self, spectrum: Array) -> Array:
        """From the uncentred spectrum of an image to that of R's gradient there."""
        ops = ops_for(spectrum)
        analysis = self.filters / self.thresholds[..., None]
        synthesis = self.filters * (self.thresholds * self.strengths)[..., None]

        def clipped(responses: Array) -> Array:
            real, imag = ops.unstack(responses * responses, axis=1)
            return responses * ops.rsqrt(ops.maximum(real + imag, 1.0))[:, None]

        whiten = whitening(self.filters, spectrum.shape[-2:])
        channels = to_channels(ops.ifft2(times(spectrum, whiten)), 1)
        removed = from_channels(ops.filter_bank(channels, analysis, clipped, synthesis), 1)
        return times(ops.fft2(removed), whiten)

    def layer_spectrum(self, name: str) -> LayerSpectrum:
        """Of W = √|s| V."""
        grid = (32, 32)
        filters, strengths = self.filters.astype(np.float64), np.abs(self.strengths[0])
        weighted = np.sqrt(strengths)[:, None] * filters[0]
        responses = np.fft.fft2(weighted.reshape(-1, self._size, self._size), grid)
        values = np.linalg.norm(responses, axis=0) * whitening(filters, grid)
        return LayerSpectrum(
            name,
            math.sqrt(strengths.max()),
            np.sort(values, axis=None)[::-1],
            np.linalg.svd(weighted, compute_uv=False),
        )


def hold_size(filters: Array) -> Array:
    """Whitening cancels the filters' size, but its floor is safe only while they stay small."""
    ops = ops_for(filters)
    return filters * ops.sqrt(filters.shape[-2] / ops.sum(filters**2))


def check_size(filters: np.ndarray) -> None:
    size, limit = np.linalg.norm(filters.astype(float)), math.sqrt(filters.shape[-2])
    if size > 1.0001 * limit:
        raise InputError(
            f"the filters have norm {size:.4g}, past the limit of {limit:.4g} that the proof "
            "needs; the model was changed after training"
        )
