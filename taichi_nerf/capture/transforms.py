"""Cameras from the frames of a transforms JSON, as scenes and `render --cameras` have them."""

import math
import os
import reprlib
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from taichi_nerf.capture.camera import Camera, Size
from taichi_nerf.capture.choices import Axes
from taichi_nerf.capture.lenses import supported_model
from taichi_nerf.capture.limits import MAX_JSON_BYTES, check_camera_count
from taichi_nerf.capture.listing import blaming
from taichi_nerf.errors import NerfError
from taichi_nerf.files import read_json

Document = dict[str, Any]
Frame = ChainMap[str, Any]  # a frame's own keys, over the file's top-level ones

DISTORTION_KEYS = ("k1", "k2", "k3", "k4", "p1", "p2")
INTRINSICS = ("w", "h", "fl_x", "fl_y", "cx", "cy", *DISTORTION_KEYS)
OTHER_LENS_KEYS = ("latlong", "equirectangular", "orthographic", "ftheta_p0")
FOCAL_KEYS = [(f"fl_{axis}", f"camera_angle_{axis}", f"{axis}_fov") for axis in "xy"]
ANY_FOCAL_KEY = {*FOCAL_KEYS[0], *FOCAL_KEYS[1]}
NGP_KEYS = {"aabb_scale", "aabb", "scale", "offset", "is_fisheye", "x_fov"}
NERFSTUDIO_KEYS = {"camera_model", "applied_transform", "ply_file_path", "train_filenames"}


def read_cameras(path: Path, like: Camera, full_size: Size, axes: Axes = "opengl") -> list[Camera]:
    """Every frame's camera, with or without images.

    What the file leaves out comes from `like`, a training camera. Pixel units then refer to
    `full_size`, which it had before downscaling. The file's own 'axes' overrule `axes`.
    """
    document = read_document(path)
    axes, full = document.get("axes", axes), like.resized(*full_size)
    cameras = []
    for index, frame in enumerate(frames_of(document)):
        with blaming(f"{path}, frame {index}"):
            camera = frame_camera(frame, full.size, full).read_as(axes)
            cameras.append(camera if "w" in frame or "h" in frame else camera.resized(*like.size))
    return cameras


def read_document(path: Path) -> Document:
    """A JSON that has frames, without the keys that are null."""
    if os.path.isfile(path) and path.stat().st_size > MAX_JSON_BYTES:
        raise NerfError(f"{path} has more than {MAX_JSON_BYTES:,} bytes. Is it the right file?")
    document = _without_nulls(read_json(path))
    frames = document.get("frames")
    if not isinstance(frames, list) or not frames or not all(isinstance(f, dict) for f in frames):
        raise NerfError(f"{path} has no list of 'frames'. docs/scenes.md describes the format.")
    check_camera_count(len(frames), path)
    if (axes := document.get("axes", "opengl")) not in get_args(Axes):
        raise NerfError(f"{path}: 'axes' is {reprlib.repr(axes)}; give one of {get_args(Axes)}.")
    return document | {"frames": list(map(_without_nulls, frames))}


def _without_nulls(keys: Document) -> Document:
    return {key: value for key, value in keys.items() if value is not None}


def dialect(document: Document) -> str:
    keys = document.keys() | document["frames"][0].keys()
    if keys & NGP_KEYS:
        return "instant-ngp"
    if "camera_angle_x" not in keys and keys & NERFSTUDIO_KEYS:
        return "nerfstudio"
    return "instant-ngp" if keys.intersection(INTRINSICS) else "Blender"


def overruling_intrinsics(document: Document) -> Document:
    """Those at the top of a nerfstudio file, if any frame would have others."""
    if dialect(document) != "nerfstudio":
        return {}
    top = {key: document[key] for key in INTRINSICS if key in document}
    differ = (frame.get(key) != top[key] for frame in _own_keys_first(document) for key in top)
    return top if any(differ) else {}


def frames_of(document: Document) -> list[Frame]:
    top = overruling_intrinsics(document)
    return [frame.new_child(top) for frame in _own_keys_first(document)]


def _own_keys_first(document: Document) -> list[Frame]:
    """A frame's own focal length replaces the file's, however either one spells it."""
    unfocused = {key: value for key, value in document.items() if key not in ANY_FOCAL_KEY}
    return [
        ChainMap(own, document if ANY_FOCAL_KEY.isdisjoint(own) else unfocused)
        for own in document["frames"]
    ]


def as_frame(camera: Camera) -> Document:
    """The keys from which `frame_camera` gives the camera again."""
    lens = (*camera.size, *camera.focal, *camera.centre, *camera.radial, *camera.tangential)
    return {
        "transform_matrix": camera.pose.tolist(),
        "camera_model": "OPENCV_FISHEYE" if camera.fisheye else "OPENCV",
        **dict(zip(INTRINSICS, lens, strict=True)),
    }


def frame_camera(frame: Frame, image: Size, like: Camera | None = None) -> Camera:
    if "transform_matrix" not in frame:
        raise NerfError("it has no 'transform_matrix'")
    width, height = round(_number(frame, "w", image[0])), round(_number(frame, "h", image[1]))
    fx, fy = _focal(frame, 0, width), _focal(frame, 1, height)
    if fx is None and fy is None:
        if like is None:
            raise NerfError("it has no focal length: give 'camera_angle_x' or 'fl_x'")
        fx, fy = like.reframed(width, height).focal
    k1, k2, k3, k4, p1, p2 = _distortion(frame)
    return Camera(
        pose=frame["transform_matrix"],
        size=(width, height),
        focal=(fx or fy or 0, fy or fx or 0),
        centre=(_number(frame, "cx", width / 2), _number(frame, "cy", height / 2)),
        radial=(k1, k2, k3, k4),
        tangential=(p1, p2),
        fisheye=_is_fisheye(frame),
    )


def _number(frame: Mapping[str, Any], key: str, default: float = 0) -> float:
    value = frame.get(key, default)
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise NerfError(f"'{key}' is {reprlib.repr(value)}, not a finite number")


def _focal(frame: Frame, axis: int, pixels: int) -> float | None:
    """In instant-ngp's order of priority."""
    length, radians, degrees = FOCAL_KEYS[axis]
    key = next((key for key in (degrees, length, radians) if key in frame), None)
    if key is None or key == length:
        return _number(frame, key) if key else None
    angle, half_turn = _number(frame, key), 180 if key == degrees else math.pi
    if not 1e-9 < angle < half_turn:
        unit = "degrees" if key == degrees else "radians"
        raise NerfError(f"'{key}' is {angle}, which is no field of view in {unit}")
    return pixels / 2 / math.tan(angle / half_turn * math.pi / 2)


def _distortion(frame: Frame) -> list[float]:
    listed = frame.get("distortion_params")  # nerfstudio's, in that order
    values = dict(zip(DISTORTION_KEYS, listed, strict=False)) if isinstance(listed, list) else frame
    return [_number(values, key) for key in DISTORTION_KEYS]


def _is_fisheye(frame: Frame) -> bool:
    model = next((key for key in OTHER_LENS_KEYS if frame.get(key)), None)
    lens = supported_model(str(model or frame.get("camera_model") or "PINHOLE"))
    return lens.fisheye or frame.get("is_fisheye") in (True, "true", "True")
