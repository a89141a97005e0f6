"""The kind of scene, its up direction and its subject come from the data, in any frame."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from scipy.spatial.transform import Rotation
from small_scenes import (
    SMALL,
    ball,
    hit_balls,
    in_a_room,
    looking_at,
    orbit,
    side_by_side,
    with_points,
)

from taichi_nerf import api
from taichi_nerf.capture.framing import frame, frustum
from taichi_nerf.capture.images import on_white

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("recycled_fields")]
BALL = [(0, 0, 0, 1)]
DISTORTED = [replace(c, centre=(20, 27), radial=(0.4, 0, 0, 0)) for c in orbit(80, 48, zoom=0.7)]
MOTION = np.eye(4)
MOTION[:3] = np.column_stack([Rotation.random(random_state=3).as_matrix(), (700, -20, 3e4)])


def changed(capture, pose=lambda pose: pose, image=lambda rgba: rgba):
    views = [
        replace(v, camera=replace(v.camera, pose=pose(v.camera.pose)), source=image(v.read()))
        for v in capture.train
    ]
    return replace(capture, train=tuple(views))


def walk():
    places = np.linspace(-8, 8, 30)[:, None] * (1, 0, 0) + (0, 0.1, 0)
    poses = [looking_at(p + (1, 0.2 * np.sin(p[0]), 0), p) for p in places]
    return in_a_room([api.Camera.pinhole(pose, 32, 32, 32) for pose in poses], [])


def loop():
    ring = [8 * np.array([np.cos(a), np.sin(a), 0]) for a in np.linspace(0, 6, 30)]
    poses = [looking_at(1.05 * p + np.cross((0, 0, 1), p), p) for p in ring]
    return in_a_room([api.Camera.pinhole(pose, 32, 32, 32) for pose in poses], [])


def bordered(alpha):
    def paint_border(rgba):
        framed = np.full_like(rgba, (0, 0, 0, alpha))
        framed[1:-1, 1:-1] = rgba[1:-1, 1:-1]
        return framed

    return changed(in_a_room(orbit(32, 64), BALL), image=paint_border)


SCENES = {
    "alpha": (ball, "object"),
    "white backdrop": (lambda: changed(ball(), image=on_white), "object"),
    "room": (lambda: in_a_room(orbit(32, 32), BALL), "unbounded"),
    "parallel axes, no depths": (lambda: in_a_room(side_by_side(), BALL), "unbounded"),
    "black border": (lambda: bordered(255), "unbounded"),
    "clear border": (lambda: bordered(0), "unbounded"),
    "a loop, looking ahead": (loop, "unbounded"),
    "walk": (walk, "unbounded"),
}


@pytest.mark.parametrize(("scene", "kind"), SCENES.values(), ids=SCENES)
def test_the_kind_up_and_centre_move_with_the_cameras(scene, kind):
    capture = scene()
    plain = frame(capture)
    moved = frame(
        changed(capture, lambda pose: MOTION @ (pose * (1, 1, 1, 100) / [[1], [1], [1], [100]]))
    )
    assert plain.kind == moved.kind == kind
    np.testing.assert_allclose(plain.up, (0, 0, 1), atol=0.02)
    np.testing.assert_allclose(moved.up, MOTION[:3, :3] @ plain.up, atol=1e-6)
    np.testing.assert_allclose(
        moved.centre, MOTION[:3] @ (*np.multiply(plain.centre, 100), 1), atol=1e-3
    )
    assert moved.radius == pytest.approx(100 * plain.radius)


def test_a_walks_subject_holds_most_of_its_cameras():
    capture = walk()
    low, high = frame(capture).box
    assert (
        np.mean(
            [((low < v.camera.position) & (v.camera.position < high)).all() for v in capture.train]
        )
        > 0.8
    )


def test_the_frustum_holds_all_that_the_cameras_see_and_little_else():
    cameras = side_by_side()
    matrix = frustum(cameras, 2.0)
    rays = [(camera.position, reference.pixel_rays(camera).reshape(-1, 3)) for camera in cameras]
    points = np.vstack([o + depth * d / d[:, :1] for o, d in rays for depth in (2.001, 5, 1e6)])
    moved = points @ matrix[:, :3].T + matrix[:, 3]
    cube = moved[:, :3] / moved[:, 3:]
    assert cube.min() > 0 and cube.max() < 1
    assert np.ptp(cube[:, :2], axis=0).max() > 0.9
    with pytest.raises(api.NerfError, match="do not all face one way"):
        frustum(orbit(9, 8), 2.0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda pose: pose * (1, -1, -1, 1), "face away.*--axes opencv"),
        (np.linalg.inv, "one place"),
    ],
    ids=["OpenCV axes", "world to camera"],
)
def test_poses_in_another_convention_are_noticed(mistake, message):
    with pytest.raises(api.NerfError, match=message):
        frame(changed(ball(), mistake))


def test_sparse_points_tell_cameras_that_look_outwards_from_wrong_axes():
    outwards = changed(in_a_room(orbit(32, 32), []), lambda pose: pose * (1, -1, -1, 1))
    directions = reference.unit(np.random.default_rng(0).normal(size=(999, 3)))
    assert frame(replace(outwards, points=20 * directions)).kind == "unbounded"
    with pytest.raises(api.NerfError, match="face away"):
        frame(replace(outwards, points=directions))


@pytest.mark.parametrize(
    ("cameras", "sampler", "kind"),
    [
        (DISTORTED, "occupancy", "unbounded"),
        (side_by_side(), "occupancy", "forward"),
        (side_by_side(), "hierarchical", "forward"),
    ],
    ids=["unbounded, distorted", "forward", "forward, hierarchical"],
)
def test_a_subject_and_its_far_background_are_learned_and_saved(cameras, sampler, kind, tmp_path):
    capture = with_points(in_a_room(cameras, BALL))
    settings = replace(SMALL, sampler=sampler, rays=256)
    with api.train(capture, settings, steps=500, out=tmp_path) as model:
        assert model.settings.kind == kind
        score = api.evaluate(model, capture.held_out).psnr
        assert score > 26
        camera = capture.held_out[1].camera
        rays = reference.pixel_rays(camera)
        exact = hit_balls(camera.position, rays, BALL) * (rays @ camera.forward)
        depth, hit = model.render(camera).depth, np.isfinite(exact)
        assert np.median(np.abs(depth - exact)[hit]) < 0.3
        assert np.median(depth[~hit]) > 6
    with api.open_run(tmp_path) as reopened:
        assert api.evaluate(reopened, capture.held_out).psnr == score


def test_a_forward_scenes_fine_levels_decay():
    capture, sizes = with_points(in_a_room(side_by_side(), BALL)), []
    for decay in (None, 0):
        with api.train(capture, replace(SMALL, grid_decay=decay), steps=100) as model:
            sizes.append(np.abs(model.scene.state()["grid"]).reshape(2, -1).mean(axis=1)[1])
    assert sizes[0] < 0.9 * sizes[1]
