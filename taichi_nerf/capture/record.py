"""The record that every reader returns."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.choices import Axes, MaskUse
from taichi_nerf.capture.images import Photo, read_rgba
from taichi_nerf.capture.limits import MAX_CAMERAS, check_trained_sizes
from taichi_nerf.capture.masks import Mask
from taichi_nerf.capture.thinning import spread
from taichi_nerf.errors import NerfError

HOLD_OUT_EVERY = 8  # in captures that name no test views
BYTES_PER_PIXEL = 4

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class View:
    name: str
    camera: Camera
    source: Path | np.ndarray = field(repr=False)  # decoded only when needed
    depth_range: tuple[float, float] | None = None  # of what it shows, along the view axis
    mask: Mask | None = None
    turned: bool = False  # whether the photo's EXIF orientation is applied
    orientation: int = 1  # one that is not applied, and so tells how the camera was held
    _ignored_bits: list[np.ndarray] = field(default_factory=list, init=False, repr=False)

    def downscaled(self, factor: float) -> "View":
        return replace(self, camera=self.camera.downscaled(factor))

    def read(self) -> np.ndarray:
        """The photo as 8-bit RGBA, at the camera's size; transparent where a mask says empty."""
        photo = Photo(self.source, self.turned) if isinstance(self.source, Path) else self.source
        rgba = read_rgba(photo, self.camera.size)
        if self.mask and self.mask.meaning == "empty":
            alpha = np.minimum(rgba[..., 3], self.mask.kept(self.camera.size))
            return np.dstack([rgba[..., :3], alpha])
        return rgba

    def ignored(self) -> np.ndarray | None:
        """True for each pixel of which a mask says to ignore any part; None without such a mask."""
        if not self.mask or self.mask.meaning != "ignore":
            return None
        if not self._ignored_bits:  # decoded once, since a bit to a pixel is cheap to keep
            self._ignored_bits.append(np.packbits(self.mask.kept(self.camera.size) < 255, axis=1))
        return np.unpackbits(self._ignored_bits[0], axis=1, count=self.camera.size[0]).view(bool)


@dataclass(frozen=True, eq=False)
class Capture:
    train: tuple[View, ...] = field(repr=False)
    held_out: tuple[View, ...] = field(repr=False)
    folder: Path | None = None  # or the file of poses, if that was given: what loads it again
    downscale: float = 1
    full_size: tuple[int, int] | None = None  # of the first camera, before downscaling
    notes: tuple[str, ...] = ()  # what the user should know about how it was read
    format: str = "arrays"
    pose_file: Path | None = None
    points: np.ndarray | None = field(default=None, repr=False)  # (n, 3), in the poses' frame
    masks: MaskUse = "auto"  # as it was asked for
    axes: Axes = "opengl"

    def __post_init__(self) -> None:
        check_view_count(len(self.train), self.folder)

    def __str__(self) -> str:
        return f"{len(self.train)} photos of {describe_sizes(v.camera.size for v in self.train)}"

    @property
    def pixels(self) -> int:
        return sum(view.camera.size[0] * view.camera.size[1] for view in self.train)

    def some_points(self, most: int) -> np.ndarray | None:
        """At most so many of the sparse points; None if there are too few to go by."""
        if self.points is None or len(self.points) < 20:
            return None
        return spread(self.points, most)


def check_view_count(count: int, folder: Path | None) -> None:
    if not 2 <= count <= MAX_CAMERAS:
        raise NerfError(
            f"{folder or 'The capture'} has {count} training views. "
            f"Training takes from 2 to {MAX_CAMERAS:,}; 30 or more give good results."
        )


def check_downscale(factor: float) -> None:
    if not 1 <= factor < math.inf:
        raise NerfError(f"--downscale is {factor}; it must be 1 or more.")


def describe_sizes(sizes: Iterable[tuple[int, int]]) -> str:
    distinct = sorted(set(sizes), key=math.prod)
    smallest, largest = (f"{width}x{height}" for width, height in (distinct[0], distinct[-1]))
    return smallest if len(distinct) == 1 else f"{smallest} to {largest}"


def split(views: Sequence[Item], every: int) -> tuple[tuple[Item, ...], tuple[Item, ...]]:
    """Training and held-out views: every `every`th is held out, from the first; 0 keeps all."""
    held_out = tuple(views[::every]) if every else ()
    return tuple(view for index, view in enumerate(views) if not every or index % every), held_out


def check_readable(views: Sequence[View]) -> None:
    """Find a damaged or oversized photo now, and not when the training is over."""
    for view in views:
        check_trained_sizes([view.camera.size])
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda view: (view.read().shape, view.ignored() is None), views))
