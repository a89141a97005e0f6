"""A capture from images and poses that are already in memory."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.record import HOLD_OUT_EVERY, Capture, View, split
from taichi_nerf.errors import NerfError


def capture_from_arrays(
    images: Sequence[np.ndarray] | np.ndarray,
    poses: Sequence[ArrayLike | Camera] | np.ndarray,
    focal: float | None = None,
    hold_out_every: int = HOLD_OUT_EVERY,
) -> Capture:
    """Pair each image with its pose.

    Images are (height, width, 3 or 4): 8-bit, 16-bit, or floats from 0 to 1. A pose is a `Camera`,
    or a camera-to-world matrix (axes right, up, back) for a pinhole of `focal` pixels.
    `hold_out_every=0` trains on every image.
    """
    if len(images) != len(poses):
        raise NerfError(f"There are {len(images)} images but {len(poses)} poses.")
    views = []
    for index, (image, pose) in enumerate(zip(images, poses, strict=True)):
        try:
            pixels = _checked(np.asarray(image))
            views.append(View(f"{index:04d}", _camera(pose, pixels, focal), pixels))
        except NerfError as error:
            raise NerfError(f"Image {index}: {error}.") from None
    return Capture(*split(views, hold_out_every))


def _checked(image: np.ndarray) -> np.ndarray:
    if image.ndim != 3 or image.shape[2] not in (3, 4) or not image.size:
        raise NerfError(f"its shape is {image.shape}, not (height, width, 3 or 4)")
    in_range = image.dtype.kind == "f" and image.min() > -0.01 and image.max() < 1.01
    if not in_range and image.dtype not in (np.uint8, np.uint16):
        raise NerfError(
            f"it holds {image.dtype} from {image.min()} to {image.max()}; "
            "give uint8, uint16, or floats from 0 to 1"
        )
    return image


def _camera(pose: ArrayLike | Camera, image: np.ndarray, focal: float | None) -> Camera:
    height, width = image.shape[:2]
    if isinstance(pose, Camera):
        pose.check_fits((width, height))
        return pose.resized(width, height)
    if focal is None or np.ndim(focal):
        raise NerfError("a pose matrix needs `focal`: one number, in pixels")
    return Camera.pinhole(pose, width, height, float(focal))
