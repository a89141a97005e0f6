"""A folder of numbered frames."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from taichi_nerf.capture.camera import Camera
from taichi_nerf.errors import NerfError
from taichi_nerf.files import replacing, writing
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.pictures import write_png

FRAME_NAME = re.compile(r"\d{4,}(\.png|_depth\.npy)")


def prepare_folder(folder: Path, overwrite: bool) -> None:
    if folder.suffix.lower() in (".mp4", ".gif", ".mov", ".png", ".jpg") and not folder.is_dir():
        raise NerfError(f"--out is {folder}, but frames are written as PNG files. Give a folder.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        # They could be anyone's: many data sets number their photos in just this way.
        taken = sorted(path.name for path in folder.iterdir() if FRAME_NAME.fullmatch(path.name))
    if taken and not overwrite:
        raise NerfError(
            f"{folder} already holds {taken[0]}. Add --overwrite to delete the frames there, "
            "or choose another --out."
        )
    with writing(folder):
        for name in taken:  # all of them: a leftover would pass for part of the new sequence
            (folder / name).unlink()


def write_frames(folder: Path, model: Model, cameras: Sequence[Camera], depth: bool) -> None:
    for number, camera in enumerate(tqdm(cameras, desc="Rendering", unit="frame", disable=None)):
        frame = model.render(camera)
        write_png(folder / f"{number:04d}.png", frame.colour)
        if depth:
            with replacing(folder / f"{number:04d}_depth.npy") as stream:
                np.save(stream, frame.depth)
