"""Frames as files, and the pictures of a run folder."""

from pathlib import Path

import imageio.v3 as imageio
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from taichi_nerf.capture.images import on_white, to_bytes
from taichi_nerf.capture.record import View
from taichi_nerf.files import replacing
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.metrics import Scores


def write_png(path: Path, image: np.ndarray) -> None:
    with replacing(path) as stream:
        imageio.imwrite(stream, to_bytes(image), extension=".png", compress_level=3)


def colour_depth(depth: np.ndarray) -> np.ndarray:
    """Near is bright and far is dark; white where nothing was hit."""
    picture, hit = np.ones((*depth.shape, 3)), depth > 0
    if hit.any():
        near, far = np.quantile(depth[hit], [0.005, 0.995])
        picture[hit] = colormaps["viridis"]((far - depth[hit]) / max(far - near, 1e-6 * far))[:, :3]
    return picture


def write_preview(path: Path, model: Model, view: View) -> None:
    """Render | truth | depth."""
    frame = model.render(view.camera, cropped=False)
    write_png(path, np.hstack([frame.colour, on_white(view.read()), colour_depth(frame.depth)]))


def write_curve(path: Path, log: list[list[float]], scores: Scores) -> None:
    _, seconds, psnr, *_ = np.transpose(log)
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="seconds of training", ylabel="PSNR (dB)")
    axes.plot(seconds, psnr, linewidth=1, label="training photos, estimated from the batches")
    axes.plot(seconds[-1], scores.psnr, "o", label=f"held-out views: {scores.psnr:.2f} dB")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with replacing(path) as stream:
        figure.savefig(stream, format="png", dpi=110)
