"""A folder of numbered frames.

0000.png                  colour
0000_LAYER.npy            depth, normals or opacity, as float32
previews/0000_LAYER.png   the same as a picture
"""

import re
from collections.abc import Container
from pathlib import Path

import numpy as np

from taichi_nerf.files import replacing, writing
from taichi_nerf.outputs.destination import clear_folder
from taichi_nerf.outputs.pictures import write_png

LAYER = "_(?:depth|normals|opacity)"
FRAME_NAME = re.compile(rf"(\d{{4,}})(?:\.png|{LAYER}\.npy)|previews/(\d{{4,}}){LAYER}\.png")


def prepare_folder(
    folder: Path, numbers: Container[int] | None, overwrite: bool, least_bytes: int
) -> None:
    """Make way for these frames, beside those that other jobs write; None for all frames."""

    def is_ours(name: str) -> bool:
        match = FRAME_NAME.fullmatch(name)
        return bool(match and (numbers is None or int(match[1] or match[2]) in numbers))

    clear_folder(folder, is_ours, overwrite, least_bytes)


def write_colour(folder: Path, number: int, picture: np.ndarray) -> None:
    write_png(folder / f"{number:04d}.png", picture)


def write_layer(
    folder: Path, number: int, layer: str, values: np.ndarray, preview: np.ndarray
) -> None:
    with replacing(folder / f"{number:04d}_{layer}.npy") as stream:
        np.save(stream, values)
    with writing(previews := folder / "previews"):
        previews.mkdir(exist_ok=True)
    write_png(previews / f"{number:04d}_{layer}.png", preview)
