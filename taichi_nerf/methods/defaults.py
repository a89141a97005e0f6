"""The settings that follow from the data and the device."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from taichi_nerf.capture.framing import Framing
from taichi_nerf.capture.record import Capture
from taichi_nerf.methods import memory
from taichi_nerf.methods.settings import Settings
from taichi_nerf.rays.photos import Photos
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.runtime import backend
from taichi_nerf.sampling.bounds import find_bounds
from taichi_nerf.sampling.occupancy import SURELY_EMPTY

CPU_BATCH = 2**14  # to each pair of cores
GPU_BATCH = 2**17
STEPS_PER_SECOND = 50  # roughly, on two cores

# Where alpha tells what is empty, a thick fog ends the first rays early. Without it, a thick fog
# would let each photo paint itself onto whatever is just in front of its camera.
FOG_WITH_ALPHA, FOG_WITHOUT_ALPHA = 10.0, 0.3
DISTORTION = {"object": 0.04, "forward": 0.008, "unbounded": 0.005}
# Left alone, the finest levels learn each photo's noise by heart, which speckles other views.
GRID_DECAY = {"object": 0.0, "forward": 1.5e-4, "unbounded": 0.0}
# An object may be a wisp of smoke. In a room, whatever is that thin is a haze that costs time.
EMPTY_DENSITY = {"object": SURELY_EMPTY, "forward": 5.0, "unbounded": 5.0}
BRIEF = 20  # seconds on two cores
CROWDED = 2048  # cells across the finest level
STRATA_PER_PIXEL = {"object": 0.55, "forward": 0.55, "unbounded": 0.4}


def resolve(
    settings: Settings, photos: Photos, framing: Framing, frustum: np.ndarray | None, seconds: float
) -> Settings:
    """Fill in every setting that was left as None, for a run of about so many `seconds`."""
    box, poses_agree = framing.box, True
    if framing.kind == "object" and not settings.bounds and not settings.reach:
        box, poses_agree = find_bounds(photos, framing.box)
    bounds = settings.bounds or tuple(box.flat)
    if not np.allclose(bounds, framing.box.flat, atol=1e-3 * framing.radius, rtol=0):
        settings = replace(settings, reach=0)  # it is a share of the cameras' own box
    detail = _pixels_across(photos, framing, SceneSpace.around(bounds), frustum)
    finest = settings.finest or _finest(photos, seconds, detail)
    # Small photos leave time to place surfaces more finely than a pixel, which sharpens edges.
    detail = max(detail, min(1.8 * detail, 400))
    derived: dict[str, Any] = {
        "kind": framing.kind,
        "bounds": bounds,
        "batch": _batch(seconds),
        "finest": finest,
        "table_bits": _table_bits(finest, seconds, settings.levels * settings.features),
        "strata": int(np.clip(STRATA_PER_PIXEL[framing.kind] * detail, 64, 1024)),
        "fog": FOG_WITH_ALPHA if photos.backdrop.transparent else FOG_WITHOUT_ALPHA,
        "empty_density": EMPTY_DENSITY[framing.kind],
        "distortion": DISTORTION[framing.kind],
        "grid_decay": GRID_DECAY[framing.kind],
        "refine_poses": "off" if poses_agree or settings.encoding != "hash" else "on",
        "fit_exposure": "off" if framing.kind == "object" else "on",
        "stop_transmittance": 0.04 if settings.sampler == "occupancy" else 1e-3,
    }
    missing = {name: value for name, value in derived.items() if getattr(settings, name) is None}
    return memory.fit(replace(settings, **missing), settings)


def default_seconds(capture: Capture) -> int:
    """A budget that grows with the photos' detail and shrinks on a quicker device."""
    on_two_cores = min(30 * math.sqrt(capture.pixels / 1e6), 600)
    return max(10, 10 * round(on_two_cores / _speed() / 10))


def seconds_for(steps: int) -> float:
    """Roughly, for the fast method."""
    return steps / STEPS_PER_SECOND / _speed()


def useful_pixels(seconds: float | None) -> float:
    """The size of photo beyond which a budget would only leave the extra detail unlearned."""
    return 2**20 * max(1, _speed() * (seconds or 300) / 300)


def _speed() -> float:
    """Roughly, as a multiple of two cores'."""
    device = backend.current()
    return 6 if device.is_gpu else math.sqrt(device.threads / 2)


def _finest(photos: Photos, seconds: float, pixels_across: float) -> int:
    """Cells smaller than a pixel are worth having once each pixel gets many samples, until too many
    of them would share each entry of the largest table. A brief run learns only larger cells.
    """
    samples = seconds * _speed() * STEPS_PER_SECOND * CPU_BATCH
    least = 0.9 * math.sqrt(min(1, seconds * _speed() / BRIEF))
    worthwhile = 0.65 * (samples / photos.pixels) ** 0.4
    per_pixel = max(least, min(worthwhile, 2.2, CROWDED / pixels_across))
    return int(np.clip(per_pixel * pixels_across, 64, 4096))


def _table_bits(finest: int, seconds: float, width: int) -> int:
    """Enough for the vertices on a scene's surfaces. But every step goes through the whole table,
    which a short run cannot afford.
    """
    most = int(math.log2(backend.current().largest_buffer / (2 * width)))  # with its gradient
    affordable = 17 + sum(seconds * _speed() > effort for effort in (8, 16, 240))
    return int(np.clip(round(math.log2(2 * finest**2)), 17, min(affordable, most)))


def _batch(seconds: float) -> int:
    """A long run loses nothing by fewer, larger steps, and saves on what each costs by itself."""
    device = backend.current()
    pairs = 2 ** int(math.log2(max(1, device.threads // 2)))
    doublings = sum(seconds > length for length in (200, 600))
    return GPU_BATCH if device.is_gpu else min(CPU_BATCH * max(pairs, 2**doublings), GPU_BATCH)


def _pixels_across(
    photos: Photos, framing: Framing, subject: SceneSpace, frustum: np.ndarray | None
) -> float:
    """How many pixels wide the field's cube is in a typical photo."""
    cameras = [view.camera for view in photos.views]
    focals = np.array([camera.focal[0] for camera in cameras])
    if frustum is not None:
        x, depth = frustum[0, :3], frustum[3, :3]
        return float(np.median(focals) * (depth @ depth) / np.linalg.norm(np.cross(x, depth)))
    distances = [np.linalg.norm(c.position - subject.centre) / subject.side for c in cameras]
    across = float(np.median(focals / np.maximum(distances, 0.5)))
    return 2 * across if framing.kind == "unbounded" else across
