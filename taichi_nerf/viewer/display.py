"""Which kind of window can open here.

Taichi ends the whole process when GGUI finds no display or no Vulkan, so a child tries first.
"""

import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from tempfile import TemporaryDirectory
from typing import Literal

from taichi_nerf.errors import NerfError

WindowKind = Literal["ggui", "plain"]

DEFAULT_SIZE = (1200, 720)
SIDES = range(64, 8193)  # pixels
TRIALS: dict[WindowKind, str] = {
    "ggui": "ti.ui.Window('trial', (16, 16), pos=(0, 0)).destroy()",
    "plain": "ti.GUI('trial', 16).close()",
}
TRIAL_TIMEOUT = 60  # seconds
NO_DISPLAY = "There is no display on which to open a window."
NO_VULKAN = (
    "GGUI cannot start, most likely for want of a Vulkan driver. Using ti.GUI instead: "
    "the mouse and the keys work, but there is no panel and the window's size is fixed."
)


def find_window() -> "Future[WindowKind | None]":
    """The best kind that opens, or None. The trial runs while the caller loads its model."""
    return ThreadPoolExecutor(1).submit(next, filter(_opens, TRIALS), None)


def check_size(size: tuple[int, int]) -> None:
    if len(size) != 2 or not all(side in SIDES for side in size):
        raise NerfError(
            f"The window's size is {size}; give two sides of {SIDES[0]} to {SIDES[-1]} pixels."
        )


def _opens(kind: WindowKind) -> bool:
    command = [sys.executable, "-c", f"import taichi as ti; ti.init(ti.cpu); {TRIALS[kind]}"]
    with TemporaryDirectory() as scratch:  # for what a crash may leave
        try:
            subprocess.run(
                command, cwd=scratch, capture_output=True, timeout=TRIAL_TIMEOUT, check=True
            )
        except subprocess.SubprocessError:
            return False
    return True
