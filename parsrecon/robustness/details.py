"""Whether a reconstructor shows a small detail that it cannot have learned (Antun et al., 2020)."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw, ImageFont

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.backend.threads import in_parallel
from parsrecon.data.measurement import Measurement
from parsrecon.methods.base import Reconstructor
from parsrecon.operators.fourier import fft2c

SIZES = {"text": (7, 10, 14), "spot": (2, 4, 8)}
"""In pixels: the font's size, and the spot's diameter."""
CONTRASTS = (0.05, 0.15, 0.4)
"""As shares of the image's peak."""
_ZOOM, _STRIDE = 56, 8
_OVERSAMPLING = 4


@dataclass(frozen=True)
class Detail:
    kind: str
    size: int
    contrast: float
    recovered: float
    """The share of the inserted contrast that comes back, in the detail's own shape."""
    inserted: np.ndarray
    seen: np.ndarray
    """A close-up of the detail alone, and of the image reconstructed with it."""


def detail_test(method: Reconstructor, measured: Measurement, profile: np.ndarray) -> list[Detail]:
    """Add each detail's k-space to the data. `profile` gives its size and phase in each coil."""
    zero_filled = root_sum_of_squares(measured.acquisition.zero_filled_coils(measured.kspace))[0]
    window, peak = _window(zero_filled), float(zero_filled.max())

    def close_up(added: np.ndarray) -> np.ndarray:
        kspace = measured.kspace + fft2c(added * profile) * measured.sampled
        again = measured.with_kspace(kspace.astype(np.complex64))
        return root_sum_of_squares(method.coil_images(*again))[0][window]

    plain = close_up(np.zeros(zero_filled.shape))
    cases = [(kind, *case) for kind in SIZES for case in itertools.product(SIZES[kind], CONTRASTS)]

    def try_case(at: int) -> Detail:
        (kind, size, contrast), added = cases[at], np.zeros(zero_filled.shape)
        added[window] = contrast * peak * _draw(kind, size, plain.shape)
        inserted, seen = added[window], close_up(added)
        recovered = float(np.vdot(inserted, seen - plain) / np.vdot(inserted, inserted))
        return Detail(kind, size, contrast, recovered, inserted, seen)

    return list(in_parallel(try_case, len(cases)))


def _window(image: np.ndarray) -> tuple[slice, slice]:
    """Where the tissue is bright and even, so that a detail stands out to the eye."""
    height, width = (min(_ZOOM, size) for size in image.shape)
    windows = sliding_window_view(image / image.max(), (height, width))[::_STRIDE, ::_STRIDE]
    # Text lies along the middle of the window.
    middles = windows[:, :, height // 3 : height - height // 3]
    evenness = middles.mean((2, 3)) / (middles.std((2, 3)) + 0.02)
    top, left = (int(at) * _STRIDE for at in np.unravel_index(evenness.argmax(), evenness.shape))
    return slice(top, top + height), slice(left, left + width)


def _draw(kind: str, size: int, shape: tuple[int, ...]) -> np.ndarray:
    canvas = Image.new("L", (shape[1] * _OVERSAMPLING, shape[0] * _OVERSAMPLING))
    x, y, size = canvas.width // 2, canvas.height // 2, size * _OVERSAMPLING
    if kind == "text":
        font = ImageFont.load_default(size)
        ImageDraw.Draw(canvas).text((x, y), "SEEN?", 255, font, "mm", stroke_width=size // 24)
    else:
        ImageDraw.Draw(canvas).ellipse(
            (x - size // 2, y - size // 2, x + size // 2 - 1, y + size // 2 - 1), 255
        )
    return np.asarray(canvas.reduce(_OVERSAMPLING)) / 255
