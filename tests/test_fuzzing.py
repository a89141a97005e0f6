"""Whatever a file holds, its reader gives something finite, or our own error."""

import json
from pathlib import Path
from random import Random

import numpy as np
import pytest
from damage import damaged
from PIL import ExifTags, Image
from scene_files import CAMERAS, NAMES, WRITERS, picture, save, write_json, write_photos
from small_scenes import of_balls, orbit, write_scene

from taichi_nerf.capture.folder import load_capture
from taichi_nerf.capture.framing import frame
from taichi_nerf.capture.transforms import ANY_FOCAL_KEY, INTRINSICS, read_cameras
from taichi_nerf.errors import NerfError
from taichi_nerf.outputs.camera_paths import write_cameras
from taichi_nerf.outputs.crop import read_crop, write_crop
from taichi_nerf.train_options import STORED_OPTIONS, read_options
from taichi_nerf.training.checkpoint import VERSION, read_checkpoint
from taichi_nerf.training.run_folder import RunFolder

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:::PIL")]

SEEDS = range(60)
KEYS = [*INTRINSICS, *sorted(ANY_FOCAL_KEY), "camera_model", "is_fisheye", "distortion_params"]
KEYS += ["file_path", "mask_path", "ply_file_path", "white_transparent", "axes", "aabb_scale"]
KEYS += ["train_filenames", "val_filenames", "test_filenames", "transform_matrix"]


def fuzz(path, read, keys=KEYS):
    """`read` gives numbers. Both outcomes must occur, or the damage was too mild or too harsh."""
    refusals = 0
    for seed in SEEDS:
        with damaged(path, Random(seed), keys):
            try:
                assert np.isfinite(read()).all(), f"seed {seed}"
            except NerfError:
                refusals += 1
    assert 0 < refusals < len(SEEDS)


def numbers_of(cameras):
    return [x for c in cameras for x in (*c.pose.flat, *c.focal, *c.centre, *c.radial)]


def numbers_of_scene(scene):
    capture = load_capture(scene)
    framing = frame(capture)
    cameras = numbers_of(view.camera for view in capture.train + capture.held_out)
    return [*cameras, *framing.box.flat, *framing.up, *framing.clearance, framing.nearest]


@pytest.fixture
def scene(tmp_path):
    write_photos(tmp_path / "images")
    return tmp_path


@pytest.mark.parametrize(
    ("kind", "file"),
    [
        *(("COLMAP binary", f"sparse/0/{stem}.bin") for stem in ("cameras", "images", "points3D")),
        *(("COLMAP text", f"sparse/0/{stem}.txt") for stem in ("cameras", "images", "points3D")),
        ("LLFF", "poses_bounds.npy"),
        ("instant-ngp", "transforms.json"),
        ("nerfstudio", "transforms.json"),
        ("nerfstudio", "points.ply"),
    ],
)
def test_poses_and_points(scene, kind, file):
    WRITERS[kind](scene)
    fuzz(scene / file, lambda: numbers_of_scene(scene))


@pytest.mark.parametrize("split", ["train", "test"])
def test_blender_scenes(tmp_path, split):
    write_scene(tmp_path, of_balls([(0, 0, 0, 1)], orbit(10, 16)))
    fuzz(tmp_path / f"transforms_{split}.json", lambda: numbers_of_scene(tmp_path))


@pytest.mark.parametrize("extension", ["png", "jpg", "tif", "webp"])
@pytest.mark.parametrize("role", ["file_path", "mask_path"])
def test_photos_and_masks(scene, role, extension):
    tags, path = Image.Exif(), scene / f"images/01.{extension}"
    tags[ExifTags.Base.Orientation] = 6
    save(path, np.rot90(picture(1)), exif=tags)
    write_json(scene, lambda number: {role: f"images/{path.name}"} if number == 1 else {})

    def read():
        view = load_capture(scene).train[0]
        assert view.read().shape[1::-1] == view.camera.size
        return np.sum(view.ignored() if view.mask else view.read())

    fuzz(path, read)


def test_camera_files(tmp_path):
    write_cameras(path := tmp_path / "path.json", CAMERAS[:2], NAMES)
    fuzz(path, lambda: numbers_of(read_cameras(path, CAMERAS[0], (128, 96))))


def test_crop_files(tmp_path):
    write_crop(tmp_path, (-1, -1, -1, 1, 1, 1))
    fuzz(tmp_path / "crop.json", lambda: read_crop(tmp_path))


@pytest.fixture
def header(tmp_path):
    """That of the latest stored run, as a file."""
    with np.load(Path(__file__).parent / f"format_{VERSION}/checkpoint.npz") as stored:
        (path := tmp_path / "header.json").write_bytes(stored["header"].tobytes())
    return path


def test_checkpoint_headers(header):
    def read():
        np.savez(path := header.with_name("a.npz"), header=np.fromfile(header, np.uint8))
        origin = read_checkpoint(path).origin
        return [*numbers_of(origin.cameras), *origin.background, origin.downscale, *origin.up]

    fuzz(header, read, ["frustum", "folder", "orientations", "budget", "preset"])


def test_config_files(header):
    settings = json.loads(header.read_bytes())["settings"]
    header.write_text(json.dumps(settings | {"scene": "ball", "seconds": 9, "downscale": 2}))

    def read():
        options = read_options(["--config", str(header), "--arch", "cpu"])
        values = vars(options) | vars(options.settings)
        return [value for value in values.values() if isinstance(value, float)]

    fuzz(header, read, 5 * sorted(STORED_OPTIONS))


def test_a_damaged_log_keeps_its_other_rows(tmp_path):
    run = RunFolder(tmp_path)
    for step in range(20):
        run.append_log([step, 0.5, 20, 100, 1000])
    for seed in SEEDS:
        with damaged(run.log, Random(seed)):
            assert np.isfinite([row[:2] for row in run.read_log()]).all()
    run.log.write_bytes(run.log.read_bytes().replace(b"\n7,", b"\n\0\0"))
    assert [row[0] for row in run.read_log()] == [step for step in range(20) if step != 7]
