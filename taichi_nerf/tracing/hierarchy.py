"""Coarse, then fine: choosing a batch's samples with two fields.

Each level first evaluates density alone at all its candidates. A sample with no density, or behind
what is opaque, adds nothing to its pixel or to any gradient. Only the others are left in `samples`
for the full forward and backward passes, and in a formed scene they are a small part.
"""

from typing import NamedTuple

import taichi as ti

from taichi_nerf.field.passes import FieldPasses
from taichi_nerf.field.radiance import RadianceField
from taichi_nerf.rays.space import Rays
from taichi_nerf.rays.warp import Course
from taichi_nerf.runtime.random import derive, uniform
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Static, Vec3
from taichi_nerf.sampling.hierarchical import Candidates
from taichi_nerf.sampling.occupancy import Occupancy
from taichi_nerf.sampling.samples import Samples
from taichi_nerf.volume.compositing import opacity

EVERYWHERE = (-1e9,) * 3, (1e9,) * 3  # as a crop box


class Sampling(NamedTuple):
    rays: int  # at once
    coarse: int  # samples to a ray
    fine: int  # more of them
    reach: float  # near and far are at most this far before and behind the scene's centre
    stop: float  # the transmittance below which samples are dropped
    least_alpha: float  # the opacity up to which they are


@ti.data_oriented
class Hierarchy:
    def __init__(
        self,
        storage: Storage,
        coarse: RadianceField,
        fine: RadianceField,
        occupancy: Occupancy,
        sampling: Sampling,
    ) -> None:
        self.occupancy, self.warp, self._sampling = occupancy, occupancy.warp, sampling
        self.rays = Rays(storage, sampling.rays)
        self._coarse = Candidates(storage, sampling.rays, sampling.coarse)
        self._fine = Candidates(storage, sampling.rays, sampling.coarse + sampling.fine)
        self.samples = Samples(storage, self.rays, sampling.rays * self._fine.count)
        self.coarse_passes = FieldPasses(
            storage, coarse, self.samples, sampling.rays * sampling.coarse
        )
        self.fine_passes = FieldPasses(storage, fine, self.samples)
        with storage.tree() as tree:
            self._span = tree.field(ti.f32, sampling.rays, vector=2)  # near and far

    def sample_coarse(self, key: int | None, crop: tuple = EVERYWHERE) -> None:
        """Fill `samples` for the coarse field. Training gives a `key`; rendering does not."""
        self._stratify(key or 0, key is not None, self._sampling.reach, *crop)
        self._choose(self._coarse, self.coarse_passes, key)

    def sample_fine(self, key: int | None) -> None:
        """Fill `samples` for the fine field, after `sample_coarse`."""
        self._refine(key or 0, key is not None)
        self._choose(self._fine, self.fine_passes, key)

    def _choose(self, candidates: Candidates, passes: FieldPasses, key: int | None) -> None:
        self._pack(candidates)
        passes.encode()
        passes.forward_density()
        sampling = self._sampling
        self._weigh(candidates, sampling.stop, sampling.least_alpha, key or 0, key is not None)
        self._pack(candidates)
        passes.encode()

    @ti.kernel
    def _stratify(self, key: ti.u32, randomness: ti.f32, reach: ti.f32, low: Vec3, high: Vec3):
        ti.loop_config(block_dim=32)
        for r in range(self.rays.count[None]):
            course = self.warp.course(self.rays.get(r))
            centre = (self.rays.origin[r] - 0.5).norm() - course.offset
            course.near, course.far = (
                ti.max(centre - reach, 0.0),
                ti.min(centre + reach, course.far),
            )
            course.crop(low, high)
            self._span[r] = self.occupancy.live_span(course)
            self._coarse.stratify(r, self._span[r], derive(key, 2 * r), randomness)
            self._choose_live(self._coarse, r, course)

    @ti.kernel
    def _refine(self, key: ti.u32, randomness: ti.f32):
        ti.loop_config(block_dim=32)
        for r in range(self.rays.count[None]):
            self._fine.refine(r, self._coarse, self._span[r], derive(key, 2 * r + 1), randomness)
            self._choose_live(self._fine, r, self.warp.course(self.rays.get(r)))

    @ti.func
    def _choose_live(self, candidates: Static, r: ti.i32, course: Course) -> None:
        for n in range(candidates.count):
            live = False
            if self._span[r][0] < self._span[r][1]:
                live = self.occupancy.is_live_at(self.warp.position(course, candidates.s[r, n]))
            candidates.chosen[r, n] = ti.select(live, 1, 0)

    @ti.kernel
    def _pack(self, candidates: Static):
        for r in range(self.rays.count[None]):
            wanted = 0
            for n in range(candidates.count):
                wanted += candidates.chosen[r, n]
            self.samples.wanted[r] = wanted

        self.samples.reserve()

        ti.loop_config(block_dim=32)
        for r in range(self.rays.count[None]):
            course, index = self.warp.course(self.rays.get(r)), self.samples.first[r]
            for n in range(candidates.count):
                if candidates.chosen[r, n]:
                    s = candidates.s[r, n]
                    gap = ti.max(candidates.following(r, n, self._span[r][1]) - s, 0.0)
                    length = gap * self.warp.stretch(course, s)
                    self.samples.put(index, r, s, self.warp.position(course, s), length)
                    index += 1

    @ti.kernel
    def _weigh(
        self, candidates: Static, stop: ti.f32, least_alpha: ti.f32, key: ti.u32, training: ti.i32
    ):
        """Find each candidate's weight, and leave only those chosen that matter."""
        ti.loop_config(block_dim=32)
        for r in range(self.rays.count[None]):
            index, transmittance, kept = self.samples.first[r], 1.0, 0
            lucky, spare = index + ti.i32(uniform(key, -1 - r) * self.samples.wanted[r]), -1
            for n in range(candidates.count):
                alpha = 0.0
                if candidates.chosen[r, n]:
                    alpha = opacity(self.samples.density[index], self.samples.length[index])
                    matters = self.samples.density[index] > 0 and alpha >= least_alpha
                    candidates.chosen[r, n] = ti.select(matters and transmittance > stop, 1, 0)
                    kept += candidates.chosen[r, n]
                    spare = ti.select(index == lucky, n, spare)
                    index += 1
                candidates.weight[r, n] = transmittance * alpha
                transmittance *= 1 - alpha
            # An empty ray keeps one sample, through which its pixel can ask for density again.
            if training and kept == 0 and spare >= 0:
                candidates.chosen[r, spare] = 1
