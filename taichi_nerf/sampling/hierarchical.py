"""Hierarchical sampling (Mildenhall et al. 2020, section 5.2): more samples where weights are high.

Each coarse sample has a bin, which reaches halfway to its neighbours. The bins' weights make a
piecewise constant density of probability, and new samples come from the inverse of its CDF.
"""

import taichi as ti

from taichi_nerf.runtime.random import jitter
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Static, Vec2
from taichi_nerf.sampling.stratified import in_stratum

LEAST_WEIGHT = 1e-5  # a ray that met nothing spreads its samples evenly


@ti.data_oriented
class Candidates:
    """The same number of places along each ray, nearest first, of which some are `chosen`."""

    def __init__(self, storage: Storage, rays: int, count: int) -> None:
        self.count = count
        with storage.tree() as tree:
            self.s = tree.field(ti.f32, rays, count)
            self.weight = tree.field(ti.f32, rays, count)
            self.chosen = tree.field(ti.i32, rays, count)

    @ti.func
    def following(self, r: ti.i32, n: ti.i32, far: ti.f32) -> ti.f32:
        return ti.select(n + 1 < self.count, self.s[r, ti.min(n + 1, self.count - 1)], far)

    @ti.func
    def stratify(self, r: ti.i32, span: Vec2, key: ti.u32, randomness: ti.f32) -> None:
        for n in range(self.count):
            self.s[r, n] = in_stratum(span, n, self.count, jitter(key, n, randomness))

    @ti.func
    def refine(
        self, r: ti.i32, coarse: Static, span: Vec2, key: ti.u32, randomness: ti.f32
    ) -> None:
        """Fill ray r with the sorted union of the coarse places and of new ones drawn from them.

        The numbers that go through the inverse CDF are stratified, and so come in order. One walk
        along the bins then both draws and merges, with no search and no sort.
        """
        more, total = self.count - coarse.count, 0.0
        for n in range(coarse.count):
            total += coarse.weight[r, n] + LEAST_WEIGHT
        drawn, low, below = 0, span[0], 0.0
        u = in_stratum(Vec2(0, total), 0, more, jitter(key, 0, randomness))
        for n in range(coarse.count):
            own, mass, last = (
                coarse.s[r, n],
                coarse.weight[r, n] + LEAST_WEIGHT,
                n + 1 == coarse.count,
            )
            high = ti.select(last, span[1], (own + coarse.following(r, n, span[1])) / 2)
            before_own = drawn
            while drawn < more and (u < below + mass or last):
                s = low + (high - low) * ti.math.clamp((u - below) / mass, 0.0, 1.0)
                self.s[r, n + drawn + ti.select(s > own, 1, 0)] = s
                before_own += ti.select(s > own, 0, 1)
                drawn += 1
                u = in_stratum(Vec2(0, total), drawn, more, jitter(key, drawn, randomness))
            self.s[r, n + before_own] = own
            low, below = high, below + mass
