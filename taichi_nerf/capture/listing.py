"""What a file of poses says, in the terms that all formats share. No photo has been opened yet."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from taichi_nerf.capture.camera import Camera, Size
from taichi_nerf.capture.choices import Axes
from taichi_nerf.capture.masks import Mask
from taichi_nerf.capture.paths import PhotoSet
from taichi_nerf.errors import NerfError

Split = Literal["train", "held out", "unused"]

MAKING_POSES = "To estimate poses: python -m taichi_nerf.prepare PHOTOS_OR_VIDEO --out SCENE"


@dataclass(frozen=True)
class Entry:
    """One posed photo."""

    name: str
    place: str  # its file and frame, for messages
    camera: Callable[[Size], Camera]  # given the photo's size, which some files leave out
    split: Split = "train"
    mask: Mask | None = None  # one that the file itself names
    depth_range: tuple[float, float] | None = None
    axes: Axes | None = None  # if its own file names them


@dataclass(frozen=True)
class Listing:
    path: Path  # the file, or a COLMAP model's file of images
    format: str
    entries: Sequence[Entry]
    photo_sets: Sequence[PhotoSet]  # the best first, then its reduced copies
    read_points: Callable[[], np.ndarray] | None = None  # slow, so only the chosen listing does
    notes: Sequence[str] = ()
    axes: Axes | None = "opengl"  # of the entries' cameras; None if the file does not say

    @property
    def photos(self) -> Sequence[Path | None]:
        """For each entry, its largest photo."""
        return self.photo_sets[0].paths


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the operating system's refusals into a message."""
    try:
        yield
    except OSError as error:
        raise NerfError(
            f"Cannot read {error.filename or path}: {error.strerror}. Check it, or copy it again."
        ) from None


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Make a whole message of a cause such as "the pose holds NaN"."""
    try:
        yield
    except NerfError as error:
        raise NerfError(f"{place}: {error}. Correct it in that file.") from None
