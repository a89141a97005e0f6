"""A camera path in the making."""

from pathlib import Path

import numpy as np

from taichi_nerf.capture.camera import Camera
from taichi_nerf.outputs.camera_paths import smooth_path, write_cameras
from taichi_nerf.outputs.film_settings import FilmSettings

FRAMES_PER_SECOND = FilmSettings.fps  # so that `render` keeps the preview's pace


class Keyframes:
    def __init__(self) -> None:
        self.keys: list[Camera] = []
        self.cameras: list[Camera] = []  # one for each frame of the film
        self.unsaved = False
        self.seconds_apart = 2.0  # on average
        self._played: float | None = None  # seconds

    @property
    def playing(self) -> bool:
        return self._played is not None

    def add(self, camera: Camera) -> None:
        self.keys.append(camera)
        self._smooth()

    def remove_nearest(self, camera: Camera) -> None:
        """Of several in one place, the one that faces most alike; and of those, the latest."""
        spread = np.ptp([key.position for key in (camera, *self.keys)], axis=0).max() or 1
        unlike = [
            np.linalg.norm(key.position - camera.position) / spread
            + 0.1 * np.linalg.norm(key.forward - camera.forward)
            for key in self.keys
        ]
        del self.keys[-1 - int(np.argmin(unlike[::-1]))]
        self._smooth()

    def set_pace(self, seconds_apart: float) -> None:
        self.seconds_apart = seconds_apart
        self._smooth()

    def play(self) -> None:
        self._played = 0.0

    def stop(self) -> None:
        self._played = None

    def advance(self, seconds: float) -> Camera:
        """Where the preview is after that much more time. It stops at the end."""
        assert self._played is not None
        frame = int(self._played * FRAMES_PER_SECOND)
        self._played = self._played + seconds if frame < len(self.cameras) - 1 else None
        return self.cameras[min(frame, len(self.cameras) - 1)]

    def save(self, path: Path) -> None:
        write_cameras(path, self.cameras)
        self.unsaved = False

    def _smooth(self) -> None:
        frames = 1 + round((len(self.keys) - 1) * self.seconds_apart * FRAMES_PER_SECOND)
        self.cameras = smooth_path(self.keys, frames) if self.keys else []
        self.unsaved = bool(self.keys)
        self.stop()
