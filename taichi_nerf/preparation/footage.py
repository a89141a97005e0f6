"""Finding the photos or videos that the user means. None of them is decoded here."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from pathlib import Path

from taichi_nerf.capture.paths import (
    NAME_OF_POSES,
    OUR_MARK,
    PHOTO_TYPES,
    find_named,
    is_photo,
    natural_order,
    visible,
)
from taichi_nerf.errors import NerfError
from taichi_nerf.preparation.settings import FEWEST_PHOTOS, MOST_PICTURES

VIDEO_TYPES = (
    *(".mov", ".mp4", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts", ".3gp"),
    *(".mpg", ".mpeg", ".wmv", ".flv", ".mxf", ".ogv"),
)
DEEPEST = 3  # as in DCIM/100APPLE/
NOT_PHOTOS = re.compile(r"(images|masks)_\d+|(mask|depth|normal|thumbnail)s?|@eadir")
RECORD = "prepare.json"
OUR_OWN = (RECORD, ".prepare", "checkpoint.npz")  # marks of scenes and runs kept among the photos


@dataclass(frozen=True)
class Footage:
    path: Path  # as the user gave it
    files: tuple[Path, ...]
    is_video: bool
    notes: tuple[str, ...] = ()

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the files' names and contents, and not when they are moved together."""
        digest = hashlib.sha256()
        for file in self.files:
            digest.update(ascii(file.relative_to(self.path).parts).encode())
            with file.open("rb") as stream:
                while block := stream.read(2**20):
                    digest.update(block)
        return digest.hexdigest()


def find_footage(path: Path) -> Footage:
    if not path.exists():
        raise NerfError(f"{path} does not exist. Give a folder of photos, or a video.")
    if not path.is_dir():
        if path.suffix.lower() in PHOTO_TYPES:
            raise NerfError(f"{path} is a single photo. Give the folder that holds them all.")
        return Footage(path, (path,), is_video=True)

    images = find_named(path, "images")
    home = images if images and _has_files(images) else path
    files = sorted(_files_under(home), key=natural_order)
    photos, videos = tuple(filter(is_photo, files)), tuple(filter(is_video, files))
    taken = tuple(filterfalse(_is_our_picture, photos))
    if len(taken) >= FEWEST_PHOTOS or videos:  # else the renders themselves are meant
        photos = taken
    if len(photos) > MOST_PICTURES:
        raise NerfError(
            f"{path} holds {len(photos):,} photos, and the limit is {MOST_PICTURES:,}. "
            "Give a folder with fewer: a few hundred serve most scenes."
        )
    if len(photos) >= FEWEST_PHOTOS:  # then the videos are likely those of Live Photos
        notes = []
        if videos:
            notes.append(f"Using the photos, and leaving out the {len(videos)} videos beside them.")
        if masks := find_named(path, "masks"):
            notes.append(f"{masks} is not copied to the scene, so training will not use it.")
        return Footage(path, photos, False, tuple(notes))
    if videos:
        return Footage(path, videos, True)
    raise NerfError(
        f"{path} holds {len(photos)} photos and no video. Give a folder of JPEG, PNG or HEIC "
        f"photos: at least {FEWEST_PHOTOS}, and better 40 or more."
    )


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_TYPES and path.is_file()


def sign_of_poses(footage: Footage) -> Path | None:
    """What shows that the pictures are a broken scene's, or those of scenes further down."""
    above = {folder for file in footage.files for folder in file.parents}
    within = sorted(folder for folder in above if folder.is_relative_to(footage.path))
    return next((path for folder in within for path in visible(folder) if _is_poses(path)), None)


def _is_poses(path: Path) -> bool:
    is_json = path.suffix.lower() == ".json" and path.is_file()
    named = bool(NAME_OF_POSES.fullmatch(path.name))
    return named or (is_json and b"transform_matrix" in path.read_bytes())


def _is_our_picture(path: Path) -> bool:
    if path.suffix != ".png" or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as stream:  # a PNG's notes come right after its size
        return "\0".join(OUR_MARK).encode() in stream.read(128)


def _has_files(folder: Path) -> bool:
    return folder.is_dir() and any(_files_under(folder))


def _files_under(folder: Path, depth: int = 0) -> Iterator[Path]:
    for path in visible(folder):
        if path.is_file():
            yield path
        elif path.is_dir() and depth < DEEPEST and not _is_derived(path):
            yield from _files_under(path, depth + 1)


def _is_derived(folder: Path) -> bool:
    marked = any((folder / name).exists() for name in OUR_OWN)
    return marked or bool(NOT_PHOTOS.fullmatch(folder.name.lower()))
