"""Which readouts make up each image, and what is missing from a scan that was stopped."""

from dataclasses import dataclass

import numpy as np

from parsrecon.data.limits import MAX_SLICES
from parsrecon.errors import InputError
from parsrecon.io.orientation import slice_order
from parsrecon.io.readouts.grid import AXIS_NAMES
from parsrecon.io.readouts.table import Encoding

_IMAGE_COUNTERS = ("repetition", "contrast", "phase", "slice")
SAME_PLACE_MM = 0.5

Key = tuple[int, ...]
"""An image's repetition, contrast, phase and slice."""


@dataclass(frozen=True)
class Images:
    """Frame after frame, each with the same slices in order of position."""

    readouts: dict[Key, np.ndarray]
    frames: int
    notes: list[str]


def by_image(readouts: np.ndarray) -> dict[Key, np.ndarray]:
    """In the order of the keys. Each image's readouts keep their own order."""
    if not len(readouts):
        return {}
    keys = np.stack([readouts[name] for name in _IMAGE_COUNTERS])
    order = np.lexsort(keys[::-1])
    firsts = np.r_[0, np.flatnonzero(np.diff(keys[:, order]).any(0)) + 1]
    if len(firsts) > MAX_SLICES:
        raise InputError(f"it has {len(firsts)} images, and up to {MAX_SLICES} are allowed")
    groups = np.split(readouts[order], firsts[1:])
    return dict(zip(map(tuple, keys[:, order[firsts]].T.tolist()), groups, strict=True))


def gather_images(readouts: np.ndarray, encoding: Encoding) -> Images:
    found = by_image(readouts)
    frames, slices, notes = _complete_part(found)
    leaders = np.array([found[*frames[0], number][0] for number in slices])
    order = slice_order(leaders["position"], leaders["directions"])
    kept = {(*frame, slices[at]): found[*frame, slices[at]] for frame in frames for at in order}
    for name, planned in encoding.counts.items():
        if (count := len(np.unique(readouts[name]))) < planned:
            notes.append(f"its header lists {planned} {name}s, and it has readouts of {count}")
    notes += _cut_short(list(kept.values()), encoding) + _repeated(list(kept.values()))
    if any(np.ptp(image["is_reversed"].view(np.int8)) for image in kept.values()):
        notes.append("its images mix forward and reversed readouts, with no correction of phase")
    return Images(kept, len(frames), notes)


def _complete_part(found: dict[Key, np.ndarray]) -> tuple[list[Key], list[int], list[str]]:
    """Frames and slices that all have each other: whole frames or, if more, whole slices."""
    slices_of: dict[Key, set[int]] = {}
    for *frame, number in found:
        slices_of.setdefault(tuple(frame), set()).add(number)
    frames, slices = list(slices_of), sorted(set.union(*slices_of.values()))
    if len(found) == len(frames) * len(slices):
        return frames, slices, []
    lack = (
        f"{len(frames) * len(slices) - len(found)} of the images of its {len(frames)} frames and "
        f"{len(slices)} slices are missing"
    )
    whole_frames = [frame for frame in frames if len(slices_of[frame]) == len(slices)]
    whole_slices = sorted(set.intersection(*slices_of.values()))
    if not (whole_frames or whole_slices):
        raise InputError(f"{lack}, and no frame or slice is complete; convert it again")
    if len(whole_frames) * len(slices) >= len(frames) * len(whole_slices):
        return (
            whole_frames,
            slices,
            [f"{lack}; only complete frames are read ({len(whole_frames)})"],
        )
    return frames, whole_slices, [f"{lack}; only complete slices are read ({len(whole_slices)})"]


def _cut_short(images: list[np.ndarray], encoding: Encoding) -> list[str]:
    for step, (low, _, high) in encoding.limits.items():
        if step == 2 and not any(np.ptp(image["steps"][:, 1]) for image in images):
            continue
        short = []
        for at, image in enumerate(images):
            counters = np.unique(image["steps"][:, step - 1])
            # Undersampling leaves gaps at the ends too, but none much wider than those inside.
            if max(counters[0] - low, high - counters[-1]) > 2 * np.diff(counters).max(initial=1):
                short.append((at, counters[0], counters[-1]))
        if short:
            at, first, last = short[0]
            return [
                f"{AXIS_NAMES[step]}s are missing from {len(short)} of its {len(images)} images: "
                f"image {at} has only {first} to {last} of the header's {low} to {high}"
            ]
    return []


def _repeated(images: list[np.ndarray]) -> list[str]:
    """Readouts with the same counters are averaged, unless they are plainly of other slices."""
    count = 0
    for image in images:
        keys = np.vstack([image["steps"].T, image["average"]])
        order = np.lexsort(keys)
        is_repeat = ~np.diff(keys[:, order]).any(0)
        count += int(is_repeat.sum())
        if (np.abs(np.diff(image["position"][order], axis=0)[is_repeat]) > SAME_PLACE_MM).any():
            raise InputError(
                "readouts at different positions have the same counters; number their slices"
            )
    return [f"{count} readouts repeat another's counters, and are averaged with it"] * bool(count)
