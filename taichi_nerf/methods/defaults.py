"""The settings that follow from the data and the device."""

import math
from dataclasses import replace

import numpy as np

from taichi_nerf.capture.record import Capture
from taichi_nerf.methods.settings import FastSettings
from taichi_nerf.rays.photos import Photos
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.runtime import backend
from taichi_nerf.sampling.bounds import find_bounds

CPU_BATCH = 2**14  # to each pair of cores
GPU_BATCH = 2**17


def resolve(settings: FastSettings, photos: Photos) -> FastSettings:
    """Fill in every setting that was left as None."""
    bounds = settings.bounds or tuple(find_bounds(photos).flat)
    detail = _pixels_across(photos, SceneSpace.around(bounds))
    # Small photos leave time to place surfaces more finely than a pixel, which sharpens edges.
    detail = max(detail, min(1.8 * detail, 400))
    return replace(
        settings,
        bounds=bounds,
        batch=settings.batch or _batch(),
        finest=settings.finest or int(np.clip(0.9 * detail, 64, 2048)),
        strata=settings.strata or int(np.clip(0.55 * detail, 64, 1024)),
    )


def default_seconds(capture: Capture) -> int:
    """A budget that grows with the photos' detail and shrinks on a quicker device."""
    device = backend.current()
    speed = 6 if device.is_gpu else math.sqrt(device.threads / 2)
    on_two_cores = min(30 * math.sqrt(capture.pixels / 1e6), 600)
    return max(10, 10 * round(on_two_cores / speed / 10))


def _batch() -> int:
    device = backend.current()
    pairs = 2 ** int(math.log2(max(1, device.threads // 2)))
    return GPU_BATCH if device.is_gpu else min(CPU_BATCH * pairs, GPU_BATCH)


def _pixels_across(photos: Photos, space: SceneSpace) -> float:
    """How many pixels wide the scene's cube is in a typical photo."""
    cameras = [view.camera for view in photos.views]
    distances = [np.linalg.norm(camera.position - space.centre) / space.side for camera in cameras]
    return float(np.median([c.focal[0] for c in cameras] / np.maximum(distances, 0.5)))
