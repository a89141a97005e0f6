"""Each format's conventions, and the choice among the poses in a folder."""

import shutil

import numpy as np
import pytest
from scene_files import (
    CAMERAS,
    NAMES,
    POINTS,
    WRITERS,
    assert_clean,
    in_order,
    notes,
    write_colmap,
    write_json,
    write_llff,
    write_nerfstudio,
    write_photos,
)
from small_scenes import side_by_side

from taichi_nerf.capture.folder import load_capture
from taichi_nerf.capture.framing import frame
from taichi_nerf.errors import NerfError
from taichi_nerf.outputs.camera_paths import write_cameras

pytestmark = pytest.mark.once

OTHER_AXES = {"opengl": "opencv", "opencv": "opengl"}
NAMED_FORMATS = [name for name in WRITERS if name != "LLFF"]


@pytest.fixture
def scene(tmp_path):
    write_photos(tmp_path / "größe 1" / "images")
    return tmp_path / "größe 1"


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_capture(scene, kind):
    WRITERS[kind](scene)
    for clutter in (".DS_Store", "._00.png", "Thumbs.db"):
        (scene / "images" / clutter).write_bytes(b"\0")
    capture = load_capture(scene)
    assert_clean(capture)
    assert capture.format == kind
    assert [view.name[-6:] for view in capture.held_out] == ["00.png", "08.png"]
    assert capture.train[0].depth_range == ((3, 5) if kind == "LLFF" else None)
    if kind in ("instant-ngp", "LLFF"):
        assert capture.points is None
    else:
        np.testing.assert_allclose(np.sort(capture.points, axis=0), np.sort(POINTS, axis=0))


def test_a_json_is_recognised_by_its_content(scene):
    write_json(scene)
    (scene / "transforms.json").rename(scene / "my poses.json")
    (scene / "config.json").write_text("[1, 2]")
    assert_clean(load_capture(scene))


@pytest.mark.parametrize("kind", NAMED_FORMATS)
@pytest.mark.parametrize("home", ["Images", "photos", "export/images", "."])
def test_photos_are_found_when_their_folder_has_moved(scene, kind, home):
    WRITERS[kind](scene)
    shutil.rmtree(scene / "images")
    write_photos(scene / home)
    write_photos(scene / "depth", size=(8, 6))
    assert_clean(load_capture(scene))


def test_moved_photos_are_not_guessed_among_namesakes(scene):
    write_json(scene)
    shutil.copytree(scene / "images", scene / "monday")
    (scene / "images").rename(scene / "tuesday")
    with pytest.raises(NerfError, match="could be .*monday.* or .*tuesday"):
        load_capture(scene)


@pytest.mark.parametrize("kind", NAMED_FORMATS)
def test_unrelated_pictures_are_never_adopted(scene, kind):
    WRITERS[kind](scene)
    (scene / "images").rename(scene / "masks")
    write_photos(scene / "images", [f"holiday {name}" for name in NAMES])
    with pytest.raises(NerfError, match="lists 12 images, but only 0 exist.*00.png"):
        load_capture(scene)


@pytest.mark.parametrize("kind", NAMED_FORMATS)
def test_a_few_absent_photos_are_skipped_and_counted(scene, kind):
    WRITERS[kind](scene)
    for name in NAMES[3:6]:
        (scene / "images" / name).unlink()
    capture = load_capture(scene)
    assert len(in_order(capture)) == 9
    assert in_order(capture)[3].camera.is_close_to(CAMERAS[6])
    assert "Skipped 3 frames" in notes(capture)


def test_bare_photos_are_told_how_to_get_poses(scene):
    with pytest.raises(NerfError, match="12 photos but no poses.*taichi_nerf.prepare"):
        load_capture(scene)


def test_the_folder_above_or_below_a_scene_points_to_it(scene):
    write_colmap(scene)
    for near in (scene.parent, scene / "images"):
        with pytest.raises(NerfError, match="Did you mean .*größe 1"):
            load_capture(near)


def test_half_a_model_is_named_or_passed_over(scene):
    (write_colmap(scene) / "images.bin").unlink()
    with pytest.raises(
        NerfError, match="has cameras.bin and points3D.bin, but no images.bin.*prepare"
    ):
        load_capture(scene)
    write_llff(scene)
    capture = load_capture(scene)
    assert (capture.format, len(capture.points)) == ("LLFF", len(POINTS))
    assert "half a COLMAP model" in notes(capture)


def test_llff_takes_no_points_from_another_reconstruction(scene):
    write_colmap(scene)
    write_llff(scene)
    rows = np.load(scene / "poses_bounds.npy")
    rows[:, [3, 8, 13, 15, 16]] *= 10
    rows[:, 3] += 100
    np.save(scene / "poses_bounds.npy", rows)
    assert load_capture(scene / "poses_bounds.npy").points is None


@pytest.mark.parametrize(
    ("kind", "file"), [("COLMAP binary", "sparse/0/points3D.bin"), ("nerfstudio", "points.ply")]
)
def test_points_are_optional(scene, kind, file):
    WRITERS[kind](scene)
    (scene / file).unlink()
    capture = load_capture(scene)
    assert capture.points is None
    assert "cameras alone" in notes(capture)


@pytest.mark.parametrize(
    ("kind", "file"),
    [
        *(("COLMAP binary", f"sparse/0/{stem}.bin") for stem in ("cameras", "images", "points3D")),
        *(("COLMAP text", f"sparse/0/{stem}.txt") for stem in ("cameras", "images", "points3D")),
        ("LLFF", "poses_bounds.npy"),
        ("nerfstudio", "transforms.json"),
        ("nerfstudio", "points.ply"),
    ],
)
def test_a_file_cut_short_is_named(scene, kind, file):
    WRITERS[kind](scene)
    whole = (scene / file).read_bytes()
    (scene / file).write_bytes(whole[: len(whole) * 2 // 3].rstrip())
    with pytest.raises(NerfError, match=file.split("/")[-1]):
        load_capture(scene)


def test_the_largest_model_is_taken_and_any_other_can_be_asked_for(scene):
    small = write_colmap(scene, names=NAMES[:9])
    write_colmap(scene, place="sparse/1")
    write_llff(scene)
    capture = load_capture(scene)
    assert_clean(capture)
    assert "come from sparse/1/images.bin (12 photos)" in notes(capture)
    assert len(in_order(load_capture(small))) == 9
    assert load_capture(load_capture(scene / "poses_bounds.npy").folder).format == "LLFF"


def test_stale_poses_lose_to_those_whose_photos_exist(scene):
    write_json(scene, names=[f"old {name}" for name in NAMES])
    write_colmap(scene, place="colmap/sparse/0")
    assert load_capture(scene).format == "COLMAP binary"
    write_json(scene)
    assert load_capture(scene).format == "instant-ngp"


@pytest.mark.parametrize(
    ("place", "photos"), [("distorted/sparse/0", "input"), ("dense/0/sparse", "dense/0/images")]
)
def test_a_model_is_paired_with_its_own_photos(scene, place, photos):
    write_colmap(scene, place=place)
    write_photos(scene / photos)
    for given in (scene, scene / place):
        assert load_capture(given).train[0].source.parent == scene / photos


def test_photos_without_poses_are_counted_and_too_many_are_refused(scene):
    write_colmap(scene, names=NAMES[:7])
    assert "Only 7 of 12 photos have poses" in notes(load_capture(scene))
    write_colmap(scene, names=NAMES[:4])
    with pytest.raises(NerfError, match="Only 4 of 12 photos have poses.*too few"):
        load_capture(scene)


def test_llff_rows_are_never_paired_by_guess(scene):
    write_llff(scene)
    write_photos(scene / "images_2", NAMES[:7], (32, 24))
    capture = load_capture(scene, 2)
    assert capture.train[0].source.parent.name == "images"
    assert "images_2/ has 7 photos for 12 poses" in notes(capture)
    (scene / "images/05.png").unlink()
    with pytest.raises(NerfError, match="12 poses, but images/ has 11 photos"):
        load_capture(scene)


@pytest.mark.parametrize("text", [False, True])
def test_names_may_hold_spaces_folders_and_any_letters(tmp_path, text):
    names = [f"día 1/写真 {name}" for name in NAMES]
    write_photos(tmp_path / "images", names)
    model = write_colmap(
        tmp_path, text, names=[name.replace(" ", "_" if text else " ") for name in names]
    )
    if text:  # pycolmap will not write a space there, but COLMAP's earlier versions did
        file = model / "images.txt"
        file.write_bytes(file.read_bytes().replace(b"_", b" "))
    assert_clean(load_capture(tmp_path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_json_may_have_comments_and_its_mistakes_keep_their_lines(scene, encoding):
    write_json(scene, source="https://example.org/*")
    path = scene / "transforms.json"
    text = "// Café\n" + path.read_text().replace('"w"', '/* in\npixels */ "w"') + " // the end"
    path.write_text(text, encoding)
    assert_clean(load_capture(scene))
    path.write_text(text.replace('"h":', '"h"'), encoding)
    with pytest.raises(NerfError, match="not valid JSON .Expecting ':' delimiter: line 7"):
        load_capture(scene)


def test_an_llff_row_with_nan_is_named(scene):
    write_llff(scene)
    rows = np.load(scene / "poses_bounds.npy")
    rows[5, 4] = np.nan
    np.save(scene / "poses_bounds.npy", rows)
    with pytest.raises(NerfError, match=r"row 5 \(05.png\).*NaN"):
        load_capture(scene)


def test_each_camera_keeps_its_own_lens(scene):
    write_colmap(scene, lens=lambda n: ("SIMPLE_RADIAL", 64, 48, [60 + n, 20 + n, 30, -0.1]))
    camera = in_order(load_capture(scene, 2))[4].camera
    assert (camera.focal, camera.centre, camera.radial[0]) == ((32, 32), (12, 15), -0.1)


def test_a_frames_own_keys_win_except_in_nerfstudio(scene):
    write_json(scene, lambda number: {"cx": 20}, cx=30)
    assert load_capture(scene).train[0].camera.centre[0] == 20
    write_nerfstudio(scene, lambda number: {"cx": 20}, cx=30)
    capture = load_capture(scene)
    assert capture.train[0].camera.centre[0] == 30
    assert "those at the top count" in notes(capture)


def test_the_focal_keys_have_instant_ngps_priority(scene):
    write_json(scene, camera_angle_x=1)
    assert load_capture(scene).train[0].camera.focal == (70, 70)
    write_json(scene, x_fov=90)
    assert load_capture(scene).train[0].camera.focal == pytest.approx((32, 70))


def test_nerfstudio_lists_set_the_split(scene):
    paths = [f"images/{name}" for name in NAMES]
    lists = {"train_filenames": paths[:3], "val_filenames": paths[3:5], "test_filenames": paths[9:]}
    write_nerfstudio(scene, **lists)
    capture = load_capture(scene)
    assert [view.name for view in capture.train + capture.held_out] == paths[:3] + paths[9:]
    write_nerfstudio(scene, test_filenames=["absent.png"])
    with pytest.raises(NerfError, match="'test_filenames' names no frame"):
        load_capture(scene)


def test_opencv_axes_are_turned_on_request(scene):
    write_json(
        scene, lambda n: {"transform_matrix": (CAMERAS[n].pose @ np.diag([1, -1, -1, 1])).tolist()}
    )
    assert_clean(load_capture(scene, axes="opencv"))
    with pytest.raises(NerfError, match="axes are fixed"):
        load_capture(write_colmap(scene), axes="opencv")


def test_a_json_that_names_its_axes_needs_no_option(scene):
    flipped = [(camera.pose @ np.diag([1, -1, -1, 1])).tolist() for camera in CAMERAS]
    write_json(scene, lambda number: {"transform_matrix": flipped[number]}, axes="opencv")
    assert_clean(load_capture(scene))
    assert_clean(load_capture(scene, axes="opencv"))


@pytest.mark.parametrize("axes", ["opengl", "opencv"])
def test_a_test_file_may_name_other_axes_than_the_training_file(scene, axes):
    for file, own, part in (("train", axes, slice(9)), ("test", OTHER_AXES[axes], slice(9, 12))):
        names = [f"images/{name}" for name in NAMES[part]]
        write_cameras(scene / f"transforms_{file}.json", CAMERAS[part], names, axes=own)
    assert_clean(load_capture(scene))


def test_photos_have_not_moved_just_because_most_test_photos_are_absent(scene):
    write_cameras(scene / "transforms_train.json", CAMERAS[:9], [f"images/{n}" for n in NAMES])
    names = [f"images/{number:02d}.png" for number in range(9, 45)]
    write_cameras(scene / "transforms_test.json", CAMERAS[9:] * 12, names)
    assert_clean(capture := load_capture(scene))
    assert "not where" not in notes(capture)


def test_a_model_with_an_unknown_lens_gives_way_to_its_undistorted_copy(scene):
    write_colmap(scene, lens=lambda _: ("FOV", 64, 48, [70, 70, 32, 24, 0.1]))
    write_colmap(scene, place="dense/0/sparse")
    write_photos(scene / "dense/0/images")
    assert_clean(capture := load_capture(scene))
    assert "FOV is not supported" in notes(capture)


def test_a_file_that_cannot_be_opened_is_named(scene):
    (points := write_colmap(scene, text=True) / "points3D.txt").unlink()
    points.mkdir()
    with pytest.raises(NerfError, match="Cannot read .*points3D.txt"):
        load_capture(scene)


@pytest.mark.parametrize(
    ("cameras", "kind"), [(CAMERAS, "unbounded"), (side_by_side(len(CAMERAS)), "forward")]
)
def test_llffs_cameras_tell_a_full_circle_from_a_forward_facing_set(scene, cameras, kind):
    write_llff(scene, cameras)
    framing = frame(load_capture(scene))
    assert framing.kind == kind
    np.testing.assert_allclose(framing.centre, 0, atol=0.4)
    assert framing.nearest < 3  # the rows' near bound
