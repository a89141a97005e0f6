"""Scores of renders against photos, in sRGB values on a white background."""

from collections.abc import Sequence
from dataclasses import dataclass
from gettext import ngettext
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # its submodules load when first used
import skimage
from tqdm import tqdm

from taichi_nerf.capture.backdrop import GAP_ALPHA
from taichi_nerf.capture.images import on_white
from taichi_nerf.capture.record import View, describe_sizes
from taichi_nerf.errors import NerfError
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.comparisons import Comparisons
from taichi_nerf.outputs.fitting import fitted_render
from taichi_nerf.outputs.pictures import colour_depth, write_png
from taichi_nerf.training.decibels import decibels

SSIM_WINDOW = 11


@dataclass(frozen=True)
class ViewScore:
    name: str
    size: tuple[int, int]
    psnr: float
    ssim: float | None  # None if SSIM's window fits nowhere
    psnr_fitted: float | None  # with the photo corrected as the training photos were, if they were


@dataclass(frozen=True)
class Scores:
    views: tuple[ViewScore, ...]

    @property
    def psnr(self) -> float:
        return float(np.mean([view.psnr for view in self.views]))

    @property
    def ssim(self) -> float | None:
        return _mean([view.ssim for view in self.views])

    @property
    def psnr_fitted(self) -> float | None:
        return _mean([view.psnr_fitted for view in self.views])

    def __str__(self) -> str:
        sizes = describe_sizes(view.size for view in self.views)
        ssim = "" if self.ssim is None else f", SSIM {self.ssim:.3f}"
        views = ngettext("view", "views", len(self.views))
        line = f"PSNR {self.psnr:.2f} dB{ssim} on {len(self.views)} held-out {views} of {sizes}"
        if self.psnr_fitted is None:
            return line
        return f"{line} ({self.psnr_fitted:.2f} dB after fitting them too)"

    def as_json(self) -> dict[str, Any]:
        return {
            "psnr": self.psnr,
            "ssim": self.ssim,
            "psnr_fitted": self.psnr_fitted,
            "size": self.views[0].size,
            "views": [vars(view) for view in self.views],
        }


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def evaluate(
    model: Model,
    views: Sequence[View],
    pictures: Comparisons | None = None,
    *,
    preview: Path | None = None,
) -> Scores:
    """PSNR and SSIM of each view, such as `capture.held_out`, and their means.

    `preview` is a PNG to write of the first view: its render, truth and depth, side by side.
    """
    scored = [view for view in views if not np.all(view.ignored())]
    if not scored:
        cause = "their masks ignore every pixel" if views else "the capture holds none out"
        raise NerfError(f"There are no views to score: {cause}.")
    bar = tqdm(scored, desc="Scoring", unit="view", leave=False, disable=None)
    scores = (score_view(model, v, pictures, None if n else preview) for n, v in enumerate(bar))
    return Scores(tuple(scores))


def score_view(
    model: Model, view: View, pictures: Comparisons | None = None, preview: Path | None = None
) -> ViewScore:
    frame, rgba = model.render(view.camera, cropped=False), view.read()
    truth, ignored, fitted = on_white(rgba), view.ignored(), None
    if not model.origin.alpha_counts and (gaps := rgba[..., 3] < 255 * GAP_ALPHA).any():
        either = gaps if ignored is None else gaps | ignored
        ignored = ignored if either.all() else either
    if preview:
        write_png(preview, np.hstack([frame.colour, truth, colour_depth(frame.depth)]))
    if model.scene.corrections:
        kept = np.ones(truth.shape[:2], bool) if ignored is None else ~ignored
        fitted = psnr(fitted_render(model, view.camera, frame, truth, kept), truth, ignored)
    render = frame.colour
    if ignored is not None:
        render[ignored] = truth[ignored] = 0  # so that other tools see no difference there either
    if pictures:
        pictures.add(render, truth)
    scores = psnr(render, truth, ignored), ssim(render, truth, ignored), fitted
    return ViewScore(view.name, view.camera.size, *scores)


def psnr(image: np.ndarray, truth: np.ndarray, ignored: np.ndarray | None = None) -> float:
    errors = image - truth if ignored is None else (image - truth)[~ignored]
    return decibels(float(np.mean(np.square(errors), dtype=float)))


def ssim(image: np.ndarray, truth: np.ndarray, ignored: np.ndarray | None = None) -> float | None:
    """As Wang et al. (2004) define it: an 11 x 11 Gaussian window with σ = 1.5.

    The mean is over the windows that lie within the image and hold no ignored pixel.
    """
    kept = np.ones(image.shape[:2], bool) if ignored is None else ~ignored
    whole = scipy.ndimage.minimum_filter(kept, SSIM_WINDOW, mode="constant")
    if not whole.any():
        return None
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    similarity = skimage.metrics.structural_similarity
    _, by_pixel = similarity(image, truth, data_range=1, channel_axis=2, full=True, **options)
    return float(by_pixel[whole].mean(dtype=float))
