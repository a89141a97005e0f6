"""What training learns, and rendering needs: the stages that a set of settings calls for."""

import math

import numpy as np
import taichi as ti

from taichi_nerf.errors import NerfError
from taichi_nerf.field.encoding import Encoding
from taichi_nerf.field.frequency import Frequencies
from taichi_nerf.field.hash_grid import HashGrid
from taichi_nerf.field.radiance import Design, RadianceField
from taichi_nerf.methods.settings import Settings
from taichi_nerf.rays.corrections import Corrections
from taichi_nerf.rays.photos import Photos
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.rays.warp import Bounded, Contracted, Projected, Warp
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import download, upload
from taichi_nerf.sampling.hull import carve
from taichi_nerf.sampling.occupancy import Occupancy
from taichi_nerf.sampling.visibility import visible_cells
from taichi_nerf.tracing.batched import BatchTracer
from taichi_nerf.tracing.frame import FusedTracer
from taichi_nerf.tracing.hierarchy import Hierarchy, Sampling

# What the fine network's activations may take at once, in numbers. A step with more rays is
# taken in parts.
CPU_ACTIVATIONS, GPU_ACTIVATIONS = 2**26, 2**28


class Scene:
    def __init__(
        self,
        storage: Storage,
        settings: Settings,
        frustum: np.ndarray | None = None,
        encoding: type[Encoding] | None = None,
        photos: int = 0,
    ) -> None:
        """`settings` must be resolved. `encoding` is the user's class, if they name one."""
        assert settings.bounds and settings.strata and settings.stop_transmittance is not None
        widest = max(settings.density_width, settings.colour_width)
        if settings.sampler == "occupancy" and (settings.trunk_layers or widest > 64):
            raise NerfError(
                "With a trunk, or layers wider than 64, a thread cannot march a ray by itself. "
                "Give --sampler hierarchical."
            )
        if settings.refine_poses == "on" and settings.encoding != "hash":
            raise NerfError("Poses are refined through a hash grid. Give --encoding hash as well.")
        self.settings, self._bounds, self._strata = settings, settings.bounds, settings.strata
        self.space = SceneSpace.around(settings.bounds)
        warp: Warp = Bounded()
        if settings.kind == "unbounded":
            warp = Contracted()
            self.space = SceneSpace(self.space.centre, self.space.side / (2 * Contracted.INNER))
        elif frustum is not None:
            warp = Projected(storage, frustum @ self.space.to_input_matrix)

        self.field = _field(storage, settings, encoding)
        self.fields = {"": self.field}  # by the prefix of their parameters' names
        self.occupancy = Occupancy(storage, settings.occupancy_resolution, warp)
        self.tracer: FusedTracer | BatchTracer
        if settings.sampler == "occupancy":
            self.tracer = FusedTracer(
                storage, self.field, self.occupancy, settings.stop_transmittance
            )
        else:
            coarse = self.fields["coarse_"] = _field(storage, settings.of_coarse_field(), encoding)
            sampling = _sampling(settings, self.field)
            self.tracer = BatchTracer(
                Hierarchy(storage, coarse, self.field, self.occupancy, sampling)
            )
        corrects = "on" in (settings.refine_poses, settings.fit_exposure)
        self.corrections = Corrections(storage, photos) if corrects else None

    def start(self, photos: Photos, clearance: np.ndarray, seed: int) -> None:
        """Random weights, and life in the cells that carving spares."""
        assert self.settings.fog
        rng = np.random.default_rng(seed)
        for field in self.fields.values():
            field.randomise(rng, self.settings.fog, matte=self.settings.fit_exposure == "on")
        resolution, warp = self.occupancy.resolution, self.occupancy.warp
        possible = np.zeros((resolution,) * 3, bool)
        if self.settings.kind == "object":
            low, high = self.space.from_input(np.reshape(self._bounds, (2, 3))) * resolution
            possible[tuple(map(slice, low.clip(0).astype(int), np.ceil(high).astype(int)))] = True
            if self.settings.carve and photos.backdrop.has_silhouettes:
                possible &= carve(photos, self.space, resolution)
        elif self.settings.carve:
            possible = visible_cells(photos, self.space, warp, clearance, resolution)
        else:
            possible[:] = True
        self.occupancy.start_from(possible)

    def step_length(self, steps: int) -> float:
        """The distance between samples after so many steps: far apart while the shape is rough."""
        first = min(self.settings.first_strata, self._strata)
        refined = math.sqrt(min(1, steps / self.settings.refining_steps))
        return 1 / (first + (self._strata - first) * refined)

    def encoding_parameters(self) -> dict[str, ti.Field]:
        fields = self.fields.items()
        return {of + name: p for of, f in fields for name, p in f.encoding.parameters.items()}

    def network_weights(self) -> dict[str, ti.Field]:
        fields = self.fields.items()
        return {of + name: w for of, f in fields for name, w in f.network_weights().items()}

    def parameters(self) -> dict[str, ti.Field]:
        corrections = self.corrections.parameters() if self.corrections else {}
        return self.encoding_parameters() | self.network_weights() | corrections

    def state(self) -> dict[str, np.ndarray]:
        arrays = {name: download(field) for name, field in self.parameters().items()}
        return arrays | {"occupancy": download(self.occupancy.life).astype(np.int8)}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        fields = self.parameters() | {"occupancy": self.occupancy.life}
        return {name: field.shape for name, field in fields.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, field in self.parameters().items():
            upload(field, state[name])
        self.occupancy.restore(state["occupancy"])


def _field(storage: Storage, settings: Settings, own: type[Encoding] | None) -> RadianceField:
    design = Design(
        trunk=[settings.trunk_width] * settings.trunk_layers,
        density=[settings.density_width] * bool(settings.density_width),
        colour=[settings.colour_width] * settings.colour_layers,
        direction_octaves=settings.direction_octaves * (settings.direction_encoding == "frequency"),
        relu_scale=settings.density_scale * (settings.density_activation == "relu"),
    )
    return RadianceField(storage, _encoding(storage, settings, own), design)


def _encoding(storage: Storage, settings: Settings, own: type[Encoding] | None) -> Encoding:
    if own and own.__name__ == settings.encoding:
        return own(storage)
    if own:
        raise NerfError(f"This model's encoding is {settings.encoding}, not {own.__name__}.")
    if settings.encoding == "hash":
        assert settings.table_bits and settings.finest
        grid = HashGrid(storage, settings.levels, settings.features, 2**settings.table_bits)
        grid.set_resolutions(settings.coarsest, settings.finest)
        return grid
    if settings.encoding in ("frequency", "none"):
        octaves = settings.octaves * (settings.encoding == "frequency")
        return Frequencies(storage, octaves, settings.scene_units)
    raise NerfError(
        f"The encoding {settings.encoding} is not hash, frequency or none. If it is a class of "
        f"your own, give it as --encoding FILE.py:{settings.encoding}, "
        f"or as encoding={settings.encoding} in Python."
    )


def _sampling(settings: Settings, fine: RadianceField) -> Sampling:
    widths = [width for network in fine.networks().values() for width in network.widths]
    room = GPU_ACTIVATIONS if backend.current().is_gpu else CPU_ACTIVATIONS
    room = int(min(room, backend.free_bytes() / 12))  # the coarse field needs room as well
    samples = min(room // sum(widths), backend.current().largest_buffer // max(widths))
    excess = settings.rays * (settings.coarse_samples + settings.fine_samples) / samples
    parts = 2 ** max(0, math.ceil(math.log2(excess)))
    return Sampling(
        rays=math.ceil(settings.rays / parts),
        coarse=settings.coarse_samples,
        fine=settings.fine_samples,
        reach=settings.reach if settings.reach and settings.kind == "object" else 1e9,
        stop=settings.stop_transmittance or 0,
        least_alpha=0 if settings.density_activation == "relu" else 1e-4,  # exp is never 0
    )
