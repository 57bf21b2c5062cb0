"""The encoding block of an ISMRMRD XML header, which fastMRI files carry too."""

from dataclasses import dataclass
from xml.etree import ElementTree

from parsrecon.errors import InputError
from parsrecon.io.faults import decoding


@dataclass(frozen=True)
class Encoding:
    """Triples are (readout, phase, partition)."""

    encoded: tuple[int, ...]
    encoded_mm: tuple[float, ...]
    recon: tuple[int, ...]
    recon_mm: tuple[float, ...]
    limits: dict[int, tuple[int, int, int]]
    """For phase-encoding steps 1 and 2, if given: the lowest, central and highest counters."""

    @property
    def spacing(self) -> tuple[float, float, float]:
        x, y, z = (
            mm / n if mm > 0 < n else 1.0 for mm, n in zip(self.recon_mm, self.recon, strict=True)
        )
        return x, y, z


@decoding()
def parse_encoding(xml: bytes, index: int = 0) -> Encoding:
    # `{*}` matches local names, since some writers use a prefix and some no namespace.
    block = ElementTree.fromstring(xml).findall("{*}encoding")[index]

    def text(path: str, default: str = "0") -> str:
        return block.findtext("/".join("{*}" + part for part in path.split("/")), default).strip()

    if (trajectory := text("trajectory", "cartesian").lower()) != "cartesian":
        raise InputError(f"its trajectory is {trajectory!r}, and only Cartesian data is supported")
    limits = {}
    for step in (1, 2):
        low, middle, high = (
            int(text(f"encodingLimits/kspace_encoding_step_{step}/{name}"))
            for name in ("minimum", "center", "maximum")
        )
        if high > 0:
            limits[step] = (low, middle, high)
    return Encoding(
        tuple(int(text(f"encodedSpace/matrixSize/{axis}")) for axis in "xyz"),
        tuple(float(text(f"encodedSpace/fieldOfView_mm/{axis}")) for axis in "xyz"),
        tuple(int(text(f"reconSpace/matrixSize/{axis}")) for axis in "xyz"),
        tuple(float(text(f"reconSpace/fieldOfView_mm/{axis}")) for axis in "xyz"),
        limits,
    )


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
