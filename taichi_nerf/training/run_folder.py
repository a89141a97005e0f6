"""The folder that holds one run, and the rules that keep runs from overwriting each other."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from taichi_nerf.capture.paths import scene_name
from taichi_nerf.errors import NerfError
from taichi_nerf.files import free_path, read_json, replacing, take_lock, write_json, writing

RUNS = Path("runs")
LOG_COLUMNS = ("steps", "seconds", "psnr", "rays", "samples")


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        path = Path(os.path.expanduser(path))
        self.path = path.parent if path.name == "checkpoint.npz" else path
        self.checkpoint = self.path / "checkpoint.npz"
        self.settings = self.path / "settings.json"
        self.metrics = self.path / "metrics.json"
        self.log = self.path / "log.csv"
        self.preview = self.path / "preview.png"
        self.curve = self.path / "curve.png"
        self.crop = self.path / "crop.json"  # the user's choice, which outlasts resuming

    @classmethod
    def new_for(cls, scene: Path) -> "RunFolder":
        """runs/NAME, or runs/NAME-2 and so on. It is made at once, lest another run take it."""
        with writing(RUNS):
            RUNS.mkdir(exist_ok=True)
            while True:
                with suppress(FileExistsError):
                    (path := free_path(RUNS / scene_name(scene))).mkdir()
                    return cls(path)

    @classmethod
    def latest_of(cls, scene: Path) -> "RunFolder | None":
        scene = scene.resolve()
        return next((run for run in cls.all_in(RUNS) if run.scene == scene), None)

    @classmethod
    def all_in(cls, folder: Path) -> "list[RunFolder]":
        """The latest first."""
        runs = (run for run in map(cls, folder.glob("*")) if run.checkpoint.is_file())
        return sorted(runs, key=lambda run: run.checkpoint.stat().st_mtime, reverse=True)

    @property
    def scene(self) -> Path | None:
        with suppress(NerfError, KeyError, TypeError):
            return Path(read_json(self.settings)["scene"])
        return None

    @contextmanager
    def claimed(self, resume: bool = False, overwrite: bool = False) -> Iterator[bool]:
        """Make the folder and keep other trainers out. Yields whether there is a run to resume."""
        check_intent(resume, overwrite)
        if self.path.is_file():
            raise NerfError(f"{self.path} is a file. Give a folder as --out.")
        lock = take_lock(self.path / ".lock", self.path, "training in")
        try:
            resuming = resume and self.checkpoint.exists()
            if self._files() and not (resuming or overwrite):
                can_resume = "--resume to continue it or " if self.checkpoint.exists() else ""
                raise NerfError(
                    f"{self.path} already holds a run ({self._files()[0].name}). "
                    f"Add {can_resume}--overwrite to replace it, or choose another --out."
                )
            yield resuming
        finally:
            lock.release()
            if not self._files():  # the run failed before it wrote anything: leave no litter
                with suppress(OSError):
                    Path(lock.lock_file).unlink(missing_ok=True)
                    self.path.rmdir()

    def keep_only(self, *kept: Path) -> None:
        """Remove the run's other files, which describe a model that has been replaced."""
        with writing(self.path):
            for path in set(self._files()) - set(kept):
                path.unlink()

    def read_log(self) -> list[list[float]]:
        rows = []
        if self.log.is_file():
            for line in self.log.read_text("utf-8", "replace").splitlines():
                with suppress(ValueError):  # the header, or a line that a kill cut short
                    row = [float(value) for value in line.split(",")]
                    if len(row) == len(LOG_COLUMNS) and all(map(math.isfinite, row[:2])):
                        rows.append(row)
        return rows

    def restart_records(self, steps: int, settings: dict[str, Any]) -> None:
        """Drop the scores, and the log's rows after `steps`: that training was not saved.

        Files are replaced whole, so that a kill or a full disk loses neither the log nor the
        settings, by which `latest_of` finds a run.
        """
        write_json(self.settings, settings)
        rows = [_line(row) for row in self.read_log() if row[0] <= steps]
        with replacing(self.log) as stream:
            stream.write("".join([",".join(LOG_COLUMNS) + "\n", *rows]).encode())
        self.keep_only(self.checkpoint, self.settings, self.log)

    def append_log(self, row: list[float]) -> None:
        with writing(self.log), self.log.open("ab") as stream:
            stream.write(_line(row).encode())

    def _files(self) -> list[Path]:
        files = (self.checkpoint, self.settings, self.metrics, self.log, self.preview, self.curve)
        return [path for path in files if path.exists()]


def check_intent(resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise NerfError("--resume keeps a run and --overwrite replaces it. Give only one.")


def _line(row: list[float]) -> str:
    return ",".join(f"{round(number, 3):.12g}" for number in row) + "\n"
