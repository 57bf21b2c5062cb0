"""A convex ridge penalty: R(x) = Σ s · huber(V x), where V is a Parseval frame of filters.

Its gradient is V*(s · clip(V x)). `clip` limits each response to its filter's threshold, and s is
the filter's strength. Each scale after the first filters a grid half as fine as the one before.
"""

import math
from typing import NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array, from_channels, ops_for, times, to_channels
from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.errors import InputError
from parsrecon.networks.frames import POWER_FLOOR, from_coarse, power_spectrum, taper, to_coarse


class RidgePenalty(NamedTuple):
    filters: Array
    """(batch, scale, filter, tap), finest first, before whitening."""
    thresholds: Array
    """(batch, scale, set, part, filter). One part clips the modulus; two, the real and imaginary
    parts."""
    strengths: Array
    """(batch, scale, filter)."""

    def _scales_on(self, shape: tuple[int, ...]) -> int:
        """How many scales have a grid that can hold their filters."""
        _, scales, _, taps = self.filters.shape
        return 1 + sum(min(shape) >> scale >= math.isqrt(taps) for scale in range(1, scales))

    def gradient(self, spectra: Array) -> Array:
        """From the uncentred spectra of (batch, set, row, column) images to R's gradient's."""
        ops, shape = ops_for(spectra), tuple(spectra.shape[-2:])
        scales = self._scales_on(shape)
        filters, thresholds = self.filters[:, :, None, None], self.thresholds[..., None]
        analyses = ops.unstack(filters / thresholds, axis=1)
        syntheses = ops.unstack(
            filters * thresholds * self.strengths[:, :, None, None, :, None], axis=1
        )

        def filtered(spectra: Array, scale: int) -> Array:
            return ops.fft2(_clipped(ops.ifft2(spectra), analyses[scale], syntheses[scale]))

        power = power_spectrum(self.filters[:, :scales], shape)
        whitening = ops.rsqrt(power + POWER_FLOOR)[:, None]
        whitened = times(spectra, whitening)
        total = filtered(whitened, 0)
        for scale in range(1, scales):
            coarse = tuple(size >> scale for size in shape)
            part = filtered(times(to_coarse(whitened, coarse), taper(coarse)), scale)
            total += from_coarse(times(part, taper(coarse)), shape)
        return times(total, whitening)

    def layer_spectrum(self, name: str) -> LayerSpectrum:
        """Of W = √|s| V."""
        grid, filters = (32, 32), self.filters.astype(np.float64)
        weighted = np.sqrt(np.abs(self.strengths))[..., None] * filters
        plain, strong = (power_spectrum(each, grid) for each in (filters, weighted))
        values = np.sqrt(np.maximum(strong, 0) / (plain + POWER_FLOOR))
        return LayerSpectrum(
            name,
            math.sqrt(np.abs(self.strengths).max()),
            np.sort(values, axis=None)[::-1],
            np.linalg.svd(weighted[0, 0], compute_uv=False),
        )


def _clipped(images: Array, analysis: Array, synthesis: Array) -> Array:
    """Filter, clip each response at 1, filter back. Banks are (batch, set, part, filter, tap)."""
    ops = ops_for(images)

    def clip(responses: Array) -> Array:
        if analysis.shape[2] == 2:
            return ops.clamp(responses, -1.0, 1.0)
        squares, imag = ops.unstack(responses * responses, axis=1)
        # In NumPy these work in place, and so stay in the cache.
        squares += imag
        responses *= ops.rsqrt(ops.maximum(squares, 1.0))[:, None]
        return responses

    banks = [ops.reshape(bank, (-1, *bank.shape[2:])) for bank in (analysis, synthesis)]
    channels = to_channels(ops.reshape(images, (-1, *images.shape[2:])), 1)
    removed = from_channels(ops.filter_bank(channels, banks[0], clip, banks[1]), 1)
    return ops.reshape(removed, images.shape)


def hold_size(filters: Array, scales: int = 1) -> Array:
    """Whitening cancels the filters' size, but its floor is safe only while they stay small."""
    ops = ops_for(filters)
    rows = ops.reshape(filters, (scales, -1))
    held = rows * ops.sqrt(filters.shape[-2] / ops.sum(rows**2, 1, keepdims=True))
    return ops.reshape(held, filters.shape)


def check_size(filters: np.ndarray, scales: int = 1) -> None:
    size = np.linalg.norm(filters.astype(float).reshape(scales, -1), axis=1).max()
    limit = math.sqrt(filters.shape[-2])
    if size > 1.0001 * limit:
        raise InputError(
            f"the filters have norm {size:.4g}, past the limit of {limit:.4g} that the proof "
            "needs; the model was changed after training"
        )
