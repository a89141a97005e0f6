"""A trained scene as users meet it: everything here is in the input's own frame and units."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import taichi as ti
from numpy.typing import ArrayLike

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.record import Capture
from taichi_nerf.errors import NerfError
from taichi_nerf.methods.fast import FastScene
from taichi_nerf.methods.settings import FastSettings
from taichi_nerf.rays.lens import pack_cameras
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Vec3
from taichi_nerf.tracing.frame import RAYS_PER_LAUNCH, Traced, camera_rays


@dataclass(frozen=True)
class Origin:
    """What a model keeps of its capture, so that it renders without it."""

    cameras: tuple[Camera, ...]  # of the training photos
    background: tuple[float, float, float]
    folder: Path | None
    downscale: float
    full_size: tuple[int, int]  # of the first photo, before downscaling

    def is_of(self, capture: Capture) -> bool:
        return len(self.cameras) == len(capture.train) and all(
            camera.is_close_to(view.camera)
            for camera, view in zip(self.cameras, capture.train, strict=True)
        )


class Frame(NamedTuple):
    colour: np.ndarray  # (height, width, 3), sRGB values from 0 to 1, on the background
    opacity: np.ndarray  # (height, width)
    depth: np.ndarray  # (height, width), along the view axis; 0 where opacity is under a half


class RaySamples(NamedTuple):
    """Each is (rays, the most samples that any ray took); a ray's unused slots hold 0."""

    t: np.ndarray  # the sample is at origin + t * direction
    alpha: np.ndarray
    transmittance: np.ndarray
    weight: np.ndarray


class RayColours(NamedTuple):
    colour: np.ndarray  # (rays, 3), on the background
    opacity: np.ndarray
    distance: np.ndarray  # the mean t by weight; 0 where opacity is under a half
    sample_count: np.ndarray
    samples: RaySamples | None


class Model:
    """A radiance field. `close()` it, or use it in a `with` block, to give its memory back."""

    def __init__(self, settings: FastSettings, origin: Origin) -> None:
        self.settings, self.origin = settings, origin
        self.steps, self.train_seconds, self.wall_seconds = 0, 0.0, 0.0
        self._storage = Storage()
        self._scene: FastScene | None = FastScene(self._storage, settings)

    @property
    def scene(self) -> FastScene:
        if self._scene is None:
            raise NerfError("This model is closed. Open its run again to use it.")
        return self._scene

    def close(self) -> None:
        self._scene = None
        self._storage.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def render(self, camera: Camera) -> Frame:
        width, height = camera.size
        packed, traced = pack_cameras([camera], self.scene.space), _empty_result(width * height)
        for part in _launches(width * height):
            origins, directions = (ti.ndarray(Vec3, part.stop - part.start) for _ in range(2))
            camera_rays(packed, part.start, origins, directions)
            self._trace(origins, directions, traced, part)
        depth = traced.distance * np.float32(self.scene.space.side)
        shape = (height, width)
        return Frame(
            traced.colour.reshape(*shape, 3), traced.opacity.reshape(shape), depth.reshape(shape)
        )

    def render_rays(
        self, origins: ArrayLike, directions: ArrayLike, samples: bool = False
    ) -> RayColours:
        """Render the rays origin + t * direction, t >= 0. The arrays are (..., 3) and broadcast.

        With `samples`, also give t, α, T and w at each sample of each ray.
        """
        shape, points, vectors = self._in_scene_space(origins, directions)
        lengths = np.linalg.norm(vectors, axis=1) / self.scene.space.side  # in scene units
        vectors = _unit(vectors)
        traced = _empty_result(len(points))
        for part in _launches(len(points)):
            self._trace(points[part], vectors[part], traced, part)
        along = None
        if samples:  # a second pass, now that the first has counted them
            profile = np.zeros((len(points), traced.samples.max(initial=1), 4), np.float32)
            for part in _launches(len(points)):
                self._trace(points[part], vectors[part], traced, part, profile[part])
            profile[np.arange(profile.shape[1]) >= traced.samples[:, None]] = 0
            profile[..., 0] /= lengths[:, None]
            along = RaySamples(*np.moveaxis(profile.reshape(*shape, *profile.shape[1:]), -1, 0))
        traced.distance[:] /= lengths
        opacity, distance, count = (array.reshape(shape) for array in traced[1:])
        return RayColours(traced.colour.reshape(*shape, 3), opacity, distance, count, along)

    def query(self, points: ArrayLike, directions: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Density, per unit of length, and colour, for rays through `points` in `directions`."""
        shape, points, vectors = self._in_scene_space(points, directions)
        vectors = _unit(vectors)
        density, colour = np.empty(len(points), np.float32), np.empty_like(points)
        for part in _launches(len(points)):
            self.scene.tracer.query(points[part], vectors[part], density[part], colour[part])
        return (density / np.float32(self.scene.space.side)).reshape(shape), colour.reshape(
            *shape, 3
        )

    def _trace(
        self,
        origins: Any,
        directions: Any,
        traced: Traced,
        part: slice,
        profile: np.ndarray | None = None,
    ) -> None:
        self.scene.tracer.trace(
            origins,
            directions,
            self.scene.step_length(self.steps),
            self.settings.stop_transmittance,
            self.origin.background,
            *(array[part] for array in traced),
            0 if profile is None else profile.shape[1],
            np.zeros((1, 1, 4), np.float32) if profile is None else profile,
        )

    def _in_scene_space(
        self, points: ArrayLike, directions: ArrayLike
    ) -> tuple[tuple[int, ...], np.ndarray, np.ndarray]:
        """The arrays' common shape without its last axis, and both as flat lists of vectors."""
        try:
            both = np.array(np.broadcast_arrays(points, directions), float)
            if np.shape(points)[-1:] != (3,) or np.shape(directions)[-1:] != (3,):
                raise ValueError(f"their shapes are {np.shape(points)} and {np.shape(directions)}")
        except (TypeError, ValueError) as error:
            raise NerfError(f"Points and directions must be (..., 3) arrays: {error}") from None
        points, directions = both.reshape(2, -1, 3)
        if not np.isfinite(both).all() or not directions.any(axis=1).all():
            raise NerfError("Points and directions must be finite, and no direction may be zero.")
        inside = self.scene.space.from_input(points).clip(-1e9, 1e9)  # finite in float32 too
        return both.shape[1:-1], inside.astype(np.float32), directions


def _unit(vectors: np.ndarray) -> np.ndarray:
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def _launches(count: int) -> Iterator[slice]:
    for first in range(0, count, RAYS_PER_LAUNCH):
        yield slice(first, min(first + RAYS_PER_LAUNCH, count))


def _empty_result(rays: int) -> Traced:
    opacity, distance = np.empty((2, rays), np.float32)
    return Traced(np.empty((rays, 3), np.float32), opacity, distance, np.empty(rays, np.int32))
