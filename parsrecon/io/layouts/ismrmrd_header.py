"""The ISMRMRD XML header, which fastMRI files carry too."""

import math
from xml.etree import ElementTree

from parsrecon.errors import InputError
from parsrecon.io.faults import decoding
from parsrecon.io.readouts.table import (
    Encoding,
    no_trajectory,
    unsupported_epi,
    unsupported_multiband,
)

_TRAJECTORIES = ("cartesian", "radial", "goldenangle", "spiral")
_USER_COUNTERS = tuple(f"user_{number}" for number in range(8))


def _text(element: ElementTree.Element, path: str, default: str = "0") -> str:
    # `{*}` matches local names, since some writers use a prefix and some no namespace.
    found = element.findtext("/".join("{*}" + part for part in path.split("/")), "")
    return found.strip().lower() or default


def parse_encoding(xml: bytes, index: int = 0) -> Encoding:
    """Of k-space that is stored on a grid."""
    encoding = parse_any_encoding(xml, index)
    if encoding.trajectory != "cartesian":
        raise no_trajectory(encoding.trajectory)
    return encoding


@decoding()
def parse_any_encoding(xml: bytes, index: int) -> Encoding:
    """What the encoding asks for and we cannot do is refused."""
    blocks = ElementTree.fromstring(xml).findall("{*}encoding")
    if index >= len(blocks):
        raise InputError(f"its header has no encoding {index}; correct the header")
    block = blocks[index]
    if (trajectory := _text(block, "trajectory", "cartesian")) == "epi":
        raise unsupported_epi()
    if int(_text(block, "parallelImaging/multiband/multiband_factor")) > 1:
        raise unsupported_multiband()

    def limit(counter: str) -> tuple[int, int, int]:
        low, middle, high = (
            int(_text(block, f"encodingLimits/{counter}/{name}"))
            for name in ("minimum", "center", "maximum")
        )
        return low, middle, high

    def sizes(space: str) -> tuple[tuple[int, ...], tuple[float, ...]]:
        spans = (float(_text(block, f"{space}/fieldOfView_mm/{axis}")) for axis in "xyz")
        return (
            tuple(int(_text(block, f"{space}/matrixSize/{axis}")) for axis in "xyz"),
            tuple(mm if 0 < mm < math.inf else 0.0 for mm in spans),
        )

    steps = {step: limit(f"kspace_encoding_step_{step}") for step in (1, 2)}
    mode = _text(block, "parallelImaging/calibrationMode", "")
    return Encoding(
        *sizes("encodedSpace"),
        *sizes("reconSpace"),
        limits={step: counters for step, counters in steps.items() if counters[2] > 0},
        counts={name: limit(name)[2] - limit(name)[0] + 1 for name in ("slice", "repetition")},
        is_calibration_embedded=mode == "embedded",
        interleaves_contrasts=_text(block, "parallelImaging/interleavingDimension") == "contrast",
        trajectory=trajectory if trajectory in _TRAJECTORIES else "other",
    )


@decoding()
def frame_counters(xml: bytes) -> list[str]:
    """The counters that separate images in this file, besides those that always do."""
    root = ElementTree.fromstring(xml)
    names = {
        name
        for name in _USER_COUNTERS
        if int(_text(root, f"encoding/encodingLimits/{name}/maximum"))
        > int(_text(root, f"encoding/encodingLimits/{name}/minimum"))
    }
    diffusion = _text(root, "sequenceParameters/diffusionDimension")
    return sorted(names | {diffusion} & {"average", "segment", *_USER_COUNTERS})


def format_header(grid: tuple[int, ...], image: tuple[int, ...], spacing: tuple[float, ...]) -> str:
    """A header with just what fastMRI's own loader reads."""

    def space(name: str, shape: tuple[int, ...]) -> str:
        x, y, z = spacing[0] * shape[0], spacing[1] * shape[1], spacing[2]
        return (
            f"<{name}><matrixSize><x>{shape[0]}</x><y>{shape[1]}</y><z>1</z></matrixSize>"
            f"<fieldOfView_mm><x>{x:g}</x><y>{y:g}</y><z>{z:g}</z></fieldOfView_mm></{name}>"
        )

    return (
        '<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding>'
        f"{space('encodedSpace', grid)}{space('reconSpace', image)}"
        "<encodingLimits><kspace_encoding_step_1><minimum>0</minimum>"
        f"<maximum>{grid[1] - 1}</maximum><center>{grid[1] // 2}</center>"
        "</kspace_encoding_step_1></encodingLimits><trajectory>cartesian</trajectory>"
        "</encoding></ismrmrdHeader>"
    )
