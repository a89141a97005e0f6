"""Depth and colour of a box, rendered from the places where the photos were taken.

The field is trustworthy from there, and no ray sees what is inside a solid.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.images import to_bytes
from taichi_nerf.methods.depth_kinds import DepthKind
from taichi_nerf.methods.model import Model
from taichi_nerf.rays.space import SceneSpace


@dataclass(frozen=True)
class Survey:
    projections: np.ndarray  # (views, 3, 4): from a point to (x, y, 1) times its depth
    eyes: np.ndarray  # (views, 3)
    depths: np.ndarray  # (views, size, size), along the view axis; 0 where nothing is
    colours: np.ndarray  # (views, size, size), as u32 with red in the lowest byte

    def points(self, view: int) -> np.ndarray:
        """What a view's pixels hit."""
        y, x = np.nonzero(self.depths[view])
        pixels = np.column_stack([x + 0.5, y + 0.5, np.ones(len(x))])
        rays = pixels @ np.linalg.inv(self.projections[view, :, :3]).T
        return self.eyes[view] + self.depths[view, y, x, None] * rays


def survey(model: Model, box: np.ndarray | None, views: int, size: int, task: str) -> Survey:
    """Up to `views` square pictures of the box, or of all that the photos show."""
    space = model.scene.space
    windows = (_window(camera, box, space, size) for camera in model.cameras)
    cameras = far_apart([window for window in windows if window], views)
    depths = np.empty((len(cameras), size, size), np.float32)
    colours = np.zeros((len(cameras), size, size, 4), np.uint8)
    # Unlike a mean, both are on something even in a pixel that an edge divides. Without
    # silhouettes to clear the air, haze would bring the onset forward.
    kind: DepthKind = "onset" if model.settings.kind == "object" else "median"
    for n, camera in enumerate(tqdm(cameras, desc=task, unit="view", leave=False, disable=None)):
        frame = model.render(camera, depth=kind, background=(0, 0, 0), cropped=False)
        depths[n] = frame.depth / space.side
        colours[n, ..., :3] = to_bytes(frame.straight_colour())
    return Survey(
        np.array([_projection(camera, space) for camera in cameras], np.float32),
        np.array([space.from_input(camera.position) for camera in cameras], np.float32),
        depths,
        colours.view("<u4")[..., 0],
    )


def far_apart(cameras: Sequence[Camera], most: int) -> list[Camera]:
    """Each camera chosen is the least like those before it, so that rare viewpoints are kept."""
    if len(cameras) <= most:
        return list(cameras)
    positions = np.array([camera.position for camera in cameras])
    places = np.hstack([positions / positions.std(axis=0).sum(), [c.forward for c in cameras]])
    chosen, gaps = [], np.full(len(cameras), np.inf)
    for _ in range(most):
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(places - places[chosen[-1]], axis=1))
    return [cameras[n] for n in chosen]


def _window(camera: Camera, box: np.ndarray | None, space: SceneSpace, size: int) -> Camera | None:
    """A pinhole camera for the part of a photo that shows the box, if any does."""
    low, high = np.zeros(2), np.array(camera.size, float)
    if box is not None:
        corners = np.array(list(itertools.product(*box.T, [1]))) @ _projection(camera, space).T
        if (corners[:, 2] <= 0).all():
            return None
        if (corners[:, 2] > 0).all():
            pixels = corners[:, :2] / corners[:, 2:]
            low, high = np.maximum(low, pixels.min(axis=0)), np.minimum(high, pixels.max(axis=0))
    if (high - low).min() < 1:
        return None
    zoom = size / (high - low)
    return Camera(camera.pose, (size, size), camera.focal * zoom, (camera.centre - low) * zoom)


def _projection(camera: Camera, space: SceneSpace) -> np.ndarray:
    (fx, fy), (cx, cy) = camera.focal, camera.centre
    matrix = np.array([(fx, 0, cx), (0, fy, cy), (0, 0, 1)]) @ (camera.pose[:3, :3] * (1, -1, -1)).T
    return np.column_stack([matrix, -matrix @ space.from_input(camera.position)])
