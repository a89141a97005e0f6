"""The viewer's camera: level, and looking at a pivot from a distance, in the input's own frame.

A rig never changes. Each move returns a new one, so that a change of view is a change of identity.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from taichi_nerf.capture.camera import Camera, Size
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.camera_paths import look_at, subject_centre

STEEPEST = math.radians(89)  # straight up or down, a level camera has no heading
PORTRAIT_PITCH = math.radians(-25)  # objects look their best from a little above


@dataclass(frozen=True, eq=False)
class Rig:
    level: np.ndarray  # 3 x 3: the camera's right, up and back where yaw and pitch are 0
    pivot: np.ndarray
    distance: float
    yaw: float = 0  # to the left, in radians
    pitch: float = 0  # upwards
    field_of_view: float = 45  # from top to bottom, in degrees
    borrowed: Camera | None = None  # whose roll and lens the rig has, until it moves

    @property
    def rotation(self) -> np.ndarray:
        return self.level @ Rotation.from_euler("YX", (self.yaw, self.pitch)).as_matrix()

    @property
    def position(self) -> np.ndarray:
        return self.pivot + self.distance * self.rotation[:, 2]

    def camera(self, size: Size) -> Camera:
        focal = size[1] / self._height_at(1)
        if self.borrowed is None:
            return Camera.pinhole(np.column_stack([self.rotation, self.position]), *size, focal)
        own, scale = self.borrowed, focal / self.borrowed.focal[1]
        x, y = scale * (own.centre - np.divide(own.size, 2)) + np.divide(size, 2)
        return replace(own, size=size, focal=(scale * own.focal[0], focal), centre=(x, y))

    def orbited(self, left: float, up: float) -> "Rig":
        """Turn the view by these angles, and keep the pivot."""
        pitch = float(np.clip(self.pitch + up, -STEEPEST, STEEPEST))
        return replace(self, yaw=self.yaw + left, pitch=pitch, borrowed=None)

    def turned(self, left: float, up: float) -> "Rig":
        """Turn the view by these angles, and keep the position."""
        orbited = self.orbited(left, up)
        return orbited.shifted(self.position - orbited.position)

    def shifted(self, offset: np.ndarray) -> "Rig":
        return replace(self, pivot=self.pivot + offset, borrowed=None)

    def panned(self, right: float, up: float) -> "Rig":
        """Move sideways, in window heights as measured at the pivot."""
        return self.shifted(self.rotation @ (right, up, 0) * self._height_at(self.distance))

    def flown(self, right: float, up: float, forward: float) -> "Rig":
        """Move by these lengths. Up is the scene's, however the camera is tilted."""
        return self.shifted(self.rotation @ (right, 0, -forward) + up * self.level[:, 1])

    def at_distance(self, distance: float) -> "Rig":
        return replace(self, distance=distance, borrowed=None)

    def facing(self, target: ArrayLike) -> "Rig":
        """Stay in place, and take `target` for the pivot."""
        ahead = np.asarray(target) - self.position
        yaw, pitch = self._angles(ahead)
        distance = float(np.linalg.norm(ahead))
        aimed = replace(self, yaw=yaw, pitch=pitch, distance=distance)
        return aimed.shifted(self.position - aimed.position)

    def at(self, camera: Camera, subject: np.ndarray, size: Size) -> "Rig":
        """Stand in for a camera, with the whole of its picture in a window of `size`."""
        to_subject = subject - camera.position
        distance = max(to_subject @ camera.forward, 0.25 * np.linalg.norm(to_subject))
        rise = camera.forward @ self.level[:, 1]
        # A camera that looks straight down is headed where the top of its picture is.
        yaw, pitch = self._angles(camera.forward - 1e-4 * rise * camera.pose[:3, 1])
        height = max(camera.size[1], camera.size[0] * size[1] / size[0])
        angle = math.degrees(2 * math.atan(height / 2 / camera.focal[1]))
        rig = Rig(self.level, camera.position, float(distance) or self.distance, yaw, pitch, angle)
        return replace(rig.shifted(camera.position - rig.position), borrowed=camera)

    def _angles(self, ahead: np.ndarray) -> tuple[float, float]:
        right, up, back = ahead @ self.level
        pitch = math.atan2(up, math.hypot(right, back))
        return math.atan2(-right, -back), float(np.clip(pitch, -STEEPEST, STEEPEST))

    def _height_at(self, depth: float) -> float:
        return 2 * depth * math.tan(math.radians(self.field_of_view) / 2)


def opening_rig(model: Model, size: Size) -> Rig:
    """Upright, in the place of a training camera with a good view: the scene is best from there."""
    cameras, up, subject = model.origin.cameras, model.origin.up, subject_centre(model)
    positions = np.array([camera.position for camera in cameras])
    axes = np.array([camera.forward for camera in cameras])
    if model.settings.kind == "forward":
        faults = np.linalg.norm(positions - positions.mean(axis=0), axis=1)
    else:
        towards = subject - positions
        ranges = np.linalg.norm(towards, axis=1).clip(1e-30)
        aside = np.arccos(np.clip(np.sum(axes * towards, axis=1) / ranges, -1, 1))
        pitches = np.arcsin(np.clip(axes @ up, -1, 1))
        wanted = PORTRAIT_PITCH if model.settings.kind == "object" else np.median(pitches)
        faults = aside + np.abs(pitches - wanted) + np.abs(np.log(ranges / np.median(ranges)))
    best = cameras[faults.argmin()]

    level = look_at(-np.cross(up, np.eye(3)[np.abs(up).argmin()]), (0, 0, 0), up)[:3, :3]
    level[:, 0] *= np.sign(np.linalg.det(best.pose))  # some captures' worlds are mirrored
    rig = Rig(level, subject, model.scene.space.side).at(best, subject, size)
    return rig.facing(subject) if model.settings.kind == "object" else replace(rig, borrowed=None)
