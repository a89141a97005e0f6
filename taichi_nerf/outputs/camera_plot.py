"""A drawing of a capture's cameras and sparse points: from above, from the front and the side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.record import Capture
from taichi_nerf.capture.thinning import spread
from taichi_nerf.outputs.pictures import write_figure

MOST_POINTS = 20_000
PANELS = {"from above": [0, 1], "from behind the cameras": [0, 2], "from the side": [1, 2]}


def write_camera_plot(
    path: Path, capture: Capture, up: Sequence[float], centre: Sequence[float], title: str
) -> None:
    """Distances are from `centre`, in the scene's own units."""
    cameras = [view.camera for view in capture.train + capture.held_out]
    basis = _upright_basis(cameras, np.array(up))
    positions = (np.array([camera.position for camera in cameras]) - centre) @ basis
    reach = np.linalg.norm(positions, axis=1).max() or 1
    length = 0.08 * (np.ptp(positions, axis=0).max() or reach)
    outlines = (np.array([_outline(camera, length) for camera in cameras]) - centre) @ basis
    points = np.empty((0, 3)) if capture.points is None else capture.points
    points = (spread(points, MOST_POINTS) - centre) @ basis
    points = points[np.linalg.norm(points, axis=1) < 2.5 * reach]  # strays would shrink the rest
    groups = (
        ("training", "tab:blue", outlines[: len(capture.train)]),
        ("held out", "tab:orange", outlines[len(capture.train) :]),
    )

    figure = Figure(figsize=(15, 5.6), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for number, (name, shown) in enumerate(PANELS.items(), 1):
        axes = figure.add_subplot(1, len(PANELS), number, title=name)
        if len(points):
            axes.plot(*points[:, shown].T, ".", color="0.4", ms=1.5, mew=0, label="sparse points")
        for label, colour, lines in groups:
            drawn = list(lines[..., shown])
            axes.add_collection(LineCollection(drawn, colors=colour, linewidths=0.7, label=label))
        axes.plot(0, 0, "+", color="tab:red", markersize=12, label="centre")
        axes.set_aspect("equal", "datalim")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    write_figure(path, figure)


def _upright_basis(cameras: Sequence[Camera], up: np.ndarray) -> np.ndarray:
    """Columns that point right, ahead and up, where ahead is where the cameras mostly look."""
    looks = np.mean([camera.forward for camera in cameras], axis=0)
    # A full circle looks nowhere on average; the first camera then decides.
    candidates = [np.cross(way, up) for way in (looks, cameras[0].forward, *np.eye(3))]
    right = next(way / length for way in candidates if (length := np.linalg.norm(way)) > 0.1)
    return np.column_stack([right, np.cross(up, right), up])


def _outline(camera: Camera, length: float) -> np.ndarray:
    """A pyramid from the camera to its frame, as one line."""
    x, y = np.minimum(np.divide(camera.size, camera.focal) / 2, 1.5)
    corners = np.array([(0, 0, 0), (-x, -y, -1), (x, -y, -1), (x, y, -1), (-x, y, -1)])
    stroke = corners[[0, 1, 2, 0, 3, 4, 0, 1, 4, 3, 2]]
    return camera.position + length * stroke @ camera.pose[:3, :3].T
