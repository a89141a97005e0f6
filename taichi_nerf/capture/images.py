"""Photos as 8-bit RGBA with straight alpha, in sRGB values."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from taichi_nerf.errors import NerfError


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise NerfError(
            f"{path}: cannot read this image ({error}). Replace it, or remove its frame."
        ) from None


def image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the file's header alone."""
    with _opened(path) as image:
        return image.size


def read_rgba(source: Path | np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The photo as (height, width, 4), resampled to `size` if it has another."""
    if isinstance(source, Path):
        with _opened(source) as file:
            if file.mode[0] in "IF":  # 16-bit or float grey, which Pillow would clip, not scale
                image = _from_array(np.asarray(file, np.float32 if file.mode == "F" else np.uint16))
            else:
                image = file.convert("RGBA")
    else:
        image = _from_array(source)
    # A box filter is what a camera with larger pixels would see. Pillow weights it by alpha.
    return np.asarray(image if image.size == size else image.resize(size, Image.Resampling.BOX))


def _from_array(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(to_bytes(pixels)).convert("RGBA")


def to_bytes(image: ArrayLike) -> np.ndarray:
    """8-bit values from 16-bit ones, or from floats between 0 and 1."""
    pixels = np.asarray(image)
    if pixels.dtype == np.uint8:
        return pixels
    full_scale = 65535 if pixels.dtype == np.uint16 else 1
    return np.rint(np.clip(pixels * (255 / full_scale), 0, 255)).astype(np.uint8)


def on_white(rgba: np.ndarray) -> np.ndarray:
    """Float RGB between 0 and 1, from 8-bit RGBA."""
    pixels = rgba.astype(np.float32) / 255
    return pixels[..., :3] * pixels[..., 3:] + (1 - pixels[..., 3:])
