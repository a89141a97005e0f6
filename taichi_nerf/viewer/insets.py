"""Flat pictures that are pasted over a frame on the host: text, plots and photos."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.images import resample, to_bytes
from taichi_nerf.capture.record import View
from taichi_nerf.viewer.painting import as_screen

MARGIN, LINE_HEIGHT = 10, 18  # pixels


def paste(screen: np.ndarray, inset: np.ndarray, left: int, bottom: int) -> None:
    """Both are in the screen's layout. What does not fit is cut off."""
    inset = inset[max(-left, 0) :, max(-bottom, 0) :]
    target = screen[max(left, 0) :, max(bottom, 0) :][: inset.shape[0], : inset.shape[1]]
    target[:] = inset[: target.shape[0], : target.shape[1]]


@lru_cache(4)
def text_box(rows: tuple[tuple[str, ...], ...]) -> np.ndarray:
    """A table of text, light on dark."""
    font = ImageFont.load_default(13)
    widths = [max(map(font.getlength, column)) + MARGIN for column in zip(*rows, strict=True)]
    lefts = MARGIN + np.cumsum([0, *widths]).astype(int)
    image = Image.new("RGBA", (lefts[-1], len(rows) * LINE_HEIGHT + 2 * MARGIN), "#1c1c1c")
    pen = ImageDraw.Draw(image)
    for line, row in enumerate(rows):
        for column, words in enumerate(row):
            colour = "white" if column == len(row) - 1 else "#8fc1ff"
            pen.text((lefts[column], MARGIN + line * LINE_HEIGHT), words, colour, font)
    return as_screen(np.asarray(image))


def photo_in(view: View, camera: Camera, background: tuple[float, float, float]) -> np.ndarray:
    """A view's photo, at the scale at which `camera` shows that view."""
    scale = camera.focal[1] / view.camera.focal[1]
    photo = resample(Image.fromarray(view.read()), view.camera.size_over(1 / scale))
    behind = Image.new("RGBA", photo.size, tuple(to_bytes((*background, 1.0)).tolist()))
    return as_screen(np.asarray(Image.alpha_composite(behind, photo)))
