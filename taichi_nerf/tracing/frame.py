"""Rendering through an occupancy grid: one thread takes one ray all the way, and stores no samples.

Directions need not have unit length here. Distances come back in multiples of that length, so a
camera that scales its rays to one unit along its axis gets depth along that axis.
"""

import taichi as ti

from taichi_nerf.field.radiance import RadianceField
from taichi_nerf.rays.lens import unpack_camera
from taichi_nerf.rays.space import Ray
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Array, Vec2, Vec3, Vec3Array
from taichi_nerf.sampling.occupancy import Occupancy
from taichi_nerf.sampling.stratified import first_sample, next_sample
from taichi_nerf.tracing.scouts import Scouts
from taichi_nerf.volume.compositing import ends_ray, opacity
from taichi_nerf.volume.tally import new_tally

RAYS_PER_LAUNCH = 2**17  # keeps a launch far below a GPU driver's watchdog
CUDA_RAYS_PER_LAUNCH = 2**20  # each launch ends with a quick card waiting for its longest ray
COLOUR_WEIGHT = 0.05  # faint samples pool their weights up to this, and share one colour


def rays_per_launch() -> int:
    return CUDA_RAYS_PER_LAUNCH if backend.current().arch == "cuda" else RAYS_PER_LAUNCH


@ti.kernel
def camera_rays(camera: Array, first: ti.i32, origins: Vec3Array, directions: Vec3Array):
    """Rays through the centres of the pixels from `first` on, row by row."""
    for n in range(origins.shape[0]):
        lens = unpack_camera(camera, 0)
        width = ti.i32(lens.size.x)
        ray = lens.ray(Vec2((first + n) % width, (first + n) // width) + 0.5)
        along_axis = ti.max(ray.direction.dot(lens.rotation[:, 2]), 1e-3)  # a fisheye sees sideways
        origins[n], directions[n] = ray.origin, ray.direction / along_axis


@ti.data_oriented
class FusedTracer:
    def __init__(
        self, storage: Storage, field: RadianceField, occupancy: Occupancy, stop: float
    ) -> None:
        self.field, self.occupancy, self.warp, self._stop = field, occupancy, occupancy.warp, stop
        self._scouts = Scouts(storage, field, occupancy, rays_per_launch())

    def trace(
        self, origins: Vec3Array, directions: Vec3Array, width: int, step: float, *rest: object
    ) -> None:
        """`width` is that of the rays' picture, or 0. The rest are a crop box's corners, the
        background, a `Traced`'s arrays and a `Tally`'s profile.
        """
        self._scouts.send(origins, directions, width, step, *rest[:2])
        self._trace(origins, directions, step, self._stop, *rest)

    @ti.kernel
    def _trace(
        self,
        origins: Vec3Array,
        directions: Vec3Array,
        step: ti.f32,
        stop: ti.f32,
        crop_low: Vec3,
        crop_high: Vec3,
        background: Vec3,
        colours: Vec3Array,
        opacities: Array,
        distances: Vec3Array,
        counts: Array,
        profile: Array,
    ):
        ti.loop_config(block_dim=128)
        for r in range(origins.shape[0]):
            scale = 1 / directions[r].norm()
            course = self.warp.course(Ray(origins[r], directions[r] * scale))
            course.crop(crop_low, crop_high)
            tally, colour, pooled = new_tally(), Vec3(0.5), 0.0
            clear = course.measure(Vec2(self._scouts.clear_distance(r) - course.offset))[0]
            passed = ti.max(ti.ceil((clear - course.near) / step - 0.5), 0.0)  # whole strata
            s = first_sample(self.occupancy, course, step, passed + 0.5)
            while s < course.far:
                features = self.field.encode_position(self.warp.position(course, s))
                alpha = opacity(self.field.density(features), step * self.warp.stretch(course, s))
                last = ends_ray(1 - tally.opacity, alpha, stop)
                t = (course.offset + course.distance(s)) * scale
                pooled += tally.meet(t, ti.select(last, 1.0, alpha), r, profile)
                # A branch, unlike a select, lets a CPU go on without waiting for the density.
                if last:  # noqa: SIM108 (as an expression, Taichi would run both sides)
                    s = course.far
                else:
                    s = next_sample(self.occupancy, course, step, s)
                only_chance = s >= course.far and pooled == tally.opacity and pooled > 1 / 255
                if pooled > COLOUR_WEIGHT or only_chance:
                    colour = self.field.colour(features, course.direction)
                    tally.light += pooled * colour
                    pooled = 0.0
            tally.light += pooled * colour
            tally.report(r, background, colours, opacities, distances, counts)

    @ti.kernel
    def query(self, points: Vec3Array, directions: Vec3Array, densities: Array, colours: Vec3Array):
        for n in range(points.shape[0]):
            position, scale = self.occupancy.locate(points[n])
            features = self.field.encode_position(position)
            densities[n] = scale * self.field.density(features)
            colours[n] = self.field.colour(features, directions[n].normalized())
