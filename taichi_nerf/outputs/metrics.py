"""Scores of renders against photos, in sRGB values on a white background."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import skimage  # its submodules load when first used

from taichi_nerf.capture.images import on_white
from taichi_nerf.capture.record import View, describe_sizes
from taichi_nerf.methods.model import Model

SSIM_WINDOW = 11


@dataclass(frozen=True)
class ViewScore:
    name: str
    size: tuple[int, int]
    psnr: float
    ssim: float | None  # None for an image smaller than SSIM's window


@dataclass(frozen=True)
class Scores:
    views: tuple[ViewScore, ...]

    @property
    def psnr(self) -> float:
        return float(np.mean([view.psnr for view in self.views]))

    @property
    def ssim(self) -> float | None:
        values = [view.ssim for view in self.views if view.ssim is not None]
        return float(np.mean(values)) if values else None

    def __str__(self) -> str:
        sizes = describe_sizes(view.size for view in self.views)
        ssim = "" if self.ssim is None else f", SSIM {self.ssim:.3f}"
        return f"PSNR {self.psnr:.2f} dB{ssim} on {len(self.views)} held-out views of {sizes}"

    def as_json(self) -> dict[str, Any]:
        return {
            "psnr": self.psnr,
            "ssim": self.ssim,
            "size": self.views[0].size,
            "views": [vars(view) for view in self.views],
        }


def score_view(model: Model, view: View) -> ViewScore:
    render, truth = model.render(view.camera, cropped=False).colour, on_white(view.read())
    return ViewScore(view.name, view.camera.size, psnr(render, truth), ssim(render, truth))


def psnr(image: np.ndarray, truth: np.ndarray) -> float:
    """At most 100 dB, so that one blank view cannot make a mean infinite."""
    return -10 * math.log10(max(float(np.mean(np.square(image - truth), dtype=float)), 1e-10))


def ssim(image: np.ndarray, truth: np.ndarray) -> float | None:
    """As Wang et al. (2004) define it: an 11 x 11 Gaussian window with σ = 1.5."""
    if min(image.shape[:2]) < SSIM_WINDOW:
        return None
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    similarity = skimage.metrics.structural_similarity
    return float(similarity(image, truth, data_range=1, channel_axis=2, **options))
