"""The largest inputs and outputs, as docs/limits.md states them.

Each is checked against what a header or an option claims, before any work of that size.
"""

import math
from collections.abc import Iterable
from pathlib import Path

from taichi_nerf.errors import NerfError

MAX_SIDE, MAX_PIXELS = 2**16, 2**28  # of an image that is read or rendered; phones take 200 million
MAX_VIDEO_PIXELS = 2**26  # in a frame; 8K has half as many
MAX_TRAINED_PIXELS_EACH, MAX_TRAINED_PIXELS = 2**25, 2**30  # after --downscale
MAX_CAMERAS = 2**16  # in a file of poses, or along a path
MAX_POINTS = 2**25  # sparse ones
MAX_JSON_BYTES = 2**28
MAX_PATH_LENGTH = 4096
MAX_COORDINATE = 1e12  # the Earth, in millimetres, fits with room to spare


def check_image_size(width: int, height: int) -> None:
    if min(width, height) < 1 or max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise NerfError(
            f"the image size is {width}x{height}; it must have 1 to {MAX_PIXELS:,} pixels, "
            f"and at most {MAX_SIDE:,} to a side"
        )


def check_trained_sizes(sizes: Iterable[tuple[int, int]]) -> None:
    pixels = list(map(math.prod, sizes))
    excess = max(max(pixels) / MAX_TRAINED_PIXELS_EACH, sum(pixels) / MAX_TRAINED_PIXELS)
    if excess > 1:
        raise NerfError(
            f"The photos have {sum(pixels):,} pixels, and the largest {max(pixels):,}. "
            f"The limits are {MAX_TRAINED_PIXELS:,} and {MAX_TRAINED_PIXELS_EACH:,}: "
            f"make --downscale {math.ceil(math.sqrt(excess))} times larger."
        )


def check_camera_count(count: int, path: Path) -> None:
    if count > MAX_CAMERAS:
        raise NerfError(f"{path} lists more than {MAX_CAMERAS:,} cameras. Keep fewer of them.")


def check_point_count(count: int, path: Path) -> None:
    if count > MAX_POINTS:
        raise NerfError(
            f"{path} lists more than {MAX_POINTS:,} points. Thin them out, or delete the file."
        )
