"""Lines to draw over the scene. Each is three rows: its two ends, in the input's frame, and RGB."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from taichi_nerf.capture.camera import Camera

BLUE, ORANGE, GREEN, RED = (0.15, 0.45, 0.95), (1, 0.55, 0), (0.1, 0.75, 0.3), (0.95, 0.1, 0.2)
NEAREST = 1e-3  # in scene units: lines are cut off before they reach the camera


def polyline(points: ArrayLike, colour: ArrayLike) -> np.ndarray:
    return _coloured(np.array(list(itertools.pairwise(np.asarray(points)))), colour)


def box(corners: ArrayLike, colour: ArrayLike) -> np.ndarray:
    points = np.array(list(itertools.product(*np.reshape(corners, (2, 3)).T)))
    edges = [(n, n | bit) for n in range(8) for bit in (1, 2, 4) if not n & bit]
    return _coloured(points[np.array(edges)], colour)


def frusta(cameras: Sequence[Camera], length: float, colour: ArrayLike) -> np.ndarray:
    """A pyramid for each camera, with a gable on the top of its picture."""
    outline = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0.5, -0.25)])
    edges = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 4), (1, 4), (5, 0), (5, 1), (5, 2), (5, 3)]
    points = [[*(c.position + length * c.rough_rays(outline)), c.position] for c in cameras]
    return _coloured(np.reshape(points, (-1, 6, 3))[:, np.array(edges)], colour)


def project(lines: np.ndarray, camera: Camera, scene_side: float) -> np.ndarray:
    """The parts of the lines that are in view, with ends of x, y and 1 / depth, in scene units."""
    local = (lines[:, :2] - camera.position) @ camera.pose[:3, :3] * (1, -1, -1) / scene_side
    depth = local[..., 2:]
    scaled = local[..., :2] * camera.focal + depth * camera.centre  # the pixel, times its depth
    # These five are positive inside the frustum, and change evenly along a line.
    margins = np.concatenate([scaled, depth * camera.size - scaled, depth - NEAREST], axis=-1)
    start, end = margins[:, 0], margins[:, 1]
    crossing = start / np.where(start == end, 1, start - end)
    enters = np.where(start < 0, crossing, 0).max(axis=1)
    leaves = np.where(end < 0, crossing, 1).min(axis=1)
    seen = (enters < leaves) & ~((start < 0) & (end < 0)).any(axis=1)

    ends = np.concatenate([scaled, depth], axis=-1)[seen]
    shares = np.column_stack([enters, leaves])[seen, :, None]
    x, y, z = np.moveaxis(ends[:, :1] + shares * (ends[:, 1:] - ends[:, :1]), -1, 0)
    on_screen = np.stack([x / z, y / z, 1 / z], axis=-1)
    return np.concatenate([on_screen, lines[seen, 2:]], axis=1).astype(np.float32, order="C")


def _coloured(ends: np.ndarray, colour: ArrayLike) -> np.ndarray:
    ends = ends.reshape(-1, 2, 3)
    return np.concatenate([ends, np.broadcast_to(colour, (len(ends), 1, 3))], axis=1)
