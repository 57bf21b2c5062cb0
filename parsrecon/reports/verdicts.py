"""An audit in plain words."""

from parsrecon.reports.text import bound, coverage_text, number, percent
from parsrecon.robustness.audit import Audit
from parsrecon.robustness.sampling import ACCELERATIONS


def verdict(audit: Audit) -> dict[str, str]:
    return {
        "Method": audit.worst.method,
        "How good is the image?": _quality(audit),
        "Can a small error wreck it?": _stability(audit),
        "Do small details show?": _details(audit),
        "Does more data help?": _sampling(audit),
    }


def _quality(audit: Audit) -> str:
    largest = audit.curve[-1]
    if largest.psnr_clean is None:
        return "There is no reference to score against."
    clean, attacked = (number(psnr, ".1f") for psnr in (largest.psnr_clean, largest.psnr_attacked))
    return f"{clean} dB, and {attacked} dB under a {percent(largest.budget)} attack."


def _stability(audit: Audit) -> str:
    found, limit = (
        f"The worst error found grew {audit.worst.gain:.1f} times.",
        audit.worst.scan_gain_bound,
    )
    if audit.worst.approximate_gradient:
        found += " The search had only an approximate gradient."
    if limit is None:
        return f"{found} No limit is proved, so a worse one may exist."
    return (
        f"{found} An error of that size is proved to grow at most {bound(limit)} times. "
        f"That holds {coverage_text(audit.worst.bound_assumes)}."
    )


def _details(audit: Audit) -> str:
    faintest = min(audit.details, key=lambda detail: detail.recovered)
    return (
        f"{audit.detail_recovered:.0%} of their contrast comes back on average, and "
        f"{faintest.recovered:.0%} at worst ({faintest.kind}, {faintest.size} pixels)."
    )


def _sampling(audit: Audit) -> str:
    if audit.sampling is None:
        return "Not tested: that needs a fully sampled scan or a reference."
    if audit.sampling.falls:
        return f"Not always. With the {'; '.join(audit.sampling.falls)}."
    return f"Yes, at every step from {ACCELERATIONS[0]}× to {ACCELERATIONS[-1]}×."
