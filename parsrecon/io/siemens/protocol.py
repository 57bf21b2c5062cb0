"""The few settings that are taken from a measurement's protocol. It also names the patient."""

import math
import re
from dataclasses import dataclass

import numpy as np
from twixtools.twixprot import parse_xprot

from parsrecon.errors import InputError
from parsrecon.io.faults import damaged, decoding
from parsrecon.io.readouts.table import (
    Encoding,
    unsupported_epi,
    unsupported_multiband,
    unsupported_ramps,
)

_TRAJECTORIES = {1: "cartesian", 2: "radial", 4: "spiral", 8: "BLADE"}
_EPI, _SPECTROSCOPY = 0x04, (0x10, 0x20)
_THREE_DIMENSIONAL = 4
_INTEGRATED_REFERENCE, _SEPARATE_REFERENCE = 2, 4
_SLICE = "sSliceArray.asSlice[0]"
# Every pattern is bounded, so that a search of damaged text takes linear time.
_SETTING = re.compile(r"^([\w.\[\]]{1,160})[ \t]{0,80}=[ \t]{0,9}(.{0,300})", re.MULTILINE)
_COIL_ELEMENT = re.compile(r"(sCoilSelectMeas\.aRxCoilSelectData|asCoilSelectMeas)\[0\]\.asList")
_NUMBER = r"\{\s{0,9}([-+.\de]{0,40})\s{0,9}\}\s{0,40}"
_COIL_SCALES = re.compile(r'\{\s{0,40}\{ "[^"]{1,40}"\s{0,9}\}\s{0,40}' + 3 * _NUMBER + r"\}")


@dataclass(frozen=True)
class Protocol:
    text: str
    settings: dict[str, str]
    """What the operator chose. A setting of 0 is left out."""

    @classmethod
    def parse(cls, text: str) -> Protocol:
        start = text.find("MeasYaps\0")
        stop = text.find("### ASCCONV END", start)
        if min(start, stop) < 0:
            raise damaged("it has no protocol")
        return cls(text, dict(_SETTING.findall(text, start, stop)))

    def number(self, name: str) -> float:
        value = self.settings.get(name, "0").split("#")[0].strip()
        try:
            number = int(value, 16) if value.startswith("0x") else float(value)
        except ValueError:
            number = math.nan
        if not 0 <= number < 1e6:
            raise damaged(f"its protocol's {name} makes no sense")
        return number

    def derived(self, name: str) -> float:
        """A value that the scanner worked out from the settings, or its first. 0 if it has none."""
        found = re.search(rf'<Param(Long|Double)\."{name}">[^}}]{{0,400}}', self.text)
        with decoding():
            value = parse_xprot(found[0]).get(name) if found else None
        value = value[0] if isinstance(value, list) and value else value
        return value if isinstance(value, int | float) and 0 <= value < 1e6 else 0

    @property
    def _sequence(self) -> str:
        return self.settings.get("tSequenceFileName", "").lower()

    @property
    def is_pulseq(self) -> bool:
        return "pulseq" in self._sequence

    @property
    def is_3d(self) -> bool:
        return self.number("sKSpace.ucDimension") == _THREE_DIMENSIONAL

    @property
    def trajectory(self) -> str:
        return _TRAJECTORIES.get(int(self.number("sKSpace.ucTrajectory")) or 1, "other")

    @property
    def has_integrated_reference(self) -> bool:
        mode = self.number("sPat.ucRefScanMode")
        # A Pulseq sequence may label reference lines whatever the operator chose.
        return mode != _SEPARATE_REFERENCE if self.is_pulseq else mode == _INTEGRATED_REFERENCE

    @property
    def phase_mm(self) -> float:
        return self.number(f"{_SLICE}.dPhaseFOV")

    @property
    def thickness_mm(self) -> float:
        return self.number(f"{_SLICE}.dThickness")

    @property
    def coil_elements(self) -> list[tuple[str, ...]]:
        """Each element in use and its channel, to tell if two measurements have the same coils."""
        stems = {
            name.partition("].s")[0] + "]."
            for name in self.settings
            if name.endswith(".tElement") and _COIL_ELEMENT.match(name)
        }
        parts = ("sCoilElementID.tCoilID", "sCoilElementID.tElement", "lADCChannelConnected")
        return sorted(tuple(self.settings.get(stem + part, "") for part in parts) for stem in stems)

    def gain_corrections(self, coils: int) -> np.ndarray:
        """Each coil's factor for readouts that were received at another gain."""
        for start in re.finditer('"dRawDataCorrectionFactorIm"', self.text):
            listed = _COIL_SCALES.findall(self.text, start.end(), start.end() + 400 * (coils + 4))
            with decoding():
                factors = [complex(float(re or 0), float(im or 0)) for _, re, im in listed[:coils]]
            if len(factors) == coils and all(factors):
                return np.array(factors, np.complex64)
        raise InputError(
            "its receivers' gain changes between readouts, and its protocol lacks the correction"
        )

    def refuse_unsupported(self) -> None:
        kind = self.number("ucSequenceType")
        if kind in _SPECTROSCOPY or self.number("sSpecPara.lVectorSize"):
            raise InputError("it is spectroscopy, and only imaging is supported")
        if kind == _EPI or re.search(r"ep[23]d|ep_seg|resolve", self._sequence):
            raise unsupported_epi()
        if self.number("sSliceAcceleration.lMultiBandFactor") > 1:
            raise unsupported_multiband()
        if self.derived("alRegridMode") > 1:
            raise unsupported_ramps()

    def encoding(self, reach: int, centres: tuple[int, ...], counts: tuple[int, ...]) -> Encoding:
        """From what the readouts show too: their furthest sample from the echo, and for lines and
        partitions, the central counter and one more than the highest."""
        base = int(self.number("sKSpace.lBaseResolution"))
        readout_mm, phase_mm = self.number(f"{_SLICE}.dReadoutFOV"), self.phase_mm
        if not (base and readout_mm and phase_mm):
            raise damaged("its protocol has no matrix or field of view")
        # Some tools remove the oversampling and leave the protocol as it was.
        oversampling = (self.derived("flReadoutOSFactor") or 2) if 2 * reach > base else 1
        lines = int(self.number("sKSpace.lPhaseEncodingLines"))
        partitions, slices = (
            int(self.number(f"sKSpace.{name}")) if self.is_3d else 1
            for name in ("lPartitions", "lImagesPerSlab")
        )
        phase_extra, slice_extra = (
            self.derived(f"fl{axis}OS") or self.number(f"sKSpace.d{axis}OversamplingForDialog")
            for axis in ("Phase", "Slice")
        )
        planned = (self.derived(f"iNoOfFourier{name}") for name in ("Lines", "Partitions"))
        limits = {
            step: (0, centre, max(int(plan), count) - 1)
            for step, (centre, plan, count) in enumerate(
                zip(centres, planned, counts, strict=True), 1
            )
        }
        depth_mm = self.thickness_mm
        return Encoding(
            encoded=(
                max(round(base * oversampling), 2 * reach),
                max(lines, counts[0]),
                max(partitions, counts[1]),
            ),
            encoded_mm=(
                readout_mm * oversampling,
                phase_mm * (1 + phase_extra),
                depth_mm * (1 + slice_extra * self.is_3d),
            ),
            recon=(base, round(base * phase_mm / readout_mm), slices),
            recon_mm=(readout_mm, phase_mm, depth_mm),
            limits=limits,
            counts={
                "slice": int(self.number("sSliceArray.lSize")),
                "repetition": int(self.number("lRepetitions")) + 1,
            },
            is_calibration_embedded=self.has_integrated_reference,
            trajectory=self.trajectory,
        )
