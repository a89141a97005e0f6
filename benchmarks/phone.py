"""A textured room with known cameras, and a video of it with every trait of a phone's."""

import itertools
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from taichi_nerf.capture.camera import Size, flip_axes
from taichi_nerf.outputs.camera_paths import look_at

FOCAL = 0.8  # in longer sides
ROOM = (-3, -3, 0), (3, 3, 3)
BOXES = [((-0.35, -0.3, 0), (0.35, 0.3, 0.6)), ((-0.15, -0.2, 0.6), (0.2, 0.1, 1.1))]  # stacked
TEXELS = 160  # in a unit of length, and three times as many on the boxes

# In shares of the video's length.
PAUSES = (0.2, 0.3), (0.8, 0.85)
BLURS = (0.1, 0.125), (0.5, 0.525)
RATES = 30, 20, 30  # frames a second in each third, as when the light fails for a while

LARGEST_DRAWN = 1280  # pixels; larger frames are enlarged from this, to save time
TO_HLG = (
    "format=gbrp,zscale=tin=iec61966-2-1:pin=bt709"
    ":t=arib-std-b67:p=bt2020:m=bt2020nc:r=tv:npl=203,format=yuv420p10le"
)


class Face(NamedTuple):
    frame: np.ndarray  # its columns are the two edges, and the corner that they leave
    normal: np.ndarray  # on the side from which it is seen
    texture: Image.Image


def photograph(pose: np.ndarray, size: Size, focal: float = FOCAL) -> Image.Image:
    """The room from a camera inside it, above the lower box."""
    position, to_camera = pose[:3, 3], flip_axes(pose)[:3, :3].T
    pixels = focal * max(size)
    lens = np.array([[pixels, 0, size[0] / 2], [0, pixels, size[1] / 2], [0, 0, 1]])
    picture = Image.new("RGB", size)
    for frame, normal, texture in faces():  # the far before the near
        homography = lens @ to_camera @ (frame - np.outer(position, (0, 0, 1)))
        outline = list(
            _in_front(np.array([(0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]) @ homography.T)
        )
        if normal @ (position - frame[:, 2]) <= 0 or not outline:
            continue
        mask = Image.new("L", size)
        ImageDraw.Draw(mask).polygon(outline, 255)
        if box := mask.getbbox():
            shift = np.array([[1, 0, box[0]], [0, 1, box[1]], [0, 0, 1]])
            to_texels = np.diag([texture.width - 8, texture.height - 8, 1.0])
            to_texels[:2, 2] = 4  # a margin, for the pixels that the outline cuts
            inverse = to_texels @ np.linalg.inv(homography) @ shift
            part = texture.transform(
                (box[2] - box[0], box[3] - box[1]),
                Image.Transform.PERSPECTIVE,
                (inverse / inverse[2, 2]).ravel()[:8].tolist(),
                Image.Resampling.BILINEAR,
            )
            picture.paste(part, box, mask.crop(box))
    return picture


def on_circle(degrees: float) -> np.ndarray:
    angle = np.radians(degrees)
    position = 2 * np.cos(angle), 2 * np.sin(angle), 1.4 + 0.2 * np.sin(3 * angle)
    return look_at(position, (0, 0, 0.6), (0, 0, 1))


def walk(share: float, degrees: float = 360) -> np.ndarray:
    """The pose after that share of the video."""
    paused = [np.clip(share, start, end) - start for start, end in PAUSES]
    moving = 1 - sum(end - start for start, end in PAUSES)
    return on_circle(degrees * (share - sum(paused)) / moving)


def write_video(
    path: Path, seconds: float = 60, size: Size = (2160, 3840), degrees: float = 360
) -> Path:
    """Upright at `size`, but stored on its side: 10-bit HLG in HEVC, with sound."""
    with tempfile.TemporaryDirectory() as name:
        parts = [Path(name, f"{n}.mov") for n in range(len(RATES))]
        for number, part in enumerate(parts):
            _write_part(part, number, seconds, size, degrees)
        _join(parts, path, seconds)
    return path


def _write_part(path: Path, number: int, seconds: float, size: Size, degrees: float) -> None:
    scale = min(1, LARGEST_DRAWN / max(size))
    drawn = round(size[0] * scale), round(size[1] * scale)
    count = round(RATES[number] * seconds / len(RATES))
    options = (
        f"-f rawvideo -pix_fmt rgb24 -s {drawn[1]}x{drawn[0]} -r {RATES[number]} -i - "
        f"-vf {TO_HLG},scale={size[1]}:{size[0]}:flags=bilinear -video_track_timescale 600 "
        "-c:v libx265 -preset ultrafast -crf 14 -x265-params log-level=error:keyint=30"
    )
    with subprocess.Popen(ffmpeg(*options.split(), path), stdin=subprocess.PIPE) as encoder:
        assert encoder.stdin
        for share in (number + np.arange(count) / count) / len(RATES):
            picture = photograph(walk(share, degrees), drawn)
            if any(start <= share < end for start, end in BLURS):
                picture = picture.filter(ImageFilter.BoxBlur((max(drawn) / 100, 0)))
            encoder.stdin.write(picture.transpose(Image.Transpose.ROTATE_90).tobytes())


def _join(parts: list[Path], path: Path, seconds: float) -> None:
    listing = parts[0].with_suffix(".txt")
    listing.write_text("".join(f"file {part.name}\n" for part in parts))
    sound = f"-f lavfi -i sine=duration={seconds} -c:v copy -tag:v hvc1 -c:a aac".split()
    command = ffmpeg("-display_rotation", "-90", "-f", "concat", "-i", listing, *sound, path)
    subprocess.run(command, check=True)


def ffmpeg(*arguments: str | Path) -> list[str]:
    return [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-nostdin", "-y", *map(str, arguments)]


def _in_front(corners: np.ndarray, near: float = 0.05) -> Iterator[tuple[float, float]]:
    """The pixels of a polygon's corners, once what is behind the camera has been cut off."""
    for a, b in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        points = [a] if a[2] >= near else []
        if (a[2] >= near) != (b[2] >= near):
            points.append(a + (b - a) * (near - a[2]) / (b[2] - a[2]))
        yield from ((x / z, y / z) for x, y, z in points)


@cache
def faces() -> list[Face]:
    random, found = np.random.default_rng(0), []
    for box, axis, side in itertools.product([ROOM, *BOXES], range(3), (0, 1)):
        low, high = np.array(box, float)
        edges = np.diag(high - low)
        across, down = np.delete(edges, axis, axis=0)
        density = TEXELS if box is ROOM else 3 * TEXELS
        texture = _texture(random, (int(density * across.sum()), int(density * down.sum())))
        normal = edges[axis] * (1 if bool(side) != (box is ROOM) else -1)
        found.append(
            Face(np.column_stack([across, down, low + side * edges[axis]]), normal, texture)
        )
    return found


def _texture(random: np.random.Generator, size: Size) -> Image.Image:
    """Coloured triangles of many sizes, so that no two places look alike."""
    tint = random.integers(0, 80, 3)
    texture = Image.new("RGB", size, tuple((2 * tint + 60).tolist()))
    draw = ImageDraw.Draw(texture)
    for radius in np.sort(5 / random.uniform(0.05, 1, size[0] * size[1] // 250))[::-1]:
        corners = random.uniform(0, size) + random.uniform(-radius, radius, (3, 2))
        colour = tint + random.integers(0, 110) + random.integers(0, 60, 3)
        draw.polygon(corners.ravel().tolist(), tuple(colour.tolist()))
    return texture.filter(ImageFilter.GaussianBlur(1))
