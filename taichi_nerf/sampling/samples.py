"""The samples of a batch of rays, packed ray after ray: the layout that all stages share.

Ray r owns samples `first[r] <= i < first[r + 1]`, nearest first. A sample stands for a stretch of
its ray, `length` long, in which density and colour are taken as constant.
"""

import taichi as ti

from taichi_nerf.rays.space import Rays
from taichi_nerf.runtime.prefix_sum import PrefixSum
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Vec3


@ti.data_oriented
class Samples:
    def __init__(self, storage: Storage, rays: Rays, capacity: int) -> None:
        self.rays, self.capacity = rays, capacity
        self._offsets = PrefixSum(storage, rays.capacity)
        self.first = self._offsets.before
        with storage.tree() as tree:
            self.wanted = tree.field(ti.i32, rays.capacity)  # how many each ray asks for
            self.count = tree.field(ti.i32)
            self.ray = tree.field(ti.i32, capacity)
            self.s = tree.field(ti.f32, capacity)  # along the ray's course
            self.position = tree.field(ti.f32, capacity, vector=3)  # in the warped cube
            self.length = tree.field(ti.f32, capacity)
            self.density = tree.field(ti.f32, capacity, grad=True)
            self.colour = tree.field(ti.f32, capacity, vector=3, grad=True)

    @ti.func
    def put(self, index: ti.i32, ray: ti.i32, s: ti.f32, position: Vec3, length: ti.f32) -> None:
        self.ray[index], self.s[index] = ray, s
        self.position[index], self.length[index] = position, length

    @ti.func
    def reserve(self) -> None:
        """Give each ray the room it `wanted`, and drop the last rays if there is too little.

        An atomic counter would be shorter, but would give another layout on every run.
        """
        self._offsets.scan(self.wanted, self.rays.count[None])
        rays = self.rays.count[None]
        while self.first[rays] > self.capacity:
            rays -= (rays + 15) // 16
        self.rays.count[None], self.count[None] = rays, self.first[rays]
