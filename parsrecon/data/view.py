"""How a scan's images are shown: the window, the orientation and the aspect of every picture."""

from dataclasses import dataclass, replace

import numpy as np

from parsrecon.data.display import Display
from parsrecon.data.geometry import Geometry

FOR_VIEWING = "picture for viewing"
"""The layout of a PNG that no longer holds its image: it was clipped, turned or stretched."""
# A wrong header must not ask for a huge picture.
_MOST_STRETCH = 16
_LETTERS = ("RL", "AP", "HF")
"""Where each of NIfTI's axes points, and the opposite."""


@dataclass(frozen=True)
class View:
    """Pictures that are compared share one."""

    black: float = 0.0
    white: float = 1.0
    is_transposed: bool = False
    steps: tuple[int, int] = (1, 1)
    """After any transposition, -1 reverses the rows or the columns."""
    aspect: float = 1.0
    """A shown pixel's height over its width."""
    edges: str = ""
    """The patient's directions at the top, right, bottom and left, if they are known."""

    @classmethod
    def of(
        cls, images: np.ndarray, geometry: Geometry | None = None, display: Display | None = None
    ) -> View:
        """For magnitude images whose last axes are rows and columns."""
        geometry, display = geometry or Geometry(), display or Display()
        black, white = display.levels(float(images.max()) or 1) or (0, tissue_white(images))
        rows, columns = geometry.spacing[:2]
        aspect = rows / columns if 0 < rows < np.inf and 0 < columns < np.inf else 1
        view = cls(black, white, aspect=float(np.clip(aspect, 1 / _MOST_STRETCH, _MOST_STRETCH)))
        if display.rotate == "stored":
            return view
        view = view._radiological(geometry)
        for _ in range(int(display.rotate) // 90):
            view = view._clockwise()
        return view

    def _radiological(self, geometry: Geometry) -> View:
        """At the top is the head, or else the face. On the left is the right side, or the face."""
        if not (form := geometry.sform or geometry.qform):
            return self
        axes = np.array(form)[:3, [geometry.volume_axes.index(at) for at in (0, 1)]]
        normal = np.abs(np.cross(*axes.T))
        if not (np.isfinite(axes).all() and normal.any()):
            return self
        across, down = (axis for axis in range(3) if axis != normal.argmax())
        plane = axes[[down, across]] / np.linalg.norm(axes, axis=0)
        swap = bool(abs(plane[0, 1] * plane[1, 0]) > abs(plane[0, 0] * plane[1, 1]))
        first, second = (-1 if part > 0 else 1 for part in np.diag(plane[:, :: -1 if swap else 1]))
        (top, bottom), (left, right) = (tuple(_LETTERS[axis]) for axis in (down, across))
        return replace(
            self,
            is_transposed=swap,
            steps=(first, second),
            aspect=1 / self.aspect if swap else self.aspect,
            edges=top + right + bottom + left,
        )

    def _clockwise(self) -> View:
        return replace(
            self,
            is_transposed=not self.is_transposed,
            steps=(self.steps[1], -self.steps[0]),
            aspect=1 / self.aspect,
            edges=self.edges[-1:] + self.edges[:-1],
        )

    def turned(self, images: np.ndarray) -> np.ndarray:
        """The same memory, with its last two axes as they are shown."""
        images = images.swapaxes(-1, -2) if self.is_transposed else images
        return images[..., :: self.steps[0], :: self.steps[1]]

    def greys(self, images: np.ndarray) -> np.ndarray:
        """From 0 for black to 1 for white."""
        return np.clip((images - self.black) / (self.white - self.black), 0, 1)


def tissue_white(images: np.ndarray) -> float:
    """A white that leaves typical tissue mid-grey, however bright the fat by a coil is."""
    # Neighbours differ by the noise, and five times their typical difference clears the air.
    noise = np.median(np.abs(np.diff(images))) if images.shape[-1] > 1 else 0
    tissue = images[images > max(images.mean(dtype=float) / 2, 5 * noise)]
    if not tissue.size:
        return float(images.max()) or 1.0
    median, brightest = np.percentile(tissue, [50, 99.5])
    return float(min(brightest, 2.5 * median))
