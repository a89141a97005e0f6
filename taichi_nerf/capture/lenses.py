"""COLMAP's lens models, whose names the JSON formats use too."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from taichi_nerf.capture.camera import Camera, Size
from taichi_nerf.errors import NerfError


class LensModel(NamedTuple):
    name: str
    parameters: str
    supported: bool = True

    @property
    def length(self) -> int:
        return len(self.parameters.split())

    @property
    def fisheye(self) -> bool:
        return "FISHEYE" in self.name


# In the order of the numbers that binary files give them.
MODELS = (
    LensModel("SIMPLE_PINHOLE", "f cx cy"),
    LensModel("PINHOLE", "fx fy cx cy"),
    LensModel("SIMPLE_RADIAL", "f cx cy k1"),
    LensModel("RADIAL", "f cx cy k1 k2"),
    LensModel("OPENCV", "fx fy cx cy k1 k2 p1 p2"),
    LensModel("OPENCV_FISHEYE", "fx fy cx cy k1 k2 k3 k4"),
    LensModel("FULL_OPENCV", "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6", False),
    LensModel("FOV", "fx fy cx cy omega", False),
    LensModel("SIMPLE_RADIAL_FISHEYE", "f cx cy k1"),
    LensModel("RADIAL_FISHEYE", "f cx cy k1 k2"),
    LensModel("THIN_PRISM_FISHEYE", "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1", False),
    LensModel(
        "RAD_TAN_THIN_PRISM_FISHEYE", "fx fy cx cy k0 k1 k2 k3 k4 k5 p0 p1 s0 s1 s2 s3", False
    ),
    LensModel("SIMPLE_DIVISION", "f cx cy k", False),
    LensModel("DIVISION", "fx fy cx cy k", False),
    LensModel("SIMPLE_FISHEYE", "f cx cy"),
    LensModel("FISHEYE", "fx fy cx cy"),
    LensModel("EUCM", "fx fy cx cy alpha beta", False),
    LensModel("EQUIRECTANGULAR", "w h", False),
)


def supported_model(name: str) -> LensModel:
    for model in MODELS:
        if model.name == name.strip().upper() and model.supported:
            return model
    raise NerfError(
        f"the lens model {name.upper():.40} is not supported; OPENCV, OPENCV_FISHEYE and their "
        "simpler forms are, and `colmap image_undistorter` converts most others"
    )


def camera_with_lens(pose: np.ndarray, size: Size, name: str, values: Sequence[float]) -> Camera:
    model = supported_model(name)
    if len(values) != model.length:
        raise NerfError(f"{name} takes '{model.parameters}', but there are {len(values)} numbers")
    lens = dict(zip(model.parameters.split(), values, strict=True))
    k1, k2, k3, k4, p1, p2 = (lens.get(key, 0) for key in ("k1", "k2", "k3", "k4", "p1", "p2"))
    focal = (lens["f"], lens["f"]) if "f" in lens else (lens["fx"], lens["fy"])
    centre = lens["cx"], lens["cy"]
    return Camera(pose, size, focal, centre, (k1, k2, k3, k4), (p1, p2), model.fisheye)
