"""Warps: how all of a scene fits into the unit cube on which the field lives.

    Bounded      an object. The cube is scene space itself.
    Contracted   an unbounded scene. The cube's middle is scene space; the rest holds all beyond.
    Projected    a forward-facing scene. The cube is the cameras' frustum, out to infinity.

A ray's *course* is measured by s, which grows about as fast as the ray moves through the cube, so
equal steps of s suit the field's resolution. The field's densities are per unit of *warped
length*, of which a scene unit has `squeeze`.
"""

import numpy as np
import taichi as ti

from taichi_nerf.rays.space import Ray
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Mat3, Vec2, Vec3, Vec4, struct

HORIZON = 1000  # how many times farther than the subject a ray ends


@struct
class Course:
    """A ray from s = `near` to `far`: even in distance up to `knee`, and in disparity beyond."""

    origin: Vec3  # where s = 0
    direction: Vec3
    offset: ti.f32  # the ray's own t there
    near: ti.f32
    far: ti.f32
    knee: ti.f32
    pace: ti.f32  # distance per unit of s, before the knee
    bend: ti.f32  # infinity is 1 / bend past the knee

    @ti.func
    def distance(self, s: ti.f32) -> ti.f32:
        beyond = ti.max(s - self.knee, 0.0)
        return self.pace * (s - beyond + beyond / (1 - self.bend * beyond))

    @ti.func
    def point(self, s: ti.f32) -> Vec3:
        return self.origin + self.distance(s) * self.direction

    @ti.func
    def speed(self, s: ti.f32) -> ti.f32:
        """The derivative of `distance`."""
        return self.pace / (1 - self.bend * ti.max(s - self.knee, 0.0)) ** 2

    @ti.func
    def measure(self, distances: Vec2) -> Vec2:
        """The inverse of `distance`, for two at once, and no farther than the course goes."""
        even = ti.min(distances, self.distance(self.far)) / self.pace
        beyond = ti.max(even - self.knee, 0.0)
        return even - beyond + beyond / (1 + self.bend * beyond)

    @ti.func
    def crop(self, low: Vec3, high: Vec3) -> None:
        """Keep only the part that is inside a box."""
        enters, leaves = self.measure(Ray(self.origin, self.direction).span(low, high))
        self.near, self.far = ti.max(self.near, enters), ti.min(self.far, leaves)


@ti.data_oriented
class Warp:
    longest_leap = 2.0  # how far a course may be taken for straight

    def course(self, ray: Ray) -> Course:
        raise NotImplementedError

    def to_cube(self, point: Vec3) -> Vec3:
        raise NotImplementedError

    @ti.func
    def squeeze(self, point: Vec3) -> ti.f32:
        return 1.0

    @ti.func
    def typical_stretch(self, position: Vec3) -> ti.f32:
        """About what `stretch` is for the rays that pass a position in the cube."""
        return 1.0

    @ti.func
    def position(self, course: Course, s: ti.f32) -> Vec3:
        return self.to_cube(course.point(s))

    @ti.func
    def heading(self, course: Course, s: ti.f32) -> Vec3:
        """The derivative of `position`."""
        step = ti.min(4e-3, course.far - s + 1e-6)
        return (self.position(course, s + step) - self.position(course, s)) / step

    @ti.func
    def jacobian(self, point: Vec3) -> Mat3:
        """The derivative of `to_cube`. Its step grows with distance, as the warp flattens."""
        step, here = 1e-3 * (point - 0.5).norm(1.0), self.to_cube(point)
        there = [self.to_cube(point + step * ti.Vector.unit(3, a)) for a in ti.static(range(3))]
        return ti.Matrix.cols([moved - here for moved in ti.static(there)]) / step

    @ti.func
    def stretch(self, course: Course, s: ti.f32) -> ti.f32:
        """Warped length per unit of s."""
        return course.speed(s) * self.squeeze(course.point(s))


class Bounded(Warp):
    @ti.func
    def course(self, ray: Ray) -> Course:
        offset, length = ray.enter(0.0, 1.0)
        return Course(ray.origin, ray.direction, offset, 0.0, length, 0.0, 1.0, 0.0)

    @ti.func
    def to_cube(self, point: Vec3) -> Vec3:
        return point

    @ti.func
    def heading(self, course: Course, s: ti.f32) -> Vec3:
        return course.direction


class Contracted(Warp):
    """Barron et al. (2022, equation 10), with the maximum norm so that it fills a cube.

    Lengths are not squeezed. A thin fog is then opaque in the distance, so that the background
    starts out far away, and not as floaters around the cameras.
    """

    INNER = 0.25  # half the side of the part that is not contracted
    longest_leap = 1 / 24

    @ti.func
    def course(self, ray: Ray) -> Course:
        offset, length = ray.enter(0.5 - 32 * self.INNER, 0.5 + 32 * self.INNER)
        leaves = ray.span(0.5 - self.INNER, 0.5 + self.INNER)[1]
        knee = ti.max(leaves, (0.5 - ray.origin).dot(ray.direction), 0.0)
        bend = ti.abs(ray.direction).max() / self.INNER
        far = ti.select(length > 0, knee + (1 - 1 / HORIZON) / bend, 0.0)
        return Course(ray.origin, ray.direction, offset, 0.0, far, knee, 1.0, bend)

    @ti.func
    def to_cube(self, point: Vec3) -> Vec3:
        nearness = self.INNER / ti.max(ti.abs(point - 0.5).max(), self.INNER)  # 0 at infinity
        return 0.5 + (point - 0.5) * nearness * (2 - nearness)

    @ti.func
    def typical_stretch(self, position: Vec3) -> ti.f32:
        nearness = 2 - ti.abs(position - 0.5).max() / self.INNER
        return 1 / ti.math.clamp(nearness, 1 / HORIZON, 1.0) ** 2


class Projected(Warp):
    def __init__(self, storage: Storage, matrix: np.ndarray) -> None:
        """`matrix` is `framing.frustum`, from scene space. Its w is the depth, and starts at 1."""
        with storage.tree() as tree:
            self._rows = tree.field(ti.f32, 4, vector=4)
            self._disparity = tree.field(ti.f32)  # dz / d(distance), where w is 1
        self._rows.from_numpy(matrix.astype(np.float32))
        self._disparity[None] = np.linalg.norm(matrix[2, :3])

    @ti.func
    def course(self, ray: Ray) -> Course:
        start, slope = self._project(Vec4(ray.origin, 1)), self._project(Vec4(ray.direction, 0))
        first, last = 0.0, 1e9
        # A ray is inside a wall of the frustum where `gap + t * opening` is positive.
        gaps = ti.Vector(
            [start.x, start.y, start.z, start.w - start.x, start.w - start.y, HORIZON - start.w]
        )
        openings = ti.Vector(
            [slope.x, slope.y, slope.z, slope.w - slope.x, slope.w - slope.y, -slope.w]
        )
        for wall in ti.static(range(6)):
            if openings[wall] > 0:
                first = ti.max(first, -gaps[wall] / ti.max(openings[wall], 1e-9))
            else:
                last = ti.min(last, gaps[wall] / ti.max(-openings[wall], 1e-9))
        course = Course(ray.at(first), ray.direction, first, 0.0, 0.0, 0.0, 1.0, 0.0)
        if last > first:
            # A projective map keeps lines straight, so s can be the very length in the cube.
            a, b = start + first * slope, start + last * slope
            course.far = (b.xyz / b.w - a.xyz / a.w).norm(1e-12)
            course.pace = (last - first) * a.w / b.w / course.far
            course.bend = (1 - a.w / b.w) / course.far
        return course

    @ti.func
    def to_cube(self, point: Vec3) -> Vec3:
        projected = self._project(Vec4(point, 1))
        return projected.xyz / ti.max(projected.w, 1e-3)

    @ti.func
    def squeeze(self, point: Vec3) -> ti.f32:
        return self._disparity[None] / ti.max(self._rows[3].dot(Vec4(point, 1)), 1.0) ** 2

    @ti.func
    def _project(self, vector: Vec4) -> Vec4:
        return Vec4([self._rows[row].dot(vector) for row in ti.static(range(4))])
