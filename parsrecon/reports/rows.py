"""Results as plain values. JSON, tables, verdicts and a resumed run all work from these."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parsrecon.robustness.attack import Finding
    from parsrecon.robustness.audit import Attacks, Audit, AuditedScan, LocalGains

Row = dict[str, Any]

_FINDING_KEYS = (
    "method",
    "slice",
    "budget",
    "gain",
    "magnitude_gain",
    "noise_gain",
    "magnitude_noise_gain",
    "gain_bound",
    "scan_gain_bound",
    "bound_assumes",
    "gradient_steps",
    "approximate_gradient",
    "is_black_box",
    "queries",
    "psnr_clean",
    "psnr_attacked",
    "ssim_clean",
    "ssim_attacked",
    "perturbation_norm",
    "transferred_from",
)
_SCORES = ("psnr_clean", "psnr_attacked", "ssim_clean", "ssim_attacked")
_CURVE_KEYS = (
    "magnitude_gain",
    "magnitude_noise_gain",
    "scan_gain_bound",
    "psnr_attacked",
    "ssim_attacked",
)


def finding_row(found: Finding | Row) -> Row:
    """A row, such as an earlier run's, stays as it is."""
    if isinstance(found, dict):
        return found
    measured = found.measured
    is_self_calibrated = bool(measured.is_self_calibrated or measured.acquisition.compressed_from)
    row = {key: getattr(found, key) for key in _FINDING_KEYS}
    return row | {"is_self_calibrated": is_self_calibrated}


def relabelled(row: Row, method: str | None, transferred_from: str | None = None) -> Row:
    """A method's label may be a path, so a row is stored without it, and gets it back later."""
    row = row | {"method": method, "transferred_from": transferred_from}
    if "attacks" in row:
        row["attacks"] = [relabelled(attack, method) for attack in row["attacks"]]
    return row


def local_row(local: LocalGains) -> Row:
    return {
        "jacobian_singular_values": local.spectrum and local.spectrum.singular_values,
        "noise_amplification": local.typical_noise,
        "noise_amplification_p99": local.worst_noise,
    }


def _attacks_row(attacks: Attacks) -> Row:
    return finding_row(attacks.strongest) | {key: attacks.mean(key) for key in _SCORES}


def audit_row(audit: Audit, audited: AuditedScan) -> Row:
    from parsrecon.robustness.sampling import ACCELERATIONS

    headline, sampling = _attacks_row(audit.headline), audit.sampling
    in_reference = [detail.recovered for detail in audited.detail_test.in_reference()]
    return {
        "method": headline["method"],
        "psnr": headline["psnr_clean"],
        "ssim": headline["ssim_clean"],
        **headline,
        "worst_magnitude_gain": audit.worst.magnitude_gain,
        "local_change": audit.headline.largest_change / audited.detail_test.white,
        "objective": audited.objectives[0].kind,
        "region": audited.objectives[0].region,
        "slices": list(audited.slices),
        "pictured_slice": audit.slice,
        "acceleration": audited.scan.acceleration,
        "simulated": audited.scan.simulated,
        "detail_recovered": audit.detail_recovered,
        **local_row(audit.local),
        "g_factor": audit.g_factor,
        "at_budget": {
            f"{attacks.budget:g}": {key: _attacks_row(attacks)[key] for key in _CURVE_KEYS}
            for attacks in audit.by_budget
        },
        "attacks": [
            finding_row(found) | {"objective": objective}
            for objective, findings in audit.searches.items()
            for found in findings
        ],
        "details": [
            {key: getattr(detail, key) for key in ("kind", "size", "contrast", "recovered")}
            | {"in_reference": in_reference[at] if in_reference else None}
            for at, detail in enumerate(audit.details)
        ],
        "sampling": sampling
        and {"accelerations": ACCELERATIONS, **asdict(sampling), "falls": sampling.falls},
    }
