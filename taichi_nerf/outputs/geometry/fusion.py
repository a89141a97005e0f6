"""Merging a survey's views into one distance and one colour at any point (Curless and Levoy 1996).

A view's *gap* at a point is how far behind the point it met a surface, in multiples of `band`.
It is positive in the air, and negative inside. Well inside, the view can tell nothing.
"""

import numpy as np
import taichi as ti

from taichi_nerf.outputs.geometry.survey import Survey
from taichi_nerf.runtime.transfer import to_device
from taichi_nerf.runtime.types import Array, IVec2, IVec3, Vec3, Vec3Array, Vec4

LEAST_WEIGHT = 1.5  # one view alone may have looked through a flaw in the field
DOUBT = 3  # so the weight that is lacking counts against it, this many times
FAR = 1e3  # the gap where a view met nothing


class Fusion:
    def __init__(self, survey: Survey, band: float) -> None:
        self._band = band
        self._views = to_device(survey.projections, Vec4), to_device(survey.depths)
        self._looks = to_device(survey.eyes, Vec3), to_device(survey.colours)

    def distances(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Signed distances, from -1 inside to 1 outside, and whether views met a surface near."""
        distances, seen = ti.ndarray(ti.f32, len(points)), ti.ndarray(ti.i32, len(points))
        _fuse_distances(*self._views, self._band, to_device(points, Vec3), distances, seen)
        return distances.to_numpy(), seen.to_numpy() != 0

    def colours(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        colours = ti.ndarray(Vec3, len(points))
        surface = to_device(points, Vec3), to_device(normals, Vec3)
        _fuse_colours(*self._views, *self._looks, self._band, *surface, colours)
        return colours.to_numpy()


@ti.func
def _look(projections: Array, depths: Array, view: ti.i32, point: Vec3) -> tuple:
    """Whether a point is in a view's frame, its pixel, and the length from it to the surface."""
    x, y, depth = [projections[view, row].dot(Vec4(point, 1)) for row in ti.static(range(3))]
    size = depths.shape[1]
    framed = ti.min(x, y) > 0 and ti.max(x, y) < size * depth
    pixel, length = IVec2(0), FAR
    if framed:
        pixel = ti.min(IVec2(y / depth, x / depth), size - 1)
        if depths[view, pixel] > 0:
            length = depths[view, pixel] - depth
    return framed, pixel, length


@ti.kernel
def _fuse_distances(
    projections: Array,
    depths: Array,
    band: ti.f32,
    points: Vec3Array,
    distances: Array,
    seen: Array,
):
    for n in range(points.shape[0]):
        total, weights, framings, hits = 0.0, 0.0, 0, 0
        for view in range(depths.shape[0]):
            framed, _, length = _look(projections, depths, view, points[n])
            if framed:
                gap = ti.min(length / band, 1.0)
                weight = ti.math.clamp(2 + 2 * gap, 0.0, 1.0)  # fades out at a gap of -1
                total += weight * gap
                weights += weight
                framings += 1
                hits += ti.select(ti.abs(gap) < 1, 1, 0)
        # What the views have in their frames and cannot see is solid.
        doubt = DOUBT * ti.max(ti.min(LEAST_WEIGHT, framings) - weights, 0.0)
        distances[n] = ti.select(framings > 0, (total - doubt) / (weights + doubt), 1.0)
        seen[n] = ti.select(hits >= LEAST_WEIGHT, 1, 0)


@ti.kernel
def _fuse_colours(
    projections: Array,
    depths: Array,
    eyes: Vec3Array,
    pictures: Array,
    band: ti.f32,
    points: Vec3Array,
    normals: Vec3Array,
    colours: Vec3Array,
):
    for n in range(points.shape[0]):
        total, weights = Vec3(0), 1e-30
        for view in range(depths.shape[0]):
            framed, pixel, length = _look(projections, depths, view, points[n])
            if framed:
                # No weight is quite zero: a hidden point takes the colour of what hides it.
                facing = ti.max(normals[n].dot((eyes[view] - points[n]).normalized()), 0.05)
                weight = (facing / (1 + (2 * length / band) ** 2)) ** 2
                total += weight * ((ti.i32(pictures[view, pixel]) >> IVec3(0, 8, 16)) & 255)
                weights += weight
        colours[n] = total / (255 * weights)
