"""Choosing among the sets of poses in a folder, of which some may be stale or incomplete."""

import os
from pathlib import Path

from taichi_nerf.capture import colmap, json_scene, llff
from taichi_nerf.capture.listing import MAKING_POSES, Listing, reading
from taichi_nerf.capture.paths import (
    SceneFiles,
    find_named,
    looks_posed,
    out_of_workspace,
    photos_in,
    visible,
)
from taichi_nerf.errors import NerfError

READERS = {".json": json_scene, ".bin": colmap, ".txt": colmap, ".npy": llff}
POSE_FILES = "transforms.json, transforms_train.json, a COLMAP model or poses_bounds.npy"


def choose_listing(scene: Path) -> tuple[Listing, SceneFiles, list[str]]:
    """The poses that place the most photos, the scene's files, and notes on that choice."""
    files, sources = _sources(scene)
    listings, failures = [], {}
    for source in sources:
        try:
            with reading(source):
                listings.append(READERS[source.suffix.lower()].read_listing(source, files))
        except NerfError as error:
            failures[source] = str(error)
    if not listings:
        raise NerfError("\n".join(failures.values()) or _without_poses(files))

    best = max(listings, key=_merit)  # the first of equals
    notes = [f"Passed over: {_cause(failure)}." for failure in failures.values()]
    if others := [listing for listing in listings if listing is not best]:
        notes.append(
            f"The poses come from {_describe(best, files)}. To use "
            f"{' or '.join(_describe(other, files) for other in others)}, give it as the scene."
        )
    return best, files, notes


def lacks_poses(scene: Path) -> bool:
    """Whether it is a folder that is neither a scene nor a collection of scenes."""
    if not scene.is_dir() or _sources(scene)[1]:
        return False
    return bool(photos_in(scene)) or not any(
        map(looks_posed, filter(os.path.isdir, visible(scene)))
    )


def _sources(scene: Path) -> tuple[SceneFiles, list[Path]]:
    """JSON first, since it is made from the others; LLFF last, since it drops the distortion."""
    if not os.path.exists(scene):
        raise NerfError(f"{scene} does not exist. Give the folder that holds {POSE_FILES}.")
    if scene.is_dir():
        files = SceneFiles(scene)
        if own := [path for path in visible(scene) if _is_model_file(path)]:
            models = sorted(set(map(colmap.images_file, own)))
            if (above := out_of_workspace(models[0].parent)) != scene:
                return SceneFiles(above), models
        rows = filter(None, [find_named(scene, llff.FILE_NAME)])
        return files, [*json_scene.find_files(scene), *colmap.find_models(files), *rows]
    if _is_model_file(scene):
        return SceneFiles(out_of_workspace(scene.parent)), [colmap.images_file(scene)]
    if scene.suffix.lower() in (".json", ".npy"):
        return SceneFiles(scene.parent), [scene]
    raise NerfError(
        f"{scene} is not a folder. Give the folder that holds {POSE_FILES}. {MAKING_POSES}"
    )


def _is_model_file(path: Path) -> bool:
    return bool(colmap.MODEL_FILE.fullmatch(path.name.lower()))


def _placed(listing: Listing) -> int:
    return len(set(listing.photos) - {None})


def _merit(listing: Listing) -> tuple[int, int]:
    return 0 if listing.photo_sets[0].moved else _placed(listing), _placed(listing)


def _describe(listing: Listing, files: SceneFiles) -> str:
    return f"{files.relative(listing.path)} ({_placed(listing)} photos)"


def _cause(message: str) -> str:
    """A message without its next step, which is not needed when other poses serve."""
    return message.rsplit(MAKING_POSES)[0].rstrip(". ").rsplit(". ", 1)[0]


def _without_poses(files: SceneFiles) -> str:
    folder = files.folder
    photos = sum(len(photos_in(parent)) for parent in {path.parent for path in files.paths})
    message = f"{folder} holds {photos} photos but no poses: it needs {POSE_FILES}."
    nearby = [folder.parent, *filter(os.path.isdir, visible(folder))]
    if other := next(filter(looks_posed, nearby), None):
        message += f" Did you mean {other}?"
    return f"{message} {MAKING_POSES}"
