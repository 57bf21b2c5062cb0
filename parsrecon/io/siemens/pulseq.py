"""Pulseq's files. The protocol does not describe their sequence, so the readouts must."""

from collections.abc import Iterable

import numpy as np

from parsrecon.errors import InputError
from parsrecon.io.readouts.images import by_image
from parsrecon.io.readouts.table import Encoding, Loader, is_image, unsupported_epi
from parsrecon.io.siemens.protocol import Protocol

_REMEDY = "give the sequence labels (LIN, SLC, ECO), or sort its readouts into an array"
_MOST_INTERLEAVED = 64


def has_running_counter(image: np.ndarray) -> bool:
    """Whether the line counter only counts the readouts, as in a sequence with no labels."""
    return len(image) > 1 and bool((np.diff(image["steps"][:, 0]) % 2**16 == 1).all())


def labelled(table: np.ndarray, load: Loader, ticks: np.ndarray) -> np.ndarray:
    """The table with lines and repetitions that its echoes bear out, or else a refusal.

    `ticks` are the readouts' times, in steps of 2.5 ms.
    """
    table, chosen = table.copy(), is_image(table)
    image = table[chosen]
    if not has_running_counter(image):
        first = next(iter(by_image(image).values()))
        strengths = np.zeros(first["steps"][:, 0].max() + 1)
        np.maximum.at(strengths, first["steps"][:, 0], _traits(load(first))[:, 0])
        _refuse_spokes(strengths[strengths > 0])
        return table
    if np.median(np.diff(ticks[chosen])) == 0:
        raise unsupported_epi()
    traits, samples = _traits(load(image)), int(image["samples"].max())
    _refuse_spokes(traits[:, 0])
    # The readout may be oversampled twofold.
    for lines in (len(image), samples, samples // 2):
        if 0 < lines <= 1.25 * samples and len(image) % lines == 0:
            frames = traits.reshape(-1, lines, 2)
            if all(map(_is_one_kspace, frames)):
                frame, line = np.divmod(np.arange(len(image)), lines)
                table["repetition"][chosen] += frame
                table["steps"][chosen, 0] = line
                return table
    raise InputError(
        f"it is Pulseq's, and its {len(image)} readouts are not the lines of one image after "
        f"another; {_REMEDY}"
    )


def _traits(readouts: Iterable[np.ndarray]) -> np.ndarray:
    """(readout, 2): each one's strength, and how like the one before it is, from 0 to 1."""
    traits, before = [], np.zeros(0)
    for values in readouts:
        values = values.astype(complex).ravel()
        strength = np.linalg.norm(values)
        values /= strength or 1
        traits.append((strength, abs(np.vdot(before, values)) if len(before) == len(values) else 0))
        before = values
    return np.array(traits)


def _refuse_spokes(strengths: np.ndarray) -> None:
    """Of Cartesian lines, only a few pass near the centre of k-space."""
    if not np.isfinite(strengths).all():
        raise InputError("it holds NaN or infinity; copy it again")
    if len(strengths) and np.median(strengths) > strengths.max() / 2:
        raise InputError(
            "it is Pulseq's, and its readouts are all about as strong, so they are radial, "
            "spiral, spectroscopy or noise; if they have a trajectory, give it with --trajectory"
        )


def _is_one_kspace(traits: np.ndarray) -> bool:
    """Whether the strong lines lie together, inside, and no other image's lines come between."""
    count, (strengths, likenesses) = len(traits), traits.T
    strong = np.flatnonzero(strengths > np.sqrt(strengths.max() * np.median(strengths)))
    if (
        not len(strong)
        or np.ptp(strong) > 2 * len(strong)
        or abs(strong.mean() / count - 0.5) > 0.4
    ):
        return False
    # Echoes or slices that take turns make the same jump each time that a new line starts.
    for trait in (np.log(strengths + 1e-9 * strengths.max()), likenesses):
        for period in range(2, min(_MOST_INTERLEAVED, count // 16) + 1):
            jumps = np.diff(trait)[period - 1 :: period]
            if count % period == 0 and abs(jumps.mean()) * np.sqrt(len(jumps)) > 6 * jumps.std():
                return False
    return True


def pulseq_encoding(protocol: Protocol, image: np.ndarray, centres: tuple[int, ...]) -> Encoding:
    """A grid that just holds the readouts. `centres` are 0 unless the sequence defined them."""
    counts = (image["steps"].max(0) + 1).tolist()
    centres = tuple(given or count // 2 for given, count in zip(centres, counts, strict=True))
    lines, partitions = (
        max(2 * (count - at) - 1, 2 * at, count) for at, count in zip(centres, counts, strict=True)
    )
    shape, pixel = (int(image["samples"].max()), lines, partitions), protocol.phase_mm / lines
    view = (pixel * shape[0], protocol.phase_mm, protocol.thickness_mm)
    return Encoding(
        shape,
        view,
        shape,
        view,
        limits={step: (0, centres[step - 1], counts[step - 1] - 1) for step in (1, 2)},
        is_calibration_embedded=protocol.has_integrated_reference,
    )
