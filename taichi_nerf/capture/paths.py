"""Finding the files that a camera file names, wherever and however it was written."""

import unicodedata
from functools import cached_property
from pathlib import Path

from taichi_nerf.errors import NerfError

EXTENSIONS = ("", ".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")


def _parts(path: str) -> tuple[str, ...]:
    """What is left of a path once letter case, separators and Unicode form are set aside."""
    plain = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    return tuple(part for part in plain.split("/") if part not in ("", "."))


def find_named(folder: Path, name: str) -> Path | None:
    """The file in `folder` that has this name, in any letter case."""
    if (folder / name).is_file():
        return folder / name
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() == name), None)


class ImageFinder:
    """Resolves the image paths of the camera files in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._found_as: dict[Path, str] = {}

    def find(self, written: str) -> Path | None:
        """The file at that path; else the one under the folder whose whole path ends it."""
        for extension in EXTENSIONS:
            path = self._folder / (written.replace("\\", "/") + extension)
            if _is_file(path):
                self._found_as[path] = written
                return path
        # The file name alone is not enough: train/r_0.png is no substitute for test/r_0.png.
        for start in range(len(_parts(written))):
            for extension in EXTENSIONS:
                matches = self._files.get(_parts(written + extension)[start:], [])
                if len(matches) > 1:
                    raise NerfError(f"'{written}' could be {matches[0]} or {matches[1]}")
                if matches:  # but no photo stands in for two
                    own = self._found_as.setdefault(matches[0], written) == written
                    return matches[0] if own else None
        return None

    @cached_property
    def _files(self) -> dict[tuple[str, ...], list[Path]]:
        files: dict[tuple[str, ...], list[Path]] = {}
        for path in sorted(self._folder.rglob("*")):
            if path.is_file():
                files.setdefault(_parts(str(path.relative_to(self._folder))), []).append(path)
        return files


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a name too long for this file system, or a folder we may not enter
        return False
