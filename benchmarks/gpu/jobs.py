"""The kinds of job. Each runs in a process of its own, and yields what it finds."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks.gpu import gauges
from benchmarks.gpu.turns import MY_TURN, Findings
from taichi_nerf import api
from taichi_nerf.capture.camera import Size
from taichi_nerf.devices import choice
from taichi_nerf.devices.choice import Arch

ROOT = Path(__file__).parents[2]
FIRST_POINT = 0.5  # seconds; a curve has another point whenever they have doubled


@dataclass(frozen=True)
class Training:
    """A curve and a final score; then the pace of steps and of frames."""

    arch: Arch
    scene: Path
    budget: api.Budget
    settings: api.Settings = api.FastSettings()
    downscale: float = 1
    frames: tuple[Size, ...] = ()
    profile: bool = False  # also time each kernel, which slows the whole
    constants: dict[str, Any] = field(default_factory=dict)  # by their full names
    environment: dict[str, str] = field(default_factory=dict)

    def __call__(self) -> Iterator[Findings]:
        os.environ.update(self.environment, TI_KERNEL_PROFILER=str(int(self.profile)))
        for name, value in self.constants.items():
            patch(name, value).start()
        api.use_device(self.arch)
        started, capture = time.monotonic(), api.load_capture(self.scene, self.downscale)
        with api.Trainer(capture, self.settings, self.budget) as trainer, trainer.model as model:
            trainer.advance()
            score = gauges.scorer(model, capture)
            score(1)
            for size in self.frames:
                gauges.frame_rates(model, capture.held_out[:1], size)
            yield {"settings": model.settings.as_json(), "ready_in": time.monotonic() - started}
            yield MY_TURN

            model.train_seconds = 0  # the other jobs slowed its start, which `Start` times instead
            curve, due = [], FIRST_POINT
            while not trainer.done:
                now = trainer.advance()
                if now.seconds >= due:
                    curve.append({"seconds": now.seconds, "steps": now.steps, "psnr": score(3)})
                    due = 2 * now.seconds
                    yield {"curve": curve, "rays": now.rays, "samples": now.samples}
            views = len(capture.held_out)
            yield {"seconds": model.train_seconds, "steps": model.steps, "views": views}
            yield {"psnr": score(views), "size": capture.held_out[0].camera.size}
            for width, height in self.frames:
                rates = gauges.frame_rates(model, capture.held_out, (width, height))
                yield {f"frames_{width}x{height}": rates}
            yield gauges.step_pace(trainer)
            if self.profile:
                yield {"step": gauges.profile_steps(trainer)}
                yield {"frame": gauges.profile_frame(model, capture.held_out[0].camera)}


@dataclass(frozen=True)
class Start:
    """The training seconds that go before the first step: finding the bounds, and carving."""

    arch: Arch
    scene: Path
    budget: api.Budget
    downscale: float = 1

    def __call__(self) -> Iterator[Findings]:
        api.use_device(self.arch)
        capture = api.load_capture(self.scene, self.downscale)
        yield MY_TURN
        for name in ("first_seconds", "seconds"):  # the second time, most kernels are compiled
            with api.Trainer(capture, budget=self.budget) as trainer, trainer.model:
                yield {name: trainer.model.train_seconds}


@dataclass(frozen=True)
class Choice:
    """What `--arch auto` takes on a machine where it has no verdict yet."""

    def __call__(self) -> Iterator[Findings]:
        yield {"devices": {arch: choice.find_device(arch) for arch in choice.DRIVERS}}
        yield MY_TURN
        trials, run_trial = dict[str, Any](), choice.run_trial
        with (
            TemporaryDirectory() as cache,
            patch.object(choice, "user_cache_path", lambda _: Path(cache)),
            patch.object(choice, "run_trial", lambda a: trials.setdefault(a, run_trial(a))),
        ):
            yield {"chosen": choice.best_arch(), "trials": trials}


@dataclass(frozen=True)
class Script:
    """Python with these arguments, in the project's root. It must exit with 0."""

    arguments: tuple[str, ...]
    timed: bool = False

    def __call__(self) -> Iterator[Findings]:
        if self.timed:
            yield MY_TURN
        with subprocess.Popen(
            [sys.executable, "-u", *self.arguments],
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as child:
            assert child.stdout
            output = b""
            while chunk := os.read(child.stdout.fileno(), 2**16):
                output += chunk
                yield {"output": output.decode(errors="replace").splitlines()}
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, child.args)


Job = Training | Start | Choice | Script
