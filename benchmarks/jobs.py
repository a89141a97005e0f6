"""The jobs of benchmarks/features.py. Each gets ready, and returns what is then timed."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import taichi as ti

from benchmarks import scenes
from benchmarks.child import in_child, run_command
from taichi_nerf import api
from taichi_nerf.devices.choice import Arch
from taichi_nerf.training.checkpoint import read_checkpoint
from taichi_nerf.viewer.frames import Frames, Look

PHOTOS, SIDE, STEPS = 32, 200, 100  # of the small scene, and its run
QUICK_SCORE = "--scored-views", 1


class Job(NamedTuple):
    size: str
    call: Callable[[], object] | None  # through the API
    command: tuple[object, ...] = ()


@dataclass(frozen=True)
class Bench:
    inputs: Path
    scratch: Path  # for the call's files
    scale: int
    arch: Arch

    def made(self, write: Callable[..., object], *sizes: object) -> Path:
        """The folder that `write` fills. A child does it, to keep this process's peak low."""
        folder = self.inputs / "-".join(map(str, (write.__name__, *sizes)))
        if not folder.exists():
            (draft := self.scratch / folder.name).mkdir()
            in_child(write, draft, *sizes)
            draft.rename(folder)
        return folder

    def scene(self, scale: int = 1) -> Path:
        return self.made(scenes.ball, PHOTOS * scale, SIDE)

    def run(self, scale: int = 1) -> Path:
        run = self.inputs / f"run-{scale}"
        if not (run / "metrics.json").exists():
            run_command("train", self.scene(scale), "--steps", STEPS, *QUICK_SCORE, *self.out(run))
        return run

    def model(self, scale: int = 1) -> api.Model:
        model = api.open_run(self.run(scale), self.arch)
        model.render(model.origin.cameras[0].resized(8, 8))  # loads the kernels
        return model

    def trainer(self, scale: int = 1, settings: api.Settings | None = None) -> api.Trainer:
        api.use_device(self.arch)
        trainer = api.Trainer(api.load_capture(self.scene(scale)), settings, api.Budget(steps=999))
        trainer.advance()
        return trainer

    def out(self, name: str | Path) -> tuple[object, ...]:
        return "--out", self.inputs / name, "--overwrite", "--arch", self.arch

    def side(self, small: int) -> int:
        """Of a square whose area grows with the scale."""
        return round(small * math.sqrt(self.scale))


def _load(layout: str, bench: Bench) -> Job:
    photos = 100 * bench.scale
    scene = bench.made(scenes.in_format, layout, photos)
    with_points = layout.startswith(("nerfstudio", "colmap"))
    size = f"{photos:,} photos" + f", {photos * scenes.POINTS_PER_PHOTO:,} points" * with_points
    command = "check", scene, "--out", bench.inputs / "cameras.png"
    return Job(size, partial(api.load_capture, scene), command)


blender, instant_ngp, nerfstudio, colmap_binary, colmap_text, llff = (
    partial(_load, layout) for layout in scenes.FORMATS
)


def check(bench: Bench) -> Job:
    scene = bench.made(scenes.many_large_photos, 64, side := bench.side(1264))
    command = "check", scene, "--out", bench.inputs / "cameras.png"
    return Job(f"64 JPEGs {side} wide", None, command)


def prepare(bench: Bench) -> Job:
    photos = bench.made(scenes.without_poses, count := 5 * bench.scale)
    shutil.rmtree(scene := bench.inputs / "prepared", ignore_errors=True)
    call = partial(api.prepare, photos, bench.scratch / "scene")
    return Job(f"{count} photos", call, ("prepare", photos, "--out", scene))


def start(bench: Bench) -> Job:
    """From the photos to the first step."""
    bench.run()  # fills the kernel cache
    command = "train", bench.scene(bench.scale), "--steps", 1, *QUICK_SCORE, *bench.out("started")
    return Job(f"{PHOTOS * bench.scale} photos", partial(bench.trainer, bench.scale), command)


def _steps(bench: Bench, settings: api.Settings, count: int, *flags: object) -> Job:
    trainer = bench.trainer(settings=settings)

    def take_steps() -> None:
        for _ in range(count):
            trainer.step()
        ti.sync()

    command = "train", bench.scene(), "--steps", count, *flags, *QUICK_SCORE, *bench.out("trained")
    return Job(f"{count} steps", take_steps, command)


def fast(bench: Bench) -> Job:
    return _steps(bench, api.FastSettings(), 24 * bench.scale)


def classic(bench: Bench) -> Job:
    return _steps(bench, api.SmallSettings(), 8 * bench.scale, "--preset", "small")


def save(bench: Bench) -> Job:
    trainer, path = bench.trainer(bench.scale), bench.scratch / "checkpoint.npz"
    trainer.save(path)  # loads the kernels
    return Job(f"{PHOTOS * bench.scale} photos", partial(trainer.save, path))


def resume(bench: Bench) -> Job:
    """To the first new step."""
    run = shutil.copytree(bench.run(bench.scale), bench.inputs / "resumed", dirs_exist_ok=True)

    def go_on() -> None:
        api.use_device(bench.arch)
        capture = api.load_capture(bench.scene(bench.scale))
        api.Trainer(capture, resume=read_checkpoint(run / "checkpoint.npz")).advance()

    flags = "--resume", "--steps", STEPS + 1, "--arch", bench.arch, *QUICK_SCORE
    return Job(f"{PHOTOS * bench.scale} photos", go_on, ("train", "--out", run, *flags))


def evaluate(bench: Bench) -> Job:
    model, views = bench.model(bench.scale), api.load_capture(bench.scene(bench.scale)).held_out
    command = "evaluate", bench.run(bench.scale), "--arch", bench.arch
    return Job(f"{len(views)} views", partial(api.evaluate, model, views), command)


def _film(bench: Bench, name: str, length: int, side: int, *layers: str) -> Job:
    model = bench.model()
    cameras = [camera.reframed(side, side) for camera in api.camera_path(model, frames=length)]
    settings = api.FilmSettings(depth="--depth" in layers, normals="--normals" in layers)
    api.write_film(model, [cameras[0].resized(8, 8)], bench.scratch / "first", settings)
    call = partial(api.write_film, model, cameras, bench.scratch / name, settings)
    flags = "--length", length, "--size", side, side, *layers, *bench.out(name)
    return Job(f"{length} of {side}²", call, ("render", bench.run(), *flags))


def frames(bench: Bench) -> Job:
    return _film(bench, "frames", 2, bench.side(200), "--depth", "--normals")


def video(bench: Bench) -> Job:
    return _film(bench, "video.mp4", 4 * bench.scale, 300)


def _export(
    bench: Bench, name: str, size: str, settings: api.SurfaceSettings, *flags: object
) -> Job:
    model = bench.model()
    api.extract_surface(model, api.SurfaceSettings(resolution=16, views=4))  # loads the kernels

    def export() -> None:
        api.extract_surface(model, settings).save(bench.scratch / name)

    return Job(size, export, ("export", bench.run(), *flags, *bench.out(name)))


def mesh(bench: Bench, name: str = "mesh.ply") -> Job:
    """A surface grows with the square of the resolution."""
    settings = api.SurfaceSettings(resolution=(cells := bench.side(80)))
    return _export(bench, name, f"{cells} cells", settings, "--resolution", cells)


def obj(bench: Bench) -> Job:
    return mesh(bench, "mesh.obj")._replace(command=())


def points(bench: Bench) -> Job:
    count = 300_000 * bench.scale
    settings = api.SurfaceSettings(points=True, count=count, resolution=80)
    flags = "--points", "--count", count, "--resolution", 80
    return _export(bench, "points.ply", f"{count:,}", settings, *flags)


def viewer(bench: Bench) -> Job:
    """From a move of the camera to the finished picture, without a window."""
    model, side = bench.model(), bench.side(150)
    first, second = (camera.resized(side, side) for camera in model.origin.cameras[:2])
    (shown := Frames(model, first, Look())).paint()

    def settle() -> None:
        shown.move(second, Look())
        while not shown.finished:
            shown.refine(0.1)
            shown.paint()

    return Job(f"{side}²", settle)
