"""Scouts save samples, and change nothing that shows."""

import known_ball
import numpy as np
import pytest
import taichi as ti

from taichi_nerf.rays.lens import pack_cameras
from taichi_nerf.runtime.transfer import upload
from taichi_nerf.runtime.types import Vec3
from taichi_nerf.tracing.frame import camera_rays
from taichi_nerf.volume.tally import Traced

pytestmark = pytest.mark.usefixtures("recycled_fields")


@pytest.fixture(scope="module", params=["object", "unbounded"])
def model(request, recycled_fields):
    with known_ball.build(request.param) as built:
        yield built


def alone_and_with_scouts(model, width, first, rays):
    camera = known_ball.cameras()[5].resized(width, width)
    origins, directions = ti.ndarray(Vec3, rays), ti.ndarray(Vec3, rays)
    camera_rays(pack_cameras([camera], model.scene.space), first, origins, directions)
    results = [model.trace(origins, directions, width=given) for given in (0, width)]
    return [Traced(*(array.to_numpy() for array in result)) for result in results]


@pytest.mark.parametrize(("first", "rays"), [(0, 239 * 239), (239 * 100 + 117, 239 * 12 + 5)])
def test_a_picture_or_any_slice_of_it_is_the_same_from_fewer_samples(model, first, rays):
    alone, helped = alone_and_with_scouts(model, 239, first, rays)
    assert 0.1 < alone.opacity.mean() < 0.9
    assert helped.samples.sum() < 0.3 * alone.samples.sum()
    np.testing.assert_allclose(helped.colour, alone.colour, atol=5e-3)
    np.testing.assert_allclose(helped.opacity, alone.opacity, atol=5e-3)


def test_scouts_that_are_far_apart_vouch_for_nothing(model):
    alone, helped = alone_and_with_scouts(model, 13, 0, 13 * 13)
    np.testing.assert_array_equal(helped.samples, alone.samples)


def test_scouts_notice_a_haze_that_is_faint_at_every_sample():
    with known_ball.build() as model:
        weights = model.scene.network_weights()["density_0"]
        haze = np.zeros(weights.shape)
        haze[-1, 0] = np.log(0.05)
        upload(weights, haze)
        alone, helped = alone_and_with_scouts(model, 239, 0, 239 * 239)
    assert alone.opacity.max() > 0.04
    np.testing.assert_allclose(helped.opacity, alone.opacity, atol=1 / 255)
