"""What lies behind the subject: transparency, one flat colour, or more of the world."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from taichi_nerf.capture.record import View

JUDGED_PHOTOS = 24  # `check` need not decode the others to give the same verdict as `train`
FLAT_TOLERANCE = 4  # levels of 255: room for JPEG's noise
FLAT_SHARE = 0.8  # of a typical photo's edge; a burnt-out sky fills less
GAP_ALPHA = 0.5  # where alpha does not count, a pixel with less is a gap in its photo
LEAST_AREA = 0.1  # of the photos; less is a border, or the corners that undistortion leaves


class Backdrop(NamedTuple):
    transparent: bool
    flat: bool
    colour: np.ndarray  # from 0 to 1: white under transparency, else that of the photos' edges
    alpha_counts: bool  # whether a transparent pixel is empty space, or just a gap in its photo

    @property
    def has_silhouettes(self) -> bool:
        return self.transparent or self.flat


def thumbnail(rgba: np.ndarray, side: int = 48) -> np.ndarray:
    """A square grid of the photo's pixels, its edges included."""
    rows, columns = (np.linspace(0, size - 1, side).astype(int) for size in rgba.shape[:2])
    return rgba[rows[:, None], columns]


def find_backdrop(thumbnails: Sequence[np.ndarray], views: Sequence[View]) -> Backdrop:
    """From the thumbnails of `JUDGED_PHOTOS`, spread over the views."""
    pixels = np.array(thumbnails)
    clear = (pixels[..., 3] < 250).mean(axis=(1, 2))
    if np.mean(clear > 0) >= 0.5 and clear.mean() >= LEAST_AREA:
        return Backdrop(transparent=True, flat=False, colour=np.ones(3), alpha_counts=True)
    edge = np.ones(pixels.shape[1:3], bool)
    edge[1:-1, 1:-1] = False
    colour = np.median(pixels[:, edge, :3], axis=(0, 1)).round().astype(np.int16)
    plain = np.abs(pixels[..., :3] - colour).max(axis=-1) <= FLAT_TOLERANCE
    flat = np.median(plain[:, edge].mean(axis=1)) >= FLAT_SHARE and plain.mean() >= 2 * LEAST_AREA
    flat = flat and not views[0].camera.fisheye  # the black around its circle is no backdrop
    if not flat and any(view.mask and view.mask.meaning == "empty" for view in views):
        return Backdrop(transparent=False, flat=False, colour=np.ones(3), alpha_counts=True)
    return Backdrop(False, bool(flat), colour / 255, alpha_counts=False)
