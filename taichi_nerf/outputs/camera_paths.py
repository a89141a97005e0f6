"""Cameras for a film, in the input's own frame."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy  # its submodules load when first used
from numpy.typing import ArrayLike

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.choices import Axes
from taichi_nerf.capture.limits import MAX_CAMERAS
from taichi_nerf.capture.masks import Mask
from taichi_nerf.capture.transforms import as_frame, read_cameras
from taichi_nerf.errors import NerfError
from taichi_nerf.files import write_json
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.crop import box_of_interest
from taichi_nerf.validation import check_number


def look_at(position: ArrayLike, target: ArrayLike, up: ArrayLike) -> np.ndarray:
    """The 4 x 4 pose of a level camera at `position` that faces `target`."""
    back = np.subtract(position, target, dtype=float)
    if not np.linalg.norm(back) > 0:
        raise NerfError("A camera cannot look at its own position.")
    back = unit(back)
    right = np.cross(np.asarray(up, float), back)
    if np.linalg.norm(right) < 1e-9:  # straight up or down, where any heading is level
        right = np.cross(np.eye(3)[np.abs(back).argmin()], back)
    right = unit(right)
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(back, right), back, np.asarray(position)])
    return pose


def subject_centre(model: Model) -> np.ndarray:
    """The middle of the crop box, or else of the subject's bounds."""
    return box_of_interest(model).mean(axis=0)


def smooth_path(keyframes: Sequence[Camera], frames: int) -> list[Camera]:
    """Cameras that glide through the keyframes, from the first to the last, at an even pace.

    They have the first keyframe's size, no distortion, and a field of view that glides too.
    """
    if not keyframes:
        raise NerfError("A camera path needs at least one keyframe.")
    frames = check_number("length", frames, 1, MAX_CAMERAS, 1)
    size, transform = keyframes[0].size, scipy.spatial.transform
    poses = np.array([camera.pose for camera in keyframes])
    focals = np.array([camera.reframed(*size).focal for camera in keyframes])
    handed = np.sign(np.linalg.det(poses[0]))  # a mirrored world's poses are minus a rotation
    positions, turns = poses[:, :3, 3], transform.Rotation.from_matrix(handed * poses[:, :3, :3])

    # Time passes with movement, turning and zoom. A keyframe that repeats the last takes none.
    moves = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    gaps = moves / (np.linalg.norm(np.ptp(positions, axis=0)) or 1)
    gaps += np.linalg.norm(np.diff(poses[:, :3, :3], axis=0), axis=(1, 2)) / 4
    gaps += np.abs(np.diff(np.log(focals[:, 1])))
    new = np.append(True, gaps > 1e-6)
    knots = np.append(0, np.cumsum(gaps))[new]
    first = Camera(poses[0], size, focals[0], (size[0] / 2, size[1] / 2))
    if len(knots) == 1:
        return [first] * frames

    times = np.linspace(0, knots[-1], frames)
    places = scipy.interpolate.CubicSpline(knots, positions[new], bc_type="natural")(times)
    rotations = handed * transform.RotationSpline(knots, turns[new])(times).as_matrix()
    zooms = scipy.interpolate.PchipInterpolator(knots, focals[new])(times)  # which never overshoots
    return [
        replace(first, pose=np.column_stack([rotation, place]), focal=focal)
        for rotation, place, focal in zip(rotations, places, zooms, strict=True)
    ]


def load_cameras(path: str | Path, model: Model) -> list[Camera]:
    """The cameras of a transforms JSON. The size, focal length and axes default to the scene's."""
    path, origin = Path(os.path.expanduser(path)), model.origin
    return read_cameras(path, origin.cameras[0], origin.full_size, origin.axes)


def write_cameras(
    path: str | Path,
    cameras: Sequence[Camera],
    names: Sequence[str] = (),
    masks: Sequence[Mask | None] = (),
    axes: Axes = "opengl",
) -> None:
    """Save cameras as a transforms JSON, for `render --cameras`; with their photos' `names`, also
    for `train`. That finds `masks` by the photos' names, except those that a JSON has to name.
    """
    frames = [as_frame(camera.read_as(axes)) for camera in cameras]  # the change undoes itself
    for frame, name in zip(frames, names, strict=False):
        frame["file_path"] = name
    for frame, mask in zip(frames, masks, strict=False):
        frame.update([mask.json_key] if mask and mask.json_key else [])
    write_json(Path(os.path.expanduser(path)), {"axes": axes, "frames": frames})


def unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
