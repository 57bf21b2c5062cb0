"""How a training run went, beside the methods that need no training."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from parsrecon.io.provenance import encode_record
from parsrecon.reports.figures import save_figure
from parsrecon.training.loop import TrainResult


def _measure(result: TrainResult) -> str:
    return "PSNR on held-out samples" if result.is_self_supervised else "Validation PSNR"


def _rivals(result: TrainResult) -> dict[str, float]:
    return {"the bundled model": result.bundled_psnr, "wavelet": result.wavelet_psnr}


def outcome_lines(result: TrainResult) -> list[str]:
    scores = {"before training": result.start_psnr, "after training": result.val_psnr}
    lines = [f"{_measure(result)}:"]
    lines += [f"  {name:19}{psnr:6.2f} dB" for name, psnr in (scores | _rivals(result)).items()]
    if not result.has_helped:
        return [*lines, "Training did not help: the saved model is no better than at the start."]
    lines.append(f"Training gained {result.val_psnr - result.start_psnr:.2f} dB.")
    if result.val_psnr < result.bundled_psnr and result.model.training["starting_point"] != "model":
        lines.append("The bundled model still scores higher; --init parseval would start from it.")
    return lines


def save_learning_curve(result: TrainResult, path: Path) -> None:
    figure = Figure((9, 3.6), layout="constrained")
    score, loss = figure.subplots(1, 2, sharex=True)
    scores = {0.0: result.start_psnr} | {row["step"]: row["val_psnr"] for row in result.history}
    score.plot(list(scores), list(scores.values()), "o-", label="this run")
    best = max(result.history, key=lambda row: row["val_psnr"])
    score.plot(best["step"], best["val_psnr"], "*", color="C3", markersize=14, label="saved")
    for at, (label, psnr) in enumerate(_rivals(result).items(), 1):
        score.axhline(psnr, color=f"C{at}", linestyle="--", label=label)
    score.set(xlabel="Step", ylabel=f"{_measure(result)} (dB)")
    score.legend(frameon=False)
    losses = [math.nan if row["loss"] is None else row["loss"] for row in result.history]
    loss.plot([row["step"] for row in result.history], losses, "o-")
    loss.set(xlabel="Step", ylabel="Training loss (running mean)")
    save_figure(figure, path, encode_record("learning curve"))
