"""What is learned about each training photo: a correction to its pose, and its exposure.

A pose is corrected by a *turn* about the camera's own centre, and a *shift* of that centre. The
turn is a rotation vector, and both are in scene space.

Exposure and white balance multiply each channel's linear light. Apart from its darkest few values,
sRGB is a power of that light, less `SRGB_OFFSET`. So they also multiply a value plus that offset,
by what is here called the *gain*.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy  # its submodules load when first used
import taichi as ti

from taichi_nerf.capture.camera import Camera
from taichi_nerf.rays.space import Ray, SceneSpace
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import download
from taichi_nerf.runtime.types import Vec3

SRGB_OFFSET = 0.055
BURNT_OUT = 0.98  # a brighter value may have been clipped
SMALLEST_CAPACITY = 1024  # nearly all scenes have fewer photos, and so share compiled kernels


class Corrections:
    def __init__(self, storage: Storage, photos: int) -> None:
        self.capacity = max(SMALLEST_CAPACITY, 1 << (photos - 1).bit_length())
        with storage.tree() as tree:
            self.poses = tree.field(ti.f32, self.capacity, 6)  # the turn, then the shift
            self.log_gains = tree.field(ti.f32, self.capacity, 3)

    def parameters(self) -> dict[str, ti.Field]:
        return {"pose_corrections": self.poses, "log_gains": self.log_gains}

    def applied_to(self, cameras: Sequence[Camera], space: SceneSpace) -> tuple[Camera, ...]:
        corrections = download(self.poses)[: len(cameras)].astype(float)
        return tuple(
            moved(camera, correction[:3], correction[3:] * space.side)
            for camera, correction in zip(cameras, corrections, strict=True)
        )


def moved(camera: Camera, turn: np.ndarray, shift: np.ndarray) -> Camera:
    rotation = scipy.spatial.transform.Rotation.from_rotvec(turn).as_matrix()
    pose = np.column_stack([rotation @ camera.pose[:3, :3], camera.position + shift])
    return replace(camera, pose=pose)


@ti.func
def moved_ray(ray: Ray, turn: Vec3, shift: Vec3) -> Ray:
    """By Rodrigues' formula."""
    angle = turn.norm(1e-20)
    axis = turn / angle
    across = axis.cross(ray.direction)
    direction = ray.direction + ti.sin(angle) * across + (1 - ti.cos(angle)) * axis.cross(across)
    return Ray(ray.origin + shift, direction)
