"""The Python API. docs/api.md is its manual.

from taichi_nerf import api

capture = api.load_capture("scenes/lego")
with api.train(capture, seconds=30) as model:
    frame = model.render(capture.held_out[0].camera)
"""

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
from taichi_nerf.outputs.camera_paths import load_cameras, look_at, smooth_path, write_cameras
from taichi_nerf.outputs.comparisons import Comparisons
from taichi_nerf.outputs.crop import read_crop, write_crop
from taichi_nerf.outputs.film import write_film
from taichi_nerf.outputs.film_settings import FilmSettings
from taichi_nerf.outputs.geometry.extract import extract_surface
from taichi_nerf.outputs.geometry.settings import SurfaceSettings
from taichi_nerf.outputs.geometry.surface import Surface
from taichi_nerf.outputs.metrics import Scores, evaluate
from taichi_nerf.outputs.tours import camera_path
from taichi_nerf.outputs.view_dependence import ViewDependence, view_dependence
from taichi_nerf.preparation.pipeline import prepare
from taichi_nerf.preparation.report import Prepared
from taichi_nerf.preparation.settings import PrepareSettings
from taichi_nerf.training.budget import Budget
from taichi_nerf.training.checkpoint import read_checkpoint, snapshot, write_checkpoint
from taichi_nerf.training.loop import Callback, run_training, taking_over
from taichi_nerf.training.run_folder import RunFolder
from taichi_nerf.training.trainer import Progress, Trainer
from taichi_nerf.viewer.display import DEFAULT_SIZE, NO_DISPLAY, check_size, find_window

__all__ = [
    "Budget",
    "Camera",
    "Capture",
    "Comparisons",
    "Encoding",
    "FastSettings",
    "FilmSettings",
    "Frame",
    "Model",
    "NerfError",
    "PaperSettings",
    "PrepareSettings",
    "Prepared",
    "Progress",
    "RayColours",
    "RaySamples",
    "Scores",
    "Settings",
    "SmallSettings",
    "Surface",
    "SurfaceSettings",
    "Trainer",
    "View",
    "ViewDependence",
    "camera_path",
    "capture_from_arrays",
    "check_gradient",
    "evaluate",
    "extract_surface",
    "load_cameras",
    "load_capture",
    "look_at",
    "open_run",
    "prepare",
    "save_run",
    "smooth_path",
    "train",
    "use_device",
    "view",
    "view_dependence",
    "write_cameras",
    "write_film",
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
    with taking_over(run, resume, overwrite) as checkpoint, ExitStack() as on_failure:
        use_device(arch)
        with Trainer(capture, settings, budget, seed, checkpoint, encoding) as trainer:
            on_failure.enter_context(trainer.model)
            run_training(trainer, run, callback)
        on_failure.pop_all()
    return trainer.model


def save_run(model: Model, folder: str | Path, overwrite: bool = False) -> None:
    """Save a model, without the optimiser's state, for `open_run` and the commands to read."""
    run = RunFolder(folder)
    with run.claimed(overwrite=overwrite):
        write_checkpoint(run.checkpoint, snapshot(model))
        run.keep_only(run.checkpoint)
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


def view(
    model: Model,
    run: str | Path | None = None,
    capture: Capture | None = None,
    size: tuple[int, int] = DEFAULT_SIZE,
) -> None:
    """Fly through a model in a window, until that is closed. The crop box stays in `model.crop`.

    Screenshots, paths and the crop box are saved in `run`; without one, the first two go to the
    working directory. `capture` has the photos to compare with, if they are not on the disk.
    """
    from taichi_nerf.viewer.controller import Controller  # SciPy's splines are slow to import
    from taichi_nerf.viewer.session import Session

    check_size(size)
    if capture and not model.origin.is_of(capture):
        raise NerfError("This capture is not the one that the model was trained on. Leave it out.")
    folder = None if run is None else RunFolder(run).path
    if folder and not folder.is_dir():
        raise NerfError(f"{folder} is not a folder. Give the model's run, or leave it out.")
    controller = Controller(model, (size[0], size[1]), folder, capture)
    if (kind := find_window().result()) is None:
        raise NerfError(f"{NO_DISPLAY} `model.render` makes pictures without one.")
    Session(controller, kind).run()
