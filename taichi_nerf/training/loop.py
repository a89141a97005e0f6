"""The loop that trains to the end of the budget, and keeps the run folder up to date."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

from taichi_nerf.files import write_json
from taichi_nerf.training.run_folder import LOG_COLUMNS, RunFolder
from taichi_nerf.training.trainer import Progress, Trainer

SAVE_EVERY_SECONDS = 25

Callback = Callable[[Progress], bool | None]


def run_training(trainer: Trainer, run: RunFolder | None, callback: Callback | None) -> None:
    """Train until the budget ends or `callback` returns True. Ctrl-C and SIGTERM save first."""
    if trainer.done:
        return
    fresh = trainer.model.steps == 0
    progress = trainer.advance()  # compiles; there is nothing to save yet, so signals act at once
    with _deferred_signals() as signals:
        if run:
            if fresh:
                trainer.save(run.checkpoint)
                run.crop.unlink(missing_ok=True)  # it was that of the run which this replaces
            _start_records(trainer, run)
        saved_at = time.monotonic()
        while True:
            stop = True  # stays so if the callback raises, which should not cost any training
            try:
                stop = bool(callback and callback(progress)) or trainer.done or bool(signals)
            finally:
                if run:
                    run.append_log([[getattr(progress, column) for column in LOG_COLUMNS]])
                    if stop or time.monotonic() > saved_at + SAVE_EVERY_SECONDS:
                        saved_at = time.monotonic()
                        trainer.save(run.checkpoint)
            if stop:
                break
            progress = _next_report(trainer, progress, signals)


def _next_report(trainer: Trainer, latest: Progress, signals: list[int]) -> Progress:
    """A trainer that is paused repeats its latest report. Only a signal cuts the wait short."""
    while (progress := trainer.advance()) is latest and not signals:
        pass
    return progress


def _start_records(trainer: Trainer, run: RunFolder) -> None:
    """Only once the checkpoint is this run's, so that a failed start leaves an old run whole."""
    model = trainer.model
    run.restart_records(model.steps)
    options = model.origin.options() | {"seed": trainer.seed} | asdict(trainer.budget)
    write_json(run.settings, options | model.settings.as_json())


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect requests to stop, and pass the first one on when the block ends."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():  # only it may handle signals
        yield received
        return
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
