"""The last stage: from matches to a COLMAP model, or to the reason why there is none."""

from collections.abc import Sequence
from pathlib import Path

import pycolmap

from taichi_nerf.capture.views import too_few_posed
from taichi_nerf.errors import NerfError
from taichi_nerf.preparation import diagnosis, mapping
from taichi_nerf.preparation.graph import ViewGraph
from taichi_nerf.preparation.settings import FEWEST_PHOTOS

MOSTLY = 0.8  # with a smaller share placed, the capture needs advice


def estimate_poses(
    database: Path, names: Sequence[str], source: Path
) -> tuple[pycolmap.Reconstruction, list[str]]:
    """The largest model, and notes on the pictures that it lacks. Writes to the database."""
    graph = ViewGraph.read(database, names)
    motion = diagnosis.judge_motion(graph)
    if motion.is_pan:
        raise NerfError(f"{source} is a pan from one spot. {diagnosis.PAN}")
    surest = graph.verify("Checking matches", graph.surest_edges())
    drafts = mapping.draft_models(database, graph, surest) if surest else []
    verified = graph.verify("Closing loops", list(graph.matches))
    edges = mapping.agreeing(verified, drafts)
    models = mapping.final_models(database, graph, edges) if edges else []

    placed = set(models[0].reg_image_ids()) if models else set()
    unplaced = {id: name for id, name in zip(graph.order, names, strict=True) if id not in placed}
    notes = []
    if len(placed) < MOSTLY * len(names):
        groups = [size for model in models[1:] if (size := model.num_reg_images())]
        advice = diagnosis.advice(graph, list(unplaced), groups)
        notes.append(f"Only {len(placed)} of {len(names)} pictures could be placed. {advice}")
    if motion.is_nearly_pan:
        notes.append(f"This is nearly a pan from one spot, so depths are unsure. {diagnosis.PAN}")
    if len(placed) < FEWEST_PHOTOS or too_few_posed(len(placed), len(names)):
        raise NerfError(f"{source}: {' '.join(notes)}")
    if unplaced:
        notes.insert(0, f"Not placed: {_some_of(list(unplaced.values()))}.")
    mapping.refine_lenses(models[0])
    return models[0], notes


def _some_of(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
