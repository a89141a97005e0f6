"""COLMAP models: a folder of cameras, images and points3D, as .bin or as .txt files."""

import re
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import scipy  # its submodules load when first used

from taichi_nerf.capture import colmap_binary, colmap_text
from taichi_nerf.capture.camera import Camera, Size, check_pose_numbers, flip_axes
from taichi_nerf.capture.colmap_records import CameraRecord, ImageRecord
from taichi_nerf.capture.lenses import camera_with_lens, supported_model
from taichi_nerf.capture.listing import MAKING_POSES, Entry, Listing, blaming
from taichi_nerf.capture.paths import (
    WORKSPACE,
    SceneFiles,
    find_named,
    out_of_workspace,
    parts,
)
from taichi_nerf.errors import NerfError

MODEL_FILE = re.compile(r"(cameras|images|points3d)\.(bin|txt)")
READERS: dict[str, ModuleType] = {".bin": colmap_binary, ".txt": colmap_text}


def find_models(files: SceneFiles) -> list[Path]:
    """Where each model's file of images is, or would be. Nearer and binary models come first."""
    models = set()
    for path in files.paths:
        if MODEL_FILE.fullmatch(path.name.lower()):
            place = parts(files.relative(path))
            if len(place) <= 2 or WORKSPACE.fullmatch(place[0]):  # else it is another scene's
                models.add(images_file(path))
    return sorted(models, key=lambda path: (len(path.parts), path))


def images_file(model_file: Path) -> Path:
    return model_file.with_name("images" + model_file.suffix.lower())


def read_listing(model: Path, files: SceneFiles) -> Listing:
    reader = READERS[model.suffix]
    cameras_path, images_path = _required_files(model)
    cameras = reader.read_cameras(cameras_path)
    images = sorted(reader.read_images(images_path), key=lambda image: image.name)
    if not cameras or not images:
        empty = images_path if cameras else cameras_path
        raise NerfError(f"{empty} holds no records. Export the model again. {MAKING_POSES}")
    with blaming(str(cameras_path)):  # now, so that an undistorted model can take this one's place
        for used in {image.camera_id for image in images} & cameras.keys():
            supported_model(cameras[used][0])
    entries = [
        Entry(image.name, f"{images_path}, '{image.name}'", partial(_camera, image, cameras))
        for image in images
    ]
    folder = _images_folder(model, files)
    photo_sets = files.photo_sets([f"{folder}/{image.name}" for image in images])
    kind = "COLMAP binary" if reader is colmap_binary else "COLMAP text"
    return Listing(images_path, kind, entries, photo_sets, partial(read_points, model))


def read_points(model: Path) -> np.ndarray:
    path = _sibling(model, "points3D")
    return READERS[model.suffix].read_points(path) if path else np.empty((0, 3))


def _sibling(model: Path, stem: str) -> Path | None:
    return find_named(model.parent, stem + model.suffix)


def _required_files(model: Path) -> tuple[Path, Path]:
    found = {stem: _sibling(model, stem) for stem in ("cameras", "images", "points3D")}
    if found["cameras"] and found["images"]:
        return found["cameras"], found["images"]
    present = " and ".join(path.name for path in found.values() if path)
    absent = " or ".join(stem + model.suffix for stem, path in found.items() if not path)
    raise NerfError(
        f"{model.parent} is half a COLMAP model: it has {present}, but no {absent}. "
        f"Copy the rest there. {MAKING_POSES}"
    )


def _images_folder(model: Path, files: SceneFiles) -> str:
    """Undistorting makes a second model with photos of its own, and the two must not be mixed."""
    if parts(files.relative(model))[0] == "distorted":  # Gaussian splatting's layout
        return "input"
    scene = out_of_workspace(model.parent)
    return files.relative(scene / "images") if files.folder in scene.parents else "images"


def _camera(image: ImageRecord, cameras: dict[int, CameraRecord], _: Size) -> Camera:
    if image.camera_id not in cameras:
        raise NerfError(f"its camera, {image.camera_id}, is not in the model's file of cameras")
    check_pose_numbers([*image.quaternion, *image.translation])
    if np.linalg.norm(image.quaternion) < 1e-6:
        raise NerfError("its quaternion is zero")
    w, x, y, z = image.quaternion
    to_world = scipy.spatial.transform.Rotation.from_quat([x, y, z, w]).as_matrix().T
    pose = flip_axes(np.column_stack([to_world, -to_world @ image.translation]))
    model, size, parameters = cameras[image.camera_id]
    return camera_with_lens(pose, size, model, parameters)
