"""Photos as 8-bit RGBA with straight alpha, in sRGB values."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, ImageOps

from taichi_nerf.capture.camera import Size
from taichi_nerf.errors import NerfError


class Photo(NamedTuple):
    path: Path
    turned: bool = False  # whether its EXIF orientation is applied


class Header(NamedTuple):
    path: Path
    size: Size  # as stored
    orientation: int  # EXIF's: 1 is upright, and 5 to 8 swap the width and height

    @property
    def upright_size(self) -> Size:
        return self.size[::-1] if self.orientation in (5, 6, 7, 8) else self.size


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise NerfError(
            f"{path}: cannot read this image ({error}). Replace it, or remove its frame."
        ) from None


def read_header(path: Path) -> Header:
    with _opened(path) as image:
        # Asked for tags that its header lacks, Pillow would decode a whole PNG to look for them.
        tags = image.getexif() if "exif" in image.info else Image.Exif()
        return Header(path, image.size, tags.get(ExifTags.Base.Orientation) or 1)


def read_rgba(source: Photo | Path | np.ndarray, size: Size | None = None) -> np.ndarray:
    """The photo as (height, width, 4), resampled to `size` if it has another."""
    if isinstance(source, np.ndarray):
        image = _from_array(source)
        return np.asarray(resample(image, size or image.size))
    path, turned = Photo(source) if isinstance(source, Path) else source
    if size and turned and (header := read_header(path)).upright_size != header.size:
        size = size[::-1]  # it is turned last, when it is small
    with _opened(path) as file:
        image = _decode(file, size or file.size)
        if turned:
            image.info["exif"] = file.getexif().tobytes()
            ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image.convert("RGBA"))


def _decode(file: Image.Image, size: Size) -> Image.Image:
    # A JPEG decodes quickly to a half, a quarter or an eighth. Where that is not the size wanted,
    # it keeps twice as much, for the filter to work on.
    exact = any(file.size == (size[0] * n, size[1] * n) for n in (2, 4, 8))
    drafted = file.draft(None, size if exact else (2 * size[0], 2 * size[1]))
    if file.mode[0] in "IF":  # 16-bit or float grey, which Pillow would clip, not scale
        image = _from_array(np.asarray(file, np.float32 if file.mode == "F" else np.uint16))
    else:
        image = file.convert("RGBA" if file.has_transparency_data else "RGB")
    # A draft's last row and column reach past the photo's edge. Keeping them would shift it.
    return resample(image, size, drafted[1][2:] if drafted else None)


def resample(
    image: Image.Image, size: Size, extent: tuple[float, float] | None = None
) -> Image.Image:
    """The image up to `extent`, at another size. Pillow weights the colours by alpha."""
    width, height = extent or image.size
    if width % size[0] == 0 and height % size[1] == 0:
        kind = Image.Resampling.BOX  # what a camera with larger pixels would see
    elif width > size[0]:
        kind = Image.Resampling.HAMMING  # Pillow's box takes whole pixels, and would move edges
    else:
        kind = Image.Resampling.BICUBIC
    if image.size == size == (width, height):
        return image
    return image.resize(size, kind, (0, 0, width, height))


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
