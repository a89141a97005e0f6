"""What is drawn over a frame, given the controller's state."""

import textwrap
from functools import lru_cache

import numpy as np

from taichi_nerf.capture.camera import Camera, Size
from taichi_nerf.capture.record import View
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.viewer import outlines
from taichi_nerf.viewer.controller import HELP, Controller
from taichi_nerf.viewer.insets import MARGIN, paste, photo_in, text_box
from taichi_nerf.viewer.painting import as_screen
from taichi_nerf.viewer.rig import Rig

FRUSTUM_LENGTH = 0.06  # in sides of the subject


class Overlays:
    def __init__(self, controller: Controller) -> None:
        self._controller, self._side = controller, controller.model.scene.space.side
        self._frusta, self._photo = lru_cache(2)(outlines.frusta), lru_cache(1)(_photo)

    def lines(self, camera: Camera, guides: bool) -> np.ndarray | None:
        """As `Frames.paint` takes them. The `guides` are the crop box, the path and the ray."""
        controller, keyframes, parts = self._controller, self._controller.keyframes, []
        length = FRUSTUM_LENGTH * SceneSpace.around(controller.model.settings.bounds or ()).side
        if controller.shows_frusta:
            parts.append(self._frusta(controller.model.origin.cameras, length, outlines.BLUE))
        if controller.model.crop and guides:
            parts.append(outlines.box(controller.model.crop, outlines.GREEN))
        if keyframes.keys and not keyframes.playing and guides:
            parts.append(self._frusta(tuple(keyframes.keys), length, outlines.ORANGE))
            track = [step.position for step in keyframes.cameras]
            parts.append(outlines.polyline(track, outlines.ORANGE))
        if (probe := controller.probe) and guides:
            end = probe.origin + probe.direction * (probe.t[-1] if len(probe.t) else self._side)
            half = 0.005 * np.linalg.norm(end - camera.position)
            parts.append(outlines.polyline([probe.origin, end], outlines.RED))
            parts.append(outlines.box([end - half, end + half], outlines.RED))
        if not parts or camera.fisheye:  # through which no line is straight
            return None
        return outlines.project(np.concatenate(parts), camera, self._side)

    def paste_photo(self, screen: np.ndarray) -> None:
        controller, index = self._controller, self._controller.input_camera
        if controller.comparison == "render" or index is None or not controller.capture:
            return
        wanted, controller.comparison = controller.comparison, "render"  # if it cannot be read
        with controller.reporting_errors():
            view = controller.capture.train[index]
            photo = self._photo(view, controller.rig, controller.size, controller.background)
            left, bottom = np.subtract(screen.shape, photo.shape) // 2
            paste(screen, photo[: len(photo) // 2] if wanted == "split" else photo, left, bottom)
            controller.comparison = wanted

    def paste_notes(self, screen: np.ndarray, left: int) -> None:
        """The plot, the help and the notice, clear of a panel that ends at `left`."""
        controller, (width, height) = self._controller, screen.shape
        if controller.probe:
            plot = as_screen(controller.probe.plot)
            paste(screen, plot, width - len(plot) - MARGIN, MARGIN)
        if controller.shows_help:
            keys = text_box(HELP)
            paste(screen, keys, width - len(keys) - MARGIN, height - keys.shape[1] - MARGIN)
        if controller.notice:
            rows = textwrap.wrap(controller.notice, max(20, (width - left) // 8))
            paste(screen, text_box(tuple(zip(rows))), left + MARGIN, MARGIN)


def _photo(view: View, rig: Rig, size: Size, background: tuple[float, float, float]) -> np.ndarray:
    return photo_in(view, rig.camera(size), background)
