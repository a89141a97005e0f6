"""Measures the viewer against its targets: python -m benchmarks.viewer RUN

Needs Linux, a display with Vulkan (`xvfb-run -s "-screen 0 1280x1024x24"` will do), and nothing
else running. The targets are for a run of the NeRF paper's Lego, whose scene must still be there.
"""

import math
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import tyro
from PIL import ImageGrab

from benchmarks.machine import REFERENCE_GFLOPS, matmul_gflops
from benchmarks.targets import row
from taichi_nerf import api
from taichi_nerf.run_options import RunOptions
from taichi_nerf.training.run_folder import RunFolder
from taichi_nerf.viewer.controller import Controller
from taichi_nerf.viewer.live import WatchedTrainer
from taichi_nerf.viewer.session import Session

Part = Literal["start", "flight", "training"]

SIZE = (800, 800)
ORBIT_FRAMES, STOPS = 90, 5
BLOCKS, BLOCK_STEPS = 48, 16  # short turns, because a machine's speed drifts within seconds


@dataclass(frozen=True)
class Options(RunOptions):
    """Time the viewer in an 800x800 window, and print a table."""

    parts: tuple[Part, ...] = ("start", "flight", "training")
    """What to measure."""


def first_picture_seconds(options: Options) -> float:
    """From launching the command until half a window's worth of the screen has changed."""
    flags = map(str, (options.run, "--arch", options.arch, "--size", *SIZE))
    before, started = np.asarray(ImageGrab.grab())[::8, ::8], time.perf_counter()
    command = [sys.executable, "-m", "taichi_nerf.view", *flags]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            time.sleep(0.1)
            changed = (np.asarray(ImageGrab.grab())[::8, ::8] != before).any(axis=2).sum()
            if 64 * changed > math.prod(SIZE) / 2:
                seconds = time.perf_counter() - started
                child.send_signal(signal.SIGINT)  # so that it leaves its kernels in the cache
                return seconds
    sys.exit("The viewer showed no picture.")


def orbit(session: Session, shown: bool) -> None:
    ours, theirs, sides = [], [], []
    for _ in range(ORBIT_FRAMES):
        session.controller.rig = session.controller.rig.orbited(2 * math.pi / ORBIT_FRAMES, 0)
        started = time.perf_counter()
        session.listen()
        session.render()
        screen = session.paint()
        painted = time.perf_counter()
        if shown:
            session.window.show(screen, [])
        ours.append(1000 * (painted - started))
        theirs.append(1000 * (time.perf_counter() - painted))
        sides.append(session.frames.resolution[0])
    side, least = statistics.median_low(sides), min(sides[5:])  # the first few are adapting
    row(
        f"Our share of a moving frame, {'shown in the window' if shown else 'not shown'}",
        "≤ 33 ms at ≥ 256×256",
        f"{statistics.median(ours):.1f} ms (9 in 10 within {np.quantile(ours, 0.9):.1f}) "
        f"at {side}×{side} (at least {least}×{least})",
    )
    if shown:
        row("The window system's share", "", f"{statistics.median(theirs):.1f} ms")


def stop_and_rest(session: Session) -> None:
    waits = []
    for _ in range(STOPS):
        session.controller.rig = session.controller.rig.orbited(2 * math.pi / STOPS, 0)
        started = time.perf_counter()
        session.turn()
        while not (session.frames.passes and session.seconds_unshown < 0.001):
            session.turn()
        waits.append(time.perf_counter() - started)
    measured = f"{statistics.mean(waits):.2f} s (at most {max(waits):.2f})"
    row("Full resolution on the screen after a stop", "≤ 1 s", measured)
    while not session.frames.finished:
        session.turn()
    row("Anti-aliased after a stop", "", f"{time.perf_counter() - started:.1f} s")
    started, used = time.perf_counter(), time.process_time()
    while time.perf_counter() < started + 4:
        session.turn()
    row("At rest", "", f"{(time.process_time() - used) / 4:.1%} of one core")


def training_slowdown(capture: api.Capture) -> None:
    """Two trainers of one seed take the same steps in turns, so both meet the machine's moods."""
    budget = api.Budget(steps=(1 + BLOCKS) * BLOCK_STEPS)
    with TemporaryDirectory() as folder:
        alone = api.Trainer(capture, None, budget)
        watched = WatchedTrainer(RunFolder(folder), capture, None, budget, size=SIZE)
        seconds = np.zeros((1 + BLOCKS, 2, 2))  # in all, and within the steps
        for block, which in np.ndindex(1 + BLOCKS, 2):
            trainer = (alone, watched)[which]
            before = np.array([time.perf_counter(), trainer.model.train_seconds])
            while trainer.model.steps < (1 + block) * BLOCK_STEPS:
                trainer.advance()
            seconds[block, which] = (time.perf_counter(), trainer.model.train_seconds) - before
        watched.close_window()
    without, with_window = seconds[1:].sum(axis=0)  # the first block compiles
    between_steps = with_window[0] / with_window[1] - 1
    measured = f"{with_window[0] / without[0] - 1:.1%} ({between_steps:.1%} between the steps)"
    row("Training's slowdown by --view, at rest", "≤ 15%", measured)


def main(options: Options) -> None:
    print(f"NumPy's matmul: {matmul_gflops():.0f} GFLOP/s; targets are for {REFERENCE_GFLOPS}.\n")
    print("| | Target | Measured |\n|---|---|---|")
    if "start" in options.parts:
        first_picture_seconds(options)
        row("First picture, warm", "≤ 5 s", f"{first_picture_seconds(options):.1f} s")
    with options.open() as model:
        if "flight" in options.parts:
            session = Session(Controller(model, SIZE), "ggui")
            orbit(session, shown=False)
            orbit(session, shown=True)
            stop_and_rest(session)
            session.close()
    if "training" in options.parts:
        scene = model.origin.options()
        training_slowdown(api.load_capture(scene.pop("scene"), **scene))


if __name__ == "__main__":
    main(tyro.cli(Options))
