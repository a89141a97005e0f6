"""Four convex shapes, and where a ray meets them.

Each shape fits the box from `-half` to `+half` in its own frame. A ray is `origin + t * direction`
with a unit direction. It is inside a convex shape for one span of t, held as (enter, leave), and
the span of an intersection of shapes is the overlap of their spans. Empty spans have enter > leave.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import taichi as ti
from taichi.math import mat3, vec2, vec3

BOX = 0
SLOPE = 1  # A box whose top falls towards +x.
CYLINDER = 2  # Its axis is z.
BALL = 3

SLOPE_LIP = 1 / 6  # The share of a slope's height that is left at its low end.
FAR = 1e9  # Stands for infinity, which fast-math compilers assume never occurs.

Vectors: Any = ti.types.ndarray(vec3, ndim=1)
Floats: Any = ti.types.ndarray(ti.f32, ndim=1)
Integers: Any = ti.types.ndarray(ti.i32, ndim=1)
Table: Any = ti.types.ndarray(ti.f32, ndim=2)
Template: Any = ti.template()


class Material(NamedTuple):
    """An sRGB colour out of 255, and the share of light mirrored when seen head-on."""

    colour: tuple[int, int, int]
    gloss: float = 0.05


@dataclass(frozen=True)
class Shape:
    """A solid in the world. The rows of `axes` are its own x, y and z."""

    kind: int
    centre: np.ndarray
    axes: np.ndarray
    half: np.ndarray
    material: Material

    def bounds(self) -> np.ndarray:
        """The lowest and highest corner of a world-aligned box around the shape."""
        x, y, z = np.abs(self.axes) * self.half[:, None]
        reach = x + y + z
        if self.kind == CYLINDER:
            reach = np.hypot(x, y) + z
        elif self.kind == BALL:
            reach = self.half
        return np.array([self.centre - reach, self.centre + reach])


# A `Shape` as kernels see it.
Solid: Any = ti.types.struct(kind=ti.i32, centre=vec3, axes=mat3, half=vec3)


def pack(shapes: Sequence[Shape]) -> np.ndarray:
    """One row per shape, because a Taichi ndarray cannot hold structs."""
    return np.array([[s.kind, *s.centre, *s.axes.flat, *s.half] for s in shapes], np.float32)


@ti.func
def vector_at(table: Template, row: ti.i32, column: ti.i32) -> vec3:
    return vec3(table[row, column], table[row, column + 1], table[row, column + 2])


@ti.func
def unpack(solids: Template, row: ti.i32) -> Solid:
    x, y, z = vector_at(solids, row, 4), vector_at(solids, row, 7), vector_at(solids, row, 10)
    return Solid(
        kind=ti.cast(solids[row, 0], ti.i32),
        centre=vector_at(solids, row, 1),
        axes=ti.Matrix.rows([x, y, z]),
        half=vector_at(solids, row, 13),
    )


@ti.func
def reciprocal(x: Template):
    """1 / x, kept finite so that a ray parallel to a face needs no case of its own."""
    return 1 / ti.select(ti.abs(x) < 1e-12, 1e-12, x)


@ti.func
def overlap(a: vec2, b: vec2) -> vec2:
    return vec2(ti.max(a[0], b[0]), ti.min(a[1], b[1]))


@ti.func
def box_span(low: vec3, high: vec3, origin: vec3, inverse_direction: vec3) -> vec2:
    to_low, to_high = (low - origin) * inverse_direction, (high - origin) * inverse_direction
    return vec2(ti.min(to_low, to_high).max(), ti.max(to_low, to_high).min())


@ti.func
def ball_span(radius: ti.f32, origin: vec3, direction: vec3) -> vec2:
    """The span within `radius` of zero. Here the direction may have any length."""
    # Starting from the closest approach avoids the cancellation in b^2 - 4ac, which in
    # 32 bits would swallow a cable seen from a few hundred times its radius.
    inverse_speed_squared = reciprocal(direction.norm_sqr())
    closest = -origin.dot(direction) * inverse_speed_squared
    clearance = radius**2 - (origin + closest * direction).norm_sqr()
    span = vec2(FAR, -FAR)
    if clearance >= 0:
        span = closest + vec2(-1, 1) * ti.sqrt(clearance * inverse_speed_squared)
    return span


@ti.func
def ramp_normal(half: vec3) -> vec3:
    return vec3((1 - SLOPE_LIP) * half.z, 0, half.x).normalized()


@ti.func
def height_over_ramp(half: vec3, point: vec3) -> ti.f32:
    return (point - vec3(-half.x, 0, half.z)).dot(ramp_normal(half))


@ti.func
def ramp_span(half: vec3, origin: vec3, direction: vec3) -> vec2:
    """The span below the plane of a slope's slanted face."""
    inverse_climb = reciprocal(direction.dot(ramp_normal(half)))
    crossing = -height_over_ramp(half, origin) * inverse_climb
    return vec2(crossing, FAR) if inverse_climb < 0 else vec2(-FAR, crossing)


@ti.func
def entry_distance(solid: Solid, world_origin: vec3, world_direction: vec3) -> ti.f32:
    """How far ahead the ray enters the solid, or FAR if it does not."""
    origin = solid.axes @ (world_origin - solid.centre)
    direction = solid.axes @ world_direction
    span = box_span(-solid.half, solid.half, origin, reciprocal(direction))
    if solid.kind == SLOPE:
        span = overlap(span, ramp_span(solid.half, origin, direction))
    elif solid.kind == CYLINDER:
        flatten = vec3(1, 1, 0)  # Seen along its axis, a cylinder is a ball.
        span = overlap(span, ball_span(solid.half.x, origin * flatten, direction * flatten))
    elif solid.kind == BALL:
        span = ball_span(solid.half.x, origin, direction)
    return span[0] if 0 < span[0] <= span[1] else FAR


@ti.func
def surface_normal(solid: Solid, world_point: vec3, bevel: ti.f32) -> vec3:
    """The outward normal, blended between the faces that are within `bevel` of the point."""
    point = solid.axes @ (world_point - solid.centre)
    side = ti.select(point < 0, -1.0, 1.0)
    # Up to four faces compete. Each has a normal, and the point has a height (<= 0) over each.
    normals = ti.Matrix([[side.x, 0, 0], [0, side.y, 0], [0, 0, side.z], [0, 0, 0]])
    heights = ti.math.vec4(ti.abs(point) - solid.half, -FAR)
    if solid.kind == SLOPE:
        normals[3, :] = ramp_normal(solid.half)
        heights[3] = height_over_ramp(solid.half, point)
    elif solid.kind == CYLINDER:
        normals[3, :] = vec3(point.xy.normalized(1e-12), 0)
        heights = ti.math.vec4(-FAR, -FAR, heights.z, point.xy.norm() - solid.half.x)
    elif solid.kind == BALL:
        normals[3, :] = point.normalized()
        heights = ti.math.vec4(-FAR, -FAR, -FAR, 0)
    weights = ti.max(0, 1 - (heights.max() - heights) / bevel)
    return (weights @ normals @ solid.axes).normalized()
