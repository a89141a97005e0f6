"""One model's training, a step at a time, for any loop to drive."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import taichi as ti

from taichi_nerf.capture.record import Capture
from taichi_nerf.errors import NerfError
from taichi_nerf.methods.defaults import default_seconds, resolve
from taichi_nerf.methods.fast import REFRESH_EVERY, FastPipeline
from taichi_nerf.methods.model import Model, Origin
from taichi_nerf.methods.settings import STRUCTURAL, FastSettings, check_number, flag
from taichi_nerf.rays.photos import Photos
from taichi_nerf.runtime.random import step_keys
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import download, upload
from taichi_nerf.training.adam import Adam
from taichi_nerf.training.budget import Budget, rate_factor
from taichi_nerf.training.checkpoint import Checkpoint, diverged, is_sane, write_checkpoint
from taichi_nerf.training.loss import PhotometricLoss
from taichi_nerf.training.pixels import PixelPicker

REWEIGH_EVERY = 32  # steps between updates of the pixels' chances


@dataclass(frozen=True)
class Progress:
    steps: int
    seconds: float  # of training: without loading, compiling, saving and scoring
    share_used: float  # of the budget
    psnr: float  # on the training photos, estimated from the latest batches
    rays: int  # in the latest batch
    samples: int
    model: Model


def choose_budget(budget: Budget | None, capture: Capture, resume: Checkpoint | None) -> Budget:
    return budget or (resume.budget if resume else None) or Budget(default_seconds(capture))


class Trainer:
    """Closing a trainer frees the photos and the training buffers; its `model` lives on."""

    def __init__(
        self,
        capture: Capture,
        settings: FastSettings | None = None,
        budget: Budget | None = None,
        seed: int | None = None,
        resume: Checkpoint | None = None,
    ) -> None:
        self.budget = choose_budget(budget, capture, resume)
        seed = seed if seed is not None else resume.seed if resume else 0
        self.seed = check_number("seed", seed, 0, 2**63, 1)
        self._storage = Storage()
        self._compiled = False
        self._began = time.monotonic() - (resume.wall_seconds if resume else 0)
        photos = Photos(capture.train)
        with ExitStack() as on_failure:
            if resume:
                self.model = on_failure.enter_context(_reopen(resume, capture, settings))
            else:
                self.model = on_failure.enter_context(self._new_model(capture, photos, settings))
            on_failure.callback(self._storage.close)
            self._build(photos)
            if resume and resume.budget:
                self._restore(resume)
            on_failure.pop_all()

    def _new_model(self, capture: Capture, photos: Photos, settings: FastSettings | None) -> Model:
        started = time.perf_counter()
        settings = resolve(settings or FastSettings(), photos)
        framing = time.perf_counter() - started
        origin = Origin(
            cameras=tuple(view.camera for view in capture.train),
            background=tuple(photos.background.tolist()),
            folder=capture.folder,
            downscale=capture.downscale,
            full_size=capture.full_size or capture.train[0].camera.size,
        )
        model = Model(settings, origin)
        started = time.perf_counter()
        model.scene.start(photos, self.seed)
        model.train_seconds = framing + time.perf_counter() - started
        return model

    def _build(self, photos: Photos) -> None:
        scene, settings, storage = self.model.scene, self.model.settings, self._storage
        self._randomness = float(settings.random_background and photos.have_alpha)
        self.pipeline = FastPipeline(storage, scene)
        self._picker = PixelPicker(
            storage, photos, scene.space, self.pipeline.samples, settings.follow_error
        )
        self._loss = PhotometricLoss(storage, self._picker, self.pipeline.compositor)
        self._grid_adam = Adam(storage, {"grid": scene.field.grid.table})
        self._network_adam = Adam(storage, scene.field.network_weights())
        moments = self._grid_adam.moments | self._network_adam.moments
        self._state = {f"moments_{name}": field for name, field in moments.items()}
        self._state["tile_weights"] = self._picker.weight

    def _restore(self, checkpoint: Checkpoint) -> None:
        arrays = checkpoint.arrays({name: field.shape for name, field in self._state.items()})
        if not self.model.settings.follow_error:
            del arrays["tile_weights"]
        for name, array in arrays.items():
            upload(self._state[name], array)

    @property
    def share_used(self) -> float:
        return self.budget.share_used(self.model.steps, self.model.train_seconds)

    @property
    def done(self) -> bool:
        return self.share_used >= 1 and self.model.steps > 0

    def step(self) -> None:
        """One update of the model. It reads nothing from the device, so it never waits for one."""
        self._require_open()
        model, settings = self.model, self.model.settings
        pixel_key, background_key, sample_key, probe_key = step_keys(self.seed, model.steps, 4)
        rate = rate_factor(model.steps + 1, self.share_used, settings.final_rate)
        with self._on_the_clock():
            if model.steps % REWEIGH_EVERY == 0 or not self._compiled:
                self._picker.reweigh()
            self._picker.draw(pixel_key, self.pipeline.batch)
            self._loss.choose_backgrounds(background_key, model.origin.background, self._randomness)
            self.pipeline.forward(sample_key, model.steps)
            self._loss.differentiate(settings.huber)
            self.pipeline.backward(model.steps)
            self._grid_adam.step(settings.grid_rate * rate, model.steps + 1)
            self._network_adam.step(settings.network_rate * rate, model.steps + 1)
            self.pipeline.refresh_occupancy(probe_key, model.steps, force=not self._compiled)
        model.steps += 1
        self._compiled = True

    def advance(self) -> Progress:
        """A few steps, and a report on them. Raises `NerfError` if training has diverged."""
        first = not self._compiled  # report that one at once: the user has been waiting
        self.step()
        while self.model.steps % REFRESH_EVERY and not self.done and not first:
            self.step()
        with self._on_the_clock():
            ti.sync()
        error = self._loss.read_mean_squared_error()
        weights = self.model.scene.field.network_weights().values()
        # The activations' clamps can hide a NaN from the loss.
        if not math.isfinite(error) or not all(is_sane(download(w)) for w in weights):
            raise diverged(self.model)
        self.model.wall_seconds = time.monotonic() - self._began
        return Progress(
            steps=self.model.steps,
            seconds=self.model.train_seconds,
            share_used=self.share_used,
            psnr=-10 * math.log10(max(error, 1e-10)),
            rays=self.pipeline.rays.count[None],
            samples=self.pipeline.samples.count[None],
            model=self.model,
        )

    def save(self, path: Path) -> None:
        self._require_open()
        state = {name: download(field) for name, field in self._state.items()}
        write_checkpoint(path, self.model, self.seed, self.budget, state)

    def close(self) -> None:
        self._storage.close()
        if self._state:
            self._picker.release_photos()
            self._state = {}

    def __enter__(self) -> "Trainer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if not self._state or not self.model.scene:
            raise NerfError("This trainer is closed. Make a new one to go on training.")

    @contextmanager
    def _on_the_clock(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        if self._compiled:  # the first step is nearly all compiling
            self.model.train_seconds += time.perf_counter() - started


def _reopen(checkpoint: Checkpoint, capture: Capture, wanted: FastSettings | None) -> Model:
    """The checkpoint's model, once it is clear that this training can continue it."""
    stored = checkpoint.settings
    if not checkpoint.origin.is_of(capture):
        raise NerfError(
            f"{checkpoint.path} was trained on other cameras or another image size. "
            "Resume it with the same scene and --downscale, or train into another --out."
        )
    given = {name: value for name, value in vars(wanted or stored).items() if value is not None}
    for name in STRUCTURAL:
        if name in given and given[name] != getattr(stored, name):
            raise NerfError(
                f"{checkpoint.path} has {flag(name)} {getattr(stored, name)}, which cannot change "
                "when a run resumes. Leave it out, or train into another --out."
            )
    origin = replace(checkpoint.origin, folder=capture.folder)  # the scene may have moved
    return replace(checkpoint, origin=origin).load_model(replace(stored, **given))
