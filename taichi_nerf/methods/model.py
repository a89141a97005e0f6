"""A trained scene as users meet it: everything here is in the input's own frame and units."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import taichi as ti
from numpy.typing import ArrayLike

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.choices import Axes, MaskUse
from taichi_nerf.capture.framing import up_direction
from taichi_nerf.capture.record import Capture
from taichi_nerf.errors import NerfError
from taichi_nerf.field.encoding import Encoding
from taichi_nerf.methods.depth_kinds import DepthKind
from taichi_nerf.methods.scene import Scene
from taichi_nerf.methods.settings import Settings
from taichi_nerf.rays.lens import pack_cameras
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import to_device
from taichi_nerf.runtime.types import Vec3
from taichi_nerf.tracing import onset
from taichi_nerf.tracing.frame import RAYS_PER_LAUNCH, camera_rays, rays_per_launch
from taichi_nerf.tracing.hierarchy import EVERYWHERE
from taichi_nerf.tracing.normals import surface_normals
from taichi_nerf.validation import Box, check_box, check_choice, check_number
from taichi_nerf.volume.tally import Traced

DEPTH_COLUMNS = {"mean": 0, "expected": 1, "median": 2, "onset": 2}  # of `Traced.distance`
# Of training's step, whose error jitter averages away. A frustum has few steps from front to back.
FINE_STRIDE, FORWARD_STRIDE, HURRIED_STRIDE = 0.85, 0.5, 2
NORMAL_RADIUS = 1.5  # in steps along a ray


@dataclass(frozen=True)
class Origin:
    """What a model keeps of its capture, so that it renders without it."""

    cameras: tuple[Camera, ...]  # of the training photos
    background: tuple[float, float, float]
    folder: Path | None
    downscale: float
    full_size: tuple[int, int]  # of the first photo, before downscaling
    frustum: np.ndarray | None = None  # of a forward-facing scene
    masks: MaskUse = "auto"
    axes: Axes = "opengl"
    names: tuple[str, ...] = ()  # of the training photos
    orientations: tuple[int, ...] = ()  # likewise
    alpha_counts: bool = True  # as in `Backdrop`

    def options(self) -> dict[str, Any]:
        """The options of `train` that read the same capture again."""
        return {
            "scene": self.folder,
            "downscale": self.downscale,
            "masks": self.masks,
            "axes": self.axes,
        }

    @property
    def up(self) -> np.ndarray:
        return up_direction(self.cameras, self.orientations)

    def is_of(self, capture: Capture) -> bool:
        return len(self.cameras) == len(capture.train) and all(
            camera.is_close_to(view.camera)
            for camera, view in zip(self.cameras, capture.train, strict=True)
        )


class Frame(NamedTuple):
    colour: np.ndarray  # (height, width, 3), sRGB values from 0 to 1, on the background
    opacity: np.ndarray  # (height, width)
    depth: np.ndarray  # (height, width), along the view axis; 0 where opacity is under a half
    normals: np.ndarray | None = None  # (height, width, 3), if they were asked for

    def straight_colour(self) -> np.ndarray:
        """For a frame rendered on black: the colour of the scene alone, as a PNG's alpha wants."""
        return self.colour / np.maximum(self.opacity, 1e-6)[..., None]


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

    def __init__(
        self, settings: Settings, origin: Origin, encoding: type[Encoding] | None = None
    ) -> None:
        self.settings, self.origin = settings, origin
        self.steps, self.train_seconds, self.wall_seconds = 0, 0.0, 0.0
        self._crop: Box | None = None
        self._storage = Storage()
        self._scene: Scene | None = Scene(
            self._storage, settings, origin.frustum, encoding, len(origin.cameras)
        )
        self._no_profile = ti.ndarray(ti.f32, (1, 1, 4))

    @property
    def scene(self) -> Scene:
        if self._scene is None:
            raise NerfError("This model is closed. Open its run again to use it.")
        return self._scene

    def close(self) -> None:
        self._scene = None
        vars(self).pop("_onset_profile", None)
        self._storage.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def cameras(self) -> tuple[Camera, ...]:
        """Those of the training photos, with their poses as training has refined them."""
        if self.settings.refine_poses == "on" and self.scene.corrections:
            return self.scene.corrections.applied_to(self.origin.cameras, self.scene.space)
        return self.origin.cameras

    @property
    def crop(self) -> Box | None:
        """Renders and exports show only what is in this box: lowest x y z, then highest x y z."""
        return self._crop

    @crop.setter
    def crop(self, box: ArrayLike | None) -> None:
        self._crop = None if box is None else check_box("The crop box", box)

    def render(
        self,
        camera: Camera,
        *,
        antialias: int = 1,
        depth: DepthKind = "mean",
        normals: bool = False,
        background: ArrayLike | None = None,
        cropped: bool = True,
    ) -> Frame:
        """Colour and opacity average `antialias`² rays in each pixel. Depth and normals are
        those of its centre, since a mean across an edge would lie on neither side.
        """
        check_choice("depth", depth, DepthKind)
        across = check_number("antialias", antialias, 1, math.inf, 1)
        scenery = background, self.crop if cropped else None
        frame = self._render_centres(camera, *scenery, depth, normals)
        if across == 1:
            return frame
        colour, opacity = np.zeros_like(frame.colour), np.zeros_like(frame.opacity)
        for shift in itertools.product((np.arange(across) + 0.5) / across - 0.5, repeat=2):
            shifted = replace(camera, centre=tuple(np.add(camera.centre, shift)))
            part = self._render_centres(shifted, *scenery) if any(shift) else frame
            colour += part.colour / across**2
            opacity += part.opacity / across**2
        return frame._replace(colour=colour, opacity=opacity)

    @cached_property
    def _onset_profile(self) -> ti.Ndarray:
        return ti.ndarray(ti.f32, (RAYS_PER_LAUNCH // 4, onset.SLOTS, 4))

    def _render_centres(
        self,
        camera: Camera,
        background: ArrayLike | None,
        crop: Box | None,
        depth: DepthKind = "mean",
        normals: bool = False,
    ) -> Frame:
        width, height = camera.size
        packed, whole = pack_cameras([camera], self.scene.space), Traced.on_host(width * height)
        facing = np.empty((width * height, 3), np.float32) if normals else None
        profile = self._onset_profile if depth == "onset" else None
        for part in _launches(width * height, profile.shape[0] if profile else rays_per_launch()):
            origins, directions = (ti.ndarray(Vec3, part.stop - part.start) for _ in range(2))
            camera_rays(packed, part.start, origins, directions)
            with whole.writing(part) as traced:
                self.trace(origins, directions, traced, background, crop, profile, width)
                if profile:
                    onset.median_to_onset(profile, traced.samples, traced.distance)
                if facing is not None:
                    facing[part] = self.normals(origins, directions, traced).to_numpy()
        distance = whole.distance[:, DEPTH_COLUMNS[depth]]
        return Frame(
            whole.colour.reshape(height, width, 3),
            whole.opacity.reshape(height, width),
            distance.reshape(height, width) * np.float32(self.scene.space.side),
            None if facing is None else facing.reshape(height, width, 3),
        )

    def render_rays(
        self, origins: ArrayLike, directions: ArrayLike, samples: bool = False
    ) -> RayColours:
        """Render the rays origin + t * direction, t >= 0. The arrays are (..., 3) and broadcast.

        With `samples`, also give t, α, T and w at each sample of each ray.
        """
        shape, points, vectors = self._in_scene_space(origins, directions)
        lengths = np.linalg.norm(vectors, axis=1) / self.scene.space.side  # in scene units
        rays, traced = (points, _unit(vectors)), Traced.on_host(len(points))
        for part in _launches(len(points)):
            with traced.writing(part) as rows:
                self.trace(*_vectors_on_device(rays, part), rows, crop=self.crop)
        along = None
        if samples:  # a second pass, now that the first has counted them
            profile = np.zeros((len(points), traced.samples.max(initial=1), 4), np.float32)
            for part in _launches(len(points), RAYS_PER_LAUNCH * 32 // profile.shape[1]):
                slots = ti.ndarray(ti.f32, profile[part].shape)
                self.trace(*_vectors_on_device(rays, part), crop=self.crop, profile=slots)
                profile[part] = slots.to_numpy()
            profile[..., 0] /= lengths[:, None]
            along = RaySamples(*np.moveaxis(profile.reshape(*shape, *profile.shape[1:]), -1, 0))
        distance = (traced.distance[:, 0] / lengths).astype(np.float32).reshape(shape)
        opacity, count = traced.opacity.reshape(shape), traced.samples.reshape(shape)
        return RayColours(traced.colour.reshape(*shape, 3), opacity, distance, count, along)

    def query(self, points: ArrayLike, directions: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Density, per unit of length, and colour, for rays through `points` in `directions`."""
        shape, points, vectors = self._in_scene_space(points, directions)
        rays = points, _unit(vectors)
        density, colour = np.empty(len(points), np.float32), np.empty_like(points)
        for part in _launches(len(points)):
            results = [ti.ndarray(dtype, part.stop - part.start) for dtype in (ti.f32, Vec3)]
            self.scene.tracer.query(*_vectors_on_device(rays, part), *results)
            density[part], colour[part] = (result.to_numpy() for result in results)
        density /= self.scene.space.side
        return density.reshape(shape), colour.reshape(*shape, 3)

    def trace(
        self,
        origins: ti.Ndarray,
        directions: ti.Ndarray,
        into: Traced | None = None,
        background: ArrayLike | None = None,
        crop: ArrayLike | None = None,
        profile: ti.Ndarray | None = None,
        width: int = 0,
        hurried: bool = False,
    ) -> Traced:
        """Render rays that are on the device and in scene space, and leave the results there.

        `crop` is a box's low and high corner, in the input's frame. Rays that are a picture's rows
        are quicker with its `width`. `hurried` ones suit a picture that is gone in a moment.
        """
        into = into or Traced.on_device(origins.shape[0])
        box = EVERYWHERE if crop is None else self.scene.space.from_input(np.reshape(crop, (2, 3)))
        stride = FORWARD_STRIDE if self.settings.kind == "forward" else FINE_STRIDE
        self.scene.tracer.trace(
            origins,
            directions,
            width,
            self.scene.step_length(self.steps) * (HURRIED_STRIDE if hurried else stride),
            *np.clip(box, *EVERYWHERE),  # a crop's walls may be beyond float32
            self.origin.background if background is None else background,
            *into,
            self._no_profile if profile is None else profile,
        )
        return into

    def normals(self, origins: ti.Ndarray, directions: ti.Ndarray, traced: Traced) -> ti.Ndarray:
        """Unit normals for rays that `trace` has rendered; zero where opacity is under a half."""
        scene = self.scene
        radius = NORMAL_RADIUS * scene.step_length(self.steps)
        return surface_normals(
            scene.tracer, scene.occupancy.warp, origins, directions, traced.distance, radius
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


def _launches(count: int, most: int = RAYS_PER_LAUNCH) -> Iterator[slice]:
    for first in range(0, count, most):
        yield slice(first, min(first + most, count))


def _vectors_on_device(pair: tuple[np.ndarray, np.ndarray], part: slice) -> tuple[Any, Any]:
    return to_device(pair[0][part], Vec3), to_device(pair[1][part], Vec3)
