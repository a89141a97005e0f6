"""Skipping, marching and tracing, against walks that visit every stratum."""

from dataclasses import replace

import numpy as np
import pytest
import reference
import taichi as ti
from reference import close, fill, unit
from small_scenes import ball

from taichi_nerf import api
from taichi_nerf.methods.model import FINE_STRIDE, Origin
from taichi_nerf.methods.pipelines import OccupancyPipeline
from taichi_nerf.rays.photos import Photos
from taichi_nerf.rays.space import Ray, SceneSpace
from taichi_nerf.rays.warp import Bounded
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Array, Static, Vec3Array
from taichi_nerf.sampling.hull import find_hull
from taichi_nerf.sampling.occupancy import CARVED, FULL_LIFE, Occupancy
from taichi_nerf.tracing.march import MAX_KEPT
from taichi_nerf.tracing.refresh import probe_cells, renew_cells

SETTINGS = api.FastSettings(
    bounds=(0, 0, 0, 1, 1, 1),
    batch=2**15,
    table_bits=10,
    coarsest=2,
    finest=12,
    strata=64,
    stop_transmittance=0.03,
    occupancy_resolution=16,
)
BACKGROUND = (0.2, 0.4, 0.6)


def rays_at_cube(count):
    rng = np.random.default_rng(0)
    origins = rng.uniform(-0.5, 1.5, (count, 3))
    return origins, unit(rng.uniform(-0.1, 1.1, (count, 3)) - origins)


def live_at(cells, points):
    return cells[tuple((points * len(cells)).astype(int).clip(0, len(cells) - 1).T)]


def life_of(occupancy):
    by_brick = occupancy.life.to_numpy().reshape((occupancy.side,) * 3 + (4,) * 3)
    return by_brick.transpose(0, 3, 1, 4, 2, 5).reshape((occupancy.resolution,) * 3)


@pytest.fixture(scope="module")
def parts():
    with api.Model(SETTINGS, Origin((), BACKGROUND, None, 1, (1, 1))) as model:
        storage = Storage()
        yield model, OccupancyPipeline(storage, model.scene)
        storage.close()


def randomise(model, log_density, spread=0.3):
    """Random parameters around a density, in cells of which some are carved."""
    rng, fields = np.random.default_rng(2), model.scene.field.parameters()
    parameters = {name: rng.normal(0, spread, field.shape) for name, field in fields.items()}
    parameters["density_1"][-1] = log_density
    for name, field in fields.items():
        fill(field, parameters[name])
    cells = rng.random((16,) * 3) < (0.6 if spread else 1)
    model.scene.occupancy.start_from(cells)
    return parameters, cells


def march(pipeline, origins, directions, step, stop, sure, transparency=0, void=0):
    """The t and the length of the samples of each ray that fits the batch."""
    rays, samples = pipeline.rays, pipeline.samples
    fill(rays.origin, origins)
    fill(rays.direction, directions)
    rays.transparency.fill(transparency)
    rays.count[None] = len(origins)
    pipeline.marcher.march(5, step, stop, sure, void)
    first, count = samples.first.to_numpy()[: rays.count[None] + 1], samples.count[None]
    owner = np.repeat(np.arange(len(first) - 1), np.diff(first))
    np.testing.assert_array_equal(samples.ray.to_numpy()[:count], owner)
    t = np.linalg.norm(samples.position.to_numpy()[:count] - origins[owner], axis=1)
    return [np.split(values, first[1:-1]) for values in (t, samples.length.to_numpy()[:count])]


@ti.kernel
def first_live(occupancy: Static, origins: Vec3Array, directions: Vec3Array, t: Array):
    for n in range(origins.shape[0]):
        t[n] = occupancy.skip(occupancy.warp.course(Ray(origins[n], directions[n])), 0.0, 0.003)


@pytest.mark.parametrize("share", [0, 2e-4, 0.01])
def test_skipping_stops_at_the_first_live_sample(storage, share):
    rng, occupancy = np.random.default_rng(0), Occupancy(storage, 64, Bounded())
    cells = rng.random((64,) * 3) < share
    occupancy.start_from(cells)
    origins = rng.random((1500, 3))
    targets = np.argwhere(cells) / 64 if share else rng.random((9, 3))
    directions = unit(rng.choice(targets, 1500) + 0.003 - origins)
    directions[:6] = np.vstack([np.eye(3), -np.eye(3)])
    far, found = reference.cube_span(origins, directions)[1], np.empty(1500, np.float32)
    first_live(occupancy, *(a.astype(np.float32) for a in (origins, directions)), found)

    expected = []
    for origin, direction, end in zip(origins, directions, far, strict=True):
        t = np.arange(0, end, 0.003)
        expected.append(min([end, *t[live_at(cells, origin + t[:, None] * direction)]]))
    # Rounding may put a sample that lies on a cell's wall on either side.
    assert np.mean(np.abs(np.minimum(found, far) - expected) < 1e-4) > 0.997


def test_marching_takes_one_sample_in_each_stratum_with_a_uniform_jitter(parts):
    model, pipeline = parts
    randomise(model, log_density=-3, spread=0)
    origins, directions = rays_at_cube(600)
    ts, lengths = march(pipeline, origins, directions, 1 / 32, stop=0, sure=0)
    jitters = []
    for t, length, near, far in zip(
        ts, lengths, *reference.cube_span(origins, directions), strict=True
    ):
        assert abs(len(t) - max(far - near, 0) * 32) < 1.001
        np.testing.assert_allclose(np.diff(t), 1 / 32, atol=1e-5)
        np.testing.assert_allclose(length, 1 / 32, rtol=1e-5)
        jitters += [(t[0] - near) * 32] if far - near > 0.1 else []
    assert np.abs(np.sort(jitters) - np.linspace(0, 1, len(jitters))).max() < 0.07


@pytest.mark.parametrize(("strata", "sure"), [(200, 0.05), (1000, 0)])
def test_roulette_keeps_a_fogs_optical_depth_with_few_samples(parts, strata, sure):
    model, pipeline = parts
    randomise(model, log_density=0, spread=0)
    origins, directions = np.tile([0.5, 0.5, -1], (200, 1)), np.tile([0.0, 0, 1], (200, 1))
    ts, lengths = march(pipeline, origins, directions, 1 / strata, stop=0.01, sure=sure)
    assert max(map(len, ts)) <= (20 if sure else MAX_KEPT)
    assert np.mean([length.sum() for length in lengths]) == pytest.approx(1, abs=0.02)


def test_marching_ends_with_an_opaque_sample_where_the_light_runs_out(parts):
    model, pipeline = parts
    randomise(model, log_density=np.log(20), spread=0)
    (t,), (length,) = march(pipeline, np.array([[0.5, 0.5, 0]]), np.eye(3)[2:], 0.01, 0.1, 0)
    assert len(t) == np.ceil(-np.log(0.1) / 0.2)
    assert 20 * length[-1] > 20


def test_a_ray_that_should_be_clear_leaves_light_for_a_gradient_in_any_fog(parts):
    model, pipeline = parts
    randomise(model, log_density=10, spread=0)
    _, (length,) = march(pipeline, np.array([[0.5, 0.5, 0]]), np.eye(3)[2:], 0.01, 0.03, 0, 1)
    assert 0.1 < np.exp(-np.exp(10) * length.sum()) < 0.5


def test_marching_leaves_out_every_other_stratum_of_a_void(parts):
    model, pipeline = parts
    randomise(model, log_density=-8, spread=0)
    (t,), _ = march(pipeline, np.array([[0.5, 0.5, 0]]), np.eye(3)[2:], 1 / 32, 0, 0, void=1e-4)
    np.testing.assert_allclose(np.diff(t), [2 / 32] * 15, atol=1e-5)


def test_marching_hands_on_the_encodings_that_it_kept_and_those_it_had_no_room_for(parts):
    model, pipeline = parts
    parameters, _ = randomise(model, log_density=-1)
    ts, _ = march(pipeline, *rays_at_cube(9000), 1 / 32, stop=0, sure=0)
    assert min(map(len, ts)) < 2 * pipeline.samples.capacity // 9000 < max(map(len, ts))
    points = pipeline.samples.position.to_numpy()[: pipeline.samples.count[None]]
    expected = reference.hash_encoding(parameters["grid"], points, 8, 2, 12)
    close(pipeline.passes._first.input.to_numpy()[: len(points)], expected)


def test_a_full_batch_drops_whole_rays(parts):
    model, pipeline = parts
    randomise(model, log_density=-3, spread=0)
    origins, directions = np.tile([0.5, 0.5, -1], (2000, 1)), np.tile([0.0, 0, 1], (2000, 1))
    ts, _ = march(pipeline, origins, directions, 1 / 32, stop=0, sure=0)
    assert {len(t) for t in ts} == {32}
    assert 0.9 < 32 * len(ts) / pipeline.samples.capacity <= 1


def test_tracing_matches_a_plain_walk(parts):
    model, _ = parts
    parameters, cells = randomise(model, log_density=2)
    origins, directions = rays_at_cube(60)
    traced, step = model.render_rays(origins, directions, samples=True), FINE_STRIDE / 64
    for n, (near, far) in enumerate(zip(*reference.cube_span(origins, directions), strict=True)):
        t = np.arange(near + step / 2, far, step)
        t = t[live_at(cells, origins[n] + t[:, None] * directions[n])]
        points, towards = (
            origins[n] + t[:, None] * directions[n],
            np.tile(directions[n], (len(t), 1)),
        )
        density, colour = reference.radiance_field(parameters, SETTINGS, points, towards)
        alpha = 1 - np.exp(-density * step)
        count = min(len(t), np.sum(np.cumprod(1 - alpha) > SETTINGS.stop_transmittance) + 1)
        alpha[np.cumprod(1 - alpha) <= SETTINGS.stop_transmittance] = 1
        through = np.cumprod([1, *(1 - alpha)])
        weight = -np.diff(through)

        assert traced.sample_count[n] == count
        for actual, expected in zip(traced.samples, (t, alpha, through, weight), strict=True):
            np.testing.assert_allclose(actual[n, :count], expected[:count], atol=2e-4)
            assert not actual[n, count:].any()
        assert traced.opacity[n] == pytest.approx(weight.sum(), abs=2e-4)
        distance = weight @ t / weight.sum() if weight.sum() >= 0.5 else 0
        assert traced.distance[n] == pytest.approx(distance, abs=1e-3)
        exact = weight @ colour + through[-1] * np.array(BACKGROUND)
        np.testing.assert_allclose(
            traced.colour[n], exact, atol=0.02
        )  # faint samples share colours


def test_a_very_faint_volume_keeps_its_colour(parts):
    model, _ = parts
    parameters, _ = randomise(model, log_density=np.log(0.03), spread=0)
    parameters["colour_2"][-1] = (9, -9, -9, 0)
    fill(model.scene.field.parameters()["colour_2"], parameters["colour_2"])
    ray = model.render_rays((0.5, 0.5, -1), (0, 0, 1))
    tint = (ray.colour - (1 - ray.opacity) * np.array(BACKGROUND)) / ray.opacity
    np.testing.assert_allclose(tint, (1, 0, 0), atol=0.01)


def test_queries_match_numpy_and_density_ignores_the_direction(parts):
    model, _ = parts
    parameters, cells = randomise(model, log_density=2)
    points, directions = rays_at_cube(500)
    inside = ((points > 0) & (points < 1)).all(axis=1)
    density, colour = model.query(points, 3 * directions)
    expected = reference.radiance_field(parameters, SETTINGS, points, directions)
    close(density, expected[0] * (inside & live_at(cells, points)))
    close(colour[inside], expected[1][inside])
    other_density, other_colour = model.query(points, -directions)
    np.testing.assert_array_equal(other_density, density)
    assert np.abs(other_colour - colour).max() > 0.05


def test_probes_take_turns_and_samples_renew_their_cells(parts):
    model, pipeline = parts
    scene, samples = model.scene, pipeline.samples
    _, cells = randomise(model, log_density=0)
    for turn in range(4):
        probe_cells(scene.occupancy, scene.field, 1, turn, 4, 1e3, 1)
    np.testing.assert_array_equal(life_of(scene.occupancy), np.where(cells, FULL_LIFE - 1, CARVED))

    expected = life_of(scene.occupancy)
    dense, faint = np.argwhere(cells)[[5, 900]]
    fill(samples.position, (np.array([dense, faint, np.argwhere(~cells)[0]]) + 0.5) / 16)
    fill(samples.density, [9, 0.1, 9])
    samples.count[None], expected[tuple(dense)] = 3, FULL_LIFE
    renew_cells(scene.occupancy, samples, 1)
    np.testing.assert_array_equal(life_of(scene.occupancy), expected)

    probe_cells(scene.occupancy, scene.field, 1, 0, 1, 1e-3, 1)
    np.testing.assert_array_equal(life_of(scene.occupancy), np.where(cells, FULL_LIFE, CARVED))


def test_dead_cells_near_live_ones_are_always_probed_and_others_by_chance(parts):
    model, _ = parts
    randomise(model, log_density=0)
    occupancy, life = model.scene.occupancy, np.zeros((64, 64))
    life[0, 0] = 1
    occupancy.restore(life)
    probe_cells(occupancy, model.scene.field, 1, 0, 1, 1e-3, 0.25)
    revived = life_of(occupancy) == FULL_LIFE
    assert revived[:8, :8, :8].all()
    assert revived[8:].mean() == pytest.approx(0.25, abs=0.03)


def test_the_hull_counts_the_frames_that_hold_a_cell_and_carves_what_is_clear():
    views, space = ball().train, SceneSpace((0.0, 0.0, 0.0), 3.0)
    centres = space.to_input((np.indices((24,) * 3).reshape(3, -1).T + 0.5) / 24)
    pixels = np.array([reference.project(view.camera, centres) for view in views])
    in_frame = ((pixels > 0) & (pixels < 48)).all(axis=2).sum(axis=0)

    noise = np.random.default_rng(0).random((48, 48, 3))
    opaque = [replace(view, source=noise) for view in views]
    assert np.mean(find_hull(Photos(opaque), space, 24).seen.ravel() == in_frame) > 0.999
    seen, radius = find_hull(Photos(views), space, 24).seen.ravel(), np.linalg.norm(centres, axis=1)
    assert (seen[radius < 1.1] > 0).all()
    assert np.mean(seen[(radius > 1.5) & (radius < 1.7)] == 0) > 0.5
