"""Beyond a limit of docs/limits.md, a refusal that takes no memory; within it, a result."""

import io
import json
import re
import struct
import subprocess
import sys
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scene_files import (
    CAMERAS,
    NAMES,
    WRITERS,
    assert_clean,
    picture,
    write_json,
    write_photos,
)

from benchmarks import phone
from taichi_nerf import api, check
from taichi_nerf.capture import limits
from taichi_nerf.capture.record import check_readable
from taichi_nerf.capture.transforms import read_cameras
from taichi_nerf.outputs.geometry import settings as geometry
from taichi_nerf.outputs.video import LONGEST_SIDE, video
from taichi_nerf.preparation import frames
from taichi_nerf.preparation.footage import find_footage
from taichi_nerf.preparation.photos import copy_photos
from taichi_nerf.preparation.settings import MOST_PICTURES
from taichi_nerf.preparation.video import MOST_HOURS, open_video

pytestmark = [
    pytest.mark.once,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory"),
    pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning"),  # as outside pytest
]

PHONE = 16320, 12240  # 200 megapixels
TOO_MANY = limits.MAX_CAMERAS + 1


@contextmanager
def memory_cap(megabytes=200):
    import resource

    used = int(re.findall(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 2**10
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (used + megabytes * 2**20, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


@contextmanager
def refused(message):
    with memory_cap(), pytest.raises(api.NerfError, match=message):
        yield


@pytest.fixture
def scene(tmp_path):
    write_photos(tmp_path / "images")
    return tmp_path


def png_claiming(width, height):
    Image.fromarray(picture(0)).save(stream := io.BytesIO(), "PNG")
    data = stream.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def jpeg_claiming(width, height):
    Image.fromarray(picture(0)).save(stream := io.BytesIO(), "JPEG")
    return stream.getvalue().replace(struct.pack(">HH", 48, 64), struct.pack(">HH", height, width))


def npy_claiming(shape, kind="<f8"):
    header = {"descr": kind, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


def count(records):
    return struct.pack("<Q", records)


def json_of(frames, **top):
    return json.dumps({"frames": frames, **top}).encode()


PLY = b"ply\nformat binary_little_endian 1.0\nelement vertex %d\nproperty float x\nend_header\n"
IMAGE_LINE = b"1 1 0 0 0 0 0 0 1 00.png\n"
# The format, a file of it, that file's start, the length to which zeros pad it, and the refusal.
CLAIMS = [
    ("LLFF", "images/03.png", png_claiming(20000, 15000), 0, "268,435,456 pixels"),
    ("LLFF", "images/03.png", png_claiming(2**31 - 1, 2**31 - 1), 0, "268,435,456 pixels"),
    ("LLFF", "images/03.png", png_claiming(1, 2**27), 0, "65,536 to a side"),
    ("LLFF", "images/03.png", jpeg_claiming(65000, 65000), 0, "268,435,456 pixels"),
    ("LLFF", "masks/03.png", png_claiming(64000, 48000), 0, "268,435,456 pixels"),
    ("LLFF", "poses_bounds.npy", npy_claiming((2**40, 17)), 0, "cut short"),
    ("LLFF", "poses_bounds.npy", npy_claiming((2**40, 17), "|V0"), 0, "17 numbers"),
    ("LLFF", "poses_bounds.npy", npy_claiming((2**22, 17)), 2**30, "65,536 cameras"),
    ("COLMAP binary", "sparse/0/images.bin", count(2**63), 0, "cannot hold"),
    ("COLMAP binary", "sparse/0/images.bin", count(2**23), 2**30, "65,536 cameras"),
    ("COLMAP binary", "sparse/0/cameras.bin", count(2**23), 2**30, "65,536 cameras"),
    ("COLMAP binary", "sparse/0/points3D.bin", count(2**25 + 1), 2**31, "33,554,432 points"),
    ("COLMAP text", "sparse/0/images.txt", IMAGE_LINE * TOO_MANY, 0, "65,536 cameras"),
    ("nerfstudio", "points.ply", PLY % 2**28, 2**30, "33,554,432 points"),
    ("nerfstudio", "transforms.json", b"{", 2**30, "268,435,456 bytes"),
    ("nerfstudio", "transforms.json", json_of([{}] * TOO_MANY), 0, "65,536 cameras"),
    ("nerfstudio", "transforms.json", json_of([{}], file_path="a/" * 9999), 0, "not a file's path"),
]


@pytest.mark.parametrize(
    ("kind", "file", "start", "length", "message"), CLAIMS, ids=[claim[1] for claim in CLAIMS]
)
def test_what_a_header_claims_is_refused_unread(scene, kind, file, start, length, message):
    WRITERS[kind](scene)
    (scene / file).parent.mkdir(exist_ok=True)
    with (scene / file).open("wb") as stream:
        stream.write(start)
        stream.truncate(max(length, len(start)))  # which takes no room on the disk
    with refused(f"{Path(file).name}.*{message}"):
        api.load_capture(scene)


def test_declared_sizes_are_refused_before_photos_are_enlarged_to_them(scene, capsys):
    write_json(scene, w=64000, h=48000)
    with refused("frame 11: the image size is 64000x48000"):
        api.load_capture(scene)
    with refused("frame 0: the image size is 64000x48000"):
        read_cameras(scene / "transforms.json", CAMERAS[0], (64, 48))
    write_json(scene, w=PHONE[0], h=PHONE[1])
    with refused("--downscale 3 times"):
        check_readable(api.load_capture(scene, 1).held_out)
    with memory_cap(), pytest.raises(SystemExit, match="2"):
        check.main([str(scene), "--downscale", "1"])
    assert "--downscale 3 times" in capsys.readouterr().err


def test_a_held_out_photo_is_reduced_to_the_limit_too(scene):
    write_json(scene, lambda number: {"w": PHONE[0], "h": PHONE[1]} if number == 0 else {})
    assert api.load_capture(scene).downscale == 3


def test_photos_and_masks_of_200_megapixels_are_read_in_bounded_memory(scene):
    Image.new("L", PHONE, 99).save(scene / "photo.jpg")
    Image.new("1", PHONE, 1).save(scene / "mask.png", compress_level=1)
    for name in NAMES:
        (scene / "images" / name).unlink()
        (scene / "images" / name).hardlink_to(scene / "photo.jpg")
    write_json(scene, w=PHONE[0], h=PHONE[1], mask_path="mask.png")
    with memory_cap(700):
        views = api.load_capture(scene, most_per_photo=2**20).train
        assert views[0].camera.size == (1166, 874)
        assert (views[0].read() == (99, 99, 99, 255)).all() and not views[0].ignored().any()


def test_a_jsons_top_level_keys_are_not_copied_for_each_frame(scene):
    notes = dict.fromkeys(map(str, range(50_000)), 0)
    path = scene / "path.json"
    path.write_bytes(json_of([{}] * 1000, transform_matrix=np.eye(4).tolist(), **notes))
    with memory_cap():
        assert len(read_cameras(path, CAMERAS[0], (64, 48))) == 1000


def test_moved_photos_that_all_have_one_name_are_told_apart_by_their_folders(tmp_path):
    names = [f"{number:02d}/rgb.png" for number in range(len(NAMES))]
    write_photos(tmp_path / "moved", names)
    write_json(tmp_path, names=names)
    assert_clean(api.load_capture(tmp_path))


@pytest.mark.parametrize(
    ("message", "attempt"),
    [
        ("268,435,456 pixels", lambda: CAMERAS[0].reframed(20000, 20000)),
        ("--length", lambda: api.smooth_path(CAMERAS, TOO_MANY)),
        ("--resolution", lambda: api.SurfaceSettings(resolution=geometry.MOST_CELLS + 1)),
        ("--count", lambda: api.SurfaceSettings(points=True, count=geometry.MOST_POINTS + 1)),
        ("--frames", lambda: api.PrepareSettings(frames=MOST_PICTURES + 1)),
    ],
)
def test_options_beyond_their_limits_are_refused(message, attempt):
    with refused(message):
        attempt()


@pytest.mark.parametrize("size", [(LONGEST_SIDE + 2, 8), (9000, 9000)])
def test_a_video_too_large_to_encode_is_not_begun(tmp_path, size):
    with refused("smaller --size"), video(tmp_path / "a.mp4", size, 30):
        pass
    assert not list(tmp_path.iterdir())


def test_prepare_refuses_too_many_photos_and_leaves_out_one_too_large(scene, tmp_path_factory):
    (scene / "images/03.png").write_bytes(png_claiming(20000, 15000))
    with memory_cap():
        out, defaults = tmp_path_factory.mktemp("out"), api.PrepareSettings()
        Image.new("RGB", (64, 64)).save(scene / "images/a.png")
        _, notes = copy_photos(find_footage(scene), out, defaults)
    assert "03.png" in notes[3] and "268,435,456 pixels" in notes[3]
    for number in range(MOST_PICTURES):
        (scene / f"images/{number}.jpg").touch()
    with refused("the limit is 5,000"):
        find_footage(scene)


@pytest.mark.parametrize(
    ("message", "source"),
    [
        ("67,108,864 pixels", "color=s=8200x8200:d=1:r=1"),
        ("3 hours", f"color=s=64x64:d={MOST_HOURS * 3600 + 2000}:r=0.001"),
        ("only 16x16", "color=s=16x16:d=1"),
    ],
)
def test_videos_beyond_the_limits_are_refused_at_their_first_frame(tmp_path, message, source):
    path = tmp_path / "a.mkv"
    subprocess.run(phone.ffmpeg("-f", "lavfi", "-i", source, "-c:v", "mjpeg", path), check=True)
    with refused(f"a.mkv.*{message}"):
        open_video(path, api.PrepareSettings())


def test_videos_that_give_too_many_pictures_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "MOST_PICTURES", 12)
    options = ["-f", "lavfi", "-i", "color=s=96x64:d=2", "-c:v", "mjpeg"]
    for name in ("a.mkv", "b.mkv"):
        subprocess.run(phone.ffmpeg(*options, tmp_path / name), check=True)
    with pytest.raises(api.NerfError, match="b.mkv brings the pictures to more than 12"):
        frames.extract_frames(find_footage(tmp_path), tmp_path, api.PrepareSettings(frames=8))


def test_the_manual_states_each_limit():
    page = (Path(__file__).parents[1] / "docs/limits.md").read_text(encoding="utf-8")
    stated = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    stated += [geometry.MOST_CELLS, geometry.MOST_POINTS, LONGEST_SIDE, MOST_PICTURES]
    assert [limit for limit in stated if f"{limit:,.0f}" not in page] == []
