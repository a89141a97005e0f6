"""The three warps, against their formulas and against walks that visit every stratum."""

import numpy as np
import pytest
import taichi as ti
from reference import close, unit
from small_scenes import in_a_room, orbit, side_by_side

from taichi_nerf.capture.framing import frustum
from taichi_nerf.rays.photos import Photos
from taichi_nerf.rays.space import Ray, SceneSpace
from taichi_nerf.rays.warp import Bounded, Contracted, Projected
from taichi_nerf.runtime.types import Array, Static, Vec3, Vec3Array
from taichi_nerf.sampling.occupancy import Occupancy
from taichi_nerf.sampling.visibility import visible_cells

SPACE = SceneSpace((0.0, 0.0, 0.0), 8.0)
MATRIX = frustum(side_by_side(), 2.0) @ SPACE.to_input_matrix
RAYS, STEPS, CROP = 200, 400, np.array([(0.45, 0.3, 0.4), (0.9, 0.6, 0.7)])


def contract(points):
    far = np.maximum(np.abs(points - 0.5).max(axis=-1, keepdims=True) * 4, 1)
    return 0.5 + (2 - 1 / far) * (points - 0.5) / far, np.ones(points.shape[:-1])


def project(points):
    moved = points @ MATRIX[:, :3].T + MATRIX[:, 3]
    return moved[..., :3] / moved[..., 3:], np.linalg.norm(MATRIX[2, :3]) / moved[..., 3] ** 2


WARPS = {
    "bounded": (lambda _: Bounded(), lambda points: (points, np.ones(points.shape[:-1]))),
    "contracted": (lambda _: Contracted(), contract),
    "projected": (lambda storage: Projected(storage, MATRIX), project),
}


@ti.kernel
def follow(
    occupancy: Static,
    origins: Vec3Array,
    directions: Vec3Array,
    low: Vec3,
    high: Vec3,
    walk: Array,
    ends: Array,
):
    for r in range(origins.shape[0]):
        course = occupancy.warp.course(Ray(origins[r], directions[r]))
        step = course.far / STEPS
        for n in range(STEPS):
            s = (n + 0.5) * step
            position = occupancy.warp.position(course, s)
            for axis in ti.static(range(3)):
                walk[r, n, axis] = position[axis]
            walk[r, n, 3] = course.offset + course.distance(s)
            walk[r, n, 4] = step * occupancy.warp.stretch(course, s)
        ends[r, 0] = occupancy.skip(course, 0.5 * step, step) / step - 0.5
        course.crop(low, high)
        ends[r, 1], ends[r, 2] = course.near / step, course.far / step


@pytest.mark.parametrize(("make", "formula"), WARPS.values(), ids=WARPS)
def test_courses_follow_their_rays_evenly_and_skip_and_crop_rightly(storage, make, formula):
    rng, occupancy = np.random.default_rng(0), Occupancy(storage, 64, make(storage))
    cells = np.kron(rng.random((16,) * 3) < 0.06, np.ones((4,) * 3, bool))
    occupancy.start_from(cells)
    origins = 0.5 + unit(rng.normal(size=(RAYS, 3))) * rng.uniform(0.1, 0.7, (RAYS, 1))
    directions = unit(rng.uniform(0.45, 0.55, (RAYS, 3)) - origins)
    walk, ends = np.empty((RAYS, STEPS, 5), np.float32), np.empty((RAYS, 3), np.float32)
    follow(occupancy, origins.astype("f"), directions.astype("f"), *CROP, walk, ends)
    positions, t, lengths = walk[..., :3], walk[..., 3].astype(float), walk[..., 4]

    points = origins[:, None] + t[..., None] * directions[:, None]
    expected, squeeze = formula(points)
    close(positions, expected, 2e-4)
    assert positions.min() > -1e-4 and positions.max() < 1 + 1e-4 and (np.diff(t) > 0).all()
    strides = np.linalg.norm(np.diff(positions, axis=1), axis=2)
    assert (strides.max(axis=1) < 2.5 * strides.mean(axis=1)).all()
    # Away from the ends, where a difference of t is a poor measure of its derivative.
    np.testing.assert_allclose(
        lengths[:, 20:-20], (np.gradient(t, axis=1) * squeeze)[:, 20:-20], rtol=0.02
    )

    live = cells[tuple(np.moveaxis((positions * 64).astype(int).clip(0, 63), -1, 0))]
    first = np.where(live.any(axis=1), live.argmax(axis=1), STEPS)
    assert np.mean(np.abs(np.minimum(ends[:, 0], STEPS) - first) < 1.5) > 0.97

    inside = ((points > CROP[0]) & (points < CROP[1])).all(axis=2)
    middles = np.arange(STEPS) + 0.5
    assert np.mean(inside != ((middles > ends[:, 1:2]) & (middles < ends[:, 2:]))) < 1e-4
    assert inside.any(axis=1).mean() > 0.5


def test_cells_that_no_camera_sees_or_that_touch_one_are_ruled_out():
    cameras = [camera for camera in orbit(60, 64) if abs(camera.position[2]) < 0.7]
    capture = in_a_room(cameras, [(0, 0, 0, 1)])
    photos = Photos(capture.train)
    cells = visible_cells(photos, SPACE, Contracted(), np.full(len(capture.train), 1.5), 128)

    def at(points):
        return cells[tuple((contract(SPACE.from_input(points))[0] * 128).astype(int).T)]

    positions = np.array([view.camera.position for view in capture.train])
    assert at(0.5 * positions).all() and at(-9 * positions).all()
    assert not at(0.95 * positions).any() and not at(1.05 * positions).any()
    assert not at([(0, 0, 9), (0, 0, -9)]).any()
