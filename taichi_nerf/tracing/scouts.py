"""Letting a few of a picture's rays find out where all the others can start.

Half of a ray's work is done before it meets anything, and its neighbours repeat that work. So the
rays on a lattice go ahead as *scouts*, until they meet the faintest density. Every ray then starts
just before the nearest find of the four scouts around it.

A trained surface is wrapped in faint density, so it cannot slip between scouts that are close
together. Those that are not close vouch for nothing.
"""

import taichi as ti

from taichi_nerf.field.radiance import RadianceField
from taichi_nerf.rays.space import Ray
from taichi_nerf.rays.warp import Course
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import IVec2, Vec3, Vec3Array
from taichi_nerf.sampling.occupancy import Occupancy
from taichi_nerf.sampling.stratified import first_sample, next_sample

SPACING = 3  # in pixels
WIDEST_GAP = 6.0  # between diagonal neighbours, in steps
MARGIN = 0.5  # in steps
FAINTEST = 4e-4  # the optical depth that a ray may pass unseen: a tenth of a level of 255
NOTHING = 1e30  # the distance that a scout reports if it meets nothing


@ti.data_oriented
class Scouts:
    def __init__(
        self, storage: Storage, field: RadianceField, occupancy: Occupancy, capacity: int
    ) -> None:
        """Of more rays than `capacity`, the later ones are not helped."""
        self.field, self.occupancy, self.warp = field, occupancy, occupancy.warp
        with storage.tree() as tree:
            self._found = tree.field(ti.f32, capacity)  # at the scouts' own rays
            self._size = tree.field(ti.i32, vector=2)  # rows and columns of rays

    def send(
        self, origins: Vec3Array, directions: Vec3Array, width: int, step: float, *crop: object
    ) -> None:
        """The rays come in rows of `width`. If that is 0, they are no picture, and none is sent."""
        rows = width and min(origins.shape[0], self._found.shape[0]) // width
        self._set_size(IVec2(rows, width))
        if rows:
            self._send(origins, directions, step, *crop)

    @ti.kernel
    def _set_size(self, size: IVec2):
        self._size[None] = size  # written from Python, it would wait for the device

    @ti.kernel
    def _send(
        self,
        origins: Vec3Array,
        directions: Vec3Array,
        step: ti.f32,
        crop_low: Vec3,
        crop_high: Vec3,
    ):
        lattice = _next_scout(self._size[None] - 1) // SPACING + 1
        ti.loop_config(block_dim=32)
        for n in range(lattice[0] * lattice[1]):
            place = IVec2(n // lattice[1], n % lattice[1]) * SPACING
            r, beside = self._ray_at(place), self._ray_at(place + SPACING)
            ray = Ray(origins[r], directions[r].normalized())
            neighbour = Ray(origins[beside], directions[beside].normalized())
            course = self.warp.course(ray)
            end = course.offset + course.distance(course.far)
            gap = self.warp.to_cube(ray.at(end)) - self.warp.to_cube(neighbour.at(end))
            course.crop(crop_low, crop_high)
            self._found[r] = 0
            if beside != r and gap.norm() < WIDEST_GAP * step:
                self._found[r] = self._search(course, step)

    @ti.func
    def clear_distance(self, r: ti.i32) -> ti.f32:
        """How far ray r goes without meeting anything, at the least."""
        rows, columns = self._size[None]
        distance = 0.0
        if r < rows * columns:
            place = IVec2(r // columns, r % columns)
            top, left = place // SPACING * SPACING
            bottom, right = _next_scout(place)
            distance = ti.min(
                self._found[self._ray_at(IVec2(top, left))],
                self._found[self._ray_at(IVec2(top, right))],
                self._found[self._ray_at(IVec2(bottom, left))],
                self._found[self._ray_at(IVec2(bottom, right))],
            )
        return distance

    @ti.func
    def _search(self, course: Course, step: ti.f32) -> ti.f32:
        found, depth, s = NOTHING, 0.0, first_sample(self.occupancy, course, step, 0.5)
        while s < course.far:
            density = self.field.density(self.field.encode_position(self.warp.position(course, s)))
            depth += density * step * self.warp.stretch(course, s)
            if depth > FAINTEST:
                found = course.offset + course.distance(s - MARGIN * step)
                break
            s = next_sample(self.occupancy, course, step, s)
        return found

    @ti.func
    def _ray_at(self, place: IVec2) -> ti.i32:
        """The last row and column also hold scouts, wherever the lattice ends."""
        row, column = ti.min(place, self._size[None] - 1)
        return row * self._size[None][1] + column


@ti.func
def _next_scout(place: IVec2) -> IVec2:
    return (place + SPACING - 1) // SPACING * SPACING
