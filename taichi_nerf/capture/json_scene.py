"""Scenes in the three dialects of the transforms JSON: Blender, instant-ngp and nerfstudio."""

import reprlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from taichi_nerf.capture import ply
from taichi_nerf.capture.limits import MAX_PATH_LENGTH
from taichi_nerf.capture.listing import Entry, Listing, Split, blaming
from taichi_nerf.capture.masks import Mask
from taichi_nerf.capture.paths import Parts, SceneFiles, find_named, natural_order, parts, visible
from taichi_nerf.capture.transforms import (
    Document,
    Frame,
    dialect,
    frame_camera,
    frames_of,
    overruling_intrinsics,
    read_document,
)
from taichi_nerf.errors import NerfError

TRAIN_FILES = ("transforms_train.json", "transforms.json")
HELD_OUT_FILES = ("transforms_test.json", "transforms_val.json")


def find_files(folder: Path) -> list[Path]:
    """The files with the usual names; failing those, any JSON that lists frames."""
    others = (path for path in visible(folder) if path.name.lower() not in HELD_OUT_FILES)
    return _present(folder, TRAIN_FILES) or list(filter(_lists_frames, others))


def read_listing(path: Path, files: SceneFiles) -> Listing:
    document = read_document(path)
    entries, notes = _entries(path, document, files)
    kind = dialect(document)
    if kind != "Blender":  # COLMAP left these in any order, and every 8th should be well spread
        entries.sort(key=lambda entry: natural_order(entry.name))
    entries = _split_by_lists(path, document, entries)
    if all(entry.split != "held out" for entry in entries):
        entries += _held_out_entries(path, files, notes)

    read_points = None
    if written := document.get("ply_file_path"):  # in the poses' frame already
        with blaming(str(path)):
            read_points = partial(ply.read_points, files.find(_tidy(written)))
    photo_sets = files.photo_sets([entry.name for entry in entries])
    return Listing(path, kind, entries, photo_sets, read_points, notes, document.get("axes"))


def _present(folder: Path, names: Sequence[str]) -> list[Path]:
    return [path for name in names if (path := find_named(folder, name))]


def _lists_frames(path: Path) -> bool:
    with suppress(NerfError):
        return path.suffix.lower() == ".json" and bool(read_document(path))
    return False


def _entries(path: Path, document: Document, files: SceneFiles) -> tuple[list[Entry], list[str]]:
    frames, notes = frames_of(document), []
    if overruling_intrinsics(document):
        notes.append(
            f"{path.name} has intrinsics at the top and in its frames. As in nerfstudio, those "
            "at the top count: delete them to use the frames' own."
        )
    entries = []
    for index, frame in enumerate(frames):
        with blaming(place := f"{path}, frame {index}"):
            if not parts(name := _tidy(frame.get("file_path", ""))):
                raise NerfError("it has no 'file_path'")
            mask = _mask(frame, name, files)
        camera = partial(frame_camera, frame)
        entries.append(Entry(name, place, camera, mask=mask, axes=document.get("axes")))
    return entries, notes


def _tidy(written: object) -> str:
    if not isinstance(written, str) or len(written) > MAX_PATH_LENGTH:
        raise NerfError(f"{reprlib.repr(written)} is not a file's path")
    return written.strip().replace("\\", "/").removeprefix("./")


def _mask(frame: Frame, photo: str, files: SceneFiles) -> Mask | None:
    if name := _tidy(frame.get("mask_path") or ""):
        path = files.find_any_size(name) or files.folder / name
        return Mask(path, "ignore", json_key=("mask_path", name))
    for colour in ("white", "black"):
        key = f"{colour}_transparent"
        if frame.get(key) is True and (own := files.find_any_size(photo)):
            return Mask(own, "empty", removes=colour, json_key=(key, True))
    return None


def _split_by_lists(path: Path, document: Document, entries: list[Entry]) -> list[Entry]:
    """nerfstudio's lists of file names. A frame that is in none of them is left out."""
    names, lists = {parts(entry.name) for entry in entries}, []
    for key in ("train_filenames", "val_filenames", "test_filenames"):
        listed = document.get(key) or []
        with blaming(str(path)):
            if not isinstance(listed, list):
                raise NerfError(f"'{key}' is not a list")
            lists.append({parts(_tidy(name)) for name in listed})
            if listed and not lists[-1] & names:
                raise NerfError(f"'{key}' names no frame's file_path; its first is '{listed[0]}'")
    train, val, test = lists
    splits: dict[Parts, Split] = dict.fromkeys(train or names - val, "train")
    if (held_out := test or val) != train:  # lists that are the same make no split
        splits |= dict.fromkeys(held_out, "held out")
    return [replace(entry, split=splits.get(parts(entry.name), "unused")) for entry in entries]


def _held_out_entries(train: Path, files: SceneFiles, notes: list[str]) -> list[Entry]:
    """The frames of the test file; of the validation file if the test photos are not there."""
    for path in _present(train.parent, HELD_OUT_FILES):
        if path.name != train.name:
            entries, _ = _entries(path, read_document(path), files)
            if files.photo_sets([entry.name for entry in entries])[0].found:
                return [replace(entry, split="held out") for entry in entries]
            notes.append(f"Passed over {path.name}: none of its {len(entries)} photos exists.")
    return []
