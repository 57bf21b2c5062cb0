"""PSNR, SSIM and NMSE as fastMRI defines them: per volume, against the reference's peak."""

import math
from dataclasses import dataclass

import numpy as np

from parsrecon.backend.arrays import Array
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.data.view import FOR_VIEWING
from parsrecon.errors import InputError
from parsrecon.operators.fourier import crop

_WINDOW = 7


@dataclass(frozen=True)
class Scores:
    psnr: float
    ssim: float
    nmse: float


class Scorer:
    """Scores a volume one slice at a time."""

    def __init__(self, reference: Stack) -> None:
        self._reference = reference
        self._peak = max(float(np.abs(image).max()) for image in reference)
        self._sums: dict[int, tuple[float, float, float]] = {}

    def add(self, index: int, image: np.ndarray, truth: np.ndarray | None = None) -> None:
        """Count one slice. `truth` stands in for its reference. Safe from any thread."""
        truth = self._reference[index] if truth is None else truth
        if image.shape != truth.shape:
            raise InputError(f"the image is {image.shape}, but its reference is {truth.shape}")
        truth, image = (part / np.float64(self._peak or 1) for part in (truth, image))
        self._sums[index] = (
            float(np.mean(np.abs(truth - image) ** 2)),
            float(np.mean(np.abs(truth) ** 2)),
            _ssim(*(np.abs(part) if np.iscomplexobj(part) else part for part in (truth, image))),
        )

    def scores(self) -> Scores:
        error, energy, ssim = np.mean([self._sums[at] for at in sorted(self._sums)], 0).tolist()
        if not self._peak:
            return Scores(math.nan, math.nan, math.nan)
        return Scores(-10 * math.log10(error) if error else math.inf, ssim, error / energy)


def score(images: Stack | np.ndarray, reference: Stack | np.ndarray) -> Scores:
    """Score (slice, row, column) images against a reference of the same shape.

    >>> round(score(np.full((1, 8, 8), 9.0), np.full((1, 8, 8), 10.0)).psnr)
    20
    """
    if len(images) != len(reference):
        raise InputError(f"{len(images)} slices cannot be scored against {len(reference)}")
    scorer = Scorer(Stack.of(reference))
    for index, image in enumerate(images):
        scorer.add(index, image)
    return scorer.scores()


def score_scans(scan: Scan, reference: Scan, fit_scale: bool = False) -> Scores:
    """Score one scan's images against another's. Larger images are cropped to the reference.

    `fit_scale` first multiplies the images by the one number that fits them best.
    """
    if FOR_VIEWING in (scan.layout, reference.layout):
        raise InputError(
            f"{'it' if scan.layout == FOR_VIEWING else 'the reference'} is a picture for viewing, "
            "which was clipped, turned or stretched; write the image as .nii.gz or .h5 to score it"
        )
    truth, whole = reference.truth, scan.truth
    if truth is None:
        raise InputError("the reference is undersampled, and holds no true image")
    if whole is None or scan.is_undersampled:
        raise InputError("it is undersampled k-space; reconstruct it first")
    shape = truth.shape[1:]
    if len(whole) != len(truth) or any(np.less(whole.shape[1:], shape)):
        raise InputError(
            f"its shape is {whole.shape}, and the reference's is {truth.shape}; "
            "check --slices and --axes"
        )
    images = whole.map(lambda image: crop(image, shape).astype(np.float64), shape)
    if fit_scale:
        sums = np.sum(
            [(np.vdot(a, b), np.vdot(a, a)) for a, b in zip(images, truth, strict=True)], 0
        )
        images = images.map(lambda image: image * sums[0] / (sums[1] or 1))
    return score(images, truth)


def _ssim(truth: np.ndarray, image: np.ndarray) -> float:
    if min(truth.shape) < _WINDOW:
        return math.nan
    luminance, structure = ssim_terms(truth, image)
    # An image and its negation would agree, as both terms are then near -1.
    is_negated = (luminance < -0.5) & (structure < 0)
    return float(np.mean(np.where(is_negated, -1, 1) * luminance * structure))


def ssim_terms(truth: Array, image: Array) -> tuple[Array, Array]:
    """The two maps whose product is SSIM, in the last two axes, on NumPy or TensorFlow.

    They are for a data range of 1, and a 7 × 7 uniform window with the sample covariance.
    """
    x, y, squares, product = map(
        _window_mean, (truth, image, truth * truth + image * image, truth * image)
    )
    unbiased, means = _WINDOW**2 / (_WINDOW**2 - 1), x * x + y * y
    luminance = (2 * x * y + 0.01**2) / (means + 0.01**2)
    structure = (2 * unbiased * (product - x * y) + 0.03**2) / (
        unbiased * (squares - means) + 0.03**2
    )
    return luminance, structure


def _window_mean(image: Array) -> Array:
    rows, columns = (size - _WINDOW + 1 for size in image.shape[-2:])
    tall: Array = sum(image[..., at : at + rows, :] for at in range(_WINDOW))
    return sum(tall[..., at : at + columns] for at in range(_WINDOW)) / _WINDOW**2
