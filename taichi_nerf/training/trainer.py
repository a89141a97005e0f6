"""One model's training, a step at a time, for any loop to drive."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import taichi as ti

from taichi_nerf.capture.record import Capture
from taichi_nerf.errors import NerfError
from taichi_nerf.field.encoding import Encoding
from taichi_nerf.field.gradient_check import check_gradient
from taichi_nerf.methods.fast import FastSettings
from taichi_nerf.methods.model import Model
from taichi_nerf.methods.pipelines import REFRESH_EVERY, pipeline_for
from taichi_nerf.methods.settings import Settings
from taichi_nerf.rays.photos import Photos
from taichi_nerf.runtime import clock
from taichi_nerf.runtime.random import step_keys
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import download
from taichi_nerf.training.adam import Adam, LeanAdam
from taichi_nerf.training.budget import Budget, rate_factor
from taichi_nerf.training.checkpoint import (
    Checkpoint,
    diverged,
    is_sane,
    snapshot,
    write_checkpoint,
)
from taichi_nerf.training.corrector import Corrector
from taichi_nerf.training.decibels import decibels
from taichi_nerf.training.loss import PhotometricLoss
from taichi_nerf.training.pixels import ERROR_POWERS, PixelPicker
from taichi_nerf.training.starting import choose_budget, continued, new_model
from taichi_nerf.training.trainer_state import TrainerState
from taichi_nerf.validation import check_number

REWEIGH_EVERY = 32  # steps between updates of the pixels' chances
REPORT_SECONDS = 2  # slow steps are reported sooner, so that Ctrl-C need not wait for many


@dataclass(frozen=True)
class Progress:
    steps: int
    seconds: float  # of training: without loading, compiling, saving and scoring
    share_used: float  # of the budget
    psnr: float  # on the training photos, estimated from the latest batches
    rays: int  # in the latest batch
    samples: int
    model: Model


class Trainer:
    """Closing a trainer frees the photos and the training buffers; its `model` lives on."""

    def __init__(
        self,
        capture: Capture,
        settings: Settings | None = None,
        budget: Budget | None = None,
        seed: int | None = None,
        resume: Checkpoint | None = None,
        encoding: type[Encoding] | None = None,
    ) -> None:
        self.budget = choose_budget(budget, capture, settings, resume)
        seed = seed if seed is not None else resume.seed if resume else 0
        self.seed = check_number("seed", seed, 0, 2**63, 1)
        self.saved_steps = resume.steps if resume else 0  # those of its latest checkpoint
        self._storage = Storage()
        self._compiled = False
        self._began = time.monotonic() - (resume.wall_seconds if resume else 0)
        if encoding:
            check_gradient(encoding)  # autodiff can be wrong without a word
            base = settings or (resume.settings if resume else FastSettings())
            settings = replace(base, encoding=encoding.__name__)
        photos = Photos(capture.train)
        with ExitStack() as on_failure:
            if resume:
                model = continued(resume, capture, settings).load_model(encoding)
            else:
                model = new_model(
                    capture, photos, settings or FastSettings(), encoding, self.seed, self.budget
                )
            self.model = on_failure.enter_context(model)
            on_failure.callback(self._storage.close)
            self._build(photos)
            # A smaller batch must not bring back the blur that a resumed run has left behind.
            self._largest_batch = max(self.pipeline.batch, resume and resume.settings.batch or 0)
            if resume and resume.budget:
                self._restore(resume)
            else:
                self._picker.reweigh()
            on_failure.pop_all()

    def _build(self, photos: Photos) -> None:
        scene, settings, storage = self.model.scene, self.model.settings, self._storage
        # Behind an opaque photo of an object is its backdrop. Behind the whole world is nothing.
        can_vary = photos.backdrop.transparent or settings.kind != "object"
        self._randomness = float(settings.random_background and can_vary)
        self.pipeline = pipeline_for(storage, scene)
        power = ERROR_POWERS[str(settings.kind)] * settings.follow_error
        self._picker = PixelPicker(storage, photos, scene.space, self.pipeline.samples, power)
        self._loss = PhotometricLoss(storage, self._picker, self.pipeline.compositor)
        self._corrector = Corrector(storage, self.pipeline, self._picker)
        decay = (settings.grid_decay or 0) * (settings.encoding == "hash")
        # An encoding's fields are large, and Vulkan promises only 128 MiB to an optimiser's buffer.
        self._optimisers: list[tuple[Adam, float, float]] = [
            (LeanAdam(storage, {name: field}, settings.beta_2), settings.grid_rate, decay)
            for name, field in scene.encoding_parameters().items()
        ]
        networks = Adam(storage, scene.network_weights(), (settings.beta_1, settings.beta_2))
        self._optimisers.append((networks, settings.network_rate, 0))
        self._state: TrainerState | None = self._find_state()

    def _find_state(self) -> TrainerState:
        scene, pipeline = self.model.scene, self.pipeline
        gathered = {"tile_weights": self._picker.weight} | self._corrector.state
        for adam, *_ in self._optimisers:
            gathered |= {f"moments_{name}": field for name, field in adam.moments.items()}
        carried = {"ray_count": pipeline.rays.count, "sample_count": pipeline.samples.count}
        carried |= self._picker.carried | self._corrector.carried | scene.occupancy.carried
        waiting = {f"gradient_{name}": p.grad for name, p in scene.encoding_parameters().items()}
        return TrainerState(gathered, carried, waiting)

    def _restore(self, checkpoint: Checkpoint) -> None:
        state = self._open_state()
        even_weights = () if self.model.settings.follow_error else ("tile_weights",)
        state.restore_gathered(checkpoint, but=even_weights)
        self._picker.reweigh()  # now, or it would take in the stored reports before their time
        state.restore_the_rest(checkpoint)
        if self._corrector.state:
            self._corrector.recall()

    @property
    def share_used(self) -> float:
        return self.budget.share_used(self.model.steps, self.model.train_seconds)

    @property
    def done(self) -> bool:
        return self.share_used >= 1 and self.model.steps > 0

    def step(self) -> None:
        """One update of the model. It does not wait for the device."""
        self._open_state()
        model, pipeline = self.model, self.pipeline
        probe_key, *keys = step_keys(self.seed, model.steps, 1 + 3 * pipeline.parts)
        factor = rate_factor(model.steps + 1, self.share_used, model.settings)
        judge = partial(self._loss.differentiate, model.settings.huber)
        blur = self._picker.blur_after(model.steps * self._largest_batch) if pipeline.batch else 0
        # A first step also runs the kernels that are not due, so that none compiles in mid-run.
        # That changes the result a little, so a resumed run that must repeat exactly does not.
        rehearsing = not self._compiled and not (self.budget.steps and model.steps)
        with self._on_the_clock():
            if model.steps % REWEIGH_EVERY == 0:
                self._picker.reweigh()
            for _ in range(pipeline.parts):
                self._picker.draw(keys.pop(), pipeline.batch, blur)
                self._corrector.correct_batch(model.steps, self.share_used)
                self._loss.choose_backgrounds(keys.pop(), model.origin.background, self._randomness)
                pipeline.learn(keys.pop(), model.steps, judge)
                self._corrector.learn(model.steps, factor, rehearsing)
            for adam, rate, decay in self._optimisers:
                adam.step(rate * factor, model.steps + 1, decay)
            pipeline.refresh_occupancy(probe_key, model.steps, rehearsing)
        model.steps += 1
        self._compiled = True

    def advance(self) -> Progress:
        """A few steps, and a report on them. Raises `NerfError` if training has diverged."""
        # The first step is reported at once: the user has been waiting.
        until = time.monotonic() + REPORT_SECONDS * self._compiled
        self.step()
        while self.model.steps % REFRESH_EVERY and not self.done and time.monotonic() < until:
            self.step()
        with self._on_the_clock():
            ti.sync()
        error = self._loss.read_mean_squared_error()
        weights = self.model.scene.network_weights().values()
        # The activations' clamps can hide a NaN from the loss.
        if not math.isfinite(error) or not all(is_sane(download(w)) for w in weights):
            raise diverged(self.model)
        self.model.wall_seconds = time.monotonic() - self._began
        return Progress(
            steps=self.model.steps,
            seconds=self.model.train_seconds,
            share_used=self.share_used,
            psnr=decibels(error),
            rays=self.pipeline.rays.count[None] * self.pipeline.parts,
            samples=self.pipeline.samples.count[None] * self.pipeline.parts,
            model=self.model,
        )

    def save(self, path: Path) -> None:
        write_checkpoint(path, self._snapshot())
        self.saved_steps = self.model.steps

    def _snapshot(self) -> dict[str, np.ndarray]:
        state = self._open_state()
        self._corrector.note()
        return snapshot(self.model, self.seed, self.budget, state.arrays(self.done))

    def close(self) -> None:
        self._storage.close()
        if self._state:
            self._picker.release_photos()
            self._state = None

    def __enter__(self) -> "Trainer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_state(self) -> TrainerState:
        if not self._state or not self.model.scene:
            raise NerfError("This trainer is closed. Make a new one to go on training.")
        return self._state

    @contextmanager
    def _on_the_clock(self) -> Iterator[None]:
        started = clock.now()
        yield
        if self._compiled:  # the first step also loads its kernels onto the device
            self.model.train_seconds += clock.now() - started
