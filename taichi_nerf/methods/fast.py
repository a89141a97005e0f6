"""The `fast` method: a hash grid and two tiny networks, sampled through an occupancy grid."""

import math

import numpy as np

from taichi_nerf.field.hash_grid import HashGrid
from taichi_nerf.field.radiance import FieldPasses, RadianceField
from taichi_nerf.methods.settings import FastSettings
from taichi_nerf.rays.photos import Photos
from taichi_nerf.rays.space import Rays, SceneSpace
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import download, upload
from taichi_nerf.sampling.hull import carve
from taichi_nerf.sampling.occupancy import Occupancy
from taichi_nerf.sampling.samples import Samples
from taichi_nerf.tracing.frame import Tracer
from taichi_nerf.tracing.march import Marcher
from taichi_nerf.tracing.refresh import probe_cells, renew_cells
from taichi_nerf.volume.compositing import Compositor

REFRESH_EVERY = 16  # steps between probes of the occupancy grid
FORMING_STEPS = 128  # until then the shape changes fast, and every cell is probed each time
PROBE_TURNS = 8  # later, the cells take turns

# The first density. Where alpha tells what is empty, a thick fog ends the first rays early. Without
# it, a thick fog would let each photo paint itself onto the near side of the bounds.
FOG_WITH_ALPHA, FOG_WITHOUT_ALPHA = 10.0, 0.3

# A sample of greater optical depth is opaque by itself, and the photos give it no gradient.
# Left alone, surfaces harden until none has any, and then drift.
SATURATED_DEPTH = 3.0


class FastScene:
    """What training learns, and rendering needs. `settings` must be resolved."""

    def __init__(self, storage: Storage, settings: FastSettings) -> None:
        assert settings.bounds and settings.finest and settings.strata
        self.settings, self._bounds, self._strata = settings, settings.bounds, settings.strata
        self.space = SceneSpace.around(settings.bounds)
        grid = HashGrid(storage, settings.levels, settings.features, 2**settings.table_bits)
        grid.set_resolutions(settings.coarsest, settings.finest)
        colour_widths = [settings.colour_width] * settings.colour_layers
        self.field = RadianceField(storage, grid, [settings.density_width], colour_widths)
        self.occupancy = Occupancy(storage, settings.occupancy_resolution)
        self.tracer = Tracer(self.field, self.occupancy)

    def start(self, photos: Photos, seed: int) -> None:
        """Random weights, and life in the cells of the bounds that carving spares."""
        fog = FOG_WITH_ALPHA if photos.have_alpha else FOG_WITHOUT_ALPHA
        self.field.randomise(np.random.default_rng(seed), fog)
        resolution = self.occupancy.resolution
        low, high = self.space.from_input(np.reshape(self._bounds, (2, 3))) * resolution
        possible = np.zeros((resolution,) * 3, bool)
        possible[tuple(map(slice, low.clip(0).astype(int), np.ceil(high).astype(int)))] = True
        if self.settings.carve and photos.have_alpha:
            possible &= carve(photos, self.space, resolution)
        self.occupancy.start_from(possible)

    def step_length(self, steps: int) -> float:
        """The distance between samples after so many steps: far apart while the shape is rough."""
        first = min(self.settings.first_strata, self._strata)
        refined = math.sqrt(min(1, steps / self.settings.refining_steps))
        return 1 / (first + (self._strata - first) * refined)

    def state(self) -> dict[str, np.ndarray]:
        arrays = {name: download(field) for name, field in self.field.parameters().items()}
        return arrays | {"occupancy": download(self.occupancy.life).astype(np.int8)}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        fields = self.field.parameters() | {"occupancy": self.occupancy.life}
        return {name: field.shape for name, field in fields.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, field in self.field.parameters().items():
            upload(field, state[name])
        self.occupancy.restore(state["occupancy"])


class FastPipeline:
    """A training step's way from `rays` to `compositor.pixel`, and back to the gradients."""

    def __init__(self, storage: Storage, scene: FastScene) -> None:
        assert scene.settings.batch
        self.scene, self.batch = scene, scene.settings.batch
        self.rays = Rays(storage, self.batch // 2)
        # The samples of a batch are not known before it is marched; leave room for a surprise.
        self.samples = Samples(storage, self.rays, self.batch * 5 // 4)
        self._marcher = Marcher(storage, scene.field, scene.occupancy, self.samples)
        self._passes = FieldPasses(storage, scene.field, self.samples)
        self.compositor = Compositor(storage, self.samples)

    def forward(self, key: int, steps: int) -> None:
        settings, length = self.scene.settings, self.scene.step_length(steps)
        self._marcher.march(key, length, settings.stop_transmittance, settings.roulette_weight)
        self.shade()

    def shade(self) -> None:
        """The differentiable part of the forward pass: from the chosen samples to pixels."""
        self._passes.forward()
        self.compositor.forward()

    def backward(self, steps: int) -> None:
        self.compositor.backward()
        ceiling = SATURATED_DEPTH / self.scene.step_length(steps)
        self._passes.backward(ceiling, self.scene.settings.saturation_penalty)

    def refresh_occupancy(self, key: int, steps: int, force: bool = False) -> None:
        scene, least = self.scene, self.scene.settings.empty_density
        if not scene.settings.skip_empty:
            return
        renew_cells(scene.occupancy, self.samples, least)
        if steps % REFRESH_EVERY == 0 or force:
            turns = 1 if steps < FORMING_STEPS else PROBE_TURNS
            probe_cells(
                scene.occupancy, scene.field, key, steps // REFRESH_EVERY % turns, turns, least
            )
            scene.occupancy.summarise()
