"""A training step's way from `rays` to pixels, and back to the gradients, for each sampler."""

import math
from collections.abc import Callable

from taichi_nerf.field.passes import FieldPasses
from taichi_nerf.methods.scene import Scene
from taichi_nerf.rays.space import Rays
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.sampling.occupancy import SURELY_EMPTY
from taichi_nerf.sampling.samples import Samples
from taichi_nerf.tracing.batched import BatchTracer
from taichi_nerf.tracing.hierarchy import Hierarchy
from taichi_nerf.tracing.march import MAX_KEPT, Marcher
from taichi_nerf.tracing.refresh import probe_cells, renew_cells
from taichi_nerf.volume.compositing import Compositor
from taichi_nerf.volume.distortion import penalise_distortion

REFRESH_EVERY = 16  # steps between probes of the occupancy grid
# Up to so many steps of pruning: the turns that cells take at being probed, and the chance that
# one which is not in doubt takes its turn.
PROBING = {128: (2, 1.0), 640: (8, 1.0), math.inf: (8, 0.2)}
# Pruning waits so many steps for each doubling of `empty_density` above what is surely nothing.
PATIENCE = 30
SETTLING_STEPS = 1000  # a full distortion loss before then would harden the first, wrong guess
VOID = 1e-4  # until then, rays hurry through lower opacities; later, that would cost fine detail
# While the shape is rough, rays end sooner and keep fewer samples, so that more fit in a batch.
FIRST_HASTE, HASTY_STEPS = 2, 800

# A sample of greater optical depth is opaque by itself, and the photos give it no gradient.
# Left alone, surfaces harden until none has any, and then drift.
SATURATED_DEPTH = 3.0

Judge = Callable[[bool], None]
"""Sets the gradients of the compositor's pixels. It is told whether they are the final render."""


class Pipeline:
    parts = 1  # batches of rays to a step
    passes: FieldPasses  # of the field that renders
    matte = False  # whether the colour is kept from learning to depend on the direction
    batch = 0  # the samples that the number of rays adapts to; 0 for as many rays as fit

    def __init__(self, storage: Storage, scene: Scene, samples: Samples) -> None:
        self.scene, self.samples, self.rays = scene, samples, samples.rays
        self.compositor = Compositor(storage, samples)

    def learn(self, key: int, steps: int, judge: Judge) -> None:
        """Sample the rays, render them, and add to the parameters' gradients."""
        raise NotImplementedError

    def refresh_occupancy(self, key: int, steps: int, force: bool = False) -> None:
        """Unless a pipeline does more, the occupancy grid stays as it was carved."""

    def learn_from_samples(
        self, passes: FieldPasses, steps: int, judge: Judge, final: bool
    ) -> None:
        settings = self.scene.settings
        passes.forward(self.matte)
        self.compositor.forward()
        judge(final)
        if final and settings.distortion:
            strength = settings.distortion * min(1, steps / SETTLING_STEPS) ** 2
            penalise_distortion(self.compositor, self.samples, strength)
        self.compositor.backward()
        ceiling = SATURATED_DEPTH / self.scene.step_length(steps)
        passes.backward(ceiling, settings.saturation_penalty)


class OccupancyPipeline(Pipeline):
    def __init__(self, storage: Storage, scene: Scene) -> None:
        assert scene.settings.batch
        self.batch = scene.settings.batch
        rays = min(self.batch // 2, backend.current().largest_buffer // (2 * MAX_KEPT) - 1)
        # The samples of a batch are not known before it is marched; leave room for a surprise.
        samples = Samples(storage, Rays(storage, rays), self.batch * 5 // 4)
        super().__init__(storage, scene, samples)
        self.passes = FieldPasses(storage, scene.field, samples)
        self.marcher = Marcher(storage, self.passes, scene.occupancy)

    def learn(self, key: int, steps: int, judge: Judge) -> None:
        settings, length = self.scene.settings, self.scene.step_length(steps)
        haste = FIRST_HASTE ** max(0, 1 - steps / HASTY_STEPS)
        stop = settings.stop_transmittance or 0
        limits = min(haste * stop, 0.5), haste * settings.roulette_weight
        self.marcher.march(key, length, *limits, VOID * (steps < SETTLING_STEPS))
        self.learn_from_samples(self.passes, steps, judge, final=True)

    def refresh_occupancy(self, key: int, steps: int, force: bool = False) -> None:
        scene, least = self.scene, self.scene.settings.empty_density or 0
        pruned_for = steps - PATIENCE * math.log2(max(least / SURELY_EMPTY, 1))
        if not scene.settings.skip_empty or (pruned_for < 0 and not force):
            return
        renew_cells(scene.occupancy, self.samples, least)
        if steps % REFRESH_EVERY == 0 or force:
            turns, routine = next(plan for end, plan in PROBING.items() if pruned_for < end)
            turn, least = steps // REFRESH_EVERY % turns, least * (pruned_for >= 0)
            probe_cells(scene.occupancy, scene.field, key, turn, turns, least, routine)
            scene.occupancy.summarise()


class HierarchicalPipeline(Pipeline):
    def __init__(self, storage: Storage, scene: Scene, hierarchy: Hierarchy) -> None:
        super().__init__(storage, scene, hierarchy.samples)
        self.hierarchy, self.passes = hierarchy, hierarchy.fine_passes
        self.parts = math.ceil(scene.settings.rays / self.rays.capacity)

    def learn(self, key: int, steps: int, judge: Judge) -> None:
        self.hierarchy.sample_coarse(key)
        self.learn_from_samples(self.hierarchy.coarse_passes, steps, judge, final=False)
        self.hierarchy.sample_fine(key)
        self.learn_from_samples(self.passes, steps, judge, final=True)


def pipeline_for(storage: Storage, scene: Scene) -> Pipeline:
    if isinstance(scene.tracer, BatchTracer):  # training borrows the buffers that rendering has
        return HierarchicalPipeline(storage, scene, scene.tracer.hierarchy)
    return OccupancyPipeline(storage, scene)
