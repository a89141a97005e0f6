"""Runs the chosen jobs until the time is up, and saves each finding as it comes."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from benchmarks.gpu.jobs import Job
from benchmarks.gpu.plan import plan, rehearsal
from benchmarks.gpu.summary import describe, faults, print_table
from benchmarks.gpu.turns import ask_nvidia, take_turns
from taichi_nerf.command import clean_exit
from taichi_nerf.errors import NerfError
from taichi_nerf.files import read_json, write_json
from taichi_nerf.validation import check_number


@dataclass(frozen=True)
class Options:
    """Check a GPU's results, sweep the schedule's parameters, and measure the targets."""

    data: tyro.conf.Positional[Path] = Path()
    """The folder that holds the NeRF paper's lego and instant-ngp's fox."""
    jobs: tuple[str, ...] = ("check", "profile", "target", "fox", "sweep")
    """The names of the jobs, or their beginnings. There are also tests, lessons and long."""
    arch: Literal["cuda", "vulkan", "metal", "cpu"] = "cuda"
    """The back end."""
    minutes: float = 9
    """Stop after this long. The same command then goes on with the jobs that are not done."""
    side_by_side: int = 1
    """Jobs that compile at once. Each needs a core, and about 2 GB on the host and on the GPU."""
    out: Path = Path("runs/gpu.json")
    """The findings. Delete it, or name another, to measure a changed program."""
    rehearse: bool = False
    """Run tiny jobs on the sample scene, which a software device can do."""


def chosen_jobs(options: Options) -> dict[str, Job]:
    jobs = plan(options.data.resolve(), options.arch)
    for start in options.jobs:
        if not any(name.startswith(start) for name in jobs):
            raise NerfError(f"No job's name starts with {start}. They are: {', '.join(jobs)}.")
    return {
        name: rehearsal(job) if options.rehearse else job
        for name, job in jobs.items()
        if name.startswith(options.jobs)
    }


def main(options: Options) -> None:
    deadline = time.monotonic() + 60 * check_number("minutes", options.minutes, 0, 10**4)
    group_size = check_number("side_by_side", options.side_by_side, 1, 64, 1)
    jobs, card = chosen_jobs(options), ask_nvidia("name,driver_version")
    results = read_json(options.out) if options.out.exists() else {}
    options.out.parent.mkdir(parents=True, exist_ok=True)
    done = {name: found["job"] for name, found in results.items() if found["status"] == "done"}
    left = [name for name, job in jobs.items() if done.get(name) != repr(job)]
    while left and time.monotonic() < deadline:
        group, left = {name: jobs[name] for name in left[:group_size]}, left[group_size:]
        for name, job in group.items():
            results[name] = {"status": "running", "job": repr(job), "card": card}
        for name, findings in take_turns(group, deadline):
            results[name] |= findings
            write_json(options.out, results)
            if findings.get("status") in ("done", "failed"):
                print(f"{name}: {describe(results[name])}", flush=True)
    print_table(results)
    if left:
        print(f"\nThere was no time for {', '.join(left)}.")
    sys.exit("\n".join(faults(results)) or 0)


if __name__ == "__main__":
    with clean_exit():
        main(tyro.cli(Options))
