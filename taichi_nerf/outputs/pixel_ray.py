"""One pixel's ray, on the host."""

import numpy as np
import taichi as ti

from taichi_nerf.capture.camera import Camera
from taichi_nerf.methods.model import Model
from taichi_nerf.rays.lens import pack_cameras
from taichi_nerf.runtime.types import Vec3
from taichi_nerf.tracing.frame import camera_rays


def pixel_ray(model: Model, camera: Camera, x: int, y: int) -> np.ndarray:
    """The direction that a render takes, so long that t is the depth which it reports."""
    origin, direction = ti.ndarray(Vec3, 1), ti.ndarray(Vec3, 1)
    packed = pack_cameras([camera], model.scene.space)
    camera_rays(packed, y * camera.size[0] + x, origin, direction)
    return direction.to_numpy()[0].astype(float)
