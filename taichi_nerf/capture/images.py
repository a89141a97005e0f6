"""Photos as 8-bit RGBA with straight alpha, in sRGB values."""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, ImageOps

from taichi_nerf.capture.camera import Size
from taichi_nerf.capture.limits import MAX_PIXELS, check_image_size
from taichi_nerf.capture.paths import HEIF_TYPES
from taichi_nerf.errors import INSTALLING_PREPARE, NerfError

HUGE = 2**26  # pixels
_decoding_huge = threading.Lock()

# By default Pillow warns of some phones' photos, and refuses those of others.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.simplefilter("error", Image.DecompressionBombWarning)


class UnreadableImage(NerfError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: cannot read this image ({cause}). Replace it, or leave it out.")
        self.cause = cause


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
def opened(path: Path) -> Iterator[Image.Image]:
    """An image of a size within the limits, of which only the header has been read so far."""
    if path.suffix.lower() in HEIF_TYPES:
        teach_pillow_heif(path)
    try:
        with Image.open(path) as image:
            check_image_size(*image.size)
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UnreadableImage(path, f"it claims more than {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # Pillow's plugins raise whatever their parsers run into
        raise UnreadableImage(path, str(error).strip() or type(error).__name__) from None


def teach_pillow_heif(path: Path) -> None:
    try:
        import pillow_heif
    except ModuleNotFoundError:
        raise NerfError(f"{path} needs pillow_heif to be read. {INSTALLING_PREPARE}") from None
    pillow_heif.register_heif_opener(thumbnails=False)


def turn_to_decode(file: Image.Image) -> AbstractContextManager[object]:
    """Huge images take turns, or each thread would hold a gigabyte."""
    return _decoding_huge if math.prod(file.size) > HUGE else nullcontext()


def read_header(path: Path) -> Header:
    with opened(path) as image:
        # Asked for tags that its header lacks, Pillow would decode a whole PNG to look for them.
        return Header(path, image.size, orientation_of(image) if "exif" in image.info else 1)


def read_rgba(source: Photo | np.ndarray, size: Size) -> np.ndarray:
    """The photo as (height, width, 4), resampled to `size` if it has another."""
    if isinstance(source, np.ndarray):
        image = Image.fromarray(to_bytes(source)).convert("RGBA")
        return np.asarray(resample(image, size))
    path, turned = source
    if turned and (header := read_header(path)).upright_size != header.size:
        size = size[::-1]  # it is turned last, when it is small
    with opened(path) as file:
        image = _decode(file, size)
        return np.asarray((upright(image, file) if turned else image).convert("RGBA"))


def _decode(file: Image.Image, size: Size) -> Image.Image:
    # A JPEG decodes quickly to a half, a quarter or an eighth. Where that is not the size wanted,
    # it keeps twice as much, for the filter to work on.
    exact = any(file.size == (size[0] * n, size[1] * n) for n in (2, 4, 8))
    drafted = file.draft(None, size if exact else (2 * size[0], 2 * size[1]))
    with turn_to_decode(file):
        # A draft's last row and column reach past the photo's edge. Keeping them would shift it.
        return resample(in_colour(file), size, drafted[1][2:] if drafted else None)


def in_colour(file: Image.Image) -> Image.Image:
    """Decoded to 8-bit RGB, or to RGBA if it has transparency."""
    file.load()
    if file.mode[0] in "IF":  # 16-bit or float grey, which Pillow would clip, not scale
        file = Image.fromarray(to_bytes(np.asarray(file, "f4" if file.mode == "F" else "u2")))
    mode = "RGBA" if file.has_transparency_data else "RGB"
    return file if file.mode == mode else file.convert(mode)


def orientation_of(file: Image.Image) -> int:
    return file.getexif().get(ExifTags.Base.Orientation) or 1


def upright(image: Image.Image, file: Image.Image) -> Image.Image:
    """The image, turned as the EXIF tag of the file that it came from says."""
    orientation, image = orientation_of(file), image.copy()
    image.info.clear()  # Pillow would write its tags anew, and fail on some makers'
    image.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return image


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


def to_bytes(image: ArrayLike) -> np.ndarray:
    """8-bit values from 16-bit ones, or from floats between 0 and 1."""
    pixels = np.asarray(image)
    if pixels.dtype == np.uint8:
        return pixels
    full_scale = 65535 if pixels.dtype == np.uint16 else 1
    scaled = np.multiply(pixels, 255 / full_scale, dtype=np.result_type(pixels, np.float32))
    return scaled.clip(0, 255, scaled).round(out=scaled).astype(np.uint8)


def on_white(rgba: np.ndarray) -> np.ndarray:
    """Float RGB between 0 and 1, from 8-bit RGBA."""
    pixels = rgba.astype(np.float32) / 255
    return pixels[..., :3] * pixels[..., 3:] + (1 - pixels[..., 3:])
