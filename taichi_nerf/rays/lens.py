"""Cameras in kernels: from a pixel to its ray, and from a point to its pixel.

*Ideal* coordinates are (x / z, y / z) in a camera frame that points right, down and forward; for a
fisheye they are the angle from the axis, in that same direction. The lens turns them into
*observed* coordinates, and the focal length and principal point turn those into pixels.
"""

from collections.abc import Sequence

import numpy as np
import taichi as ti

from taichi_nerf.capture.camera import Camera
from taichi_nerf.rays.space import Ray, SceneSpace
from taichi_nerf.runtime.types import Array, Mat3, Vec2, Vec3, Vec4, struct

NEWTON_STEPS = 8


def pack_cameras(cameras: Sequence[Camera], space: SceneSpace) -> np.ndarray:
    """A row of numbers for each camera, which `unpack_camera` reads in a kernel."""
    rows = [
        [
            *(camera.pose[:3, :3] * (1, -1, -1)).flat,  # from right, up, back
            *space.from_input(camera.position),
            *camera.size,
            *camera.focal,
            *camera.centre,
            *camera.radial,
            *camera.tangential,
            camera.fisheye,
        ]
        for camera in cameras
    ]
    return np.array(rows, np.float32)


@struct
class Lens:
    rotation: Mat3
    position: Vec3
    size: Vec2
    focal: Vec2
    centre: Vec2
    radial: Vec4
    tangential: Vec2
    fisheye: ti.f32

    @ti.func
    def ray(self, pixel: Vec2) -> Ray:
        ideal = self.undistort((pixel - self.centre) / self.focal)
        direction = Vec3(ideal, 1.0)
        if self.fisheye != 0:
            angle = ideal.norm(1e-20)
            direction = Vec3(ideal * ti.sin(angle) / angle, ti.cos(angle))
        return Ray(self.position, self.rotation @ direction.normalized())

    @ti.func
    def project(self, point: Vec3) -> Vec2:
        """The pixel that shows `point`; far outside the frame if none does."""
        local = (point - self.position) @ self.rotation
        ideal = local.xy / ti.max(local.z, 1e-9)
        if self.fisheye != 0:
            aside = local.xy.norm(1e-20)
            ideal = local.xy * ti.atan2(aside, local.z) / aside
        pixel = Vec2(-1e6)
        if (local.z > 0 or self.fisheye != 0) and ideal.norm_sqr() < 1e4:
            observed = self.distort(ideal)
            # Far from the axis, the lens polynomial folds points back into the frame.
            if (self.undistort(observed) - ideal).norm_sqr() < 1e-4:
                pixel = observed * self.focal + self.centre
        return pixel

    @ti.func
    def distort(self, ideal: Vec2) -> Vec2:
        r2, k, p = ideal.norm_sqr(), self.radial, self.tangential.yx
        scale = 1 + r2 * (k[0] + r2 * (k[1] + r2 * (k[2] + r2 * k[3])))
        return ideal * (scale + 2 * p.dot(ideal)) + p * r2

    @ti.func
    def undistort(self, observed: Vec2) -> Vec2:
        """Invert `distort` by Newton's method, with the Jacobian from finite differences."""
        ideal = observed
        if self.radial.any() or self.tangential.any():
            for _ in range(NEWTON_STEPS):
                here = self.distort(ideal)
                along_x = self.distort(ideal + Vec2(1e-3, 0)) - here
                along_y = self.distort(ideal + Vec2(0, 1e-3)) - here
                miss = here - observed
                # The limits keep rays finite where a strong lens has no inverse.
                area = ti.max(along_x.cross(along_y), 1e-9)
                ideal -= 1e-3 * Vec2(miss.cross(along_y), along_x.cross(miss)) / area
                ideal = ti.math.clamp(ideal, -10, 10)
        return ideal


@ti.func
def unpack_camera(cameras: Array, index: ti.i32) -> Lens:
    row = ti.Vector([cameras[index, column] for column in range(25)])
    rotation = ti.Matrix.rows([row[0:3], row[3:6], row[6:9]])
    return Lens(
        rotation, row[9:12], row[12:14], row[14:16], row[16:18], row[18:22], row[22:24], row[24]
    )
