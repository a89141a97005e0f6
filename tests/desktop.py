"""A virtual X display, with a user's hands (xdotool) and eyes (screenshots)."""

import math
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ImageGrab

PATIENCE = 100  # seconds: far more than compiling takes on a busy machine
ROOT = Path(__file__).parents[1]


@contextmanager
def virtual_display():
    """Yields the name of a new display. Xvfb picks a free number, and prints it once it is up."""
    command = "Xvfb -displayfd 1 -noreset -screen 0 1400x900x24".split()  # noqa: SIM905
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()


class App:
    """A Python program with a window. Coordinates are the window's own."""

    def __init__(self, display, folder, *arguments, **variables):
        self._display, self._log = display, folder.parent / f"{folder.name}.log"
        self._environment = os.environ | {"DISPLAY": display, "PYTHONPATH": str(ROOT)} | variables
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                cwd=folder,
                env=self._environment,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, condition):
        """The first true value of `condition()`."""
        deadline = time.monotonic() + PATIENCE
        while True:
            ended = self.process.poll() is not None
            if result := condition():
                return result
            assert not ended and time.monotonic() < deadline, self.output
            time.sleep(0.1)

    def exit_status(self):
        return self.process.wait(PATIENCE)

    def find_window(self):
        self.window = self.wait_for(self.windows)[0]
        self.xdotool(f"windowfocus {self.window}")

    def windows(self):
        return self.xdotool("search --onlyvisible --name taichi_nerf").split()

    def xdotool(self, words):
        command = ["xdotool", *words.split()]
        return subprocess.run(command, env=self._environment, capture_output=True, text=True).stdout

    def press(self, *keys):
        self.xdotool(f"key --delay 100 {' '.join(keys)}")

    def drag(self, *points, holding=None):
        """With the left button. The pauses let a frame see each point, as it would a hand's."""
        start, *rest = (f"mousemove --window {self.window} {x} {y} sleep 0.3" for x, y in points)
        gesture = f"{start} mousedown 1 sleep 0.4 {' '.join(rest)} mouseup 1 sleep 0.2"
        self.xdotool(f"keydown {holding} {gesture} keyup {holding}" if holding else gesture)

    click = drag

    def screenshot(self):
        """RGB, as integers."""
        lines = self.xdotool(f"getwindowgeometry --shell {self.window}").split()
        x, y, width, height = (int(line.split("=")[1]) for line in lines[1:5])
        image = ImageGrab.grab((x, y, x + width, y + height), xdisplay=self._display)
        return np.asarray(image.convert("RGB")).astype(int)

    def sees(self, check, after=lambda: None):
        """Wait for a screenshot that passes the check, and return it.

        `after` is a gesture, which is made again every few seconds: a window only samples the
        mouse, and on a busy machine it can miss a whole drag.
        """
        made_at = -math.inf

        def passing():
            nonlocal made_at
            if time.monotonic() > made_at + 5:
                after()
                made_at = time.monotonic()
            return [shot] if check(shot := self.screenshot()) else None

        return self.wait_for(passing)[0]
