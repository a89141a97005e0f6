"""Scenes that the benchmarks make for themselves."""

import os
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from taichi_nerf.capture.images import on_white, to_bytes
from taichi_nerf.files import write_json
from taichi_nerf.outputs.camera_paths import look_at


def on_white_copy(scene: Path, folder: Path) -> Path:
    """A Blender scene without its alpha channel."""
    for path in scene.glob("*.json"):
        shutil.copy(path, folder)
    for path in scene.glob("*/*.png"):
        copy = folder / path.relative_to(scene)
        copy.parent.mkdir(exist_ok=True)
        rgba = np.asarray(Image.open(path).convert("RGBA"))
        Image.fromarray(to_bytes(on_white(rgba))).save(copy, compress_level=1)
    return folder


def many_large_photos(folder: Path, count: int = 1000) -> Path:
    """One photo of 12 megapixels under many names, from a ring of cameras."""
    noise = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    Image.fromarray(noise).resize((4000, 3000)).save(folder / "photo.jpg")
    frames = []
    for index, angle in enumerate(np.linspace(0, 2 * np.pi, count, endpoint=False)):
        os.link(folder / "photo.jpg", folder / f"{index:04d}.jpg")
        pose = look_at((4 * np.cos(angle), 4 * np.sin(angle), 1), (0, 0, 0), (0, 0, 1))
        frames.append({"file_path": f"{index:04d}.jpg", "transform_matrix": pose.tolist()})
    write_json(folder / "transforms.json", {"camera_angle_x": 1.0, "frames": frames})
    return folder
