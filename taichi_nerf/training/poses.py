"""Refining the photos' poses while the field trains.

A sample at x, on a ray from o, tells how the loss changes as it moves: g = dL/dx. Shifting the
camera moves every sample alike, and turning it swings them about o, so for one ray

    dL/dturn = Σ (x - o) × g        dL/dshift = Σ g

Turning and shifting sideways move the picture in almost the same way, and only parallax tells them
apart. Gradient descent would creep along that valley for ever. So each photo takes Gauss-Newton
steps, with a 6 x 6 curvature that is summed over its recent rays.

A prior ties each pose to the one that was given. It is strong while the photos need only small
corrections, so that good poses stay good, and it gives way when they need large ones.
"""

from typing import Any

import taichi as ti

from taichi_nerf.field.passes import FieldPasses
from taichi_nerf.field.product import load, load_row, store, store_row
from taichi_nerf.rays.corrections import Corrections, moved_ray
from taichi_nerf.rays.lens import unpack_camera
from taichi_nerf.rays.warp import Warp
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Array, Patch, Vec3
from taichi_nerf.training.pixels import PixelPicker
from taichi_nerf.volume.compositing import Compositor

Vec6: Any = ti.types.vector(6, ti.f32)

REMEMBERED_RAYS = 500  # of each photo, in its curvature
LEAST_ERROR = 0.01  # a smaller one is mostly noise, and says little about the curvature
DOUBT = 2e-3  # in radians; an unfinished field asks for about this much even of exact poses
LONGEST_STEP = 0.01  # radians or scene units: a few pixels, beyond which a slope means little


@ti.data_oriented
class PoseRefiner:
    def __init__(
        self,
        storage: Storage,
        corrections: Corrections,
        picker: PixelPicker,
        compositor: Compositor,
        passes: FieldPasses,
        warp: Warp,
    ) -> None:
        self.poses, self.picker, self.compositor = corrections.poses, picker, compositor
        self.passes, self.warp, self.samples, self.rays = passes, warp, passes.samples, picker.rays
        with storage.tree() as tree:
            self.gradient = tree.field(ti.f32, self.rays.capacity, 6)  # of each ray
            self.curvature = tree.field(ti.f32, 6 * corrections.capacity, 6)
            self.rays_seen = tree.field(ti.f32, corrections.capacity)
            self._squared_miss = tree.field(ti.f32, corrections.capacity)
            self.mean_rays_seen = tree.field(ti.f32)
            self.miss = tree.field(ti.f32)  # how far the corrections move the pictures, in radians
        self.carried = {
            "pose_curvature": self.curvature,
            "pose_rays_seen": self.rays_seen,
            "pose_squared_misses": self._squared_miss,
            "pose_miss": self.miss,
        }

    @ti.kernel
    def correct_rays(self):
        for r in range(self.rays.count[None]):
            pose = load_row(self.poses, self.picker.photo_of(r), 0, 6)
            self.rays.put(r, moved_ray(self.rays.get(r), pose[:3], pose[3:]))

    def learn(self, rate: float, damping: float, free: bool) -> None:
        """Call this after the field's backward pass. `damping` holds back the weakly seen moves.

        `free` poses have no prior.
        """
        self.differentiate()
        self._step(rate, damping, not free, self.picker.cameras.shape[0])
        self._hold_scene_still(self.picker.cameras)

    @ti.kernel
    def differentiate(self):
        ti.loop_config(block_dim=64)
        for r in range(self.rays.count[None]):
            ray = self.rays.get(r)
            course, d_turn, d_shift = self.warp.course(ray), Vec3(0), Vec3(0)
            for s in range(self.samples.first[r], self.samples.first[r + 1]):
                point = course.point(self.samples.s[s])
                d_point = self.passes.position_gradient(s) @ self.warp.jacobian(point)
                d_turn += (point - ray.origin).cross(d_point)
                d_shift += d_point
            # Sliding a ray along itself changes nothing but the noise of its sampling.
            d_shift -= d_shift.dot(ray.direction) * ray.direction
            counts = ti.select(self.picker.is_ignored(r), 0.0, 1.0)
            store_row(self.gradient, r, 0, Vec6(d_turn, d_shift) * counts)

    @ti.kernel
    def _step(self, rate: ti.f32, damping: ti.f32, tied: ti.f32, photos: ti.i32):
        for first in range(self.rays.count[None]):
            count, photo = self.picker.photo_run(first), self.picker.photo_of(first)
            if count > 0:
                total, curvature = self._sum_rays(photo, first, count)
                pose = load_row(self.poses, photo, 0, 6)
                of_a_turn = (curvature[0, 0] + curvature[1, 1] + curvature[2, 2]) / 2 + 1e-20
                self._squared_miss[photo] = pose.dot(curvature @ pose) / of_a_turn
                if self.rays_seen[photo] > REMEMBERED_RAYS:
                    prior = tied * ti.exp(-((self.miss[None] / DOUBT) ** 2))
                    share = count / (REMEMBERED_RAYS + count)  # of the curvature, from these rays
                    step = _gauss_newton(curvature, total, share * prior * pose, prior + damping)
                    step *= ti.min(rate, 1 / share)
                    step *= ti.min(1.0, LONGEST_STEP / step.norm(1e-20))
                    store_row(self.poses, photo, 0, pose - step)
                self.rays_seen[photo] = self.rays_seen[photo] + count

        for _ in range(1):  # one thread, and so one order of summing
            squares, seen = 0.0, 0.0
            for photo in range(photos):
                squares += self._squared_miss[photo]
                seen += self.rays_seen[photo]
            self.mean_rays_seen[None] = seen / photos
            self.miss[None] = ti.sqrt(ti.max(squares, 0.0) / photos)

    @ti.func
    def _sum_rays(self, photo: ti.i32, first: ti.i32, count: ti.i32) -> tuple:
        """The gradient from a photo's rays in this batch, and its curvature, which they update."""
        total, curvature = Vec6(0), load(self.curvature, 6 * photo, 0, (6, 6))
        curvature *= REMEMBERED_RAYS / (REMEMBERED_RAYS + count)
        for n in range(count):
            r = self.picker.ray_after(first, n)
            gradient = load_row(self.gradient, r, 0, 6)
            total += gradient
            # A gradient is the pixel's slope times its error. Curvature is slope squared.
            error = self.compositor.pixel.grad[r].norm_sqr() + LEAST_ERROR**2
            curvature += gradient.outer_product(gradient / error)
        store(self.curvature, 6 * photo, 0, curvature)
        return total, curvature

    @ti.kernel
    def _hold_scene_still(self, cameras: Array):
        """No photo would notice if the scene and all the cameras moved, turned or grew together.
        Take the part that they have in common out of the corrections.
        """
        for _ in range(1):
            photos, centre = cameras.shape[0], Vec3(0)
            for p in range(photos):
                centre += unpack_camera(cameras, p).position / photos
            mean, swirl, swell, sizes = Vec6(0), Vec3(0), 0.0, Vec6(1e-20)
            inertia = ti.Matrix.zero(ti.f32, 3, 3)
            for p in range(photos):
                arm = unpack_camera(cameras, p).position - centre
                pose = load_row(self.poses, p, 0, 6)
                mean += pose / photos
                sizes += pose * pose
                swirl += arm.cross(pose[3:])
                swell += arm.dot(pose[3:])
                inertia += arm.norm_sqr() * ti.Matrix.identity(ti.f32, 3) - arm.outer_product(arm)
            # Turns and shifts both hint at a common turn. Trust those more that were less wrong.
            trust = photos * ti.math.clamp(sizes[3:].sum() / sizes[:3].sum(), 1e-3, 1e3)
            turn = _solve(inertia + trust * ti.Matrix.identity(ti.f32, 3), swirl + trust * mean[:3])
            growth = 2 * swell / (inertia.trace() + 1e-12)
            for p in range(photos):
                arm = unpack_camera(cameras, p).position - centre
                common = Vec6(turn, mean[3:] + turn.cross(arm) + growth * arm)
                store_row(self.poses, p, 0, load_row(self.poses, p, 0, 6) - common)


@ti.func
def _gauss_newton(curvature: Patch, gradient: Vec6, pull: Vec6, stiffness: ti.f32) -> Vec6:
    """The prior's `pull` and the added `stiffness` are shares of each move's own curvature."""
    matrix, total = curvature, gradient
    for k in ti.static(range(6)):
        total[k] += pull[k] * curvature[k, k]
        matrix[k, k] += stiffness * curvature[k, k] + 1e-9
    return _solve(matrix, total)


@ti.func
def _solve(matrix: Patch, vector: Patch) -> Patch:
    """By Gauss-Jordan elimination, which needs no pivoting for a positive definite matrix."""
    a, b = matrix, vector
    for k in range(b.n):
        for i in range(b.n):
            factor = ti.select(i == k, 0.0, a[i, k] / a[k, k])
            b[i] -= factor * b[k]
            for j in range(b.n):
                a[i, j] -= factor * a[k, j]
    return b / ti.Vector([a[k, k] for k in range(b.n)])
