"""The encodings, and a whole step from samples to pixels and back to every parameter."""

from dataclasses import replace

import numpy as np
import pytest
import reference
import taichi as ti
from reference import close, fill, slope, unit

from taichi_nerf.field.frequency import sinusoids
from taichi_nerf.field.harmonics import spherical_harmonics
from taichi_nerf.field.hash_grid import HashGrid
from taichi_nerf.methods.fast import FastSettings
from taichi_nerf.methods.pipelines import SATURATED_DEPTH, OccupancyPipeline
from taichi_nerf.methods.scene import Scene
from taichi_nerf.rays.space import Rays
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.types import Array, Vec3Array
from taichi_nerf.sampling.samples import Samples

SETTINGS = FastSettings(
    bounds=(0, 0, 0, 1, 1, 1),
    batch=1024,
    table_bits=10,
    coarsest=3,
    finest=40,
    strata=8,
    stop_transmittance=0.03,
    distortion=0.7,
    saturation_penalty=0.05,
)


@ti.kernel
def encode_directions(directions: Vec3Array, out: Array):
    for n in range(directions.shape[0]):
        values = spherical_harmonics(directions[n])
        for column in ti.static(range(16)):
            out[n, column] = values[column]


@ti.kernel
def encode_points(points: Vec3Array, out: Array):
    for n in range(points.shape[0]):
        values = sinusoids(points[n], 10)
        for column in ti.static(range(63)):
            out[n, column] = values[column]


def test_ten_doubled_angles_stay_close_to_their_sines_and_cosines():
    points = np.random.default_rng(0).uniform(-4, 4, (500, 3)).astype(np.float32)
    values = np.empty((500, 63), np.float32)
    encode_points(points, values)
    np.testing.assert_allclose(values, reference.frequencies(points.astype(float), 10), atol=1e-3)


def test_harmonics_match_the_legendre_functions():
    directions = unit(np.random.default_rng(0).normal(size=(100, 3)))
    values = np.empty((100, 16), np.float32)
    encode_directions(directions.astype(np.float32), values)
    close(values, reference.harmonics(directions))


@pytest.mark.parametrize("threads", [1, 12])
def test_the_grids_gradient_is_the_transpose_of_its_lookup(storage, monkeypatch, threads):
    monkeypatch.setattr(backend, "_running", replace(backend.current(), threads=threads))
    rng, grid = np.random.default_rng(0), HashGrid(storage, 3, 4, 256)
    grid.set_resolutions(4, 50)
    samples = Samples(storage, Rays(storage, 4), 128)
    with storage.tree() as tree:
        upstream = tree.field(ti.f32, 128, 12)
    points = np.vstack([rng.random((99, 3)), [(0, 0, 0), (1, 1, 1)]])
    gradient = rng.normal(size=(101, 12))
    fill(samples.position, points)
    fill(upstream, gradient)
    samples.count[None] = 101
    grid.backward(samples, upstream)

    # Looking up in identity tables gives each entry's weight in each sample.
    weights = reference.hash_encoding(np.tile(np.eye(256), (3, 1)), points, 3, 4, 50)
    pairs = zip(np.hsplit(weights, 3), np.hsplit(gradient, 3), strict=True)
    close(grid.table.grad.to_numpy(), np.vstack([w.T @ g for w, g in pairs]))


@pytest.mark.parametrize(
    "settings",
    [SETTINGS, replace(SETTINGS, levels=3, features=8, density_width=20, colour_layers=1)],
    ids=["default", "odd"],
)
def test_a_whole_step_matches_numpy_and_finite_differences(storage, settings):
    rng, scene = np.random.default_rng(1), Scene(storage, settings)
    pipeline = OccupancyPipeline(storage, scene)
    rays, samples, compositor = pipeline.rays, pipeline.samples, pipeline.compositor
    fields = scene.field.parameters()
    parameters = {name: rng.normal(0, 0.3, field.shape) for name, field in fields.items()}
    for name, field in fields.items():
        fill(field, parameters[name])

    counts = rng.integers(0, 9, 37)
    first, owner = np.cumsum([0, *counts]), np.repeat(np.arange(37), counts)
    points, length = rng.random((first[-1], 3)), rng.uniform(0.002, 0.02, first[-1])
    s = np.concatenate([np.sort(rng.random(count)) for count in counts])
    directions, background = unit(rng.normal(size=(37, 3))), rng.random((37, 3))
    rays.count[None], samples.count[None] = 37, first[-1]
    for field, values in [
        (rays.direction, directions),
        (compositor.background, background),
        (samples.first, first),
        (samples.ray, owner),
        (rays.transparency, np.arange(37) % 3 == 0),
        (samples.s, s),
        (samples.position, points),
        (samples.length, length),
    ]:
        fill(field, values)

    def shade(changed):
        return reference.radiance_field(parameters | changed, settings, points, directions[owner])

    def pixels(changed):
        return reference.composite(first, *shade(changed), length, background)

    usual = np.median(shade({})[0])  # put half of the samples over the penalty's ceiling
    parameters["density_1"][-1, 0] += np.log(SATURATED_DEPTH * settings.strata / usual)
    fill(fields["density_1"], parameters["density_1"])

    def distortion(density):
        for ray, own in enumerate(np.split(np.arange(first[-1]), first[1:-1])):
            w = reference.weights(density[own], length[own])
            yield w @ np.abs(s[own, None] - s[own]) @ w * (ray % 3 != 0)

    upstream = rng.normal(size=(37, 3))
    pipeline.passes.encode()
    pipeline.learn_from_samples(
        pipeline.passes, 10**6, lambda _: fill(compositor.pixel.grad, upstream), True
    )
    close(compositor.pixel.to_numpy()[:37], pixels({}))
    for name, field in fields.items():

        def loss(value, name=name):
            density = shade({name: value})[0]
            excess = np.log(density / (SATURATED_DEPTH * settings.strata)).clip(0)
            assert 0.1 < np.mean(excess > 0) < 0.9
            penalties = 0.05 / 2 * np.sum(excess**2) + 0.7 * sum(distortion(density))
            return np.sum(pixels({name: value}) * upstream) + penalties

        probes = rng.normal(size=(5, *field.shape))
        expected = [slope(loss, parameters[name], probe, 1e-7) for probe in probes]
        close([np.sum(field.grad.to_numpy() * probe) for probe in probes], expected, 1e-3)
