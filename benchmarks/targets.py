"""Measures the product against its targets, through its commands: python -m benchmarks.targets

Needs Linux or macOS, and nothing else running.
"""

import json
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import tyro

from benchmarks.child import run_command
from benchmarks.machine import REFERENCE_GFLOPS, matmul_gflops
from benchmarks.scenes import many_large_photos, on_white_copy
from taichi_nerf import api
from taichi_nerf.devices.choice import Arch

Part = Literal["sample", "lego", "resume", "chair", "opaque", "classic", "captures", "fern", "many"]

SAMPLE = Path(__file__).parents[1] / "scenes" / "lego"

LEGO_TARGETS = {10: 26.5, 60: 29.5, 120: 32.54, 300: 32.6, 900: 35.0}  # seconds, and dB

# Single runs: the part, the scene under the data folder, the budget, the target in dB, and flags.
RUNS: list[tuple[Part, str | Path, int, float, str]] = [
    ("chair", "chair", 300, 32.5, ""),
    ("classic", SAMPLE, 300, 22, "--preset small --scored-views 25"),
    ("classic", "lego", 300, 21.5, "--preset small --scored-views 25"),
    ("captures", "fern", 300, 26, "--downscale 8"),
    ("captures", "fox", 300, 28, "--downscale 2"),
    ("captures", "bird", 300, 26, "--downscale 2"),
    ("captures", "beer", 300, 26, "--downscale 2"),
    ("captures", "beer/poses_bounds.npy", 300, 26, "--downscale 2"),
    ("fern", "fern", 1200, 27, "--downscale 8"),
    ("fern", "fern", 1800, 25.3, "--downscale 4"),
]


@dataclass(frozen=True)
class Options:
    """Train, score and time the scenes that the targets name, and print a table."""

    data: tyro.conf.Positional[Path]
    """The folder that holds the scenes that docs/performance.md names."""
    parts: tuple[Part, ...] = get_args(Part)
    """What to measure."""
    seeds: int = 3
    """Runs for each of Lego's budgets."""
    budgets: tuple[int, ...] = tuple(LEGO_TARGETS)
    """Those budgets, before they are scaled."""
    scale: bool = True
    """Shorten or lengthen the budgets to match two cores of 180 GFLOP/s."""
    arch: Arch = "auto"
    """The back end."""
    out: Path = Path("runs/benchmark")
    """Where the runs go. Those of an earlier benchmark are replaced."""


def train(
    options: Options, scene: Path, name: str, *flags: object, cache: str = ""
) -> dict[str, Any]:
    """Run the command; return its metrics, its peak memory, and its times as a user meets them."""
    run = options.out / name
    flags += () if "--resume" in flags else ("--overwrite",)
    cost = run_command(
        "train", scene, "--out", run, "--arch", options.arch, *flags, kernel_cache=cache
    )
    return json.loads((run / "metrics.json").read_bytes()) | {
        "first_step": cost.first_step,
        "elapsed": cost.seconds,
        "gigabytes": cost.gigabytes,
    }


def row(what: str, target: str, measured: str) -> None:
    print(f"| {what} | {target} | {measured} |", flush=True)


def quality(runs: list[dict[str, Any]]) -> str:
    scores, (width, height) = [run["psnr"] for run in runs], runs[0]["size"]
    spread = f" ({min(scores):.2f} to {max(scores):.2f})" if len(runs) > 1 else ""
    views = f"{len(runs[0]['views'])} views of {width}×{height}"
    return f"{statistics.mean(scores):.2f} dB{spread}, SSIM {runs[0]['ssim']:.3f}, {views}"


def frame_seconds(run: Path, scene: Path, arch: Arch) -> float:
    times = []
    with api.open_run(run, arch) as model:
        for view in api.load_capture(scene).held_out:
            started = time.perf_counter()
            model.render(view.camera)
            times.append(time.perf_counter() - started)
    return statistics.mean(times[1:])  # the first compiles


def main(options: Options) -> None:
    gflops = matmul_gflops()
    scale = REFERENCE_GFLOPS / gflops if options.scale else 1
    short, long, lego = round(60 * scale), round(300 * scale), options.data / "lego"
    print(f"NumPy's matmul: {gflops:.0f} GFLOP/s. Budgets are scaled by {scale:.2f}.\n")
    print("| | Target | Measured |\n|---|---|---|")

    if "sample" in options.parts:
        with tempfile.TemporaryDirectory() as cache:
            cold = train(options, SAMPLE, "sample", cache=cache)
            resized = train(options, SAMPLE, "resized", "--steps", 1, cache=cache)
            warm = train(options, SAMPLE, "warm", "--steps", 1, cache=cache)
        row(
            "scenes/lego, no flags, cold",
            "≤ 180 s, ≥ 30 dB",
            f"{cold['elapsed']:.0f} s, {quality([cold])}",
        )
        row("Start to first step, cold", "≤ 15 s", f"{cold['first_step']:.1f} s")
        row("The same with another size of table", "≤ 3 s", f"{resized['first_step']:.1f} s")
        row("Start to first step, warm", "≤ 3 s", f"{warm['first_step']:.1f} s")
    for budget in options.budgets if "lego" in options.parts else ():
        seconds, target = round(budget * scale, 1), LEGO_TARGETS.get(budget)
        runs = [
            train(options, lego, f"lego-{budget}-{seed}", "--seconds", seconds, "--seed", seed)
            for seed in range(options.seeds)
        ]
        row(f"Lego, {seconds:g} s", f"≥ {target} dB" if target else "", quality(runs))
        row("Its peak memory", "≤ 1.5 GB", f"{max(run['gigabytes'] for run in runs):.2f} GB")
    if "resume" in options.parts:
        train(options, lego, "resumed", "--seconds", short)
        resumed = train(options, lego, "resumed", "--seconds", long, "--resume")
        row(f"Lego, {short} s resumed to {long} s", "within 0.5 dB of one run", quality([resumed]))
    for index, (part, scene, budget, target, flags) in enumerate(RUNS):
        if part in options.parts:
            seconds, name = round(budget * scale), "scenes/lego" if scene == SAMPLE else scene
            run = train(
                options,
                options.data / scene,
                f"{part}-{index}",
                "--seconds",
                seconds,
                *flags.split(),
            )
            row(f"{name} {flags}, {seconds} s", f"≥ {target} dB", quality([run]))
    if "opaque" in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            run = train(options, on_white_copy(lego, Path(folder)), "opaque", "--seconds", short)
        row(f"Lego from opaque white photos, {short} s", "", quality([run]))
    if "many" in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            flags = "--steps 100 --scored-views 1"
            run = train(options, many_large_photos(Path(folder)), "many", *flags.split())
        size, start = "×".join(map(str, run["size"])), f"{run['first_step']:.0f} s to start"
        row("1,000 photos of 12 MP", "≤ 4 GB", f"{run['gigabytes']:.2f} GB at {size}, {start}")
    if "lego" in options.parts:  # last: a child's peak memory starts from this process's
        frame = frame_seconds(options.out / f"lego-{options.budgets[-1]}-0", lego, options.arch)
        row("One 800×800 Lego frame", "≤ 0.2 s", f"{frame:.3f} s")


if __name__ == "__main__":
    main(tyro.cli(Options))
