"""Scenes that the benchmarks make for themselves."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from benchmarks.phone import on_circle, photograph
from taichi_nerf.capture.camera import flip_axes
from taichi_nerf.capture.images import on_white, to_bytes
from taichi_nerf.devices.trial import striped_ball
from taichi_nerf.files import write_json
from taichi_nerf.outputs.camera_paths import look_at

FORMATS = "blender", "instant_ngp", "nerfstudio", "colmap_binary", "colmap_text", "llff"
WIDTH, HEIGHT, FOCAL, POINTS_PER_PHOTO = 640, 480, 600, 300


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


def ball(folder: Path, count: int, side: int) -> None:
    """Photos from which a run can learn."""
    capture = striped_ball(count, side)
    views = sorted(capture.train + capture.held_out, key=lambda view: view.name)
    for view in views:
        Image.fromarray(view.read()).save(folder / f"{view.name}.png")
    frames = _frames([f"{view.name}.png" for view in views], [view.camera.pose for view in views])
    write_json(folder / "transforms.json", {"fl_x": views[0].camera.focal[0], "frames": frames})


def without_poses(folder: Path, count: int) -> None:
    for number in range(count):
        photograph(on_circle(7 * number), (480, 360)).save(folder / f"{number:04d}.jpg", quality=90)


def many_large_photos(folder: Path, count: int = 1000, width: int = 4000) -> Path:
    """One photo, by default of 12 megapixels, under many names."""
    frames = _frames(_copies(folder, count, (width, width * 3 // 4)), _ring(count))
    write_json(folder / "transforms.json", {"camera_angle_x": 1.0, "frames": frames})
    return folder


def in_format(folder: Path, layout: str, count: int) -> None:
    """The same photos and poses in one of the `FORMATS`, with points if it has them."""
    (folder / "images").mkdir()
    names, poses = _copies(folder / "images", count, (WIDTH, HEIGHT)), _ring(count)
    points = np.random.default_rng(0).uniform(-1, 1, (count * POINTS_PER_PHOTO, 3))
    frames = _frames([f"images/{name}" for name in names], poses)
    lens = {"fl_x": FOCAL, "w": WIDTH, "h": HEIGHT, "k1": 0.01}
    if layout == "blender":
        write_json(folder / "transforms_train.json", {"camera_angle_x": 1.0, "frames": frames})
    elif layout == "instant_ngp":
        write_json(folder / "transforms.json", lens | {"aabb_scale": 4, "frames": frames})
    elif layout == "nerfstudio":
        header = f"ply\nformat ascii 1.0\nelement vertex {len(points)}\n"
        header += "".join(f"property float {axis}\n" for axis in "xyz") + "end_header"
        np.savetxt(folder / "points.ply", points, "%f", header=header, comments="")
        keys = {"ply_file_path": "points.ply", "frames": frames}
        write_json(folder / "transforms.json", lens | keys)
    elif layout == "llff":
        turned = [pose[:3, [1, 0, 2, 3]] * (-1, 1, 1, 1) for pose in poses]
        rows = [[*np.column_stack([pose, (HEIGHT, WIDTH, FOCAL)]).flat, 3, 5] for pose in turned]
        np.save(folder / "poses_bounds.npy", rows)
    else:
        _write_colmap(folder / "sparse", names, poses, points, layout == "colmap_binary")


def _write_colmap(
    folder: Path, names: list[str], poses: list[np.ndarray], points: np.ndarray, binary: bool
) -> None:
    folder.mkdir()
    lens = f"1 SIMPLE_PINHOLE {WIDTH} {HEIGHT} {FOCAL} {WIDTH / 2} {HEIGHT / 2}\n"
    (folder / "cameras.txt").write_text(lens)
    with (folder / "images.txt").open("w") as file:
        for number, (name, pose) in enumerate(zip(names, poses, strict=True), 1):
            to_camera = np.linalg.inv(flip_axes(pose))
            x, y, z, w = Rotation.from_matrix(to_camera[:3, :3]).as_quat()
            print(number, w, x, y, z, *to_camera[:3, 3], 1, name, file=file)
            print(*["312.25 207.75 -1"] * 2000, file=file)  # keypoints
    numbered = np.column_stack([np.arange(len(points)) + 1, points])
    np.savetxt(folder / "points3D.txt", numbered, "%d %f %f %f 128 128 128 0.5")
    if binary:
        import pycolmap  # from the `prepare` extra

        model = pycolmap.Reconstruction(str(folder))
        for path in list(folder.iterdir()):
            path.unlink()
        model.write_binary(str(folder))


def _copies(folder: Path, count: int, size: tuple[int, int]) -> list[str]:
    names = [f"{index:04d}.jpg" for index in range(count)]
    noise = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    Image.fromarray(noise).resize(size).save(folder / names[0])
    for name in names[1:]:
        os.link(folder / names[0], folder / name)
    return names


def _ring(count: int) -> list[np.ndarray]:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return [look_at((4 * np.cos(a), 4 * np.sin(a), 1), (0, 0, 0), (0, 0, 1)) for a in angles]


def _frames(names: Sequence[str], poses: Sequence[np.ndarray]) -> list[dict[str, Any]]:
    pairs = zip(names, poses, strict=True)
    return [{"file_path": name, "transform_matrix": pose.tolist()} for name, pose in pairs]
