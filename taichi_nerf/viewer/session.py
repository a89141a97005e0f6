"""An open viewer: the loop that joins the controller, the frames and a window."""

import math
import time
from collections import deque

import numpy as np

from taichi_nerf.command import say
from taichi_nerf.outputs.pictures import write_png
from taichi_nerf.viewer.controller import Controller
from taichi_nerf.viewer.display import NO_VULKAN, WindowKind
from taichi_nerf.viewer.frames import PASSES, Frames
from taichi_nerf.viewer.navigation import Input
from taichi_nerf.viewer.overlays import Overlays
from taichi_nerf.viewer.painting import as_image
from taichi_nerf.viewer.windows import GguiWindow, PlainWindow

PANEL_LAG = 3  # frames that ImGui takes to answer the mouse
REFINING_SECONDS = 0.1  # between showings of a picture's progress, which take time from it
REPAINT_SECONDS = 2  # while nothing happens, in case the window has been covered
SETTLING_SECONDS = 0.7  # after the view last changed
SCREENSHOT_SECONDS = 2  # the longest that a screenshot waits for the picture to finish


class Session:
    def __init__(self, controller: Controller, kind: WindowKind) -> None:
        self.controller = controller
        self._view = self._wanted_view()
        # Compile before the window opens, so that it never stands frozen.
        self.frames = Frames(controller.model, controller.camera, controller.look)
        self.frames.paint(np.zeros((1, 3, 3), np.float32))
        self._overlays = Overlays(controller)
        if kind == "plain":
            say(NO_VULKAN)
        title = f"taichi_nerf: {controller.run.resolve().name}" if controller.run else "taichi_nerf"
        self.window = (GguiWindow if kind == "ggui" else PlainWindow)(title, controller)
        self._input = Input(controller.size)
        self._frames_owed = PANEL_LAG
        self._heard_at, self._moved_at = time.perf_counter(), -math.inf
        self._shown_at = deque([-math.inf], maxlen=10)

    @property
    def is_open(self) -> bool:
        return self.window.is_open and not self.controller.wants_to_close

    @property
    def is_moving(self) -> bool:
        settling = time.perf_counter() < self._moved_at + SETTLING_SECONDS
        return settling or self._wanted_view() != self._view

    @property
    def is_in_use(self) -> bool:
        return self._frames_owed > 0 or self.is_moving

    @property
    def seconds_unheard(self) -> float:
        return time.perf_counter() - self._heard_at

    @property
    def seconds_unshown(self) -> float:
        return time.perf_counter() - self._shown_at[-1]

    def run(self) -> None:
        """Until the user closes the window."""
        try:
            while self.is_open:
                self.turn()
        finally:
            self.close()

    def turn(self) -> None:
        """One frame, or a short sleep if there is nothing to do."""
        self.listen()
        moved_at, worked = self._moved_at, self.render()
        is_news = (
            self._frames_owed or self._moved_at != moved_at or (worked and self.frames.finished)
        )
        if is_news or self.seconds_unshown > (REFINING_SECONDS if worked else REPAINT_SECONDS):
            self.show()
        elif not worked:
            time.sleep(self.window.poll_seconds)

    def listen(self) -> None:
        seconds, self._heard_at = self.seconds_unheard, time.perf_counter()
        before, given, notice = self._input, self.window.read(seconds), self.controller.notice
        self._input = given
        self.controller.update(given)
        hovers = given.cursor != before.cursor and (given.on_panel or before.on_panel)
        acts = given.pressed or given.held or before.held or given.wheel
        if hovers or acts or self.controller.notice != notice:
            self._frames_owed = PANEL_LAG

    def render(self) -> bool:
        """A frame's work on the picture, if it needs any."""
        if (wanted := self._wanted_view()) != self._view:
            self._view, self._moved_at = wanted, time.perf_counter()
            self.frames.move(self.controller.camera, self.controller.look)
        elif not self.frames.finished:
            self.frames.refine()
        else:
            return False
        return True

    def paint(self) -> np.ndarray:
        controller = self.controller
        if controller.wants_screenshot:
            self._save_screenshot()
        screen = self._picture(guides=controller.shows_panel)
        self._overlays.paste_notes(screen, self.window.panel_width)
        return screen

    def show(self) -> None:
        self.window.show(self.paint(), self._status())
        self._shown_at.append(time.perf_counter())
        self._frames_owed = max(0, self._frames_owed - 1)

    def close(self) -> None:
        try:
            self.controller.finish()
        finally:
            self.window.close()

    def _wanted_view(self) -> tuple:
        """All that a frame depends on, in a form that is quick to compare."""
        wanted = self.controller
        return wanted.rig, wanted.size, wanted.mode, wanted.background, wanted.model.crop

    def _status(self) -> list[str]:
        recent = [moment for moment in self._shown_at if moment > time.perf_counter() - 1]
        rate = "at rest"
        if len(recent) > 1 and (self.is_moving or not self.frames.finished):
            rate = f"{(len(recent) - 1) / (recent[-1] - recent[0]):.0f} frames/s"
        width, height = self.frames.resolution
        passes = f", {self.frames.passes} of {PASSES} passes" if self.frames.passes else ""
        return [rate, f"{width} x {height} rays{passes}"]

    def _picture(self, guides: bool) -> np.ndarray:
        screen = self.frames.paint(self._overlays.lines(self.controller.camera, guides))
        self._overlays.paste_photo(screen)
        return screen

    def _save_screenshot(self) -> None:
        self.controller.wants_screenshot = False
        self.frames.refine(SCREENSHOT_SECONDS)
        with self.controller.reporting_errors():
            path = self.controller.free_name("screenshot", ".png")
            write_png(path, as_image(self._picture(guides=False))[..., :3])
            self.controller.tell(f"Saved {path}.", lasting=True)
