"""Why pictures could not be placed, and what to change in the capture."""

from collections.abc import Sequence

import numpy as np

from taichi_nerf.preparation.graph import Edge, Geometries, ViewGraph

PAN = (
    "This is a pan from one spot: the camera turned, but it did not move, so nothing shows depth. "
    "Walk around the subject, or step sideways between photos, with something near you in view."
)
LEAST_PARALLAX = 0.003  # of a picture's longer side; lens distortion alone leaves up to this
FOCALS = np.geomspace(0.35, 2, 16)  # tried where unknown, in longer sides
FEW_FEATURES = 300


def is_pan(graph: ViewGraph, geometries: Geometries) -> bool:
    """Whether turning the camera explains the matches of nearly every pair."""
    edges = list(geometries)[:: len(geometries) // 100 + 1]
    parallaxes = [_parallax(graph, edge, geometries[edge].inlier_matches) for edge in edges]
    return bool(edges) and bool(np.quantile(parallaxes, 0.9) < LEAST_PARALLAX)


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
        "That usually means too little overlap, or a subject that moves or shines. Take a photo "
        "every 10° or less, so that each shares two thirds of its view with the one before."
    )


def _parallax(graph: ViewGraph, edge: Edge, matches: np.ndarray) -> float:
    """The median distance between matches that is left after the best rotation."""
    matches = matches[:: len(matches) // 200 + 1]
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
    angles = np.linalg.norm(rays[0] @ left @ right - rays[1], axis=-1)
    return float(np.median(angles * focals, axis=1).min())
