"""The side panel, in GGUI's immediate-mode widgets: each is drawn and read in one call."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from taichi_nerf.capture.camera import Size
from taichi_nerf.viewer.controller import COMMANDS, SPEEDS, Controller
from taichi_nerf.viewer.navigation import CLICK_PIXELS, Input, Pixel
from taichi_nerf.viewer.painting import MODES, MOST_SAMPLES

WIDTH = 250  # pixels
EDGE, TITLE_BAR, SCROLL_BAR = 5, 20, 16  # of ImGui's windows
HEADING, REMARK = (0.56, 0.76, 1.0), (0.65, 0.65, 0.65)
LEGENDS = {
    "depth": "near is yellow, far is purple",
    "normals": "x, y, z are red, green, blue",
    "opacity": "clear is black, solid is white",
    "samples": f"black 0, red 15, yellow {MOST_SAMPLES}",
}


class Panel:
    """GGUI tells neither where a panel is nor whether it has the mouse. So this one keeps to the
    window's left edge, and comes back, as a new panel, when the user drags it away or folds it.
    """

    def __init__(self, gui: Any, first_size: Size, controller: Controller) -> None:
        self._gui, self._first_size, self._controller = gui, first_size, controller
        self._generation = 0
        self._pressed_at: Pixel | None = None  # of a drag that is the panel's
        self._edited = False  # whether that drag has changed a widget's value

        model = controller.model
        low, high = np.reshape(model.settings.bounds or (), (2, 3))
        beyond = 0 if model.settings.kind == "object" else model.scene.space.side
        corners = np.vstack([low - beyond, high + beyond, np.reshape(model.crop or (), (-1, 3))])
        self._crop_start, self._crop_span = corners.min(axis=0), np.ptp(corners, axis=0)

    @property
    def width(self) -> int:
        return WIDTH if self._controller.shows_panel else 0

    def has_mouse(self, given: Input) -> bool:
        over = bool(self.width) and given.cursor[0] < self.width + EDGE
        if "LMB" in given.pressed:
            self._pressed_at, self._edited = given.cursor if over else None, False
        if "LMB" in given.held:  # the colour picker lies outside the panel, but it edits at once
            return self._pressed_at is not None or self._edited
        if self._pressed_at and not self._edited and _displaces(self._pressed_at, given):
            self._generation += 1
        is_ours = self._pressed_at is not None or self._edited
        self._pressed_at, self._edited = None, False
        return is_ours or (over and not given.held & {"MMB", "RMB"})

    def draw(self, status: Sequence[str]) -> None:
        controller, gui = self._controller, self._gui
        if not controller.shows_panel:
            return
        width, height = np.divide((WIDTH, controller.size[1]), self._first_size)
        with gui.sub_window(f"taichi_nerf###{self._generation} {height}", 0, 0, width, height):
            for line in status:
                gui.text(line)
            self._switch("Keys (H)", "shows_help")
            self._training()
            self._view()
            self._camera()
            self._crop()
            self._path()

    def _training(self) -> None:
        if training := self._controller.training:
            self._gui.text("Training", HEADING)
            self._gui.text(training.status)
            training.paused = self._gui.checkbox("Pause (Space)", training.paused)
            self._button("Save now", "n")

    def _view(self) -> None:
        controller, gui = self._controller, self._gui
        gui.text("View (V)", HEADING)
        for mode in MODES:
            label = "samples per pixel" if mode == "samples" else mode
            if gui.checkbox(label, controller.mode == mode) and controller.mode != mode:
                controller.mode = mode
        gui.text(LEGENDS.get(controller.mode, ""), REMARK)
        colour = gui.color_edit_3("backgr.", controller.background)
        if not np.allclose(colour, controller.background, atol=1e-4):
            controller.background, self._edited = colour, True
        self._switch("Input cameras (I)", "shows_frusta")
        self._button("Screenshot", "Return")

    def _camera(self) -> None:
        controller, navigator = self._controller, self._controller.navigator
        self._gui.text("Camera", HEADING)
        self._slider("fov", controller.rig.field_of_view, (5, 140), controller.set_field_of_view)
        self._slider("speed", navigator.speed, SPEEDS, lambda s: setattr(navigator, "speed", s))
        number = 0 if controller.input_camera is None else controller.input_camera + 1
        chosen = self._gui.slider_int("input", number, 0, len(controller.model.origin.cameras))
        if chosen not in (0, number):
            controller.go_to_input(chosen - 1)
            self._edited = True
        self._button("Compare with the photo", "c")
        self._button("Reset", "r")

    def _crop(self) -> None:
        model = self._controller.model
        if self._gui.checkbox("Crop box (X)", bool(model.crop)) != bool(model.crop):
            self._controller.toggle_crop()
        if not model.crop:
            return
        # As shares of the scene, because a slider has three decimals whatever the input's units.
        shares = (np.reshape(model.crop, (2, 3)) - self._crop_start) / self._crop_span
        for axis, name in enumerate("xyz"):
            for side, word in enumerate(("from", "to")):

                def move_wall(share: float, side: int = side, axis: int = axis) -> None:
                    limits = (0, shares[1, axis] - 0.005), (shares[0, axis] + 0.005, 1)
                    shares[side, axis] = np.clip(share, *limits[side])
                    model.crop = self._crop_start + shares * self._crop_span

                self._slider(f"{name} {word}", shares[side, axis], (0, 1), move_wall)

    def _path(self) -> None:
        keyframes = self._controller.keyframes
        self._gui.text(f"Camera path, keyframes: {len(keyframes.keys)}", HEADING)
        self._button("Add a keyframe", "k")
        if keyframes.keys:
            self._button("Remove the nearest", "BackSpace")
            self._button("Stop" if keyframes.playing else "Preview", "p")
            self._button("Save as JSON", "j")
            self._slider("s apart", keyframes.seconds_apart, (0.2, 10), keyframes.set_pace)

    def _button(self, label: str, key: str) -> None:
        if self._gui.button(f"{label} ({COMMANDS[key].label})"):
            self._controller.do(COMMANDS[key].action)

    def _switch(self, label: str, name: str) -> None:
        setattr(self._controller, name, self._gui.checkbox(label, getattr(self._controller, name)))

    def _slider(
        self, label: str, value: float, limits: tuple[float, float], change: Callable[[float], None]
    ) -> None:
        chosen = self._gui.slider_float(label, value, *limits)
        if chosen != float(np.float32(value)):
            change(float(np.clip(chosen, *limits)))  # a typed value may be anything
            self._edited = True


def _displaces(start: Pixel, given: Input) -> bool:
    """Whether a drag that edited nothing may have moved, resized or folded the panel."""
    x, y = start
    scrolls = WIDTH - SCROLL_BAR < x < WIDTH - EDGE and y < given.size[1] - SCROLL_BAR
    return y < TITLE_BAR or (math.dist(start, given.cursor) > CLICK_PIXELS and not scrolls)
