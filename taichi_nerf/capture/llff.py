"""LLFF's poses_bounds.npy: a row of 17 numbers for each photo, in the order of their file names.

A row is a 3 x 5 matrix and then the near and far depth. The matrix's columns are the camera's down,
right and back axes, its position, and (height, width, focal length).
"""

from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from taichi_nerf.capture import colmap
from taichi_nerf.capture.camera import Camera, Size, check_pose_numbers
from taichi_nerf.capture.limits import MAX_COORDINATE, check_camera_count
from taichi_nerf.capture.listing import MAKING_POSES, Entry, Listing
from taichi_nerf.capture.paths import PhotoSet, SceneFiles, photos_in, reduction_of, visible
from taichi_nerf.capture.thinning import spread
from taichi_nerf.errors import NerfError

FILE_NAME = "poses_bounds.npy"


def read_listing(path: Path, files: SceneFiles) -> Listing:
    rows = _read_rows(path)
    photo_sets, notes = _photo_sets(path, len(rows))
    names = [photo.name for photo in photo_sets[0].paths if photo]
    entries = [
        Entry(name, f"{path}, row {n} ({name})", partial(_camera, row), depth_range=_depths(row))
        for n, (name, row) in enumerate(zip(names, rows, strict=True))
    ]
    return Listing(path, "LLFF", entries, photo_sets, partial(_model_points, rows, files), notes)


def _read_rows(path: Path) -> np.ndarray:
    try:
        rows = np.lib.format.open_memmap(path, "r")  # which reads nothing but the header yet
    except Exception as error:  # that is Python text, and NumPy passes on its parser's errors
        raise NerfError(
            f"{path} is cut short, or is no NumPy array ({error}). Copy it again. {MAKING_POSES}"
        ) from None
    if rows.ndim != 2 or rows.shape[1] != 17 or not len(rows) or rows.dtype.kind not in "fiu":
        raise NerfError(
            f"{path} holds {rows.dtype} in the shape {rows.shape}. "
            f"LLFF needs 17 numbers for each photo. {MAKING_POSES}"
        )
    check_camera_count(len(rows), path)
    return np.array(rows, float)


def _photo_sets(path: Path, rows: int) -> tuple[list[PhotoSet], list[str]]:
    """Rows have no names, so only a folder with one photo for each can be paired with them."""
    folders = {n: f for f in visible(path.parent) if (n := reduction_of(f.name)) and f.is_dir()}
    sets, others = [], []
    for reduction, folder in sorted((folders or {1: path.parent}).items()):
        if len(photos := photos_in(folder)) == rows:
            sets.append(PhotoSet(photos, reduction))
        else:
            others.append(f"{folder.name}/ has {len(photos)} photos")
    if not sets:
        raise NerfError(
            f"{path} has {rows} poses, but {' and '.join(others)}. The file holds no names, so "
            "they cannot be paired. Keep just the photos that COLMAP placed, or add its model."
        )
    return sets, [f"Passed over a folder: {other} for {rows} poses." for other in others]


def _camera(row: np.ndarray, _: Size) -> Camera:
    check_pose_numbers(row[:15])
    down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
    pose = np.column_stack([right, -down, back, position])
    return Camera.pinhole(pose, round(width), round(height), focal)


def _depths(row: np.ndarray) -> tuple[float, float] | None:
    near, far = row[15:].tolist()
    return (near, far) if 1 / MAX_COORDINATE < near < far < MAX_COORDINATE else None


def _model_points(rows: np.ndarray, files: SceneFiles) -> np.ndarray:
    """The points of the COLMAP model that the file was made from, if that is still there."""
    for model in colmap.find_models(files):
        with suppress(NerfError):
            if _lie_within_depths(points := colmap.read_points(model), rows):
                return points
    return np.empty((0, 3))


def _lie_within_depths(points: np.ndarray, rows: np.ndarray) -> bool:
    """Points of another reconstruction have another frame and scale, and fail this."""
    sample, shares = spread(points, 2000), []
    for row in rows:
        _, _, back, position, _ = row[:15].reshape(3, 5).T
        depths = (position - sample) @ back
        shares.append(np.sum((row[15] <= depths) & (depths <= row[16])) / max(len(sample), 1))
    return bool(np.median(shares) > 0.6)
