"""Camera paths need only a model's cameras and bounds."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import unit
from scipy.spatial.distance import cdist

from taichi_nerf import api
from taichi_nerf.methods.model import Origin
from taichi_nerf.outputs.tours import suitable_path

pytestmark = pytest.mark.once

CENTRE, UP = np.array([50.0, -20.0, 7.0]), np.array([0, 0.6, 0.8])
EAST = np.array([1.0, 0, 0])
NORTH = np.cross(UP, EAST)


def camera_at(offset, target=CENTRE):
    return api.Camera.pinhole(api.look_at(CENTRE + offset, target, UP), 40, 30, 50)


def ring(degrees):
    turns = np.radians(degrees)
    return [camera_at(8 * np.cos(a) * EAST + 8 * np.sin(a) * NORTH + 6 * UP) for a in turns]


def model_of(cameras, kind="unbounded", axes="opengl"):
    origin = Origin(tuple(cameras), (1, 1, 1), None, 1, (40, 30), axes=axes)
    settings = api.FastSettings(kind=kind, bounds=(*(CENTRE - 3), *(CENTRE + 3)))
    return SimpleNamespace(origin=origin, settings=settings, crop=None)


def offsets(cameras):
    return np.array([camera.position for camera in cameras]) - CENTRE


def steps(cameras):
    return np.linalg.norm(np.diff(offsets(cameras), axis=0), axis=1)


def test_an_orbit_is_level_faces_the_subject_and_loops():
    path = api.camera_path(model_of(ring(range(0, 360, 20))), frames=36)
    assert_allclose(offsets(path) @ UP, 6, atol=1e-6)
    assert_allclose([c.forward for c in path], -offsets(path) / 10, atol=1e-6)
    assert_allclose([c.pose[:3, 0] @ UP for c in path], 0, atol=1e-6)
    assert_allclose(steps([*path, path[0]]), 16 * np.sin(np.radians(5)), atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "low", "high", "height"),
    [
        ("object", 0, 100, 1.5),
        ("unbounded", 0, 100, 1.5),
        ("unbounded", 0, 8, 4),
        ("unbounded", 4, 100, 52),
    ],
)
def test_an_orbit_faces_what_a_wide_crop_leaves_of_the_subject(kind, low, high, height):
    model = model_of(ring(range(0, 360, 20)), kind)
    model.crop = (*(CENTRE + (-50, -100, low)), *(CENTRE + (100, 100, high)))
    path = api.camera_path(model, "orbit", frames=6)
    assert_allclose([c.forward for c in path], unit((0, 0, height) - offsets(path)), atol=1e-6)


def test_an_orbit_stays_within_the_arc_that_was_photographed():
    places = offsets(api.camera_path(model_of(ring(range(120, 241, 10))), "orbit"))
    degrees = np.degrees(np.arctan2(places @ NORTH, places @ EAST)) % 360
    assert 120 < degrees.min() < 135 and 225 < degrees.max() < 240


@pytest.mark.parametrize("kind", ["orbit", "spiral", "input"])
def test_photos_stored_on_their_side_give_the_same_upright_path(kind):
    level = ring(range(0, 360, 20))
    rolled = model_of([replace(c, pose=c.pose[:, [1, 0, 2, 3]] * (-1, 1, 1, 1)) for c in level])
    rolled.origin = replace(rolled.origin, orientations=(6,) * len(level))
    paths = (api.camera_path(model, kind, 9) for model in (rolled, model_of(level)))
    assert_allclose(*([camera.pose for camera in path] for path in paths), atol=1e-6)


def test_forward_facing_cameras_get_a_spiral_among_them():
    places = [10 * NORTH + x * EAST + y * UP for x in (-2, 0, 2) for y in (-1, 0, 1)]
    model = model_of([camera_at(p, CENTRE + p - NORTH) for p in places], "forward")
    reach = np.abs(offsets(api.camera_path(model)) @ np.transpose([EAST, UP, NORTH])).max(axis=0)
    assert_allclose(reach, (1.6, 0.8, 10), atol=0.01)


def test_a_walk_gets_a_path_along_it_even_if_its_photos_are_shuffled():
    places = np.outer(np.arange(-20, 21), EAST) + NORTH
    cameras = [camera_at(place, CENTRE + place + EAST) for place in places]
    model = model_of([cameras[0], *np.random.default_rng(0).permutation(cameras[1:])])
    assert suitable_path(model) == "input"
    assert_allclose(steps(api.camera_path(model, frames=81)), 0.5, atol=1e-6)


def test_a_short_input_path_still_goes_round_the_subject():
    path = api.camera_path(model_of(ring(range(0, 360, 10))), "input", 24)
    assert_allclose(np.linalg.norm(offsets(path), axis=1), 10, atol=0.5)
    assert steps(path).sum() > 0.9 * 2 * np.pi * 8


@pytest.mark.parametrize("handed", [1, -1])
def test_a_smooth_path_passes_its_keyframes_without_corners(handed):
    keys = [replace(c, pose=c.pose * (handed, 1, 1, 1)) for c in ring([0, 40, 40, 130, 170])]
    keys[-1] = replace(keys[-1], focal=(80, 80))
    path = api.smooth_path(keys, 400)
    assert path[0].is_close_to(keys[0]) and path[-1].is_close_to(keys[-1])
    nearest = cdist(offsets(keys), offsets(path)).argmin(axis=1)
    assert_allclose([path[n].pose for n in nearest], [key.pose for key in keys], atol=0.05)
    headings = unit(np.diff(offsets(path), axis=0))
    assert np.sum(headings[1:] * headings[:-1], axis=1).min() > np.cos(np.radians(2))
    assert all(camera.is_close_to(keys[0]) for camera in api.smooth_path(keys[:1] * 2, 3))


def test_written_cameras_are_read_back_whatever_axes_the_scene_had(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    plain, other = ring([0, 90])
    cameras = [plain, replace(other, centre=(3, 4), radial=(0.1, 0, 0, 0.01), fisheye=True)]
    api.write_cameras("~/path.json", cameras)
    again = api.load_cameras("~/path.json", model_of(cameras, axes="opencv"))
    assert len(again) == 2 and all(map(api.Camera.is_close_to, cameras, again))
