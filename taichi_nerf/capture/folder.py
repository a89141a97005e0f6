"""A capture from a scene folder in the Blender (NeRF-synthetic) format."""

import os
from pathlib import Path

from taichi_nerf.capture.paths import ImageFinder, find_named
from taichi_nerf.capture.record import HOLD_OUT_EVERY, Capture, View, split
from taichi_nerf.capture.transforms import read_views
from taichi_nerf.errors import NerfError

TRAIN_FILES = ("transforms_train.json", "transforms.json")
HELD_OUT_FILES = ("transforms_test.json", "transforms_val.json")


def load_capture(folder: str | Path, downscale: float = 1) -> Capture:
    """Read a scene's cameras and check that its images are there; they are decoded later."""
    named, folder = Path(folder).name.lower(), _scene_folder(folder)
    train_file = next(
        iter(_present(folder, (named,) if named in TRAIN_FILES else TRAIN_FILES)), None
    )
    if train_file is None:
        raise NerfError(
            f"{folder} holds neither {' nor '.join(TRAIN_FILES)}. "
            "docs/scenes.md describes a scene folder."
        )

    finder, notes = ImageFinder(folder), list[str]()
    views, missing = read_views(train_file, finder)
    if len(views) < len(missing):
        raise NerfError(
            f"{train_file} lists {len(views) + len(missing)} images, but only {len(views)} exist. "
            f"The first that is missing is '{missing[0]}'. Put the images under {folder}."
        )
    notes += _skipped(train_file, missing)

    held_out: list[View] = []
    for file in _present(folder, HELD_OUT_FILES):
        if not held_out:
            held_out, missing = read_views(file, finder)
            notes += _skipped(file, missing)
    if held_out:
        parts = tuple(views), tuple(held_out)
    else:
        parts = split(views, HOLD_OUT_EVERY)
        notes.append(f"The scene has no test views, so every {HOLD_OUT_EVERY}th photo is held out.")
    return Capture(*parts, folder=folder.resolve(), notes=tuple(notes)).downscaled(downscale)


def held_out_file(folder: str | Path) -> Path:
    """The camera file of a scene that has been loaded, in which its held-out views are listed."""
    return _present(_scene_folder(folder), HELD_OUT_FILES + TRAIN_FILES)[0]


def _scene_folder(given: str | Path) -> Path:
    path = Path(os.path.expanduser(given))
    if path.is_file() and path.name.lower() in TRAIN_FILES:
        return path.parent
    if not path.is_dir():
        problem = "is not a folder" if path.exists() else "does not exist"
        raise NerfError(f"{path} {problem}. Give the folder that holds {TRAIN_FILES[0]}.")
    return path


def _present(folder: Path, names: tuple[str, ...]) -> list[Path]:
    return [path for name in names if (path := find_named(folder, name))]


def _skipped(file: Path, missing: list[str]) -> list[str]:
    if not missing:
        return []
    return [f"Skipped {len(missing)} frames of {file.name} with no image, such as '{missing[0]}'."]
