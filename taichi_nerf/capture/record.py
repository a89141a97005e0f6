"""The record that every reader returns."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.images import read_rgba
from taichi_nerf.errors import NerfError

HOLD_OUT_EVERY = 8  # in captures that name no test views
MAX_VIEWS = 2**16


@dataclass(frozen=True, eq=False)
class View:
    name: str
    camera: Camera
    source: Path | np.ndarray = field(repr=False)  # decoded only when needed

    def read(self) -> np.ndarray:
        """The photo as 8-bit RGBA, at the camera's size."""
        return read_rgba(self.source, self.camera.size)


@dataclass(frozen=True, eq=False)
class Capture:
    train: tuple[View, ...] = field(repr=False)
    held_out: tuple[View, ...] = field(repr=False)
    folder: Path | None = None
    downscale: float = 1
    full_size: tuple[int, int] | None = None  # of the first photo, if it has been downscaled
    notes: tuple[str, ...] = ()  # what the user should know about how it was read

    def __post_init__(self) -> None:
        if not 2 <= len(self.train) <= MAX_VIEWS:
            raise NerfError(
                f"{self.folder or 'The capture'} has {len(self.train)} training views. "
                f"Training takes from 2 to {MAX_VIEWS:,}; 30 or more give good results."
            )

    def __str__(self) -> str:
        return f"{len(self.train)} photos of {describe_sizes(v.camera.size for v in self.train)}"

    @property
    def pixels(self) -> int:
        return sum(view.camera.size[0] * view.camera.size[1] for view in self.train)

    def downscaled(self, factor: float) -> "Capture":
        if not 1 <= factor < math.inf:
            raise NerfError(f"--downscale is {factor}; it must be 1 or more.")

        def smaller(views: Sequence[View]) -> tuple[View, ...]:
            return tuple(replace(view, camera=view.camera.downscaled(factor)) for view in views)

        return replace(
            self,
            train=smaller(self.train),
            held_out=smaller(self.held_out),
            downscale=self.downscale * factor,
            full_size=self.full_size or self.train[0].camera.size,
        )


def describe_sizes(sizes: Iterable[tuple[int, int]]) -> str:
    distinct = sorted(set(sizes), key=math.prod)
    smallest, largest = (f"{width}x{height}" for width, height in (distinct[0], distinct[-1]))
    return smallest if len(distinct) == 1 else f"{smallest} to {largest}"


def split(views: Sequence[View], every: int) -> tuple[tuple[View, ...], tuple[View, ...]]:
    """Training and held-out views: every `every`th is held out, from the first; 0 keeps all."""
    held_out = tuple(views[::every]) if every else ()
    return tuple(view for index, view in enumerate(views) if not every or index % every), held_out


def spread(views: Sequence[View], most: int) -> list[View]:
    """At most `most` of the views, evenly spaced."""
    return [views[i] for i in np.linspace(0, len(views), min(most, len(views)), False, dtype=int)]


def check_readable(views: Sequence[View]) -> None:
    """Find a damaged photo now, and not when the training is over."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda view: view.read().shape, views))
