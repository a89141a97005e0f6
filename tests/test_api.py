"""Whole runs through the Python API, on scenes whose answer is known.

A run takes minutes on software Vulkan, so other back ends make just one, in test_devices.py.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import small_scenes
from reference import pixel_rays, unit
from small_scenes import SMALL, ball, hit_balls, paint

from taichi_nerf import api
from taichi_nerf.capture.images import on_white
from taichi_nerf.outputs import metrics

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("recycled_fields")]
SHIFT, SCALE = np.array([5e5, -40, 7]), 100  # the input's frame: as if from a map


@pytest.fixture(scope="module")
def capture():
    views = ball().train + ball().held_out
    poses = [
        view.camera.pose[:3] * (1, 1, 1, SCALE) + np.outer(SHIFT, (0, 0, 0, 1)) for view in views
    ]
    return api.capture_from_arrays([view.read() for view in views], poses, views[0].camera.focal[0])


@pytest.fixture(scope="module")
def model(capture):
    with api.train(capture, SMALL, steps=200) as trained:
        yield trained


def test_the_manuals_examples_run(tmp_path, monkeypatch, ball_folder):
    """It comes before `model` is made, so that its own models compile the same kernels."""
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    code = re.sub(r"seconds=\d+", "seconds=1", code)
    code = code.replace('"scenes/lego"', repr(str(ball_folder)))
    code = re.sub(r"(?m)^settings = .*", r"\g<0>; settings = SMALL", code)
    monkeypatch.chdir(tmp_path)
    names = {"SMALL": SMALL}
    exec(code, names)
    assert names["frame"].colour.shape == (48, 48, 3)


def test_training_learns_the_held_out_views(model, capture):
    scores = api.evaluate(model, capture.held_out)
    assert scores.psnr > 30
    assert scores.ssim > 0.97


def test_depth_is_along_the_view_axis_in_the_inputs_units(model, capture):
    camera = replace(capture.held_out[1].camera, size=(90, 48), centre=(-10, 24), focal=(40, 40))
    back = unit(camera.position - SHIFT)
    aside = SHIFT + SCALE * 3 * camera.pose[:3, 0]  # so the ball is well off the axis
    camera = replace(camera, pose=small_scenes.looking_at(2 * SHIFT - aside, SHIFT + 400 * back))
    frame, directions = model.render(camera), pixel_rays(camera)
    exact = hit_balls(camera.position, directions, [(*SHIFT, SCALE)]) * (
        directions @ camera.forward
    )
    both = np.isfinite(exact) & (frame.depth > 0)
    assert both.sum() > 0.9 * np.isfinite(exact).sum() > 200
    assert np.median(np.abs(frame.depth - exact)[both]) < 0.08 * SCALE
    assert ((frame.depth > 0) == (frame.opacity >= 0.5)).all()


def test_rays_and_queries_are_in_the_inputs_frame(model, capture):
    origin = capture.train[5].camera.position
    direction = 2 * unit(SHIFT - origin)
    ray = model.render_rays(origin, direction, samples=True)
    t, alpha, _, weight = ray.samples
    assert ray.distance == pytest.approx(3 * SCALE / 2, rel=0.03)
    assert weight.sum() == pytest.approx(ray.opacity) == pytest.approx(1)
    np.testing.assert_allclose(ray.colour, paint(unit(origin - SHIFT)), atol=0.06)

    density, _ = model.query(origin + t[:, None] * direction, direction)
    stride = 2 * np.diff(t).min()
    np.testing.assert_allclose(1 - np.exp(-density * stride)[:-1], alpha[:-1], atol=5e-3)
    assert model.query([SHIFT + 1.5 * SCALE, (0, 0, 0)], (0, 0, 1))[0].tolist() == [0, 0]


def test_odd_rays_are_answered_and_bad_ones_refused(model):
    assert model.render_rays(np.empty((0, 3)), (0, 0, 1), samples=True).colour.shape == (0, 3)
    assert model.render_rays(SHIFT - (0, 0, 1e30), (0, 0, 1)).colour.shape == (3,)
    assert model.render_rays(np.full((2, 5, 3), 1e3), (0, 0, 1)).opacity.tolist() == [[0] * 5] * 2
    for origin, direction in [((0, 0), (0, 1)), ((0, 0, np.nan), (0, 0, 1)), (SHIFT, (0, 0, 0))]:
        with pytest.raises(api.NerfError):
            model.render_rays(origin, direction)


def test_two_models_live_in_one_process_and_a_saved_one_renders_the_same(model, capture, tmp_path):
    camera = capture.held_out[0].camera
    before = model.render(camera)
    api.save_run(model, tmp_path / "run")
    with pytest.raises(api.NerfError, match="already holds a run"):
        api.save_run(model, tmp_path / "run")
    with api.train(ball(), SMALL, steps=3) as other:
        assert other.render(camera).opacity.max() == 0
        with api.open_run((tmp_path / "run").rename(tmp_path / "moved")) as reopened:
            np.testing.assert_array_equal(reopened.render(camera).colour, before.colour)
    np.testing.assert_array_equal(model.render(camera).colour, before.colour)
    with pytest.raises(api.NerfError, match="closed"):
        other.render(camera)


def test_a_run_repeats_exactly_even_if_it_is_interrupted(model, capture, tmp_path):
    with api.train(
        capture, SMALL, steps=200, out=tmp_path, callback=lambda p: np.int32(p.steps) >= 96
    ) as half:
        assert half.steps == 96
    with api.train(capture, out=tmp_path, resume=True) as resumed:
        assert resumed.steps == 200
        np.testing.assert_equal(resumed.scene.state(), model.scene.state())
    steps = np.loadtxt(tmp_path / "log.csv", delimiter=",", skiprows=1)[:, 0]
    assert steps[0] == 1 and steps[-1] == 200 and (np.diff(steps) > 0).all()


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(capture, tmp_path):
    def poison(progress):
        if progress.steps == 16:
            progress.model.scene.field.encoding.grid.fill(np.nan)

    with pytest.raises(api.NerfError, match="diverged"):
        api.train(capture, SMALL, steps=100, out=tmp_path, callback=poison)
    with api.open_run(tmp_path) as kept:
        assert np.isfinite(kept.render(capture.held_out[0].camera).colour).all()


def test_a_resumed_run_that_diverges_leaves_its_checkpoint_alone(model, capture, tmp_path):
    api.save_run(model, tmp_path)
    before = (tmp_path / "checkpoint.npz").read_bytes()
    with pytest.raises(api.NerfError, match="diverged"):
        api.train(capture, replace(SMALL, grid_rate=1e30), steps=300, out=tmp_path, resume=True)
    assert (tmp_path / "checkpoint.npz").read_bytes() == before


def test_opaque_photos_train_on_their_own_background():
    views = ball().train + ball().held_out
    rgba = np.array([view.read() for view in views]) / 255
    images = rgba[..., :3] * rgba[..., 3:] + 0.2 * (1 - rgba[..., 3:])
    capture = api.capture_from_arrays(images, [view.camera for view in views])
    with api.train(capture, SMALL, steps=300) as model:
        assert api.evaluate(model, capture.held_out).psnr > 27
        view = capture.held_out[1].camera
        backdrop = np.isinf(hit_balls(view.position, pixel_rays(view), [(0, 0, 0, 1.15)]))
        assert model.render(view).opacity[backdrop].mean() < 0.02  # no fog of its colour


def test_metrics_have_their_closed_forms():
    grey, lighter = np.full((2, 20, 20, 3), [[[[0.5]]], [[[0.6]]]])
    assert metrics.psnr(grey, lighter) == pytest.approx(20)
    assert metrics.ssim(grey, lighter) == pytest.approx((0.6 + 1e-4) / (0.61 + 1e-4))
    assert metrics.ssim(grey[:10], lighter[:10]) is None
    np.testing.assert_allclose(on_white(np.uint8([255, 0, 0, 51])), [1, 0.8, 0.8], atol=1e-6)
