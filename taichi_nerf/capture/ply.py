"""Sparse points in a PLY file, as nerfstudio keeps them."""

import re
from pathlib import Path

import numpy as np

from taichi_nerf.capture.limits import check_point_count
from taichi_nerf.errors import NerfError

VERTEX_COUNT = re.compile(rb"element\s+vertex\s+(\d{1,30})")
HEADER_BYTES = 2**16


def read_points(path: Path | None) -> np.ndarray:
    if not path:
        return np.empty((0, 3))
    from trimesh.exchange.ply import load_ply  # half a second that other scenes are spared

    with path.open("rb") as file:
        if count := VERTEX_COUNT.search(file.read(HEADER_BYTES)):
            check_point_count(int(count[1]), path)
        file.seek(0)
        try:
            vertices = load_ply(file, skip_materials=True).get("vertices", [])
            return np.array(vertices, float).reshape(-1, 3)
        except Exception as error:  # trimesh raises whatever its parser runs into
            raise NerfError(
                f"{path}: cannot read these points ({error}). Replace the file, or delete it."
            ) from None
