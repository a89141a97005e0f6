"""COLMAP's binary files: a count, then that many little-endian records without padding.

No count is believed until the file has room for it, so a damaged file can neither hang the reader
nor exhaust the memory.
"""

import mmap
import struct
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from taichi_nerf.capture.colmap_records import CameraRecord, ImageRecord
from taichi_nerf.capture.lenses import MODELS
from taichi_nerf.capture.limits import check_camera_count, check_point_count
from taichi_nerf.capture.listing import MAKING_POSES
from taichi_nerf.errors import NerfError

COUNT = struct.Struct("<Q")
CAMERA = struct.Struct("<IiQQ")  # id, model, width, height; then the model's parameters
IMAGE = struct.Struct("<4x7dI")  # quaternion, translation, camera; then the name and keypoints
POINT = struct.Struct("<8x3d11xQ")  # position and track length, without id, colour and error
KEYPOINT_BYTES, TRACK_STEP_BYTES = 24, 8


def read_cameras(path: Path) -> dict[int, CameraRecord]:
    cameras = {}
    with _opened(path) as file:
        for _ in file.records(CAMERA, check_camera_count):
            camera_id, number, width, height = file.read(CAMERA)
            if not 0 <= number < len(MODELS):
                raise _Damaged(f"camera {camera_id} has the unknown lens model {number}")
            model = MODELS[number]
            parameters = file.read(struct.Struct(f"<{model.length}d"))
            cameras[camera_id] = CameraRecord(model.name, (width, height), parameters)
    return cameras


def read_images(path: Path) -> list[ImageRecord]:
    images = []
    with _opened(path) as file:
        for _ in file.records(IMAGE, check_camera_count):
            *pose, camera_id = file.read(IMAGE)
            images.append(ImageRecord(file.read_name(), pose[:4], pose[4:], camera_id))
            file.skip(file.read(COUNT)[0] * KEYPOINT_BYTES)
    return images


def read_points(path: Path) -> np.ndarray:
    coordinates = array("d")
    with _opened(path) as file:
        for _ in file.records(POINT, check_point_count):
            x, y, z, track_length = file.read(POINT)
            coordinates.extend((x, y, z))
            file.skip(track_length * TRACK_STEP_BYTES)
    return np.asarray(coordinates).reshape(-1, 3)


class _Damaged(Exception):
    pass


class _Cursor:
    def __init__(self, path: Path, data: mmap.mmap) -> None:
        self._path, self._data, self._at, self._size = path, data, 0, len(data)

    def records(self, layout: struct.Struct, check: Callable[[int, Path], None]) -> Iterator[int]:
        """One turn for each record, of which `layout` is the part that has a fixed size."""
        (count,) = self.read(COUNT)
        if count * layout.size > self._size:
            raise _Damaged(f"its {self._size:,} bytes cannot hold the {count:,} records it counts")
        check(count, self._path)
        yield from range(count)
        if self._at < self._size:
            raise _Damaged(f"{self._size - self._at:,} bytes follow its {count:,} records")

    def skip(self, length: int) -> None:
        self._at += length
        if self._at > self._size:
            raise _Damaged(f"it ends within a record, after {self._size:,} bytes")

    def read(self, layout: struct.Struct) -> tuple[Any, ...]:
        start = self._at
        self.skip(layout.size)
        return layout.unpack_from(self._data, start)

    def read_name(self) -> str:
        start, end = self._at, self._data.find(b"\0", self._at)
        self.skip((end if end >= 0 else self._size) + 1 - start)
        return self._data[start:end].decode(errors="surrogateescape")


@contextmanager
def _opened(path: Path) -> Iterator[_Cursor]:
    try:
        if not path.stat().st_size:
            raise _Damaged("it is empty")
        # Mapped, because most of a large file is keypoints, which need not leave the disk.
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield _Cursor(path, data)
    except _Damaged as cause:
        raise NerfError(
            f"{path} is cut short or damaged: {cause}. Copy it again, or make it again. "
            f"{MAKING_POSES}"
        ) from None
