"""Scoring a run's held-out views, and writing the results into its folder."""

from collections.abc import Sequence

from tqdm import tqdm

from taichi_nerf.capture.record import View
from taichi_nerf.files import write_json
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.metrics import Scores, score_view
from taichi_nerf.outputs.pictures import write_curve, write_preview
from taichi_nerf.training.run_folder import RunFolder


def score_run(run: RunFolder, model: Model, views: Sequence[View]) -> Scores:
    """Score the views with a progress bar, and draw the run's pictures."""
    bar = tqdm(views, desc="Scoring", unit="view", leave=False, disable=None)
    scores = Scores(tuple(score_view(model, view) for view in bar))
    write_preview(run.preview, model, views[0])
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
