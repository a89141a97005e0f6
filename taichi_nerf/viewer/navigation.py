"""How the mouse and the keys that are held move a rig."""

import math
from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from taichi_nerf.capture.camera import Size
from taichi_nerf.viewer.rig import Rig

Pixel = tuple[float, float]  # from the window's top-left corner

BUTTONS = ("LMB", "MMB", "RMB")
FLIGHT = {  # right, up, forward
    "w": (0, 0, 1),
    "s": (0, 0, -1),
    "a": (-1, 0, 0),
    "d": (1, 0, 0),
    "q": (0, -1, 0),
    "e": (0, 1, 0),
}
CLICK_PIXELS = 3  # a press that strays further is a drag
HURRY = 4  # the flight's speed with Shift
LONGEST_FRAME = 0.5  # seconds; a stall, as for compiling, must not fling the camera away


@dataclass(frozen=True)
class Input:
    """What a window has seen since it was last asked. Keys have Taichi's names."""

    size: Size
    seconds: float = 0
    cursor: Pixel = (0, 0)
    held: Set[str] = frozenset()
    pressed: tuple[str, ...] = ()  # also those that have been released again
    wheel: float = 0  # notches away from the user
    on_panel: bool = False  # whether the mouse belongs to the panel


class Navigator:
    def __init__(self, scene_side: float, forward_facing: bool) -> None:
        self.speed = 0.5  # in sides of the scene per second
        self._side = scene_side
        # Radians to a window's height. A forward-facing scene exists only near its cameras.
        self._orbit_rate = 0.8 if forward_facing else math.pi
        self._anchor: Pixel | None = None  # how far the drag has been followed
        self._strayed = False
        self.click: Pixel | None = None  # if the latest input ended one

    def move(self, rig: Rig, given: Input) -> Rig:
        """The very same rig, unless the input moves it."""
        rig = self._fly(self._drag(rig, given), given)
        return self._zoom(rig, 0.12 * given.wheel) if given.wheel else rig

    def _drag(self, rig: Rig, given: Input) -> Rig:
        self.click = None
        if self._anchor is None and set(BUTTONS) & set(given.pressed):
            self._anchor, self._strayed = given.cursor, "LMB" not in given.pressed
        if given.on_panel or self._anchor is None:
            self._anchor = None
            return rig
        self._strayed |= math.dist(given.cursor, self._anchor) > CLICK_PIXELS
        if not given.held & set(BUTTONS):
            self._anchor, self.click = None, None if self._strayed else given.cursor
            return rig
        if not self._strayed or given.cursor == self._anchor:
            return rig
        right, down = np.subtract(given.cursor, self._anchor) / given.size[1]
        self._anchor = given.cursor
        if given.held & {"MMB", "Shift"} and "RMB" not in given.held:
            return rig.panned(-right, down)
        if given.held & {"RMB", "Alt"}:
            rate = 2 * math.radians(rig.field_of_view)
            return rig.turned(-rate * right, -rate * down)
        if "Control" in given.held:
            return self._zoom(rig, -3 * down)
        return rig.orbited(-self._orbit_rate * right, -self._orbit_rate * down)

    def _zoom(self, rig: Rig, closer: float) -> Rig:
        distance = rig.distance * math.exp(-closer)
        return rig.at_distance(float(np.clip(distance, 1e-3 * self._side, 1e2 * self._side)))

    def _fly(self, rig: Rig, given: Input) -> Rig:
        keys = FLIGHT.keys() & {*given.held, *given.pressed}
        course = np.sum([FLIGHT[key] for key in keys], axis=0)
        if not course.any():
            return rig
        speed = self.speed * self._side * (HURRY if "Shift" in given.held else 1)
        length = speed * min(given.seconds, LONGEST_FRAME)
        return rig.flown(*(length * course / np.linalg.norm(course)))
