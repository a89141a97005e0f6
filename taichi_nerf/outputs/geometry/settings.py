"""How a surface is extracted, declared once: as API fields, flags and their help."""

import math
from dataclasses import dataclass
from typing import Literal

import tyro

from taichi_nerf.errors import NerfError
from taichi_nerf.validation import check_choice, check_number

Source = Literal["depth", "density"]

MOST_POINTS, MOST_CELLS, MOST_VIEWS = 30_000_000, 1024, 1024


@dataclass(frozen=True, kw_only=True)
class SurfaceSettings:
    points: tyro.conf.FlagCreatePairsOff[bool] = False
    """Coloured points with normals, instead of a mesh."""
    count: int | None = None
    """How many points; by default a million."""
    resolution: int | None = None
    """Cells along the longest side of the box; by default about as fine as the field."""
    source: Source | None = None
    """Fuse rendered depth, which is the default, or follow one density."""
    threshold: float | None = None
    """That density, per unit of the scene's length; by default it is chosen from the data."""
    closed: tyro.conf.FlagCreatePairsOff[bool] = False
    """Make the mesh watertight, by taking all that no camera saw for solid."""
    smallest_piece: float | None = None
    """Drop pieces under this share of the largest; by default 0.003, or 0.2 if unbounded."""
    views: int = 48
    """How many of the training cameras render depth and colour."""

    def __post_init__(self) -> None:
        if self.count is not None:
            check_number("count", self.count, 1, MOST_POINTS, 1)
            if not self.points:
                raise NerfError("--count is for --points. A mesh's size follows --resolution.")
        if self.smallest_piece is not None:
            check_number("smallest_piece", self.smallest_piece, 0, 1)
        check_number("views", self.views, 2, MOST_VIEWS, 1)
        if self.resolution is not None:
            check_number("resolution", self.resolution, 8, MOST_CELLS, 1)
        if self.source is not None:
            check_choice("source", self.source, Source)
        if self.threshold is not None:
            check_number("threshold", self.threshold, 1e-30, math.inf)
            if self.source == "depth":
                raise NerfError("--threshold is a density. Leave out --source depth.")

    @property
    def point_count(self) -> int:
        return int(self.count or 1_000_000)
