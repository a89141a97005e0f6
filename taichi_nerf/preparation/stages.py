"""The stages in order: pictures, features, matches, poses. Importing this needs the extra."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pycolmap

from taichi_nerf.errors import NerfError
from taichi_nerf.preparation.features import find_features
from taichi_nerf.preparation.footage import Footage
from taichi_nerf.preparation.frames import extract_frames
from taichi_nerf.preparation.matching import match_features
from taichi_nerf.preparation.photos import copy_photos
from taichi_nerf.preparation.pictures import Picture
from taichi_nerf.preparation.poses import estimate_poses
from taichi_nerf.preparation.report import Prepared
from taichi_nerf.preparation.scene_folder import Document, SceneFolder, make_empty
from taichi_nerf.preparation.settings import FEWEST_PHOTOS, PrepareSettings
from taichi_nerf.preparation.workers import threads


def run_stages(scene: SceneFolder) -> Prepared:
    footage, settings = scene.footage, scene.settings
    images, database = scene.work / "images", scene.work / "colmap" / "database.db"
    made = scene.stage("pictures", lambda: _make_pictures(footage, images, settings))
    pictures = [Picture(*picture) for picture in made["pictures"]]
    names, left_out = [picture.name for picture in pictures], [*footage.notes, *made["notes"]]

    def features() -> None:
        make_empty(database.parent)
        find_features(database, images, pictures)

    with _quiet_colmap(), _mentioning(left_out):
        scene.stage("features", features)
        scene.stage("matches", lambda: match_features(database, names))
        report = scene.stage("poses", lambda: _make_model(database, names, footage, scene.work))
    return scene.publish(report | {"notes": [*left_out, *report["notes"]]})


def _make_pictures(footage: Footage, folder: Path, settings: PrepareSettings) -> Document:
    make_empty(folder)
    make = extract_frames if footage.is_video else copy_photos
    pictures, notes = make(footage, folder, settings)
    if len(pictures) < FEWEST_PHOTOS:
        cause = "The camera hardly moves: walk around the subject as you film."
        raise NerfError(
            f"{footage.path} gives only {len(pictures)} usable pictures, and {FEWEST_PHOTOS} are "
            f"needed. {' '.join(notes) or cause}"
        )
    if settings.varying_zoom:
        pictures = [picture._replace(camera=picture.name) for picture in pictures]
    return {"pictures": pictures, "notes": notes}


def _make_model(database: Path, names: Sequence[str], footage: Footage, work: Path) -> Document:
    # Mapping changes the cameras, and a run that follows an interrupted one must not see that.
    make_empty(scratch := work / "mapping")
    shutil.copytree(database.parent, scratch, dirs_exist_ok=True)
    model, notes = estimate_poses(scratch / database.name, names, footage.path)
    model.extract_colors_for_all_images(work / "images", threads())
    make_empty(work / "sparse" / "0")
    model.write(work / "sparse" / "0")
    placed = [model.image(id) for id in model.reg_image_ids()]
    return {
        "pictures": len(names),
        "placed": len(placed),
        "cameras": len({image.camera_id for image in placed}),
        "points": model.num_points3D(),
        "reprojection_error": model.compute_mean_reprojection_error(),
        "unplaced": sorted(set(names) - {image.name for image in placed}),
        "notes": notes,
    }


@contextmanager
def _mentioning(notes: Sequence[str]) -> Iterator[None]:
    """What was left out of the input may be the very cause of a failure."""
    try:
        yield
    except NerfError as error:
        raise NerfError("\n".join([str(error), *notes])) from None


@contextmanager
def _quiet_colmap() -> Iterator[None]:
    """It logs a line for each picture and pair, and errors for what poses.py explains better."""
    level, pycolmap.logging.minloglevel = pycolmap.logging.minloglevel, pycolmap.logging.FATAL.value
    try:
        yield
    finally:
        pycolmap.logging.minloglevel = level
