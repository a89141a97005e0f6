"""What the user can choose about preparing a scene."""

from dataclasses import dataclass

import tyro

from taichi_nerf.errors import NerfError

FEWEST_PHOTOS = 4  # three fix a point, and one is held out


@dataclass(frozen=True)
class PrepareSettings:
    size: int = 1920
    """Larger photos and frames are reduced to this many pixels on their longer side."""
    frames: int | None = None
    """Take at most this many frames from each video. By default, its motion decides."""
    varying_zoom: tyro.conf.FlagCreatePairsOff[bool] = False
    """Give every picture a lens of its own: for a video that zooms, or cropped photos."""

    def __post_init__(self) -> None:
        for name, value, least in (("size", self.size, 128), ("frames", self.frames, 8)):
            if value is not None and not (isinstance(value, int) and value >= least):
                raise NerfError(f"--{name} is {value!r}; give a whole number, {least} or more.")

    def reduced(self, size: tuple[int, int]) -> tuple[int, int]:
        scale = min(1, self.size / max(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
