"""The box that an export covers."""

import numpy as np

from taichi_nerf.errors import NerfError
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.crop import box_of_interest
from taichi_nerf.outputs.geometry.fusion import Fusion
from taichi_nerf.outputs.geometry.surface import describe_box
from taichi_nerf.outputs.geometry.survey import Survey, survey

VIEWS, SIZE = 24, 64
ATTENTION = 0.9  # the subject is framed this share as often as what is framed most
LIMB_ATTENTION = 0.5


def export_box(model: Model) -> np.ndarray:
    """The crop box if there is one; else an object's bounds, or a real capture's subject."""
    space = model.scene.space
    bounds = space.from_input(np.reshape(model.settings.bounds or (), (2, 3)))
    if model.crop is None:
        return bounds if model.settings.kind == "object" else _subject(model, bounds)
    box = space.from_input(box_of_interest(model))
    if not (box[0] < box[1]).all():
        raise NerfError(
            "The crop box lies outside the scene's bounds, "
            f"{describe_box(space.to_input(bounds))}. Choose another --crop."
        )
    return box


def _subject(model: Model, bounds: np.ndarray) -> np.ndarray:
    """People keep their subject in the frame, and the room only passes through it."""
    views = survey(model, None, VIEWS, SIZE, "Finding the subject")
    points = np.concatenate([views.points(n) for n in range(len(views.eyes))]).astype(np.float32)
    if model.settings.kind == "unbounded":
        points = points[((bounds[0] < points) & (points < bounds[1])).all(axis=1)]
    if len(points):  # fog has another depth in every view
        distances, seen = Fusion(views, np.ptp(bounds, axis=0).max() / 32).distances(points)
        points = points[seen & (np.abs(distances) < 0.3)]
    if len(points) < SIZE:
        return bounds
    share = _share_that_frames(views, points)
    most = np.quantile(share, 0.95)
    if most < 0.5:  # a walk, with no one subject
        return bounds
    low, high = np.quantile(points[share >= ATTENTION * most], (0.01, 0.99), axis=0)
    # What juts out towards the cameras often leaves their frames, yet belongs to the subject.
    side = (high - low).max()
    close = np.abs(points - (low + high) / 2).max(axis=1) < 0.75 * side
    limbs = points[close & (share >= LIMB_ATTENTION * most)]
    low, high = np.quantile(np.vstack([limbs, low, high]), (0.002, 0.998), axis=0)
    margin = 0.1 * side
    return np.array([low - margin, high + margin])


def _share_that_frames(views: Survey, points: np.ndarray) -> np.ndarray:
    x, y, depth = np.einsum("vij,pj->ivp", views.projections, np.insert(points, 3, 1, axis=1))
    return np.mean((np.minimum(x, y) > 0) & (np.maximum(x, y) < SIZE * depth), axis=0)
