"""Arrays as pictures, and pictures as files."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from taichi_nerf.capture.images import to_bytes
from taichi_nerf.capture.paths import OUR_MARK
from taichi_nerf.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WORST_ERROR = 0.25


def write_png(path: Path, image: np.ndarray) -> None:
    notes = PngInfo()
    notes.add_text(*OUR_MARK)
    with replacing(path) as stream:
        Image.fromarray(to_bytes(image)).save(stream, "PNG", compress_level=3, pnginfo=notes)


def write_figure(path: Path, figure: "Figure") -> None:
    """In the format that the file's name ends in."""
    kind = path.suffix.lower()[1:]
    notes = dict([OUR_MARK]) if kind == "png" else None
    with replacing(path) as stream:
        figure.savefig(stream, format=kind, dpi=110, metadata=notes)


def depth_range(depth: np.ndarray) -> tuple[float, float] | None:
    """Near and far, without the outliers; None if nothing was hit."""
    return tuple(np.quantile(depth[depth > 0], (0.005, 0.995)).tolist()) if depth.any() else None


def colour_depth(depth: np.ndarray, limits: tuple[float, float] | None = None) -> np.ndarray:
    """Near is bright and far is dark; white where nothing was hit."""
    picture, hit = np.ones((*depth.shape, 3), np.float32), depth > 0
    if limits := limits or depth_range(depth):
        # By disparity, or a distant wall would leave the subject all one colour.
        near, far = 1 / np.array(limits)
        picture[hit] = _shade("viridis", (1 / depth[hit] - far) / max(near - far, 1e-6 * far))
    return picture


def colour_normals(normals: np.ndarray) -> np.ndarray:
    """x, y and z as red, green and blue; white where nothing was hit."""
    return np.where(normals.any(axis=-1, keepdims=True), (normals + 1) / 2, 1)


def colour_error(render: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The same scale for every view: black is exact, and the brightest is `WORST_ERROR` or more."""
    return _shade("inferno", np.sqrt(np.mean(np.square(render - truth), axis=-1)) / WORST_ERROR)


def _shade(colour_map: str, values: np.ndarray) -> np.ndarray:
    from matplotlib import colormaps  # slow to load

    return colormaps[colour_map](values)[..., :3]
