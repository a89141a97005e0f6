"""COLMAP's text files: fields between spaces, a record to a line, and comments after #."""

import re
import reprlib
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from taichi_nerf.capture.colmap_records import CameraRecord, ImageRecord
from taichi_nerf.capture.limits import check_camera_count, check_point_count
from taichi_nerf.capture.listing import MAKING_POSES
from taichi_nerf.errors import NerfError

DECLARED_COUNT = re.compile(r"# Number of \w+: (\d{1,18})")
POINT_ID = re.compile(r"-?\d+(\.0*)?")


def read_cameras(path: Path) -> dict[int, CameraRecord]:
    cameras = {}
    with _opened(path, "CAMERA_ID MODEL WIDTH HEIGHT PARAMS") as file:
        for line in filter(None, file):
            camera_id, model, width, height, *parameters = line.split()
            size = _whole(width), _whole(height)
            cameras[int(camera_id)] = CameraRecord(model, size, list(map(float, parameters)))
            check_camera_count(len(cameras), path)
        file.check_complete(len(cameras))
    return cameras


def read_images(path: Path) -> list[ImageRecord]:
    images, after_pose = [], False
    with _opened(path, "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME") as file:
        for line in file:
            # Keypoints follow each pose. Their line may be empty, and scripts often leave it out.
            if not line or (after_pose and POINT_ID.fullmatch(line.rsplit(maxsplit=1)[-1])):
                after_pose = False
                continue
            _, qw, qx, qy, qz, tx, ty, tz, camera_id, name = line.split(maxsplit=9)
            pose = list(map(float, (qw, qx, qy, qz, tx, ty, tz)))
            images.append(ImageRecord(name, pose[:4], pose[4:], int(camera_id)))
            check_camera_count(len(images), path)
            after_pose = True
        file.check_complete(len(images))
    return images


def read_points(path: Path) -> np.ndarray:
    coordinates = array("d")
    with _opened(path, "POINT3D_ID X Y Z R G B ERROR TRACK") as file:
        for line in filter(None, file):
            _, x, y, z, *_ = line.split(maxsplit=4)
            coordinates.extend((float(x), float(y), float(z)))
            check_point_count(len(coordinates) // 3, path)
        file.check_complete(len(coordinates) // 3)
    return np.asarray(coordinates).reshape(-1, 3)


def _whole(field: str) -> int:
    return round(float(field))  # scripts write sizes such as 1080.0


class _Lines:
    """The lines that are not comments, and how far the reading has come."""

    def __init__(self, path: Path) -> None:
        self._path, self._declared = path, 0
        self.number, self.line = 0, ""

    def __iter__(self) -> Iterator[str]:
        with self._path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for line in file:
                self.number, self.line = self.number + 1, line
                if declared := DECLARED_COUNT.match(line):
                    self._declared = int(declared[1])
                elif not (text := line.strip()).startswith("#"):
                    yield text

    def check_complete(self, count: int) -> None:
        # People delete records and leave the count, so it takes a broken last line as well.
        if count < self._declared and not self.line.endswith("\n"):
            raise NerfError(
                f"{self._path} is cut short: it ends after {count:,} of {self._declared:,} "
                f"records. Copy it again, or make it again. {MAKING_POSES}"
            )


@contextmanager
def _opened(path: Path, fields: str) -> Iterator[_Lines]:
    lines = _Lines(path)
    try:
        yield lines
    except (ValueError, OverflowError):
        raise NerfError(
            f"{path}, line {lines.number}: {reprlib.repr(lines.line.strip())} is not '{fields}'. "
            "Correct it, or export the model again: as UTF-8, with spaces and decimal points."
        ) from None
