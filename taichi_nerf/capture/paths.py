"""Finding the files that a camera file names, wherever and however it was written."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from taichi_nerf.errors import NerfError

Parts = tuple[str, ...]

EXTENSIONS = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")  # that a path may omit
HEIF_TYPES = (".heic", ".heif", ".hif")
PHOTO_TYPES = (*EXTENSIONS, *HEIF_TYPES, ".avif")
DEEPEST = 6  # folders below the scene's
REDUCED_FOLDER = re.compile(r"(images|masks)_([1-9]\d*)")
# Pictures in these folders share the photos' names, but show something else.
NAMESAKE_FOLDER = re.compile(r"train|val|test|images_\d+|.*(mask|depth|normal).*")
SIDECAR = re.compile(r"dynamic_mask_.*|.*\.alpha\.\w+|.*\.jpe?g\.png")
OUR_MARK = "Software", "taichi_nerf"  # in the PNGs that we write, lest they pass for photos
WORKSPACE = re.compile(r".*(colmap|sparse|dense|distorted|model).*|te?xt")
NAME_OF_POSES = re.compile(r"transforms.*\.json|sparse|poses_bounds\.npy", re.IGNORECASE)


class PhotoSet(NamedTuple):
    """The photos of a listing at one size."""

    paths: Sequence[Path | None]  # None for each that is missing
    reduction: int = 1  # the N of images_N
    moved: bool = False  # whether they were found by file name alone

    @property
    def found(self) -> int:
        return sum(path is not None for path in self.paths)


def absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def scene_name(scene: Path) -> str:
    """That of its folder, also if one of its files of poses or a COLMAP model was given."""
    scene = scene.resolve()
    folder = scene.parent if scene.is_file() else scene
    if (folder.parent if folder.name.isdigit() else folder).name.lower() == "sparse":
        folder = out_of_workspace(folder)
    return folder.name or "scene"


def out_of_workspace(folder: Path) -> Path:
    """The scene that a COLMAP model belongs to: out of sparse/0 and the like, up to the photos."""
    while WORKSPACE.fullmatch(folder.name.lower()) or folder.name.isdigit():
        if photos_in(folder) or any(reduction_of(path.name) for path in visible(folder)):
            break
        folder = folder.parent
    return folder


def natural_order(path: str | Path) -> list[str]:
    """A key by which IMG_9 comes before IMG_10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in parts(path)]


def parts(path: str | Path) -> Parts:
    """What is left of a path once letter case, separators and Unicode form are set aside."""
    plain = unicodedata.normalize("NFC", str(path)).casefold().replace("\\", "/")
    return tuple(part for part in plain.split("/") if part not in ("", "."))


def find_named(folder: Path, name: str) -> Path | None:
    """The file or folder in `folder` that has this name, in any letter case."""
    if os.path.exists(folder / name):
        return folder / name
    return next((path for path in visible(folder) if path.name.lower() == name.lower()), None)


def visible(folder: Path) -> list[Path]:
    """A folder's contents in plain string order, without what file managers leave there."""
    names = sorted(os.listdir(folder)) if os.access(folder, os.R_OK | os.X_OK) else []
    return [folder / name for name in names if not name.startswith((".", "__MACOSX"))]


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_TYPES and not SIDECAR.fullmatch(path.name.lower())


def photos_in(folder: Path) -> list[Path]:
    return list(filter(is_photo, visible(folder)))


def looks_posed(folder: Path) -> bool:
    """By the names in it alone: the poses may still be broken."""
    return any(NAME_OF_POSES.fullmatch(path.name) for path in visible(folder))


def reduction_of(folder_name: str) -> int | None:
    """1 for images, N for images_N, and None for any other folder."""
    reduced = REDUCED_FOLDER.fullmatch(name := folder_name.lower())
    if reduced and reduced[1] == "images":
        return int(reduced[2])
    return 1 if name == "images" else None


class SceneFiles:
    """The files under one scene's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def paths(self) -> list[Path]:
        return list(_walk(self.folder, ()))

    def relative(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def photo_sets(self, written: Sequence[str]) -> list[PhotoSet]:
        """The photos at each size of which at least half exist, largest first; else what does."""
        sets = [PhotoSet(_each_once(written, [self.find(path) for path in written]))]
        sets += [PhotoSet([self._reduced(p, n) for p in written], n) for n in self._reductions]
        if usable := [photos for photos in sets if 2 * photos.found >= len(written)]:
            return usable
        moved = [at or self._moved(path) for path, at in zip(written, sets[0].paths, strict=True)]
        by_name = PhotoSet(_each_once(written, moved), moved=True)
        return [by_name if by_name.found > sets[0].found else sets[0]]

    def find(self, written: str) -> Path | None:
        """The file at that path; else the one under the folder whose whole path ends it."""
        for extension in ("", *EXTENSIONS):
            path = self.folder / (written.replace("\\", "/") + extension)
            if os.path.isfile(path):
                return path
        for ending in _endings(parts(written)):
            if matches := self._matching(ending):
                return _only(written, matches)
        return None

    def find_any_size(self, written: str) -> Path | None:
        copies = (self._reduced(written, reduction) for reduction in self._reductions)
        return self.find(written) or next(filter(None, copies), None)

    def at(self, place: Parts) -> Path | None:
        return next(iter(self._by_place.get(place, [])), None)

    def picture_at(self, place: Parts) -> Path | None:
        """The picture at exactly that place, whatever extension it has been saved with."""
        stem = (*place[:-1], os.path.splitext(place[-1])[0])
        return next(iter(self._matching(place) or self._matching(stem)), None)

    def _reduced(self, written: str, reduction: int) -> Path | None:
        place = tuple(f"{p}_{reduction}" if p in ("images", "masks") else p for p in parts(written))
        inside = (end for end in _endings(place) if any(map(REDUCED_FOLDER.fullmatch, end)))
        return next(filter(None, map(self.picture_at, inside)), None)

    def _moved(self, written: str) -> Path | None:
        """The file of that name, in a folder that has been renamed or moved."""
        wanted = parts(written)
        for ending in _endings(wanted):
            matches = [
                path
                for spelt in _with_extensions(ending)
                for place in self._places_by_ending.get(spelt, [])
                if not any(map(NAMESAKE_FOLDER.fullmatch, set(place[:-1]) - set(wanted)))
                for path in self._by_place[place]
            ]
            if matches:
                return _only(written, matches)
        return None

    def _matching(self, place: Parts) -> list[Path]:
        return next(filter(None, map(self._by_place.get, _with_extensions(place))), [])

    @cached_property
    def _by_place(self) -> dict[Parts, list[Path]]:
        files = defaultdict(list)
        for path in self.paths:
            files[parts(self.relative(path))].append(path)
        return files

    @cached_property
    def _places_by_ending(self) -> dict[Parts, list[Parts]]:
        places = defaultdict(list)
        for place in self._by_place:
            for ending in _endings(place):
                places[ending].append(place)
        return places

    @cached_property
    def _reductions(self) -> list[int]:
        folders = {folder for place in self._by_place for folder in place[:-1]}
        return sorted({int(match[2]) for match in map(REDUCED_FOLDER.fullmatch, folders) if match})


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Every file. Links are followed, since photos often live on another disk, but not in loops."""
    if len(above) <= DEEPEST and (real := folder.resolve()) not in above:
        for path in visible(folder):
            if os.path.isdir(path):
                yield from _walk(path, (*above, real))
            elif os.path.isfile(path):
                yield path


def _endings(place: Parts) -> list[Parts]:
    """Those that a file under the scene's folder could have, the longest first."""
    return [place[-length:] for length in range(min(len(place), DEEPEST + 1), 0, -1)]


def _with_extensions(place: Parts) -> list[Parts]:
    return [(*place[:-1], name + end) for name in place[-1:] for end in ("", *EXTENSIONS)]


def _only(written: str, matches: Sequence[Path]) -> Path:
    if len(matches) > 1:
        raise NerfError(
            f"The photo '{written}' could be {matches[0]} or {matches[1]}. "
            "Move the right one to that path."
        )
    return matches[0]


def _each_once(written: Sequence[str], found: Sequence[Path | None]) -> list[Path | None]:
    """No photo stands in for two: r_0.png is not both train/r_0 and test/r_0."""
    folders = [parts(path)[-2:-1] for path in written]
    pairs = list(zip(folders, found, strict=True))
    owners = {path: folder for folder, path in reversed(pairs)}
    owners |= {path: folder for folder, path in pairs if path and parts(path)[-2:-1] == folder}
    return [path if owners[path] == folder else None for folder, path in pairs]
