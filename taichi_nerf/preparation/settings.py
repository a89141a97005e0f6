"""What the user can choose about preparing a scene."""

from dataclasses import dataclass

import tyro

from taichi_nerf.capture.limits import MAX_SIDE
from taichi_nerf.validation import check_number

FEWEST_PHOTOS = 4  # three fix a point, and one is held out
MOST_PICTURES = 5000  # choosing which to match takes a table of all pairs
SMALLEST_SIDE = 64


@dataclass(frozen=True)
class PrepareSettings:
    size: int = 1920
    """Larger photos and frames are reduced to this many pixels on their longer side."""
    frames: int | None = None
    """Take at most this many frames from each video. By default, its motion decides."""
    varying_zoom: tyro.conf.FlagCreatePairsOff[bool] = False
    """Give every picture a lens of its own: for a video that zooms, or cropped photos."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", check_number("size", self.size, 128, MAX_SIDE, 1))
        if self.frames is not None:
            check_number("frames", self.frames, 8, MOST_PICTURES, 1)

    def reduced(self, size: tuple[int, int]) -> tuple[int, int]:
        scale = min(1, self.size / max(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
