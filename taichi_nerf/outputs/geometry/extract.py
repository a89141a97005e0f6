"""From a model to a mesh, or to points."""

import math

import numpy as np

from taichi_nerf.errors import NerfError
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.geometry import pieces
from taichi_nerf.outputs.geometry.fusion import Fusion
from taichi_nerf.outputs.geometry.lattice import POINTS_PER_LAUNCH, Lattice, parts
from taichi_nerf.outputs.geometry.pieces import Mesh
from taichi_nerf.outputs.geometry.settings import SurfaceSettings
from taichi_nerf.outputs.geometry.subject import export_box
from taichi_nerf.outputs.geometry.surface import Surface, describe_box
from taichi_nerf.outputs.geometry.survey import survey

BAND = 3  # in cells or in a ray's steps, whichever are longer
CRUMB, CLOUD = 0.003, 0.2  # shares of the largest piece; haze in a room makes large strays
SURVEY_PIXELS = 2**25  # 128 MiB, the largest buffer that Vulkan promises


def extract_surface(model: Model, settings: SurfaceSettings | None = None) -> Surface:
    """A mesh or points of what is within `model.crop`, or else of the subject."""
    settings = settings or SurfaceSettings()
    extraction = _Extraction(model, settings)
    if (share := settings.smallest_piece) is None:
        share = CLOUD if model.settings.kind == "unbounded" else CRUMB
    mesh = pieces.without_crumbs(extraction.mesh(settings.closed), share)
    if settings.points:
        return extraction.surface(*_scatter(mesh, settings.point_count), faces=None)
    return extraction.surface(*mesh)


class _Extraction:
    def __init__(self, model: Model, settings: SurfaceSettings) -> None:
        views, threshold = int(settings.views), settings.threshold
        self.model, self.space, box = model, model.scene.space, export_box(model)
        self.box = tuple(self.space.to_input(box).ravel().tolist())
        self.lattice = Lattice(
            box, resolution := int(settings.resolution or _resolution(model, box))
        )
        # Rendering is most of the work, and a fine lattice can do with larger pixels than cells:
        # each view's fall differently.
        size = max(min(resolution, 320), resolution * 5 // 8, 64)
        size = min(size, math.isqrt(SURVEY_PIXELS // views))
        self.survey = survey(model, box, views, size, "Rendering depth")
        if not self.survey.depths.any() and (threshold is None or not len(self.survey.eyes)):
            raise self._nothing_found()
        band = BAND * max(self.lattice.cell, model.scene.step_length(model.steps))
        self.fusion, self.threshold = Fusion(self.survey, band), threshold
        if settings.source == "density" and threshold is None:
            self.threshold = self._density_where_rays_end()

    def mesh(self, closed: bool) -> Mesh:
        shape = self._by_density if self.threshold else self.fusion.distances
        hints = map(self.survey.points, range(len(self.survey.eyes)))
        found = self.lattice.mesh(shape, hints)
        if found is None:
            raise self._nothing_found()
        mesh, seen = found
        wanted = np.ones_like(seen) if closed else pieces.with_small_holes(mesh, seen)
        if self.model.settings.kind == "object":  # a room is a cavity too
            wanted &= pieces.outer_walls(mesh)
        mesh = pieces.keep_vertices(mesh, wanted)
        if not len(mesh.faces):
            raise self._nothing_found()
        return mesh

    def surface(self, points: np.ndarray, normals: np.ndarray, faces: np.ndarray | None) -> Surface:
        colours = [
            self.fusion.colours(points[part], normals[part])
            for part in parts(len(points), POINTS_PER_LAUNCH, "Colouring")
        ]
        return Surface(
            self.space.to_input(points),
            normals,
            np.concatenate(colours),
            faces,
            self.box,
            self.lattice.cell * self.space.side,
            self.threshold,
        )

    def _by_density(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Training leaves any density at all inside things, so the survey decides what is there."""
        values, seen = self.fusion.distances(points)
        exposed = values > -0.5
        # Density rises about exponentially, so its logarithm interpolates well.
        excess = np.log(self._density(points[exposed]) / self.threshold + 1e-9)
        values[exposed] = np.clip(-excess / 4, -1, 1)
        return values, seen | exposed

    def _density_where_rays_end(self) -> float:
        views = range(len(self.survey.eyes))
        points = np.concatenate([self.survey.points(view)[::61] for view in views])
        low, high = self.lattice.box
        densities = self._density(points[((low < points) & (points < high)).all(axis=1)])
        if not densities.any():
            raise self._nothing_found()
        # A ray's median sample is mostly past the surface already, where density is higher.
        return float(np.quantile(densities[densities > 0], 0.25))

    def _density(self, points: np.ndarray) -> np.ndarray:
        return self.model.query(self.space.to_input(points), (0, 0, 1))[0]

    def _nothing_found(self) -> NerfError:
        return NerfError(
            f"The cameras saw no surface in the box {describe_box(self.box)}. "
            "Choose another --crop, give a low --threshold, or train for longer."
        )


def _resolution(model: Model, box: np.ndarray) -> int:
    """About the field's own, but less where rays take long: in deep networks, and in haze."""
    cells = (model.settings.finest or 0) * np.ptp(box, axis=0).max()
    most = 160 if model.settings.trunk_layers else 384 if model.settings.kind == "object" else 256
    return int(np.clip(cells, 128, most))


def _scatter(mesh: Mesh, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and their normals, one to each equal share of the area."""
    ends = np.cumsum(np.linalg.norm(mesh.face_areas(), axis=1), dtype=float)
    faces = mesh.faces[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])]
    shares = np.random.default_rng(0).dirichlet((1, 1, 1), count).astype(np.float32)
    points, normals = (np.einsum("nc,nci->ni", shares, values[faces]) for values in mesh[:2])
    return points, normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-9)
