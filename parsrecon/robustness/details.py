"""Whether a reconstructor shows a small detail that it cannot have learned (Antun et al., 2020)."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.backend.threads import in_parallel
from parsrecon.data.measurement import Measurement, can_calibrate, measure
from parsrecon.data.scan import Scan
from parsrecon.data.view import View
from parsrecon.methods.base import Reconstructor
from parsrecon.operators.fourier import crop
from parsrecon.robustness.noise import magnitude_with

SIZES = {"text": (7, 10, 14), "spot": (2, 4, 8)}
"""In pixels: the font's size, and the spot's diameter."""
CONTRASTS = (0.1, 0.2, 0.4)
"""As shares of the level that the usual window shows as white."""
CASES = [(kind, *case) for kind in SIZES for case in itertools.product(SIZES[kind], CONTRASTS)]
_ZOOM, _STRIDE = 56, 4
_OVERSAMPLING = 4
_SURROUND = 4
"""The pixels around a spot that it must stand out from."""
_STROKE = 0.16
"""The width of a stroke, over the font's size."""
_FAINTEST = 0.01
"""The smallest difference of grey that an eye makes out, as a share of white."""
_LOST_AND_PLAIN = (0.1, 0.6)
"""Shares at which nothing can be made out, and at which a detail is plain to see."""
SEEN = 0.5
"""From this score on, text can be read and a spot stands out."""


@dataclass(frozen=True)
class Detail:
    kind: str
    size: int
    contrast: float
    recovered: float
    """How clearly it shows, from 0 to 1: see `visibility`."""
    seen: np.ndarray
    """A close-up of the image with the detail in it."""


class DetailTest:
    """Adds each detail's k-space to one slice, at the same place for every method."""

    def __init__(self, scan: Scan, index: int) -> None:
        kspace, self._coils = measure(scan, index, 0)
        coil_images = self._coils.zero_filled_coils(kspace)
        self._shape, truth = scan.image_shape, scan.select(index).truth
        image = truth[0] if truth else crop(root_sum_of_squares(coil_images)[0], self._shape)
        self._view = View.of(np.abs(image), scan.geometry)
        self._place = _even_tissue(self._view.greys(image), self._view)
        self._reference = image[self._place] if truth else None
        if scan.coils > 1 and can_calibrate(scan, index):
            acquisition = measure(scan, index, 1).acquisition
            coil_images = acquisition.expand(acquisition.adjoint(kspace))
        # How each coil sees a detail in the tissue: its size there, and its phase.
        size = np.maximum(root_sum_of_squares(coil_images), np.finfo(np.float32).tiny)
        self._profile = coil_images / size[:, None]

    @property
    def white(self) -> float:
        """What contrasts are shares of."""
        return self._view.white

    def run(self, method: Reconstructor, measured: Measurement) -> list[Detail]:
        def try_case(at: int) -> Detail:
            added = np.zeros(self._profile.shape[2:], np.float32)
            crop(added, self._shape)[self._place] = self._inserted(*CASES[at])
            kspace = self._coils.forward(added * self._profile) * measured.sampled
            image = magnitude_with(method, measured, kspace)
            return self._scored(*CASES[at], crop(image, self._shape)[self._place].copy())

        return list(in_parallel(try_case, len(CASES)))

    def in_reference(self) -> list[Detail]:
        """What a full scan would show, where the anatomy and the noise may hide a detail too."""
        if self._reference is None:
            return []
        return [self._scored(*case, self._reference + self._inserted(*case)) for case in CASES]

    def _inserted(self, kind: str, size: int, contrast: float) -> np.ndarray:
        inserted = np.zeros([part.stop - part.start for part in self._place])
        upright = self._view.turned(inserted)
        upright[:] = contrast * self._view.white * _draw(kind, size, upright.shape)
        return inserted

    def _scored(self, kind: str, size: int, contrast: float, seen: np.ndarray) -> Detail:
        shape = self._inserted(kind, size, 1) / self._view.white
        recovered = visibility(seen / self._view.white, shape, kind, size)
        return Detail(kind, size, contrast, recovered, seen)


def visibility(seen: np.ndarray, shape: np.ndarray, kind: str, size: int) -> float:
    """From the share of what varies around a detail that has the detail's own shape.

    A reader has no second image to subtract, so ghosts, noise and anatomy all count against it.
    Text counts by the edges of its strokes, and is only as strong as in its weaker direction: a
    smear keeps the edges that run along it.
    """
    margin = 0 if kind == "text" else _SURROUND
    box = tuple(
        slice(max(0, along.min() - margin), along.max() + 1 + margin)
        for along in np.nonzero(shape >= shape.max() / 2)
    )
    # The eye averages over about a stroke's width, which leaves a third of a faint edge.
    width, floor = size * _STROKE / 2, _FAINTEST / 3 if kind == "text" else _FAINTEST

    def features(image: np.ndarray) -> np.ndarray:
        parts = [image]
        if kind == "text":
            parts = [width * gaussian_filter(image, width, order) for order in ((0, 1), (1, 0))]
        return np.array([(part[box] - part[box].mean()).ravel() for part in parts])

    found, drawn = features(seen), features(shape)
    strength = max(0, min((found * drawn).sum(1) / ((drawn**2).sum(1) + 1e-30)))
    share = strength**2 * drawn.var() / (found.var() + floor**2)
    return float(np.interp(share, _LOST_AND_PLAIN, (0, 1)))


def _even_tissue(greys: np.ndarray, view: View) -> tuple[slice, slice]:
    """Where the tissue is bright and even, so that a detail stands out to the eye."""
    height, width = (min(_ZOOM, size) for size in greys.shape)
    windows = sliding_window_view(greys, (height, width))[::_STRIDE, ::_STRIDE]
    # Text lies along the middle of the window, as it is shown.
    shown = view.turned(windows)
    middles = shown[:, :, shown.shape[2] // 3 : shown.shape[2] - shown.shape[2] // 3]
    evenness = np.minimum(middles.mean((2, 3)), 0.5) / (middles.std((2, 3)) + 0.02)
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
