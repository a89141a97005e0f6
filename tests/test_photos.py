"""Photos of a scene on disk: their size, their orientation and their masks."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFile
from scene_files import (
    CAMERAS,
    NAMES,
    WRITERS,
    assert_clean,
    in_order,
    notes,
    picture,
    save,
    write_colmap,
    write_json,
    write_nerfstudio,
    write_photos,
)
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from taichi_nerf.capture.backdrop import find_backdrop, thumbnail
from taichi_nerf.capture.folder import load_capture
from taichi_nerf.capture.framing import frame
from taichi_nerf.capture.images import Photo, read_rgba
from taichi_nerf.capture.masks import Mask
from taichi_nerf.errors import NerfError

pytestmark = pytest.mark.once


@pytest.fixture
def scene(tmp_path):
    write_photos(tmp_path / "images")
    return tmp_path


@pytest.mark.parametrize("kind", WRITERS)
def test_the_smallest_complete_folder_that_is_large_enough_is_read(scene, kind):
    WRITERS[kind](scene)
    write_photos(scene / "images_2", [name.replace("png", "jpg") for name in NAMES], (32, 24))
    write_photos(scene / "images_4", NAMES[:-1], (16, 12))
    write_photos(scene / "images_8", size=(8, 6))
    write_photos(scene / "images_16", size=(4, 8))  # of another capture
    read_from = {k: load_capture(scene, k).train[0].source.parent.name for k in (1, 3, 4, 8, 16)}
    assert read_from == {1: "images", 3: "images_2", 4: "images_2", 8: "images_8", 16: "images_8"}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("size", [(12, 9), (13, 10)])
def test_reduced_photos_rounded_either_way_are_not_enlarged(scene, kind, size):
    WRITERS[kind](scene)
    shutil.rmtree(scene / "images")
    write_photos(scene / "images_5", size=size)
    capture = load_capture(scene)
    camera = capture.train[0].camera
    assert (capture.downscale, capture.full_size, camera.size) == (5, (64, 48), size)
    assert camera.focal == pytest.approx((70 * size[0] / 64, 70 * size[1] / 48))
    assert "Chose --downscale 5" in notes(capture)
    assert load_capture(scene, 5).train[0].camera.is_close_to(camera)
    assert "12 photos are enlarged" in notes(load_capture(scene, 2))


def test_many_large_photos_are_reduced_without_decoding_any(scene, monkeypatch):
    write_photos(scene / "images", NAMES[:1], (3840, 2160))
    frame = {"file_path": "images/00.png", "transform_matrix": np.eye(4).tolist()}
    names = [f"images/copy {number}.png" for number in range(300)]
    for name in names:
        (scene / name).hardlink_to(scene / "images/00.png")
    write_json(scene, frames=[frame | {"file_path": name} for name in names], w=3840, h=2160)
    monkeypatch.delattr(ImageFile.ImageFile, "load_prepare")  # which all decoding needs
    capture = load_capture(scene)
    assert capture.train[0].camera.size == (1280, 720)
    assert "Chose --downscale 3" in notes(capture) and "8,693 MB" in notes(capture)
    assert load_capture(scene, most_pixels=262 * 960 * 540).downscale == 4


@pytest.mark.parametrize("size", [(400, 300), (403, 301)])
@pytest.mark.parametrize("factor", [2, 3, 5, 8, 20])
def test_quick_jpeg_decoding_does_not_shift_the_photo(tmp_path, size, factor):
    x, y = np.meshgrid(*(np.arange(side) + 0.5 for side in size))
    spot = 250 * np.exp(-((x - 310) ** 2 + (y - 220) ** 2) / 25**2)
    save(tmp_path / "spot.jpg", spot.round().astype(np.uint8), quality=98)
    width, height = round(size[0] / factor), round(size[1] / factor)
    small = read_rgba(Photo(tmp_path / "spot.jpg"), (width, height))[..., 0].astype(float)
    found_x = np.average(np.arange(width) + 0.5, weights=small.sum(axis=0))
    found_y = np.average(np.arange(height) + 0.5, weights=small.sum(axis=1))
    expected = 310 * width / size[0], 220 * height / size[1]
    assert (found_x, found_y) == pytest.approx(expected, abs=0.04)


def tagged(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags


def test_exif_rotation_is_applied_when_the_cameras_show_that_it_was(scene):
    write_colmap(scene)
    for number, (turns, orientation) in enumerate([(1, 6), (2, 3), (3, 8)]):
        stored = np.rot90(picture(number), turns)
        save(scene / "images" / NAMES[number], stored, exif=tagged(orientation))
    capture = load_capture(scene)
    assert_clean(capture)
    assert "Turned 3 photos" in notes(capture)
    assert load_capture(scene, 2).held_out[0].read().shape == (24, 32, 4)


def test_exif_rotation_is_left_when_the_cameras_match_the_stored_pixels(scene):
    write_colmap(scene)
    for number, orientation in enumerate([6, 3, 8]):
        save(scene / "images" / NAMES[number], picture(number), exif=tagged(orientation))
    assert_clean(load_capture(scene))


@pytest.mark.parametrize("orientation, turns", [(6, 1), (3, 2), (8, 3)])
def test_photos_stored_on_their_side_still_tell_which_way_is_up(scene, orientation, turns):
    roll = Rotation.from_euler("z", -90 * turns, degrees=True).as_matrix()
    poses = [camera.pose @ block_diag(roll, 1) for camera in CAMERAS]
    write_json(scene, lambda n: {"transform_matrix": poses[n].tolist()}, w=None, h=None)
    for number, name in enumerate(NAMES):
        save(scene / "images" / name, np.rot90(picture(number), turns), exif=tagged(orientation))
    capture = load_capture(scene)
    assert not capture.train[0].turned
    np.testing.assert_allclose(frame(capture).up, (0, 0, 1), atol=0.01)


def test_heic_photos_are_read_by_a_process_that_has_prepared_none(scene):
    pillow_heif = pytest.importorskip("pillow_heif")
    names = [name.replace("png", "HEIC") for name in NAMES]
    for number, name in enumerate(names):
        pillow_heif.from_pillow(Image.fromarray(picture(number))).save(scene / "images" / name)
    write_json(scene, names=names)
    command = [sys.executable, "-m", "taichi_nerf.check", scene, "--out", scene / "cameras.png"]
    assert "10 photos of 64x48" in subprocess.check_output(command, text=True)


@pytest.mark.parametrize("use, counts", [("empty", True), ("ignore", False)])
def test_even_a_small_mask_can_mean_empty_space(scene, use, counts):
    write_json(scene)
    for name in NAMES:
        save(scene / "masks" / name, np.mgrid[:48, :64][0] > 1)
    views = load_capture(scene, masks=use).train
    backdrop = find_backdrop([thumbnail(view.read()) for view in views], views)
    assert backdrop.alpha_counts == counts and not backdrop.has_silhouettes


def test_a_few_masks_do_not_hide_a_flat_backdrop(scene):
    write_json(scene)
    for number, name in enumerate(NAMES):
        save(scene / "images" / name, np.where(patch(number)[..., None], picture(number), 255))
    save(scene / "masks" / NAMES[1], patch(1))
    assert frame(load_capture(scene, masks="empty")).kind == "object"


def test_portrait_and_landscape_photos_mix(scene):
    write_json(scene, lambda number: {"w": 48, "h": 64} if number == 1 else {})
    save(scene / "images/01.png", np.rot90(picture(1)))
    shapes = [view.read().shape for view in load_capture(scene, 2).train[:2]]
    assert shapes == [(32, 24, 4), (24, 32, 4)]


def patch(number):
    """A rectangle clear of the edges, which moves from photo to photo."""
    inside = np.zeros((48, 64), bool)
    inside[10:30, 11 + number : 41 + number] = True
    return inside


def write_masks(scene, name, make, **options):
    for number, photo in enumerate(NAMES):
        save(scene / name.format(photo[:2]), make(number).astype(np.uint8), **options)


def test_jpeg_silhouettes_are_thresholded_and_mean_empty(scene):
    write_colmap(scene)
    write_masks(scene, "masks/{}.jpg", lambda n: np.dstack([255 * patch(n)] * 3), quality=60)
    capture = load_capture(scene)
    np.testing.assert_array_equal(capture.train[0].read()[..., 3], 255 * patch(1))
    assert capture.train[0].ignored() is None
    assert "counts as empty space" in notes(capture)

    ignoring = load_capture(scene, masks="ignore").train[0]
    np.testing.assert_array_equal(ignoring.ignored(), ~patch(1))
    unmasked = load_capture(scene, masks="off").train[0]
    assert unmasked.ignored() is None
    assert (ignoring.read()[..., 3] == 255).all() and (unmasked.read()[..., 3] == 255).all()


@pytest.mark.parametrize(
    ("name", "make", "keys"),
    [
        ("masks/{}.png.png", lambda n: 255 * ~patch(n), {}),
        ("masks/{}.png", lambda n: ~patch(n), {}),
        ("images/dynamic_mask_{}.png", lambda n: 255 * patch(n), {}),
        ("hidden/{}.png", lambda n: 255 * ~patch(n), {"mask_path": "hidden/{}.png"}),
    ],
    ids=["COLMAP", "zeros and ones", "instant-ngp", "nerfstudio"],
)
def test_masks_over_a_passer_by_mean_ignore(scene, name, make, keys):
    write_json(scene, lambda n: {key: path.format(f"{n:02d}") for key, path in keys.items()})
    write_masks(scene, name, make)
    capture = load_capture(scene)
    assert_clean(capture)
    np.testing.assert_array_equal(in_order(capture)[2].ignored(), patch(2))
    assert "is ignored" in notes(capture) and "Only" not in notes(capture)
    touched = patch(2).reshape(24, 2, 32, 2).any(axis=(1, 3))
    np.testing.assert_array_equal(in_order(load_capture(scene, 2))[2].ignored(), touched)
    emptied = in_order(load_capture(scene, masks="empty"))[2]
    np.testing.assert_array_equal(emptied.read()[..., 3] == 0, patch(2))


@pytest.mark.parametrize(
    "levels",
    [np.uint8([0, 2]), np.uint8([0, 76]), np.uint16([0, 1]), np.uint16([900, 65535])],
    ids=["labels", "red, turned grey", "16-bit ones", "16-bit"],
)
def test_a_mask_of_any_two_levels_keeps_the_lighter(tmp_path, levels):
    save(tmp_path / "mask.png", levels[patch(0).astype(int)])
    kept = Mask(tmp_path / "mask.png", "ignore").kept((64, 48))
    np.testing.assert_array_equal(kept, 255 * patch(0))


def test_a_mask_is_decoded_once_for_each_size(scene):
    write_json(scene)
    write_masks(scene, "masks/{}.png", lambda number: ~patch(number))
    view = load_capture(scene).train[0]
    view.ignored()[:] = False  # the caller's own copy
    assert view.downscaled(5).ignored().shape == (10, 13)
    shutil.rmtree(scene / "masks")
    np.testing.assert_array_equal(view.ignored(), patch(1))


def test_instant_ngp_has_two_more_ways_to_say_empty(scene):
    write_json(scene, white_transparent=True)
    save(scene / "images/01.png", np.where(patch(1)[..., None], picture(1), 255))
    np.testing.assert_array_equal(load_capture(scene).train[0].read()[..., 3], 255 * patch(1))
    write_json(scene)
    write_masks(scene, "images/{}.png.alpha.png", lambda n: 255 * ~patch(n))
    np.testing.assert_array_equal(load_capture(scene).train[0].read()[..., 3], 255 * ~patch(1))


def test_a_missing_or_misshapen_mask_is_named(scene):
    write_nerfstudio(scene, lambda number: {"mask_path": f"masks/{NAMES[number]}"})
    with pytest.raises(NerfError, match="12 masks are missing.*--masks off"):
        load_capture(scene)
    assert_clean(load_capture(scene, masks="off"))
    write_masks(scene, "masks_2/{}.png", lambda number: np.ones((32, 32)))
    with pytest.raises(NerfError, match="00.png is 32x32, but its camera is 64x48"):
        load_capture(scene)
