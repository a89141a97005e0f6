"""What we keep of a COLMAP model, whether it was stored as binary or as text."""

from collections.abc import Sequence
from typing import NamedTuple

from taichi_nerf.capture.camera import Size


class CameraRecord(NamedTuple):
    model: str
    size: Size
    parameters: Sequence[float]


class ImageRecord(NamedTuple):
    name: str
    quaternion: Sequence[float]  # w first; with the translation, it maps world to camera
    translation: Sequence[float]
    camera_id: int
