"""Hierarchical sampling and the classic method, against NumPy that evaluates every sample."""

from dataclasses import replace

import numpy as np
import pytest
import reference
import taichi as ti
from reference import close, fill, slope, unit

from taichi_nerf import api
from taichi_nerf.methods.model import Origin
from taichi_nerf.methods.pipelines import pipeline_for
from taichi_nerf.runtime.random import derive
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import clear
from taichi_nerf.runtime.types import Static, Vec2
from taichi_nerf.sampling.hierarchical import LEAST_WEIGHT, Candidates

RAYS, BACKGROUND = 21, (0.2, 0.4, 0.6)
SETTINGS = api.PaperSettings(
    kind="object",
    bounds=(0, 0, 0, 1, 1, 1),
    strata=64,
    occupancy_resolution=16,
    octaves=3,
    trunk_layers=4,
    trunk_width=16,
    colour_width=8,
    rays=32,
    coarse_samples=24,
    fine_samples=30,
    reach=0.4,
)
HASHED = replace(SETTINGS, encoding="hash", levels=2, table_bits=8, coarsest=3, finest=9)


@ti.kernel
def draw(coarse: Static, fine: Static, randomness: ti.f32):
    for r in range(coarse.s.shape[0]):
        coarse.stratify(r, Vec2(2, 6), derive(1, r), randomness)
        fine.refine(r, coarse, Vec2(2, 6), derive(2, r), randomness)


def test_fine_samples_are_the_sorted_union_and_follow_the_coarse_weights(storage):
    coarse, fine = Candidates(storage, 2000, 8), Candidates(storage, 2000, 8 + 16)
    weights = np.tile([0, 0.05, 0, 0.6, 0.2, 0, 0.1, 0.01], (2000, 1))
    weights[0] = 0
    fill(coarse.weight, weights)
    cdf = np.cumsum(np.pad(weights + LEAST_WEIGHT, [(0, 0), (1, 0)]), axis=1)
    for randomness in (0, 1):
        draw(coarse, fine, randomness)
        own, union = coarse.s.to_numpy(), fine.s.to_numpy()
        assert (np.diff(union) >= 0).all()
        edges = np.column_stack(
            [np.full(2000, 2), (own[:, 1:] + own[:, :-1]) / 2, np.full(2000, 6)]
        )
        new = np.array(
            [np.delete(u, np.searchsorted(u, o)) for u, o in zip(union, own, strict=True)]
        )
        levels = np.array(
            [np.interp(*row) for row in zip(new, edges, cdf / cdf[:, -1:], strict=True)]
        )
        # Through the CDF, each new sample is uniform in its own stratum. So is each coarse one.
        for jitters in (levels * 16 - np.arange(16), (own - 2) * 2 - np.arange(8)):
            expected = 0.5 + randomness * np.linspace(-0.5, 0.5, jitters.size)
            np.testing.assert_allclose(np.sort(jitters, axis=None), expected, atol=0.015)


def build(settings):
    with api.Model(settings, Origin((), BACKGROUND, None, 1, (1, 1))) as model:
        storage = Storage()
        model.scene.occupancy.start_from(np.ones((16,) * 3, bool))
        yield model, pipeline_for(storage, model.scene)
        storage.close()


@pytest.fixture(scope="module")
def classic():
    yield from build(SETTINGS)


@pytest.fixture
def hashed():
    yield from build(HASHED)


def some_rays():
    rng = np.random.default_rng(0)
    origins = 0.5 + 0.8 * unit(rng.normal(size=(RAYS, 3)))
    return origins, unit(rng.uniform(0.45, 0.55, (RAYS, 3)) - origins)


def randomise(model, spread=0.4):
    """Random parameters, with which about half of space has no density."""
    rng, fields = np.random.default_rng(1), model.scene.parameters()
    parameters = {name: rng.normal(0, spread, field.shape) for name, field in fields.items()}
    points = rng.uniform(0.2, 0.8, (500, 3))
    for prefix in ("", "coarse_"):
        parameters[prefix + "density_0"][-1] = 100
        lifted, _ = reference.classic_field(parameters, model.settings, points, points, prefix)
        parameters[prefix + "density_0"][-1] -= (
            np.quantile(lifted, 0.35) / model.settings.density_scale
        )
    for name, field in fields.items():
        fill(field, parameters[name])
        clear(field.grad)
    return parameters


def take_step(pipeline, truth):
    """Returns the coarse and the fine render, and how many samples each took."""
    (origins, directions), renders, counts = some_rays(), [], []
    pipeline.rays.count[None] = RAYS
    fill(pipeline.rays.origin, origins)
    fill(pipeline.rays.direction, directions)
    fill(pipeline.compositor.background, np.tile(BACKGROUND, (RAYS, 1)))

    def squared_error(final):
        renders.append(pipeline.compositor.pixel.to_numpy()[:RAYS])
        counts.append(np.diff(pipeline.samples.first.to_numpy()[: RAYS + 1]))
        fill(pipeline.compositor.pixel.grad, 2 * (renders[-1] - truth))

    pipeline.learn(7, 0, squared_error)
    return renders, counts


def dense_render(model, parameters, prefix):
    """Every candidate of the latest step goes through the network, with or without density."""
    hierarchy, (origins, directions) = model.scene.tracer.hierarchy, some_rays()
    enters, leaves = reference.cube_span(origins, directions)
    t = (hierarchy._coarse if prefix else hierarchy._fine).s.to_numpy()[:RAYS] + enters[:, None]
    far = np.minimum(leaves, 0.8 + 0.4)
    assert t.min() >= 0.8 - 0.4 - 1e-6 and (t.max(axis=1) <= far).all()
    points = (origins[:, None] + t[..., None] * directions[:, None]).reshape(-1, 3)
    towards = directions.repeat(t.shape[1], axis=0)
    density, colour = reference.classic_field(parameters, model.settings, points, towards, prefix)
    lengths, first = np.diff(t, append=far[:, None]).ravel(), np.arange(RAYS + 1) * t.shape[1]
    return reference.composite(first, density, colour, lengths, [np.array(BACKGROUND)] * RAYS)


@pytest.mark.parametrize("parts", ["classic", pytest.param("hashed", marks=pytest.mark.once)])
def test_a_coarse_and_fine_step_matches_numpy_and_finite_differences(parts, request):
    model, pipeline = request.getfixturevalue(parts)
    rng, parameters = np.random.default_rng(2), randomise(model)
    truth = rng.random((RAYS, 3))
    renders, counts = take_step(pipeline, truth)
    assert counts[0].mean() < 0.9 * 24 and counts[1].mean() < 0.9 * 54  # zeros were skipped
    for render, prefix in zip(renders, ("coarse_", ""), strict=True):
        close(render, dense_render(model, parameters, prefix))

    for name, field in model.scene.parameters().items():

        def loss(value, name=name):
            prefix = "coarse_" if name.startswith("coarse_") else ""
            return np.sum((dense_render(model, parameters | {name: value}, prefix) - truth) ** 2)

        probes = rng.normal(size=(3, *field.shape))
        expected = [slope(loss, parameters[name], probe, 1e-7) for probe in probes]
        close([np.sum(field.grad.to_numpy() * probe) for probe in probes], expected, 3e-3)


def test_rendering_and_queries_match_numpy(classic):
    model, _ = classic
    parameters, rays = randomise(model), some_rays()
    close(model.render_rays(*rays).colour, dense_render(model, parameters, ""))
    points = np.random.default_rng(0).random((100, 3))  # more than one batch holds
    expected = reference.classic_field(parameters, SETTINGS, points, unit(points))
    for actual, wanted in zip(model.query(points, points), expected, strict=True):
        close(actual, wanted)


def test_a_uniform_slab_has_its_exact_transmittance(classic):
    model, _ = classic
    for name, field in model.scene.parameters().items():
        field.fill(0)
        if name.endswith("density_0"):
            field[field.shape[0] - 1, 0] = 2 / SETTINGS.density_scale
    ray = model.render_rays((0.5, 0.5, -1), (0, 0, 1), samples=True)
    t = ray.samples.t
    np.testing.assert_allclose(ray.samples.transmittance, np.exp(-2 * (t - t[0])), atol=1e-5)
    assert 1.1 < t[0] < 1.1 + 0.8 / 24
    assert 1 - ray.opacity == pytest.approx(np.exp(-2 * (1.9 - t[0])), abs=1e-5)


def test_an_empty_scene_is_pushed_to_fill_again_only_where_the_photos_ask(classic):
    model, pipeline = classic
    for truth, pushed in ((np.full(3, 0.5), True), (np.array(BACKGROUND) * 2 - 0.5, False)):
        for name, field in model.scene.parameters().items():
            field.fill(-1 if name.endswith("density_0") else 0)
            clear(field.grad)
        take_step(pipeline, truth)  # the samples are grey
        for prefix in ("", "coarse_"):
            bias = model.scene.parameters()[prefix + "density_0"].grad.to_numpy()[-1, 0]
            assert bias < 0 if pushed else bias == 0
