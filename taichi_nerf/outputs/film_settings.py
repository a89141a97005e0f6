"""How a film is rendered, declared once: as API fields, flags and their help."""

from dataclasses import dataclass
from typing import Literal

import tyro

from taichi_nerf.errors import NerfError
from taichi_nerf.methods.depth_kinds import DepthKind
from taichi_nerf.validation import check_choice, check_number

PathKind = Literal["auto", "orbit", "spiral", "input"]


@dataclass(frozen=True, kw_only=True)
class FilmSettings:
    depth: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also write depth along the view axis, in the scene's units."""
    depth_kind: DepthKind = "mean"
    """The weighted mean distance, the plain sum of w t, the median, or where a surface begins."""
    normals: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also write unit normals, in the scene's frame."""
    opacity: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also write opacity."""
    alpha: tyro.conf.FlagCreatePairsOff[bool] = False
    """Make the PNG frames transparent where the scene is."""
    background: tuple[float, float, float] | None = None
    """Red, green and blue behind the scene, from 0 to 1; by default the photos' own, or white."""
    antialias: int = 1
    """Average this many rays squared in each pixel."""
    fps: float = 30
    """Frames per second of a video."""

    def __post_init__(self) -> None:
        check_choice("depth_kind", self.depth_kind, DepthKind)
        check_number("antialias", self.antialias, 1, 8, 1)
        check_number("fps", self.fps, 0.1, 240)
        for value in () if self.background is None else self.background:
            check_number("background", value, 0, 1)
        if self.alpha and self.background is not None:
            raise NerfError("--alpha leaves out the background. Give only one of the two.")

    @property
    def layers(self) -> list[str]:
        """The fields of a `Frame` that are wanted beside its colour."""
        depth = self.depth or self.depth_kind != "mean"
        return ["depth"] * depth + ["normals"] * self.normals + ["opacity"] * self.opacity
