"""Scenes in the three dialects of the transforms JSON: Blender, instant-ngp and nerfstudio."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from taichi_nerf.capture.listing import Entry, Listing, Split, blaming
from taichi_nerf.capture.masks import Mask
from taichi_nerf.capture.paths import Parts, SceneFiles, find_named, parts, visible
from taichi_nerf.capture.transforms import Frame, frame_camera, frames_of
from taichi_nerf.errors import NerfError
from taichi_nerf.files import read_json

Document = dict[str, Any]

TRAIN_FILES = ("transforms_train.json", "transforms.json")
HELD_OUT_FILES = ("transforms_test.json", "transforms_val.json")

NGP_KEYS = {"aabb_scale", "aabb", "scale", "offset", "is_fisheye", "x_fov"}
NERFSTUDIO_KEYS = {"camera_model", "applied_transform", "ply_file_path", "train_filenames"}
INTRINSICS = {"fl_x", "fl_y", "cx", "cy", "w", "h", "k1", "k2", "k3", "k4", "p1", "p2"}


def find_files(folder: Path) -> list[Path]:
    """The files with the usual names; failing those, any JSON that lists frames."""
    others = (path for path in visible(folder) if path.name.lower() not in HELD_OUT_FILES)
    return _present(folder, TRAIN_FILES) or list(filter(_lists_frames, others))


def read_listing(path: Path, files: SceneFiles) -> Listing:
    document = read_json(path)
    entries, notes = _entries(path, document, files)
    kind = _dialect(document)
    if kind != "Blender":  # COLMAP left these in any order, and every 8th should be well spread
        entries.sort(key=lambda entry: _natural(entry.name))
    entries = _split_by_lists(path, document, entries)
    if all(entry.split != "held out" for entry in entries):
        entries += _held_out_entries(path, files, notes)

    ply = document.get("ply_file_path")
    read_points = partial(_read_ply, files.find(_tidy(ply))) if ply else None
    photo_sets = files.photo_sets([entry.name for entry in entries])
    return Listing(path, kind, entries, photo_sets, read_points, notes)


def _present(folder: Path, names: Sequence[str]) -> list[Path]:
    return [path for name in names if (path := find_named(folder, name))]


def _lists_frames(path: Path) -> bool:
    with suppress(NerfError):
        return path.suffix.lower() == ".json" and "frames" in read_json(path)
    return False


def _dialect(document: Document) -> str:
    keys = document.keys() | document["frames"][0].keys()
    if keys & NGP_KEYS:
        return "instant-ngp"
    if "camera_angle_x" not in keys and keys & NERFSTUDIO_KEYS:
        return "nerfstudio"
    return "instant-ngp" if keys & INTRINSICS else "Blender"


def _entries(path: Path, document: Document, files: SceneFiles) -> tuple[list[Entry], list[str]]:
    frames, notes = frames_of(path, document), []
    if _dialect(document) == "nerfstudio":
        shared = {key: document[key] for key in INTRINSICS if document.get(key) is not None}
        overruled = [frame | shared for frame in frames]
        if overruled != frames:
            frames = overruled
            notes.append(
                f"{path.name} has intrinsics at the top and in its frames. As in nerfstudio, those "
                "at the top count: delete them to use the frames' own."
            )
    entries = []
    for index, frame in enumerate(frames):
        with blaming(place := f"{path}, frame {index}"):
            written = frame.get("file_path")
            if not isinstance(written, str) or not parts(written.strip()):
                raise NerfError("it has no 'file_path'")
            name = _tidy(written)
            mask = _mask(frame, name, files)
        entries.append(Entry(name, place, partial(frame_camera, frame), mask=mask))
    return entries, notes


def _tidy(written: object) -> str:
    return str(written).strip().replace("\\", "/").removeprefix("./")


def _natural(name: str) -> list[tuple[int, str]]:
    """A key by which frame_2 comes before frame_10."""
    return [(len(run) if run.isdigit() else 0, run) for run in re.split(r"(\d+)", name.casefold())]


def _mask(frame: Frame, photo: str, files: SceneFiles) -> Mask | None:
    if written := frame.get("mask_path"):
        return Mask(files.find_any_size(_tidy(written)) or files.folder / _tidy(written), "ignore")
    for colour in ("white", "black"):
        if frame.get(f"{colour}_transparent") is True and (path := files.find_any_size(photo)):
            return Mask(path, "empty", removes=colour)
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
            entries, _ = _entries(path, read_json(path), files)
            if files.photo_sets([entry.name for entry in entries])[0].found:
                return [replace(entry, split="held out") for entry in entries]
            notes.append(f"Passed over {path.name}: none of its {len(entries)} photos exists.")
    return []


def _read_ply(path: Path | None) -> np.ndarray:
    """nerfstudio's points, which are in the poses' frame already."""
    if not path:
        return np.empty((0, 3))
    from trimesh.exchange.ply import load_ply  # half a second that other scenes are spared

    try:
        with path.open("rb") as file:
            vertices = load_ply(file, skip_materials=True).get("vertices", [])
        return np.array(vertices, float).reshape(-1, 3)
    except Exception as error:  # trimesh raises whatever its parser runs into
        raise NerfError(
            f"{path}: cannot read these points ({error}). Replace the file, or delete it."
        ) from None
