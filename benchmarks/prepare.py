"""Measures `prepare` against its targets, through the commands: python -m benchmarks.prepare DATA

Needs Linux or macOS, and nothing else running.
"""

import json
import multiprocessing
import random
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import tyro

from benchmarks.child import run_command
from benchmarks.machine import REFERENCE_GFLOPS, matmul_gflops
from benchmarks.phone import write_video
from benchmarks.targets import quality, row

Part = Literal["photos", "quality", "video", "many"]


@dataclass(frozen=True)
class Options:
    """Prepare and train the captures that the targets name, and print a table."""

    data: tyro.conf.Positional[Path]
    """The folder that holds fox, beer and bird."""
    parts: tuple[Part, ...] = get_args(Part)
    """What to measure. quality trains on the scenes that photos leaves."""
    video: Path | None = None
    """The phone's video, which is generated there if it is absent. By default, in --out."""
    out: Path = Path("runs/benchmark")
    """Where the scenes and runs go. Those of an earlier benchmark are replaced."""


def prepare(source: Path, scene: Path) -> tuple[float, str]:
    shutil.rmtree(scene, ignore_errors=True)
    cost = run_command("prepare", source, "--out", scene)
    return cost.seconds, f"{placed(scene)}, {cost.seconds:.0f} s, {cost.gigabytes:.2f} GB"


def placed(scene: Path) -> str:
    report = json.loads((scene / "prepare.json").read_bytes())
    error = report["reprojection_error"]
    return f"{report['placed']} of {report['pictures']} placed, {error:.2f} px"


def scores(run: Path) -> list[dict[str, Any]]:
    return [json.loads((run / "metrics.json").read_bytes())]


def compare_poses(given: Path, prepared: Path, seconds: int) -> str:
    results = []
    for scene, name in ((prepared, "prepared"), (given, "given")):
        run = prepared.with_name(f"{given.name}-{name}-run")
        flags = "--seconds", seconds, "--downscale", 2, "--overwrite"
        run_command("train", scene, "--out", run, *flags)
        results.append(f"{name}: {quality(scores(run))}")
    return "; ".join(results)


def from_video(video: Path, out: Path) -> str:
    if not video.exists():  # in another process: a child's peak memory starts from this one's
        with multiprocessing.Pool(1) as pool:
            pool.apply(write_video, (video,))
    shutil.rmtree(out, ignore_errors=True)
    cost, run = run_command("train", video, "--out", out / "run"), scores(out / "run")
    return (
        f"{cost.seconds:.0f} s, of which {cost.first_step:.0f} before the first step and "
        f"{run[0]['train_seconds']:.0f} in training; {cost.gigabytes:.2f} GB; "
        f"{placed(out / 'scenes' / video.stem)}; {quality(run)}"
    )


def shuffled(photos: list[Path], folder: Path) -> Path:
    for number, photo in enumerate(random.Random(0).sample(photos, len(photos))):
        shutil.copyfile(photo, folder / f"{number:04d}{photo.suffix}")
    return folder


def main(options: Options) -> None:
    gflops = matmul_gflops()
    scale = REFERENCE_GFLOPS / gflops
    print(f"NumPy's matmul: {gflops:.0f} GFLOP/s. Times in the targets are scaled by {scale:.2f}.")
    print("\n| | Target | Measured |\n|---|---|---|")
    options.out.mkdir(parents=True, exist_ok=True)
    budget = round(300 * scale)
    for name in ("fox", "beer"):
        given, prepared = options.data / name, options.out / f"{name}-prepared"
        if "photos" in options.parts:
            row(
                f"{name}, from photos",
                f"≥ 95%, ≤ {budget} s",
                prepare(given / "images", prepared)[1],
            )
        if "quality" in options.parts:
            row(f"{name}, {budget} s", "within 0.3 dB", compare_poses(given, prepared, budget))
    if "video" in options.parts:
        measured = from_video(options.video or options.out / "phone.mov", options.out / "phone")
        row("60 s of video, no flags", f"≤ {900 * scale:.0f} s, ≤ 3 GB", measured)
    if "many" in options.parts:
        photos = sorted((options.data / "bird" / "images").iterdir())
        for some in (photos[: len(photos) // 4], photos[: len(photos) // 2], photos):
            with tempfile.TemporaryDirectory() as folder:
                seconds, result = prepare(shuffled(some, Path(folder)), options.out / "many")
            each = f"{seconds / len(some):.2f} s for each"
            row(f"{len(some)} of bird's photos, shuffled", "in proportion", f"{result}; {each}")


if __name__ == "__main__":
    main(tyro.cli(Options))
