"""Why pictures could not be placed, and what to change in the capture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from taichi_nerf.capture.thinning import spread
from taichi_nerf.preparation.graph import Edge, ViewGraph

PAN = (
    "A camera that turns without moving sees no depth. "
    "Walk around the subject, or step sideways between photos, with something near you in view."
)
LEAST_PARALLAX = 0.003  # of a picture's longer side; lens distortion alone leaves up to this
LEAST_SHARE = 0.035  # of the view's motion; a walk around a subject gives over 0.1
# Tried where the lens is unknown, in longer sides. With longer ones, a turn looks like a slide.
FOCALS = np.geomspace(0.35, 1.4, 32)
SAMPLED_EDGES = 40
FEW_FEATURES = 300


class Motion(NamedTuple):
    is_pan: bool  # a turn explains the matches of nearly every pair
    is_nearly_pan: bool  # as at arm's length: it can be placed, but its depths are guesses


def judge_motion(graph: ViewGraph) -> Motion:
    pairs = graph.verify("Checking motion", spread(list(graph.matches), SAMPLED_EDGES))
    if len(pairs) < 3:
        return Motion(False, False)
    weights = [len(geometry.inlier_matches) for geometry in pairs.values()]
    shifts, parallaxes = np.array(
        [_shift_and_parallax(graph, edge, pairs[edge].inlier_matches) for edge in pairs]
    ).T
    return Motion(
        bool(np.quantile(parallaxes, 0.8) < LEAST_PARALLAX),
        bool(parallaxes @ weights < LEAST_SHARE * (shifts @ weights)),
    )


def advice(graph: ViewGraph, unplaced: Sequence[int], other_groups: Sequence[int]) -> str:
    if np.median([len(graph.keypoints[image]) for image in unplaced]) < FEW_FEATURES:
        return (
            "The others show too little detail: they are blurred, dark, or of plain surfaces. "
            "Add light, move more slowly, and keep something with texture in view."
        )
    if sum(other_groups) > len(unplaced) / 2:
        return (
            f"The others form separate groups, of {', '.join(map(str, other_groups))}, with too "
            "little in common. Add photos that lead from each part of the scene to the next."
        )
    return (
        "That usually means too little overlap, a subject that moves or shines, or a camera that "
        "turned more than it moved. Walk around the subject, and take a photo every 10 degrees "
        "or less, so that each shares two thirds of its view with the one before."
    )


def _shift_and_parallax(graph: ViewGraph, edge: Edge, matches: np.ndarray) -> tuple[float, float]:
    """The median distance between matches, before and after the best rotation."""
    matches = spread(matches, 200)
    rays = []
    for image, indices in zip(edge, matches.T, strict=True):
        camera = graph.camera(image)
        side = max(camera.width, camera.height)
        focals = np.full_like(FOCALS, camera.focal_length / side)
        focals = (focals if camera.has_prior_focal_length else FOCALS)[:, None]
        x, y = (graph.keypoints[image][indices] - (camera.width / 2, camera.height / 2)).T / side
        directions = np.stack(np.broadcast_arrays(x, y, focals), axis=-1)  # (focal, match, 3)
        rays.append(directions / np.linalg.norm(directions, axis=-1, keepdims=True))
    left, _, right = np.linalg.svd(rays[0].swapaxes(1, 2) @ rays[1])  # Kabsch's method
    angles = np.linalg.norm([rays[0] - rays[1], rays[0] @ left @ right - rays[1]], axis=-1)
    before, after = np.median(angles * focals, axis=-1)
    return before[after.argmin()], after.min()
