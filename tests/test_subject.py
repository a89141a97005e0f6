"""The box that an export finds for a real capture, from exact depths."""

from types import SimpleNamespace

import numpy as np
import pytest
from reference import pixel_rays
from small_scenes import hit_balls, orbit

from taichi_nerf import api
from taichi_nerf.outputs.geometry.subject import export_box
from taichi_nerf.rays.space import SceneSpace

pytestmark = pytest.mark.once

BODY, BEAK, BYSTANDER = (0, 0, 0, 0.8), (1.08, 0, 0, 0.2), (0, -2.2, 0, 0.4)


def box_around(*balls):
    """The cameras are zoomed in so far that the body all but fills their frames."""

    def render(camera, **_):
        rays = pixel_rays(camera)
        depth = hit_balls(camera.position, rays, balls) * (rays @ camera.forward)
        return api.Frame(0 * rays, np.isfinite(depth), np.nan_to_num(depth, posinf=0))

    space = SceneSpace((0.0, 0.0, 0.0), 12.0)
    model = SimpleNamespace(
        scene=SimpleNamespace(space=space),
        settings=api.FastSettings(kind="unbounded", bounds=(-3, -3, -3, 3, 3, 3)),
        cameras=orbit(24, 64, zoom=2.2),
        crop=None,
        render=render,
    )
    return space.to_input(export_box(model))


def test_the_box_holds_what_juts_out_of_many_frames_but_not_what_stands_aside():
    alone, whole = box_around(BODY), box_around(BODY, BEAK, BYSTANDER)
    np.testing.assert_allclose(alone, np.outer((-1, 1), [0.93] * 3), atol=0.08)
    assert whole[1, 0] > BEAK[0] + BEAK[3]
    whole[1, 0] = alone[1, 0]
    np.testing.assert_allclose(whole, alone, atol=0.05)
