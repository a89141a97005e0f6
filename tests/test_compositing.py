import numpy as np
import pytest
import reference
from reference import close, fill, slope

from taichi_nerf.rays.space import Rays
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.sampling.samples import Samples
from taichi_nerf.volume.compositing import Compositor


@pytest.fixture(scope="module")
def run():
    storage = Storage()
    samples = Samples(storage, Rays(storage, 16), 2048)
    compositor = Compositor(storage, samples)

    def forward_and_backward(first, density, colour, length, background, upstream):
        rays, count = len(background), len(density)
        samples.rays.count[None], samples.count[None] = rays, count
        fields = samples.first, samples.density, samples.colour, samples.length
        for field, values in zip(fields, (first, density, colour, length), strict=True):
            fill(field, values)
        fill(compositor.background, background)
        compositor.forward()
        fill(compositor.pixel.grad, upstream)
        compositor.backward()
        gradients = (field.grad.to_numpy()[:count] for field in (samples.density, samples.colour))
        return compositor.pixel.to_numpy()[:rays], *gradients

    yield forward_and_backward
    storage.close()


@pytest.mark.parametrize("counts", [[0, 1, 5, 0, 64, 2, 0], [1023, 3], [128] * 16])
def test_pixels_and_autodiff_gradients_match_numpy(run, counts):
    rng, first = np.random.default_rng(0), np.cumsum([0, *counts])
    density, length = rng.uniform(0, 20, first[-1]), rng.uniform(0, 0.3 / max(counts), first[-1])
    colour, (background, upstream) = rng.random((first[-1], 3)), rng.random((2, len(counts), 3))
    pixels, d_density, d_colour = run(first, density, colour, length, background, upstream)
    close(pixels, reference.composite(first, density, colour, length, background))

    def loss(both):
        pixels = reference.composite(first, both[:, 0], both[:, 1:], length, background)
        return np.sum(pixels * upstream)

    both = np.column_stack([density, colour])
    for only, gradient in (((1, 0, 0, 0), d_density[:, None]), ((0, 1, 1, 1), d_colour)):
        probes = rng.normal(size=(8, *both.shape)) * only
        actual = [np.sum(gradient * probe[:, np.nonzero(only)[0]]) for probe in probes]
        close(actual, [slope(loss, both, probe) for probe in probes], 1e-3)


@pytest.mark.parametrize("density", [0, 1e-8, 2.0, 1e8])
def test_a_uniform_slab_has_its_exact_transmittance_and_finite_gradients(run, density):
    black, white = np.zeros((50, 3)), np.ones((1, 3))
    pixel, *gradients = run([0, 50], np.full(50, density), black, np.full(50, 0.01), white, white)
    np.testing.assert_allclose(pixel, np.exp(-density * 0.5), atol=1e-5)
    assert all(np.isfinite(gradient).all() for gradient in gradients)
