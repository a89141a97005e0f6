"""What preparing a scene came to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Prepared:
    scene: Path
    pictures: int
    placed: int
    cameras: int
    points: int
    reprojection_error: float  # the mean, in pixels of the scene's pictures
    unplaced: Sequence[str]
    notes: Sequence[str]

    def __str__(self) -> str:
        return (
            f"Placed {self.placed} of {self.pictures} pictures, with {self.points:,} points and "
            f"a mean reprojection error of {self.reprojection_error:.2f} pixels"
        )
