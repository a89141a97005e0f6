"""Times every feature on a small and a ten times larger input: python -m benchmarks.features

Needs Linux or macOS, the `prepare` extra, and nothing else running. The jobs are in jobs.py.
"""

import tempfile
from contextlib import redirect_stderr
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Literal, get_args

import tyro

from benchmarks.child import Cost, in_child, run_call, run_command
from taichi_nerf.__main__ import COMMANDS
from taichi_nerf.devices.choice import Arch

Part = Literal[
    "help", "blender", "instant_ngp", "nerfstudio", "colmap_binary", "colmap_text", "llff", "check",
    "prepare", "start", "fast", "classic", "save", "resume", "evaluate",
    "frames", "video", "mesh", "obj", "points", "viewer",
]  # fmt: skip

SCALES = 1, 10


@dataclass(frozen=True)
class Options:
    """Time each feature through the API and as a command, with its kernels in the cache.

    A command's time is the whole process's. The API's leaves out importing and opening the run.
    """

    parts: tuple[Part, ...] = get_args(Part)
    """What to measure."""
    arch: Arch = "auto"
    """The back end."""
    inputs: Path | None = None
    """Keep the generated scenes and runs here, and reuse those that exist."""


def through_api(
    part: Part, inputs: Path, scale: int, arch: Arch
) -> tuple[str, Cost | None, tuple[object, ...]]:
    """The input's size, the call's cost, and the command that does the same."""
    from benchmarks import jobs  # only in a child, whose peak memory starts from its parent's

    with tempfile.TemporaryDirectory(dir=inputs) as scratch, redirect_stderr(StringIO()):
        job = getattr(jobs, part)(jobs.Bench(inputs, Path(scratch), scale, arch))
        return job.size, run_call(job.call) if job.call else None, job.command


def measure(part: Part, inputs: Path, arch: Arch) -> None:
    sizes, calls, commands = [], [], []
    for scale in SCALES:
        size, call, command = in_child(through_api, part, inputs, scale, arch)
        sizes.append(size)
        calls += [call] if call else []
        commands += [run_command(*command)] if command else []
    for way, costs in (("API", calls), ("command", commands)):
        if costs:
            seconds = growth([cost.seconds for cost in costs])
            gigabytes = growth([cost.gigabytes for cost in costs])
            cores = f"{costs[-1].processor_seconds / costs[-1].seconds:.1f}"
            row(f"{part}, {way}", " → ".join(sizes), seconds, gigabytes, cores)


def growth(values: list[float]) -> str:
    small, large = values
    return f"{small:.2f} → {large:.2f} ({large / small:.1f}×)"


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main(options: Options) -> None:
    row("Feature", "Input", "Seconds", "Peak GB", "Busy cores")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        inputs = (options.inputs or Path(temporary)).resolve()
        inputs.mkdir(parents=True, exist_ok=True)
        for part in options.parts:
            if part == "help":
                cost, name = max((run_command(name, "--help"), name) for name in COMMANDS)
                seconds = f"{cost.seconds:.2f} (target ≤ 0.5)"
                row("--help", f"the slowest, {name}", seconds, f"{cost.gigabytes:.2f}", "")
            else:
                measure(part, inputs, options.arch)


if __name__ == "__main__":
    main(tyro.cli(Options))
