"""Training with a window open.

Kernels hold Python's lock, so a thread could not keep a window alive. The two take turns instead,
and the viewer's time is not counted against the training's budget.
"""

import statistics
import time
from collections import deque
from typing import Any

import taichi as ti

from taichi_nerf.capture.camera import Size
from taichi_nerf.command import say
from taichi_nerf.outputs.crop import read_crop
from taichi_nerf.training.run_folder import RunFolder
from taichi_nerf.training.trainer import Progress, Trainer
from taichi_nerf.viewer.controller import Controller, Training
from taichi_nerf.viewer.display import DEFAULT_SIZE, NO_DISPLAY, find_window
from taichi_nerf.viewer.frames import FRAME_SECONDS
from taichi_nerf.viewer.session import Session

RESTING_SHARE = 0.08  # the viewer's seconds to each of training, while the camera rests
SMOOTH_STEP = 0.06  # seconds; a slower step would make the flight stutter, so it waits
LONGEST_TURN = 0.15  # seconds of rendering at rest, during which input waits
PICTURE_SECONDS = (0.4, 5.0)  # of training between pictures: quick and small, later slow and sharp


class WatchedTrainer(Trainer):
    """It attends to a window between its steps, and trains on if that is closed."""

    def __init__(self, run: RunFolder, *task: Any, size: Size = DEFAULT_SIZE) -> None:
        """`task` is a `Trainer`'s arguments."""
        trial = find_window()
        super().__init__(*task)
        if self.model.steps:  # else any crop.json is that of a run which this one replaces
            self.model.crop = read_crop(run.path)
        self._unopened = trial.result()
        if self._unopened is None:
            say(f"{NO_DISPLAY} Training goes on without one; `render` makes pictures of a run.")
        self._run, self._size, self._training = run, size, Training()
        self._session: Session | None = None
        self._progress: Progress | None = None
        self._scores: deque[float] = deque(maxlen=8)  # one report covers too few rays to be read
        self._allowance, self._counted = 0.0, self.model.train_seconds

    def step(self) -> None:
        started = time.perf_counter()
        super().step()
        if self._session:
            self._attend(self._session, time.perf_counter() - started)

    def advance(self) -> Progress:
        """While training is paused, this returns the same report again after each frame."""
        if self._progress:  # so the kernels are compiled, and the run has its first checkpoint
            self._open()
            if (session := self._session) and self._obey(session):
                return self._progress
        self._progress = progress = super().advance()
        self._scores.append(progress.psnr)
        self._training.status = (
            f"step {progress.steps:,}, {progress.share_used:.0%} done\n"
            f"PSNR {statistics.mean(self._scores):.1f} dB"
        )
        if self._session and self.done:
            self._session.controller.tell("Trained. The window waits while the run is scored.")
            self._session.show()
        return progress

    def show_result(self) -> None:
        """Once the training is over, keep the window until the user closes it."""
        self._open()
        if session := self._session:
            self._session, session.controller.training = None, None
            session.controller.tell("The run is complete. Close the window to end.", lasting=True)
            session.frames.outdate()
            session.run()

    def close_window(self) -> None:
        if session := self._session:
            self._session = None
            session.close()

    def __exit__(self, *error: object) -> None:
        if any(error):
            self.close_window()
        super().__exit__(*error)

    def _open(self) -> None:
        if self._unopened:
            controller = Controller(self.model, self._size, self._run.path, None, self._training)
            self._session, self._unopened = Session(controller, self._unopened), None

    def _obey(self, session: Session) -> bool:
        """Save and close if the user has asked, and say whether training is paused."""
        training = self._training
        if training.wants_save:
            training.wants_save = False
            self.save(self._run.checkpoint)
            session.controller.tell(f"Saved step {self.model.steps:,} in {self._run.path}.")
        if not session.is_open:
            self.close_window()
            say("The window is closed, and training goes on. Ctrl-C stops it and saves.")
            return False
        if training.paused:
            if self._counted != self.model.train_seconds:  # the pause has just begun
                self._counted = self.model.train_seconds
                session.frames.outdate()
            session.turn()
        return training.paused

    def _attend(self, session: Session, step_seconds: float) -> None:
        trained, self._counted = self.model.train_seconds - self._counted, self.model.train_seconds
        self._allowance += RESTING_SHARE * trained
        if not session.is_open:
            return
        started = time.perf_counter()
        if session.is_in_use or session.seconds_unheard > session.window.poll_seconds:
            session.listen()
        self._allowance -= min(time.perf_counter() - started, FRAME_SECONDS)  # a click may compile
        if session.is_in_use:
            self._serve(session, step_seconds / RESTING_SHARE if step_seconds > SMOOTH_STEP else 0)
        if not session.is_moving:
            self._follow(session)

    def _serve(self, session: Session, seconds: float) -> None:
        """One frame for the user, and more for as long as they are wanted, up to `seconds`."""
        until = self._finish_steps() + seconds
        while True:
            if session.is_moving:
                session.render()
            session.show()
            if time.perf_counter() > until or not (session.is_in_use and session.is_open):
                break
            session.listen()

    def _follow(self, session: Session) -> None:
        """Save up for a whole picture while the model changes quickly, or slices would show."""
        least, most = PICTURE_SECONDS
        per_picture = RESTING_SHARE * min(least + self.model.steps / 200, most)
        if self._allowance < min(per_picture, LONGEST_TURN / 2):
            return
        started = self._finish_steps()
        if session.frames.follow(LONGEST_TURN, per_picture) or session.seconds_unshown > 1:
            session.show()
        self._allowance -= time.perf_counter() - started

    def _finish_steps(self) -> float:
        """Wait for the steps that a GPU has queued, on the training's clock; return the time."""
        with self._on_the_clock():
            ti.sync()
        return time.perf_counter()
