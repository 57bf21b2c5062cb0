"""Two methods on one slice, each clean and under its own attack: three lines, and one picture."""

from dataclasses import dataclass

from matplotlib.figure import Figure

from parsrecon.data.display import Display
from parsrecon.data.scan import Scan
from parsrecon.reports.figures import OF_WHITE, as_image, map_top, of_white, reference_of, view_of
from parsrecon.reports.sheets import Panel, Strip, sheet
from parsrecon.reports.tables import coverage_lines
from parsrecon.reports.text import bound, number, percent, quality_text, search_label
from parsrecon.robustness.attack import Finding


@dataclass(frozen=True)
class Comparison:
    """What `demo` found. Printing it gives its three lines."""

    scan: Scan
    """As the methods saw it: undersampled, and with any coil maps held fixed."""
    rival: Finding
    ours: Finding

    @property
    def findings(self) -> tuple[Finding, Finding]:
        return self.rival, self.ours

    @property
    def conditions(self) -> list[str]:
        """How to read the numbers, and what each bound covers."""
        return [
            "Gain is the change of the image over the change of the data. Each method was attacked "
            f"for {self.ours.gradient_steps} steps"
            + ", with the coil maps held fixed" * (self.scan.coils > 1)
            + "; a longer search may find a worse error.",
            *coverage_lines(self.findings),
        ]

    @property
    def lines(self) -> list[str]:
        """For the reference, the rival and ours."""
        scan, (rows, columns) = self.scan, self.ours.clean.shape
        coils = f"{scan.coils} coils" if scan.coils > 1 else "one coil"
        reference = "none, so no PSNR; " if self.ours.psnr_clean is None else ""
        reference += f"slice {self.ours.slice}, {rows}x{columns}, {coils}"
        reference += ", simulated k-space" * scan.simulated
        named = [("reference", f"{reference}; the methods get it {_sampling_text(scan)}")]
        named += [(found.method, _harm_text(found) + _gain_text(found)) for found in self.findings]
        width = max(len(name) for name, _ in named)
        return [f"{name:{width}}  {text}" for name, text in named]

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def figure(self, display: Display | None = None) -> Figure:
        """A row for each method. The two share one window and one colour scale."""
        view = view_of(self.scan, self.ours, display)
        changes = [of_white(found.attacked - found.clean, view) for found in self.findings]
        names = self.rival.method, f"{self.ours.method} (ours)"
        strips = [
            Strip(
                [
                    first,
                    Panel(found.clean, f"clean{quality_text(found.psnr_clean, found.ssim_clean)}"),
                    Panel(
                        found.attacked,
                        f"with its worst {percent(found.budget)} error"
                        + quality_text(found.psnr_attacked, found.ssim_attacked),
                    ),
                    Panel(change, "what the error changed", is_map=True),
                ],
                f"{name}: {_gain_text(found)}",
                map_top(changes),
                OF_WHITE,
                indent=1,
            )
            for first, name, found, change in zip(
                self._first_column(), names, self.findings, changes, strict=True
            )
        ]
        return sheet(strips, view, side=2.2, caption=" ".join(self.conditions))

    def _first_column(self) -> list[Panel]:
        scan, ours = self.scan, self.ours
        zero_filled = Panel(
            as_image(ours, ours.measured.kspace[0]), f"zero-filled\n{_sampling_text(scan)}"
        )
        if (reference := reference_of(scan, ours.slice)) is None:
            return [zero_filled, Panel(None)]
        origin = "its k-space is simulated" if scan.simulated else "fully sampled"
        return [Panel(reference, f"reference\n{origin}", is_labelled=True), zero_filled]


def _sampling_text(scan: Scan) -> str:
    if scan.is_cartesian:
        return f"undersampled {scan.acceleration:.2g}×"
    return f"as {scan.kspace.shape[2]} readouts"


def _harm_text(found: Finding) -> str:
    error = f"with its worst {percent(found.budget)} error"
    if found.psnr_clean is None:
        return f"{error}: "
    clean, attacked = (number(psnr, ".1f") for psnr in (found.psnr_clean, found.psnr_attacked))
    return f"{clean} dB clean, {attacked} dB {error}; "


def _gain_text(found: Finding) -> str:
    limit = found.scan_gain_bound
    proved = "no proved bound" if limit is None else f"proved bound {bound(limit)}"
    return f"gain found {found.magnitude_gain:.2f}{search_label(vars(found))}, {proved}"
