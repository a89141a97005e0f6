"""The Python API. docs/api.md is its manual.

from taichi_nerf import api

capture = api.load_capture("scenes/lego")
with api.train(capture, seconds=30) as model:
    frame = model.render(capture.held_out[0].camera)
"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from taichi_nerf.capture.arrays import capture_from_arrays
from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.folder import load_capture
from taichi_nerf.capture.record import Capture, View
from taichi_nerf.devices.choice import Arch, use_device
from taichi_nerf.errors import NerfError
from taichi_nerf.field.encoding import Encoding
from taichi_nerf.field.gradient_check import check_gradient
from taichi_nerf.methods.classic import PaperSettings, SmallSettings
from taichi_nerf.methods.fast import FastSettings
from taichi_nerf.methods.model import Frame, Model, RayColours, RaySamples
from taichi_nerf.methods.settings import Settings
from taichi_nerf.outputs.crop import read_crop, write_crop
from taichi_nerf.outputs.metrics import Scores, score_view
from taichi_nerf.training.budget import Budget
from taichi_nerf.training.checkpoint import read_checkpoint, write_checkpoint
from taichi_nerf.training.loop import Callback, run_training
from taichi_nerf.training.run_folder import RunFolder
from taichi_nerf.training.trainer import Progress, Trainer

__all__ = [
    "Budget",
    "Camera",
    "Capture",
    "Encoding",
    "FastSettings",
    "Frame",
    "Model",
    "NerfError",
    "PaperSettings",
    "Progress",
    "RayColours",
    "RaySamples",
    "Scores",
    "Settings",
    "SmallSettings",
    "Trainer",
    "View",
    "capture_from_arrays",
    "check_gradient",
    "evaluate",
    "load_capture",
    "open_run",
    "save_run",
    "train",
    "use_device",
]


def train(
    capture: Capture,
    settings: Settings | None = None,
    *,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    arch: Arch = "auto",
    callback: Callback | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    encoding: type[Encoding] | None = None,
) -> Model:
    """Train for `seconds` or `steps` in all; with neither, for as long as the data calls for.

    `callback` gets a `Progress` every few steps, and stops the run by returning True. With `out`,
    checkpoints, settings and the log go to that folder, and `resume` continues the run there.
    """
    budget = Budget.given(seconds, steps)
    if resume and out is None:
        raise NerfError("Resuming needs the run's folder as `out`.")
    run = None if out is None else RunFolder(out)
    with ExitStack() as cleanup:
        checkpoint = None
        if run and cleanup.enter_context(run.claimed(resume, overwrite)):
            checkpoint = read_checkpoint(run.checkpoint)
        use_device(arch)
        trainer = Trainer(capture, settings, budget, seed, checkpoint, encoding)
        cleanup.enter_context(trainer)
        try:
            run_training(trainer, run, callback)
        except BaseException:
            trainer.model.close()
            raise
    return trainer.model


def evaluate(model: Model, views: Sequence[View]) -> Scores:
    """PSNR and SSIM of each view, such as `capture.held_out`, and their means."""
    if not views:
        raise NerfError("There are no views to score: the capture holds none out.")
    return Scores(tuple(score_view(model, view) for view in views))


def save_run(model: Model, folder: str | Path, overwrite: bool = False) -> None:
    """Save a model, without the optimiser's state, for `open_run` and the commands to read."""
    run = RunFolder(folder)
    with run.claimed(overwrite=overwrite):
        write_checkpoint(run.checkpoint, model)
        run.keep_only_checkpoint()
        write_crop(run.path, model.crop)


def open_run(
    folder: str | Path, arch: Arch = "auto", encoding: type[Encoding] | None = None
) -> Model:
    """The model of a run. Its scene need not be present, but an `encoding` of your own must."""
    checkpoint, crop = read_checkpoint(RunFolder(folder).checkpoint), read_crop(folder)
    use_device(arch)
    model = checkpoint.load_model(encoding)
    model.crop = crop
    return model
