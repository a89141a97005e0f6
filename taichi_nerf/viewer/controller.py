"""All that the viewer's user can set and do. It needs no window: `update` takes any `Input`."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar, get_args

import numpy as np

from taichi_nerf.capture.camera import Camera, Size
from taichi_nerf.capture.record import Capture
from taichi_nerf.command import command_line, say
from taichi_nerf.errors import NerfError
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.camera_paths import subject_centre
from taichi_nerf.outputs.crop import write_crop
from taichi_nerf.outputs.reload import reload_capture
from taichi_nerf.viewer.frames import Look
from taichi_nerf.viewer.keyframes import Keyframes
from taichi_nerf.viewer.navigation import Input, Navigator, Pixel
from taichi_nerf.viewer.painting import MODES, Mode
from taichi_nerf.viewer.probe import Probe, probe_pixel
from taichi_nerf.viewer.rig import Rig, opening_rig

Item = TypeVar("Item")
Comparison = Literal["render", "split", "photo"]

SPEEDS = (0.01, 4.0)  # the least and the most, in sides of the scene per second
NOTICE_SECONDS = 4


@dataclass
class Training:
    """What a viewer and a trainer tell each other."""

    status: str = ""
    paused: bool = False
    wants_save: bool = False


class Controller:
    def __init__(
        self,
        model: Model,
        size: Size,
        run: Path | None = None,
        capture: Capture | None = None,
        training: Training | None = None,
    ) -> None:
        """Files go to `run`. Without one, the crop box is not saved, and the others go to `.`."""
        self.model, self.size, self.run, self.training = model, size, run, training
        self.rig = opening_rig(model, size)
        self.navigator = Navigator(model.scene.space.side, model.settings.kind == "forward")
        self.keyframes = Keyframes()
        self.mode: Mode = "colour"
        self.background = model.origin.background
        self.comparison: Comparison = "render"
        self.probe: Probe | None = None
        self.shows_frusta, self.shows_help, self.shows_panel = False, False, True
        self.wants_screenshot, self.wants_to_close = False, False
        self.notice, self._notice_age = "", 0.0
        self.capture = capture
        self._cursor: Pixel = (0, 0)
        self._saved_crop = self._latest_crop = model.crop
        self._input_index = 0
        self._input: Camera | None = None

    @property
    def camera(self) -> Camera:
        return self.rig.camera(self.size)

    @property
    def look(self) -> Look:
        return Look(self.mode, self.background, self.model.crop, self._depth_range())

    @property
    def input_camera(self) -> int | None:
        """The training camera whose very view this is, if any."""
        is_there = self._input and self.rig.borrowed is self._input
        return self._input_index if is_there else None

    def update(self, given: Input) -> None:
        self.size, self._cursor = given.size, given.cursor
        self._notice_age += given.seconds
        if self._notice_age > NOTICE_SECONDS:
            self.notice = ""
        moved = self.navigator.move(self.rig, given)
        if moved is not self.rig:
            self._fly_to(moved)
        if self.navigator.click:
            self.probe = probe_pixel(self.model, self.camera, self.navigator.click)
        for key in given.pressed:
            if key in COMMANDS:
                self.do(COMMANDS[key].action)
        if self.keyframes.playing:
            camera = self.keyframes.advance(given.seconds)
            self.rig = self.rig.at(camera, subject_centre(self.model), self.size)
        if "LMB" not in given.held:  # and so no slider is in the middle of a drag
            self.do(Controller._save_crop)

    def do(self, action: "Callable[[Controller], None]") -> None:
        with self.reporting_errors():
            action(self)

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """A missing photo or a full disk is no reason to close the window."""
        try:
            yield
        except NerfError as error:
            self.tell(str(error), lasting=True)

    def tell(self, notice: str, lasting: bool = False) -> None:
        """Show a line for a few seconds. A `lasting` one is printed too."""
        self.notice, self._notice_age = notice, 0.0
        if lasting:
            say(notice)

    def free_name(self, stem: str, suffix: str) -> Path:
        names = (Path(self.run or "", f"{stem}-{n}{suffix}") for n in itertools.count(1))
        return next(name for name in names if not name.exists())

    def finish(self) -> None:
        """Save what would be lost with the window."""
        self.do(Controller._save_crop)
        if self.keyframes.unsaved:
            self.do(Controller.save_path)

    # The camera

    def reset(self) -> None:
        self._fly_to(opening_rig(self.model, self.size))

    def focus(self) -> None:
        surface = probe_pixel(self.model, self.camera, self._cursor).surface
        if surface is None:
            raise NerfError("Nothing is under the pointer to orbit around.")
        self._fly_to(self.rig.facing(surface))

    def set_field_of_view(self, degrees: float) -> None:
        self._fly_to(replace(self.rig, field_of_view=degrees, borrowed=None))

    def change_speed(self, factor: float) -> None:
        self.navigator.speed = float(np.clip(self.navigator.speed * factor, *SPEEDS))
        self.tell(f"Flight speed {self.navigator.speed:.2f}")

    def go_to_input(self, index: int) -> None:
        cameras = self.model.cameras
        self._input_index = index % len(cameras)
        self._input = camera = cameras[self._input_index]
        self._fly_to(self.rig.at(camera, subject_centre(self.model), self.size))
        self.tell(f"Input camera {self._input_index + 1} of {len(cameras)}")

    def step_input(self, by: int) -> None:
        """From a free view, the first step is to the nearest input camera."""
        if self.input_camera is not None:
            return self.go_to_input(self.input_camera + by)
        offsets = [camera.position for camera in self.model.origin.cameras] - self.rig.position
        self.go_to_input(int(np.linalg.norm(offsets, axis=1).argmin()))

    def compare(self) -> None:
        self.capture = self.capture or reload_capture(self.model.origin)
        if self.input_camera is None:
            self.comparison = "render"
        self.step_input(0)
        self.comparison = _following(self.comparison, get_args(Comparison))
        shown = {"split": "photo on the left, render on the right"}.get(self.comparison)
        self.tell(f"{self.capture.train[self._input_index].name}: {shown or self.comparison}")

    # The picture

    def next_mode(self) -> None:
        self.mode = _following(self.mode, MODES)
        self.tell(f"View: {self.mode}")

    def next_background(self) -> None:
        choices = [self.model.origin.background, (1.0,) * 3, (0.0,) * 3, (0.5,) * 3]
        self.background = _following(self.background, tuple(dict.fromkeys(choices)))

    def toggle_crop(self) -> None:
        if self.model.crop:
            self._latest_crop, self.model.crop = self.model.crop, None
            corners = " ".join(f"{value:.9g}" for value in self._latest_crop)
            self.tell(f"Removed the crop box, which was {corners}.", lasting=True)
        else:
            self.model.crop = self._latest_crop or self.model.settings.bounds

    # Camera paths

    def add_keyframe(self) -> None:
        self.keyframes.add(self.camera)
        self.tell(f"Keyframes: {len(self.keyframes.keys)}")

    def remove_keyframe(self) -> None:
        self._require_keyframes(1)
        self.keyframes.remove_nearest(self.camera)
        self.tell(f"Keyframes: {len(self.keyframes.keys)}")

    def preview_path(self) -> None:
        self._require_keyframes(2)
        (self.keyframes.stop if self.keyframes.playing else self.keyframes.play)()

    def save_path(self) -> None:
        self._require_keyframes(1)
        path = self.free_name("path", ".json")
        self.keyframes.save(path)
        self.tell(f"Saved {path}.", lasting=True)
        if self.run:
            flags = "--cameras", path, "--out", path.with_suffix(".mp4")
            film = command_line("render", self.run, *flags, *_encoding_flag(self.model))
            say(f"To film it: {film}")

    # The rest

    def toggle(self, name: str) -> None:
        setattr(self, name, not getattr(self, name))

    def take_screenshot(self) -> None:
        self.wants_screenshot = True

    def escape(self) -> None:
        self.wants_to_close, self.probe = self.probe is None, None

    def pause(self) -> None:
        if self.training:
            self.training.paused = not self.training.paused
            self.tell("Training is paused." if self.training.paused else "Training goes on.")

    def save_training(self) -> None:
        if self.training:
            self.training.wants_save = True

    def _fly_to(self, rig: Rig) -> None:
        self.rig = rig
        self.keyframes.stop()

    def _depth_range(self) -> tuple[float, float]:
        if self.model.settings.kind != "object":
            return self.rig.distance / 3, self.rig.distance * 4
        away = math.dist(subject_centre(self.model), self.rig.position)
        radius = 0.6 * self.model.scene.space.side
        return max(away - radius, 0.1 * radius), away + radius

    def _require_keyframes(self, least: int) -> None:
        if len(self.keyframes.keys) < least:
            raise NerfError(f"Add {'a keyframe' if least == 1 else 'two keyframes'} first, with K.")

    def _save_crop(self) -> None:
        if self.run and self.model.crop != self._saved_crop:
            self._saved_crop = self.model.crop  # first, so that a failure is reported only once
            write_crop(self.run, self.model.crop)


def _encoding_flag(model: Model) -> tuple[str, ...]:
    """What a command needs in order to open a model whose encoding is the user's own."""
    own = type(model.scene.field.encoding)
    if own.__name__ != model.settings.encoding:
        return ()
    # A notebook has no file, and naming a script would run all of it again.
    file = "FILE.py" if own.__module__ == "__main__" else inspect.getfile(own)
    return "--encoding", f"{file}:{own.__name__}"


def _following(current: Item, choices: tuple[Item, ...]) -> Item:
    return choices[(choices.index(current) + 1) % len(choices) if current in choices else 0]


class Command(NamedTuple):
    label: str  # of the key, in the help
    meaning: str
    action: Callable[[Controller], None]


# GGUI reports no digits or punctuation, so these are all letters and named keys.
COMMANDS = {
    "Up": Command("Up", "fly faster", lambda c: c.change_speed(1.5)),
    "Down": Command("Down", "fly slower", lambda c: c.change_speed(1 / 1.5)),
    "f": Command("F", "orbit what is under the pointer", Controller.focus),
    "r": Command("R", "reset the camera", Controller.reset),
    "Right": Command("Right", "next input camera", lambda c: c.step_input(1)),
    "Left": Command("Left", "previous input camera", lambda c: c.step_input(-1)),
    "c": Command("C", "compare with the photo", Controller.compare),
    "v": Command("V", "next view: depth, normals, ...", Controller.next_mode),
    "b": Command("B", "next background", Controller.next_background),
    "i": Command("I", "show the input cameras", lambda c: c.toggle("shows_frusta")),
    "x": Command("X", "crop box on or off", Controller.toggle_crop),
    "k": Command("K", "add a keyframe", Controller.add_keyframe),
    "BackSpace": Command("Backspace", "remove the nearest keyframe", Controller.remove_keyframe),
    "p": Command("P", "preview the path", Controller.preview_path),
    "j": Command("J", "save the path as JSON", Controller.save_path),
    "Return": Command("Enter", "save a screenshot", Controller.take_screenshot),
    " ": Command("Space", "pause the training", Controller.pause),
    "n": Command("N", "save the training now", Controller.save_training),
    "u": Command("U", "hide the panel and the guides", lambda c: c.toggle("shows_panel")),
    "h": Command("H", "show these keys", lambda c: c.toggle("shows_help")),
    "Escape": Command("Esc", "close the plot, or the window", Controller.escape),
}
HELP = (
    ("Drag", "orbit"),
    ("Shift + drag", "pan (or the middle button)"),
    ("Ctrl + drag", "zoom"),
    ("Alt + drag", "look around (or the right button)"),
    ("Click", "plot a pixel's ray"),
    ("WASD, Q, E", "fly; faster with Shift"),
    *((command.label, command.meaning) for command in COMMANDS.values()),
)
