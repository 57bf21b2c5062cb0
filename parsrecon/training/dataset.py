"""The slices to train on, and their split for validation."""

import functools
import json
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from parsrecon.errors import InputError
from parsrecon.io.discovery import Source
from parsrecon.io.reader import read_scan
from parsrecon.simulation.synthetic import phantom
from parsrecon.training.loading import Loader, Opener
from parsrecon.training.slices import PHANTOM_SHAPE, TrainingSlice

_VALIDATION_SHARE = 0.1
_FEW_SLICES = 10


def training_sets(
    sources: Sequence[Source] | None,
    held_out: Sequence[Source] | None = None,
    open_scan: Opener = lambda source: read_scan(source.files),
    warn: Callable[[str], None] = warnings.warn,
    reading: dict[str, Any] | None = None,
    on_file: Callable[[], None] = lambda: None,
) -> tuple[list[TrainingSlice], list[TrainingSlice], str]:
    """Slices to train and to validate on, and a sentence on the latter. No sources: phantoms.

    `warn` names what is passed over. `reading` has the settings that `open_scan` adds.
    """

    def load(chosen: Sequence[Source]) -> list[TrainingSlice]:
        settings = json.dumps(reading or {}, sort_keys=True)
        return Loader(open_scan, warn, on_file).slices(chosen, settings)

    if held_out is None:
        return split(phantom_slices() if sources is None else load(sources))
    validation, taken = load(held_out), {s.path.resolve() for s in held_out}
    kept = [source for source in sources or () if source.path.resolve() not in taken]
    training = phantom_slices() if sources is None else load(kept)
    return training, validation, f"validating on the {len(validation)} slices given"


def phantom_slices(count: int = 200, seed: int = 0) -> list[TrainingSlice]:
    """Generated images, each a subject of its own."""

    @functools.cache
    def load(index: int) -> np.ndarray:
        return phantom(PHANTOM_SHAPE, np.random.default_rng([seed, index]))

    return [
        TrainingSlice(functools.partial(load, at), str(at), str(at), None, f"phantom {seed} {at}")
        for at in range(count)
    ]


def split(slices: Sequence[TrainingSlice]) -> tuple[list[TrainingSlice], list[TrainingSlice], str]:
    """Training and validation slices, and a sentence that says how they were parted."""
    is_small = len(slices) < _FEW_SLICES or len({item.subject for item in slices}) == 1
    if is_small and all(item.load_undersampled for item in slices):
        # No slice can be spared, but some samples of each can.
        shared = [replace(item, is_validated_on=True) for item in slices]
        return shared, shared, "validating on a tenth of the samples, which training never sees"
    for unit, key in (("subject", lambda s: s.subject), ("file", lambda s: s.file)):
        groups: dict[str, list[TrainingSlice]] = {}
        for item in slices:
            groups.setdefault(key(item), []).append(item)
        if len(groups) > 1:
            held = _held_out({name: len(group) for name, group in groups.items()})
            training = [item for item in slices if key(item) not in held]
            validation = [item for item in slices if key(item) in held]
            return (
                training,
                validation,
                f"validating on {len(held)} of {len(groups)} {unit}s ({len(validation)} slices)",
            )
    if len(slices) == 1:
        raise InputError(
            "one slice cannot serve for both training and validation; add scans or --val"
        )
    # Neighbouring slices look alike, so one on each side of the block is used for neither.
    count = max(1, round(_VALIDATION_SHARE * len(slices)))
    start, gap = (len(slices) - count + 1) * 2 // 3, int(len(slices) >= 8)
    training = [*slices[: start - gap], *slices[start + count + gap :]]
    notice = (
        f"validating on slices {start}:{start + count} of the one file, which flatters the model"
    )
    return training, list(slices[start : start + count]), notice


def _held_out(sizes: dict[str, int]) -> set[str]:
    """Groups with a tenth to a quarter of the slices, drawn by size so that they are typical.

    The draw is fixed, so that runs on one data set compare.
    """
    names, total, held = sorted(sizes), sum(sizes.values()), dict[str, int]()
    shares = [sizes[name] / total for name in names]
    for name in np.random.default_rng(0).choice(names, len(names), False, shares).tolist():
        count = sum(held.values())
        if count < _VALIDATION_SHARE * total and count + sizes[name] <= total / 4:
            held[name] = sizes[name]
    return set(held) or {min(names, key=sizes.__getitem__)}
