"""Rendering a list of cameras into a video or a folder, one frame at a time."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.thinning import spread
from taichi_nerf.errors import NerfError
from taichi_nerf.methods.model import Frame, Model
from taichi_nerf.outputs import frames as frame_files
from taichi_nerf.outputs.destination import check_file
from taichi_nerf.outputs.film_settings import FilmSettings
from taichi_nerf.outputs.pictures import colour_depth, colour_normals, depth_range
from taichi_nerf.outputs.video import FORMATS, video

ALL = slice(None)
EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,3}", re.IGNORECASE)
BYTES_PER_PIXEL = {"depth": 4, "normals": 12, "opacity": 4}
LEAST_BYTES_PER_PICTURE = 1000


class Shot(NamedTuple):
    number: int
    frame: Frame
    pictures: dict[str, np.ndarray]  # of the colour and of each layer


def write_film(
    model: Model,
    cameras: Sequence[Camera],
    out: str | Path,
    settings: FilmSettings | None = None,
    *,
    frames: slice = ALL,
    overwrite: bool = False,
) -> list[Path]:
    """Render to an .mp4, a .gif or a folder, and return the videos' paths or the folder's.

    `frames` is a slice of the cameras. They keep their numbers, so that jobs can share a folder.
    """
    out, settings = Path(os.path.expanduser(out)), settings or FilmSettings()
    numbers = choose_frames(len(cameras), frames)
    if EXTENSION.fullmatch(out.suffix) and not out.is_dir():
        return _write_videos(model, cameras, numbers, out, settings, overwrite)

    if settings.fps != FilmSettings.fps:
        raise NerfError("A folder of frames has no --fps. For a video, end --out in .mp4 or .gif.")
    pixels = sum(math.prod(cameras[number].size) for number in numbers)
    least_bytes = pixels * sum(BYTES_PER_PIXEL[layer] for layer in settings.layers)
    least_bytes += len(numbers) * LEAST_BYTES_PER_PICTURE
    frame_files.prepare_folder(out, None if frames == ALL else numbers, overwrite, least_bytes)
    for number, frame, pictures in _shoot(model, cameras, numbers, settings):
        for layer in settings.layers:
            frame_files.write_layer(out, number, layer, getattr(frame, layer), pictures[layer])
        frame_files.write_colour(out, number, pictures["colour"])
    return [out]


def choose_frames(count: int, frames: slice) -> range:
    if not (numbers := range(count)[frames]):
        raise NerfError(f"--frames leaves nothing to render. The path has {count} frames, from 0.")
    return numbers


def _write_videos(
    model: Model,
    cameras: Sequence[Camera],
    numbers: range,
    out: Path,
    settings: FilmSettings,
    overwrite: bool,
) -> list[Path]:
    if out.suffix.lower() not in FORMATS:
        raise NerfError(f"Cannot tell how to write {out}. Give an .mp4, a .gif or a folder.")
    if settings.alpha:
        raise NerfError(f"{out} cannot hold --alpha. Give a folder as --out, for PNG frames.")
    paths = {"colour": out} | {
        name: out.with_stem(f"{out.stem}_{name}") for name in settings.layers
    }
    for path in paths.values():
        check_file(path, tuple(FORMATS), overwrite, len(numbers) * LEAST_BYTES_PER_PICTURE)
    size = cameras[0].size
    cameras = [camera if camera.size == size else camera.reframed(*size) for camera in cameras]
    with ExitStack() as stack:
        add = {name: stack.enter_context(video(p, size, settings.fps)) for name, p in paths.items()}
        for shot in _shoot(model, cameras, numbers, settings):
            for name, picture in shot.pictures.items():
                add[name](picture)
    return list(paths.values())


def _shoot(
    model: Model, cameras: Sequence[Camera], numbers: range, settings: FilmSettings
) -> Iterator[Shot]:
    limits = _depth_limits(model, cameras) if "depth" in settings.layers else None
    for number in tqdm(numbers, desc="Rendering", unit="frame", disable=None):
        frame = model.render(
            cameras[number],
            antialias=settings.antialias,
            depth=settings.depth_kind,
            normals=settings.normals,
            background=(0, 0, 0) if settings.alpha else settings.background,
        )
        pictures = {"colour": frame.colour}
        if settings.alpha:
            pictures["colour"] = np.dstack([frame.straight_colour(), frame.opacity])
        if "depth" in settings.layers:
            pictures["depth"] = colour_depth(frame.depth, limits)
        if frame.normals is not None:
            pictures["normals"] = colour_normals(frame.normals)
        if settings.opacity:
            pictures["opacity"] = np.dstack([frame.opacity] * 3)
        yield Shot(number, frame, pictures)


def _depth_limits(model: Model, cameras: Sequence[Camera]) -> tuple[float, float] | None:
    """One scale of colours for the whole path, so that neither frames nor slices flicker."""
    glimpses = spread(cameras, 8)
    return depth_range(np.array([model.render(c.resized(48, 48)).depth for c in glimpses]))
