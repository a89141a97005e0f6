"""Writes the sample scene in the Blender format: `python -m examples.lego_scene`."""

import json
from pathlib import Path

import numpy as np
import tyro
from tqdm import tqdm

from taichi_nerf.command import clean_exit
from taichi_nerf.errors import NerfError
from taichi_nerf.runtime import backend

from .cameras import FIELD_OF_VIEW, held_out_poses, training_poses
from .model import tow_truck
from .png import write_png
from .studio import Studio
from .tracer import Tracer


def write_split(studio: Studio, out: Path, split: str, poses: list[np.ndarray], size: int) -> None:
    (out / split).mkdir(parents=True, exist_ok=True)
    frames = []
    for index, exact_pose in enumerate(tqdm(poses, desc=split, unit="view")):
        pose = exact_pose.round(7)  # Keeps the JSON short.
        file_path = f"./{split}/r_{index}"
        write_png(out / f"{file_path}.png", studio.photograph(pose, FIELD_OF_VIEW, size))
        frames.append({"file_path": file_path, "transform_matrix": pose.tolist()})
    transforms = {"camera_angle_x": FIELD_OF_VIEW, "frames": frames}
    (out / f"transforms_{split}.json").write_text(json.dumps(transforms, indent=1) + "\n")


def main(out: Path = Path("scenes/lego"), size: int = 264) -> None:
    """Render the brick-built tow truck from 100 training and 20 test cameras.

    Args:
        out: The folder for the images and their transforms files.
        size: The width and height of each image, in pixels.
    """
    if size < 1:
        raise NerfError(f"--size must be at least 1 pixel, not {size}.")
    backend.start("cpu")
    studio = Studio(Tracer(tow_truck()))
    write_split(studio, out, "train", training_poses(), size)
    write_split(studio, out, "test", held_out_poses(), size)


if __name__ == "__main__":
    with clean_exit():
        tyro.cli(main)
