"""The loop that trains to the end of the budget, and keeps the run folder up to date."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

from taichi_nerf.training.checkpoint import Checkpoint, read_checkpoint
from taichi_nerf.training.run_folder import LOG_COLUMNS, RunFolder
from taichi_nerf.training.signals import deferred_signals
from taichi_nerf.training.trainer import Progress, Trainer

SAVE_EVERY_SECONDS = 25

Callback = Callable[[Progress], bool | None]


@contextmanager
def taking_over(
    run: RunFolder | None, resume: bool, overwrite: bool
) -> Iterator[Checkpoint | None]:
    """Keep other trainers out of the run, if there is one. Yields the checkpoint to resume."""
    if run is None:
        yield None
        return
    with run.claimed(resume, overwrite) as resuming:
        yield read_checkpoint(run.checkpoint) if resuming else None


def run_training(trainer: Trainer, run: RunFolder | None, callback: Callback | None) -> None:
    """Train until the budget ends or `callback` returns True. Ctrl-C and SIGTERM save first."""
    if trainer.done:
        return
    recorder = run and _Recorder(trainer, run)
    progress = trainer.advance()  # compiles; there is nothing to save yet, so signals act at once
    with deferred_signals() as signals:
        while True:
            stop = True  # stays so if the callback raises, which should not cost any training
            try:
                stop = bool(callback and callback(progress)) or trainer.done or bool(signals)
            finally:
                if recorder:
                    recorder.record(progress, last=stop)
            if stop:
                break
            progress = _next_report(trainer, progress, signals)


def _next_report(trainer: Trainer, latest: Progress, signals: list[int]) -> Progress:
    """A trainer that is paused repeats its latest report. Only a signal cuts the wait short."""
    while (progress := trainer.advance()) is latest and not signals:
        pass
    return progress


class _Recorder:
    def __init__(self, trainer: Trainer, run: RunFolder) -> None:
        self._trainer, self._run = trainer, run
        self._resumed_from, self._has_begun = trainer.model.steps, False
        self._saved_at = time.monotonic()

    def record(self, progress: Progress, last: bool) -> None:
        if not self._has_begun:
            self._begin()
        self._run.append_log([getattr(progress, column) for column in LOG_COLUMNS])
        if last or time.monotonic() > self._saved_at + SAVE_EVERY_SECONDS:
            self._save()

    def _begin(self) -> None:
        """The checkpoint comes first, so that a failed start leaves an old run whole."""
        trainer, model = self._trainer, self._trainer.model
        if not self._resumed_from:
            self._save()
            self._run.crop.unlink(missing_ok=True)  # it was that of the run which this replaces
        options = model.origin.options() | {"seed": trainer.seed} | asdict(trainer.budget)
        self._run.restart_records(self._resumed_from, options | model.settings.as_json())
        self._has_begun = True

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        self._trainer.save(self._run.checkpoint)
