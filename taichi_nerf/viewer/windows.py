"""Taichi's two windows, behind one interface: they report `Input` and show a screen.

Each is handed the packed pixels directly. Their `set_image` would pack them again in a kernel,
which on a GPU costs two more copies of the frame.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import taichi as ti
from taichi.ui.utils import get_field_info

from taichi_nerf.viewer.controller import Controller
from taichi_nerf.viewer.navigation import BUTTONS, FLIGHT, Input
from taichi_nerf.viewer.panel import Panel

HOLDABLE = (*BUTTONS, *FLIGHT, "Shift", "Control", "Alt")
MOST_FRAMES_PER_SECOND = 120


class GguiWindow:
    poll_seconds = 0.02  # between looks at the input, while nothing happens

    def __init__(self, title: str, controller: Controller) -> None:
        self._window = ti.ui.Window(
            title, controller.size, fps_limit=MOST_FRAMES_PER_SECOND, pos=(40, 40)
        )
        self._panel = Panel(self._window.get_gui(), controller.size, controller)
        self._size, self._scratch = controller.size, TemporaryDirectory()

    @property
    def is_open(self) -> bool:
        return self._window.running

    @property
    def panel_width(self) -> int:
        return self._panel.width

    def read(self, seconds: float) -> Input:
        window = self._window
        pressed = tuple(event.key for event in window.get_events(ti.ui.PRESS))
        window.get_events(ti.ui.RELEASE)  # or they would pile up
        (width, height), (x, y) = window.get_window_shape(), window.get_cursor_pos()
        if not (width and height):  # minimised
            return Input(self._size, seconds)
        self._size = width, height
        held = set(filter(window.is_pressed, HOLDABLE))
        cursor = round(x * width), round((1 - y) * height)
        given = Input(self._size, seconds, cursor, held, pressed)
        return replace(given, on_panel=self._panel.has_mouse(given))

    def show(self, screen: np.ndarray, status: Sequence[str]) -> None:
        self._window.get_canvas().canvas.set_image(get_field_info(screen))
        self._panel.draw(status)
        with self._in_scratch_folder():
            self._window.show()

    def close(self) -> None:
        with self._scratch, self._in_scratch_folder():
            self._window.destroy()

    @contextmanager
    def _in_scratch_folder(self) -> Iterator[None]:
        """ImGui writes imgui.ini into the working directory, and GGUI cannot tell it not to."""
        users = Path.cwd()
        os.chdir(self._scratch.name)
        try:
            yield
        finally:
            os.chdir(users)


class PlainWindow:
    poll_seconds = 0.1  # ti.GUI sends its whole picture again each time that it looks
    panel_width = 0

    def __init__(self, title: str, controller: Controller) -> None:
        self._gui = ti.GUI(title, controller.size, fast_gui=True)
        self._gui.fps_limit = MOST_FRAMES_PER_SECOND
        self._just_shown = False
        controller.shows_help = True  # there is no panel to hint at it

    @property
    def is_open(self) -> bool:
        return self._gui.running

    def read(self, seconds: float) -> Input:
        gui = self._gui
        if not self._just_shown:
            gui.core.update()
        self._just_shown = False
        events = list(gui.get_events())
        pressed = tuple(event.key for event in events if event.type == gui.PRESS)
        wheel = sum(event.delta[1] for event in events) / 120
        (width, height), (x, y) = gui.res, gui.get_cursor_pos()
        held = set(filter(gui.is_pressed, HOLDABLE))
        cursor = round(x * width), round((1 - y) * height) - 1
        return Input(gui.res, seconds, cursor, held, pressed, wheel)

    def show(self, screen: np.ndarray, status: Sequence[str]) -> None:
        rows = screen.T[::-1]
        if sys.platform != "darwin":  # elsewhere, blue is the lowest byte
            rows = rows.byteswap() >> 8
        self._gui.img.reshape(rows.shape)[:] = rows
        self._gui.core.update()
        self._just_shown = True

    def close(self) -> None:
        self._gui.close()
