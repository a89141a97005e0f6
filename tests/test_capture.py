"""Scenes as people save them: the same result as a clean one, or a message with the cause."""

import json
import math
import shutil

import numpy as np
import pytest
from PIL import Image

from taichi_nerf import api
from taichi_nerf.capture.images import Photo, read_rgba
from taichi_nerf.capture.transforms import read_cameras

pytestmark = pytest.mark.once


@pytest.fixture
def scene(ball_folder, tmp_path):
    return shutil.copytree(ball_folder, tmp_path / "größe 1 & more")


def edit(scene, change, encoding="utf-8"):
    path = scene / "transforms_train.json"
    document = json.loads(path.read_bytes())
    change(document)
    path.write_text(json.dumps(document, indent=1), encoding=encoding, newline="\r\n")


def with_paths(rewrite):
    def change(document):
        for frame in document["frames"]:
            frame["file_path"] = rewrite(frame["file_path"])

    return lambda scene: edit(scene, change)


def with_frame(**keys):
    return lambda scene: edit(scene, lambda document: document["frames"][2].update(keys))


def with_top(**keys):
    return lambda scene: edit(scene, lambda document: document.update(keys))


def scale_rotations(document):
    for frame in document["frames"]:
        frame["transform_matrix"] = (
            np.array(frame["transform_matrix"])[:3] * (2, 2, 2, 1)
        ).tolist()


ORDINARY = {
    "byte order mark": lambda scene: edit(scene, len, "utf-8-sig"),
    "UTF-16": lambda scene: edit(scene, len, "utf-16"),
    "backslashes": with_paths(lambda path: path.replace("/", "\\")),
    "extensions": with_paths(lambda path: path + ".png"),
    "upper-case paths": with_paths(lambda path: path.upper()),
    "another machine's paths": with_paths(lambda path: "C:\\Users\\me\\scene\\" + path[2:]),
    "upper-case file": lambda s: (s / "train/r_3.png").rename(s / "train/R_3.PNG"),
    "upper-case JSON": lambda s: (s / "transforms_train.json").rename(s / "Transforms_Train.JSON"),
    "val for test": lambda s: (s / "transforms_test.json").rename(s / "transforms_val.json"),
    "focal in pixels, as text": with_top(camera_angle_x=None, fl_x="67.2", w=48.0, h=48.0),
    "scaled 3x4 poses": lambda scene: edit(scene, scale_rotations),
}

FAULTS = {
    "does not exist": shutil.rmtree,
    "32 photos but no poses": lambda scene: (scene / "transforms_train.json").unlink(),
    "not valid JSON.*line 1": lambda scene: (scene / "transforms_train.json").write_text("{,"),
    "no list of 'frames'": with_top(frames=[]),
    "lists 28 images, but only 0 exist": lambda scene: shutil.rmtree(scene / "train"),
    "r_3.png: cannot read": lambda scene: (scene / "train/r_3.png").write_bytes(b"text"),
    "no focal length": with_top(camera_angle_x=None),
    "no field of view in radians": with_top(camera_angle_x=40),
    "frame 2: the pose holds NaN": with_frame(transform_matrix=np.full((4, 4), np.nan).tolist()),
    "frame 2.*not a rotation": with_frame(transform_matrix=np.zeros((4, 4)).tolist()),
    "frame 2.*transposed": with_frame(transform_matrix=(np.eye(4) + np.eye(4, k=-3)).tolist()),
    "frame 2.*camera is 48x24": with_frame(h=24),
    "EQUIRECTANGULAR is not supported": with_top(camera_model="EQUIRECTANGULAR"),
}


@pytest.mark.parametrize("change", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_variations_give_the_same_capture(scene, ball_folder, change):
    change(scene)
    changed, clean = api.load_capture(scene), api.load_capture(ball_folder)
    for view, expected in zip(
        changed.train + changed.held_out, clean.train + clean.held_out, strict=True
    ):
        np.testing.assert_allclose(view.camera.pose, expected.camera.pose, atol=1e-9)
        assert view.camera.focal == pytest.approx((67.2, 67.2))
        np.testing.assert_array_equal(view.read(), expected.read())


@pytest.mark.parametrize(("message", "change"), FAULTS.items(), ids=FAULTS)
def test_faults_are_named(scene, message, change):
    change(scene)
    with pytest.raises(api.NerfError, match=message):
        api.load_capture(scene)


def test_a_missing_photo_is_skipped_and_not_replaced_by_its_namesake(scene):
    (scene / "train/r_1.png").unlink()  # test/r_1.png remains
    capture = api.load_capture(scene)
    assert len(capture.train) == 27
    assert "Skipped 1 frames" in capture.notes[0]


def test_a_training_photo_never_stands_in_for_a_missing_test_photo(scene):
    shutil.rmtree(scene / "test")
    for photo in (scene / "train").iterdir():
        photo.rename(scene / photo.name)
    capture = api.load_capture(scene)
    assert not {view.source for view in capture.train} & {view.source for view in capture.held_out}


def test_a_photo_listed_for_both_training_and_testing_is_only_scored(scene):
    shutil.copy(scene / "transforms_train.json", scene / "transforms_test.json")
    assert len(api.load_capture(scene).held_out) == 4  # the same list twice is no split
    document = json.loads((scene / "transforms_train.json").read_bytes())
    document["frames"] = document["frames"][:3]
    (scene / "transforms_test.json").write_text(json.dumps(document))
    capture = api.load_capture(scene)
    assert (len(capture.train), capture.train[0].name) == (25, "train/r_3")


def test_without_test_views_every_eighth_photo_is_held_out(scene):
    (scene / "transforms_test.json").unlink()
    capture = api.load_capture(scene, downscale=2)
    assert [view.name for view in capture.held_out] == [f"train/r_{n}" for n in (0, 8, 16, 24)]
    assert len(capture.train) == 24
    assert capture.train[0].read().shape == (24, 24, 4)
    assert capture.train[0].camera.focal == pytest.approx((33.6, 33.6))


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "CMYK", "I;16", "F"])
def test_every_kind_of_image_becomes_rgba(tmp_path, mode):
    grey = Image.new("L", (4, 2), 102)
    deep = {"I;16": 102 * 257, "F": 0.4}
    image = Image.new(mode, (4, 2), deep[mode]) if mode in deep else grey.convert(mode)
    path = tmp_path / ("photo.tif" if mode in ("CMYK", "F") else "photo.png")
    image.save(path)
    assert (read_rgba(Photo(path), (4, 2)) == (102, 102, 102, 255)).all()


def test_downscaling_ignores_the_colour_of_transparent_pixels():
    image = np.uint8([[(255, 0, 0, 255), (0, 255, 0, 0)]])
    assert read_rgba(image, (1, 1)).tolist() == [[[255, 0, 0, 128]]]


def test_a_camera_file_needs_no_images_and_inherits_the_training_size(tmp_path):
    like, pose = api.Camera.pinhole(np.eye(4), 50, 40, 60), np.eye(4).tolist()
    frames = [
        {},
        {"fl_x": 200, "cx": 20, "k1": 0.1},
        {"w": 30, "h": 20, "camera_angle_x": math.pi / 2},
    ]
    path = tmp_path / "path.json"
    path.write_text(json.dumps({"frames": [f | {"transform_matrix": pose} for f in frames]}))
    plain, in_pixels, sized = read_cameras(path, like, full_size=(100, 80))
    assert (plain.size, plain.focal) == ((50, 40), (60, 60))
    assert (in_pixels.focal, in_pixels.centre, in_pixels.radial[0]) == ((100, 100), (10, 20), 0.1)
    assert (sized.size, sized.focal) == ((30, 20), pytest.approx((15, 15)))


@pytest.mark.parametrize(
    ("message", "images", "focal"),
    [
        ("2 images but 3 poses", np.zeros((2, 4, 4, 3)), 9),
        ("shape", np.zeros((3, 3, 8, 8)), 9),
        ("floats from 0 to 1", np.full((3, 4, 4, 3), 255.0), 9),
        ("needs `focal`", np.zeros((3, 4, 4, 3)), None),
    ],
)
def test_bad_arrays_are_named(message, images, focal):
    with pytest.raises(api.NerfError, match=message):
        api.capture_from_arrays(images, [np.eye(4)] * 3, focal)
