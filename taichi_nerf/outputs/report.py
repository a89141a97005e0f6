"""Scoring a run's held-out views, and writing the results into its folder."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from taichi_nerf.capture.record import View
from taichi_nerf.capture.thinning import spread
from taichi_nerf.files import write_json
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.comparisons import Comparisons
from taichi_nerf.outputs.metrics import Scores, evaluate
from taichi_nerf.outputs.pictures import write_figure
from taichi_nerf.training.run_folder import RunFolder

SCORING_SECONDS = 60
PROBE_SIDE = 48


def affordable_views(model: Model, views: Sequence[View]) -> list[View] | None:
    """Fewer or smaller views, if these would take long to score beside the training itself."""
    if model.settings.sampler != "hierarchical":
        return None
    camera = views[0].camera
    model.render(camera.resized(1, 1))  # compiles
    started = time.perf_counter()
    model.render(camera.resized(PROBE_SIDE, PROBE_SIDE))
    each = (time.perf_counter() - started) * math.prod(camera.size) / PROBE_SIDE**2
    affordable = max(SCORING_SECONDS, model.train_seconds / 2) / each
    if affordable >= len(views):
        return None
    if affordable >= 1:
        return spread(views, int(affordable))
    return [views[0].downscaled(math.ceil(affordable**-0.5))]


def score_run(
    run: RunFolder, model: Model, views: Sequence[View], pictures: Comparisons | None = None
) -> Scores:
    """Score the views, and draw the run's pictures."""
    scores = evaluate(model, views, pictures, preview=run.preview)
    if log := run.read_log():
        write_curve(run.curve, log, scores)
    return scores


def write_metrics(
    run: RunFolder, model: Model, scores: Scores, wall_seconds: float, arch: str
) -> None:
    training = {
        "steps": model.steps,
        "train_seconds": round(model.train_seconds, 3),
        "wall_seconds": round(wall_seconds, 3),
        "arch": arch,
    }
    write_json(run.metrics, training | scores.as_json())


def write_curve(path: Path, log: list[list[float]], scores: Scores) -> None:
    _, seconds, psnr, *_ = np.transpose(log)
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="seconds of training", ylabel="PSNR (dB)")
    axes.plot(seconds, psnr, linewidth=1, label="training photos, estimated from the batches")
    axes.plot(seconds[-1], scores.psnr, "o", label=f"held-out views: {scores.psnr:.2f} dB")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    write_figure(path, figure)
