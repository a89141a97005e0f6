"""The folder of a prepared scene, and the rules that keep the user's files in it safe.

The stages work in SCENE/.prepare/, and each leaves a JSON file there when it is finished. Only a
whole scene is moved out of it, and prepare.json lists the files that are then ours to replace.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from taichi_nerf.capture import json_scene
from taichi_nerf.errors import NerfError
from taichi_nerf.files import free_path, read_json, take_lock, write_json, writing
from taichi_nerf.preparation.footage import RECORD, Footage
from taichi_nerf.preparation.report import Prepared
from taichi_nerf.preparation.settings import PrepareSettings

Document = dict[str, Any]

PARTS = ("images", "sparse")
CLUTTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")  # that file managers leave
REPORTED = [field.name for field in fields(Prepared) if field.name != "scene"]


class SceneFolder:
    def __init__(self, path: Path, footage: Footage, settings: PrepareSettings) -> None:
        self.path = path
        self.work = path / ".prepare" / "work"
        self.footage, self.settings = footage, settings
        self._origin = {"fingerprint": footage.fingerprint, "settings": asdict(settings)}

    @classmethod
    def default(cls, parent: Path, footage: Footage, settings: PrepareSettings) -> "SceneFolder":
        """parent/NAME, or NAME-2 and so on: the one that is of this footage, or else a free one."""
        name = (footage.path.name if footage.path.is_dir() else footage.path.stem) or "scene"
        for path in sorted(parent.glob("*")):
            if (folder := cls(path, footage, settings))._is_of_footage():
                return folder
        return cls(free_path(parent / name), footage, settings)

    def finished(self) -> Prepared | None:
        """Also if the user has since weeded out pictures: that work must not be undone."""
        record = _read(self.path / RECORD)
        is_whole = record.keys() >= set(REPORTED) and all((self.path / p).is_dir() for p in PARTS)
        if is_whole and record.get("origin") == self._origin:
            return Prepared(self.path, **{name: record[name] for name in REPORTED})
        return None

    def deleted_files(self) -> set[str]:
        return self._own_files() - self._present_files()

    @contextmanager
    def claimed(self, overwrite: bool) -> Iterator[None]:
        """Keep other processes out, and drop any stages that were of other footage."""
        self._check_free(overwrite)
        is_new = not self.path.exists()
        lock = take_lock(self.work.parent / "lock", self.path, "preparing")
        try:
            if _read(self.work / "origin.json") != self._origin or not self._is_unpublished():
                with writing(self.work):
                    make_empty(self.work)
                write_json(self.work / "origin.json", self._origin)
            yield
        finally:
            lock.release()
            if not (self._is_unpublished() and self.finished_stages()):  # nothing worth keeping
                shutil.rmtree(self.work.parent, ignore_errors=True)
                if is_new:
                    with suppress(OSError):
                        self.path.rmdir()

    def stage(self, name: str, work: Callable[[], Document | None]) -> Document:
        """What the work returned, now or in an earlier run."""
        if not (mark := self.work / f"{name}.json").exists():
            write_json(mark, work() or {})
        return read_json(mark)

    def finished_stages(self) -> list[str]:
        marks = sorted(self.work.glob("*.json"), key=os.path.getmtime)
        return [mark.stem for mark in marks if mark.stem != "origin"]

    def publish(self, report: Document) -> Prepared:
        self._check_free(overwrite=True)  # again, since minutes have passed
        record = {"source": self.footage.path, "origin": self._origin, **report}
        with writing(self.path):
            for part in PARTS:
                with suppress(FileNotFoundError):
                    shutil.rmtree(self.path / part)
            write_json(self.path / RECORD, record | {"files": sorted(_files_of_parts(self.work))})
            for part in PARTS:
                os.replace(self.work / part, self.path / part)
        return Prepared(self.path, **report)

    def _check_free(self, overwrite: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise NerfError(f"{self.path} is a file. Give a folder as --out.")
        source = self.footage.path.resolve()
        homes = {self.path.resolve(), *((self.path / part).resolve() for part in PARTS)}
        if source in homes or self.work.resolve() in source.parents:
            raise NerfError(
                f"{self.path} holds the input itself, which is never changed. Choose another --out."
            )
        record = _read(self.path / RECORD)
        taken = [name for name in json_scene.TRAIN_FILES if (self.path / name).exists()]
        taken += [RECORD] if (self.path / RECORD).exists() and "origin" not in record else []
        taken += [part for part in PARTS if (self.path / part).is_symlink()]
        if taken := taken + sorted(self._present_files() - self._own_files()):
            raise NerfError(
                f"{self.path} holds {taken[0]}, which `prepare` did not make and will not "
                "replace. Choose another --out."
            )
        if self._present_files() and record["origin"] != self._origin and not overwrite:
            raise NerfError(
                f"{self.path} holds a scene made from other pictures, or with other options. "
                "Add --overwrite to replace it, or choose another --out."
            )

    def _is_unpublished(self) -> bool:
        return (self.work / "images").is_dir()

    def _is_of_footage(self) -> bool:
        origins = _read(self.path / RECORD).get("origin"), _read(self.work / "origin.json")
        return self._origin in origins

    def _own_files(self) -> set[str]:
        files = _read(self.path / RECORD).get("files")
        return set(map(str, files)) if isinstance(files, list) else set()

    def _present_files(self) -> set[str]:
        return _files_of_parts(self.path)


def latest_settings(parent: Path, footage: Footage, preferred: Sequence[Path]) -> PrepareSettings:
    """Those of the first `preferred` scene that is of this footage, or of the latest in `parent`
    that is; else the defaults.
    """
    records = sorted(parent.glob(f"*/{RECORD}"), key=os.path.getmtime, reverse=True)
    for record in [scene / RECORD for scene in preferred] + records:
        with suppress(KeyError, TypeError, NerfError):
            if (origin := read_json(record)["origin"])["fingerprint"] == footage.fingerprint:
                return PrepareSettings(**origin["settings"])
    return PrepareSettings()


def make_empty(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)
    folder.mkdir(parents=True)


def _files_of_parts(scene: Path) -> set[str]:
    paths = (path for part in PARTS for path in (scene / part, *(scene / part).rglob("*")))
    files = (path for path in paths if path.is_file() and not CLUTTER.fullmatch(path.name))
    return {path.relative_to(scene).as_posix() for path in files}


def _read(path: Path) -> Document:
    with suppress(NerfError):
        return read_json(path)
    return {}
