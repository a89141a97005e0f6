"""Refining poses and fitting exposures: each kernel against NumPy, and then a whole run."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import reference
from reference import close, fill, slope, unit
from scipy.spatial.transform import Rotation
from small_scenes import SMALL, bad_mask, of_balls, orbit, write_scene, wrong_poses

from taichi_nerf import api, export
from taichi_nerf.capture.framing import frame
from taichi_nerf.methods.defaults import resolve
from taichi_nerf.methods.pipelines import OccupancyPipeline
from taichi_nerf.methods.scene import Scene
from taichi_nerf.rays.corrections import moved
from taichi_nerf.rays.photos import Photos
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.training import exposure, poses
from taichi_nerf.training.loss import PhotometricLoss
from taichi_nerf.training.pixels import PixelPicker

PHOTOS, RAYS = 5, 512
CAMERAS = orbit(PHOTOS, 16)
SETTINGS = api.FastSettings(
    kind="unbounded",
    bounds=(-1, -1, -1, 1, 1, 1),
    batch=2 * RAYS,
    levels=3,
    table_bits=10,
    coarsest=2,
    finest=12,
    strata=64,
    stop_transmittance=0.03,
    occupancy_resolution=16,
    refine_poses="on",
)


def exposed(values, stops):
    """sRGB values, as a camera would have recorded them with so much more light."""
    light = np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4) * 2**stops
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055).clip(0, 1)


@pytest.fixture(scope="module")
def stages():
    storage, images = Storage(), np.random.default_rng(0).uniform(0.2, 1, (PHOTOS, 16, 16, 3))
    scene = Scene(storage, SETTINGS, photos=PHOTOS)
    pipeline = OccupancyPipeline(storage, scene)
    photos = Photos(api.capture_from_arrays(images, CAMERAS, hold_out_every=0).train)
    picker = PixelPicker(storage, photos, scene.space, pipeline.samples, error_power=0)
    picker.reweigh()
    shared = scene.corrections, picker, pipeline.compositor
    yield SimpleNamespace(
        **vars(pipeline),
        picker=picker,
        loss=PhotometricLoss(storage, picker, pipeline.compositor),
        refiner=poses.PoseRefiner(storage, *shared, pipeline.passes, scene.occupancy.warp),
        fitter=exposure.ExposureFitter(storage, *shared),
    )
    storage.close()


@pytest.fixture
def photo(stages):
    """Draws a batch, and gives each ray's photo."""
    stages.picker.draw(3, 0)
    drawn = stages.picker._address.to_numpy()[:, 0]
    assert drawn[0] == drawn[-1]  # this photo's rays wrap around
    return drawn


def test_corrected_rays_are_those_of_the_corrected_cameras(stages, photo):
    rays, scene = stages.rays, stages.scene

    def pixels(cameras):
        points = scene.space.to_input(rays.origin.to_numpy() + rays.direction.to_numpy())
        return [reference.project(cameras[p], points[[r]])[0] for r, p in enumerate(photo)]

    before = pixels(CAMERAS)
    fill(scene.corrections.poses, np.random.default_rng(0).normal(0, 0.3, (PHOTOS - 1, 6)))
    stages.refiner.correct_rays()
    close(pixels(scene.corrections.applied_to(CAMERAS, scene.space)), before)
    assert np.abs(np.subtract(pixels(CAMERAS), before)).max() > 3


def test_a_poses_gradient_matches_finite_differences(stages, photo):
    rng, samples, grid = np.random.default_rng(0), stages.samples, stages.scene.field.encoding
    table, upstream = rng.normal(size=grid.table.shape), rng.normal(size=(2 * RAYS, 12))
    origins, directions = (
        field.to_numpy() for field in (stages.rays.origin, stages.rays.direction)
    )
    t = rng.uniform(0.1, 0.4, (RAYS, 2, 1))  # short of the knee, where s is the distance

    def positions(move):
        turned = Rotation.from_rotvec(move[:3]).apply(directions.astype(float))
        offset = ((origins + move[3:])[:, None] + t * turned[:, None]).reshape(-1, 3) - 0.5
        nearness = 0.25 / np.abs(offset).max(axis=1, keepdims=True).clip(0.25)
        return 0.5 + offset * nearness * (2 - nearness)

    def losses(move):
        encodings = reference.hash_encoding(table, positions(move), 3, 2, 12)
        return np.sum((encodings * upstream).reshape(RAYS, -1), axis=1)

    for field, values in [
        (grid.table, table),
        (stages.passes._first.input, upstream),
        (samples.first, 2 * np.arange(RAYS + 1)),
        (samples.s, t.ravel()),
        (samples.position, positions(np.zeros(6))),
    ]:
        fill(field, values)
    stages.refiner.differentiate()
    expected = np.column_stack([slope(losses, np.zeros(6), move) for move in np.eye(6)])
    expected[:, 3:] -= np.sum(expected[:, 3:] * directions, axis=1, keepdims=True) * directions
    errors = np.linalg.norm(stages.refiner.gradient.to_numpy() - expected, axis=1)
    # The warp's own slope is a finite difference, and it has creases.
    assert np.mean(errors < 0.01 * np.linalg.norm(expected, axis=1)) > 0.95


@pytest.mark.parametrize("miss", [1.0, poses.DOUBT])
def test_each_photo_takes_a_gauss_newton_step_towards_its_rays_and_its_prior(stages, photo, miss):
    rng, refiner = np.random.default_rng(0), stages.refiner
    gradients, errors = rng.normal(size=(RAYS, 6)), rng.normal(0, 0.01, (RAYS, 3))
    before = rng.normal(0, 1e-3, (PHOTOS, 6))
    for field, values in [
        (refiner.gradient, gradients),
        (stages.compositor.pixel.grad, errors),
        (refiner.poses, before),
        (refiner.curvature, np.zeros((1, 6))),
        (refiner.rays_seen, [1e4] * (PHOTOS - 1)),  # the last photo is too new to move
    ]:
        fill(field, values)
    refiner.miss[None] = miss
    refiner._step(0.5, 0.01, 1, PHOTOS)

    slopes = gradients / np.sqrt(np.sum(errors**2, axis=1, keepdims=True) + poses.LEAST_ERROR**2)
    prior, expected, moves = np.exp(-((miss / poses.DOUBT) ** 2)), before.copy(), []
    for p in range(PHOTOS):
        own = photo == p
        curvature, share = slopes[own].T @ slopes[own], 1 / (1 + poses.REMEMBERED_RAYS / own.sum())
        diagonal = np.diag(np.diag(curvature))
        total = gradients[own].sum(axis=0) + share * prior * diagonal @ before[p]
        step = 0.5 * np.linalg.solve(curvature + (prior + 0.01) * diagonal, total)
        expected[p] -= step * (p < PHOTOS - 1)
        moves.append(2 * before[p] @ curvature @ before[p] / np.trace(curvature[:3, :3]))
    close(refiner.poses.to_numpy()[:PHOTOS] - before, expected - before, 1e-3)
    assert refiner.miss[None] == pytest.approx(np.sqrt(np.mean(moves)), rel=1e-3)


def test_a_move_that_all_cameras_share_is_taken_out_and_no_other(stages):
    arms = stages.scene.space.from_input([camera.position for camera in CAMERAS])

    def common(turn, shift, growth):
        return np.hstack([[turn] * PHOTOS, shift + np.cross(turn, arms) + growth * arms])

    modes = np.array([common(row[:3], row[3:6], row[6]).ravel() for row in np.eye(7)]).T
    shared = modes @ np.random.default_rng(0).normal(0, 0.01, 7)
    own = np.random.default_rng(1).normal(0, 0.01, (PHOTOS, 6))
    own[:, :3] -= own[:, :3].mean(axis=0)
    shifts = modes.reshape(PHOTOS, 6, 7)[:, 3:].reshape(-1, 7)
    own[:, 3:] -= (shifts @ np.linalg.lstsq(shifts, own[:, 3:].ravel())[0]).reshape(-1, 3)
    fill(stages.refiner.poses, own + shared.reshape(PHOTOS, 6))
    stages.refiner._hold_scene_still(stages.picker.cameras)
    close(stages.refiner.poses.to_numpy()[:PHOTOS], own, 1e-3)


def test_gains_undo_an_exposure_and_follow_the_mean_error(stages, photo):
    stops = np.random.default_rng(0).uniform(0, 0.5, (PHOTOS, 3))
    log_gains, recorded = stops * np.log(2) / 2.4, stages.picker.rgba.to_numpy()[:, :3]
    fill(stages.fitter.log_gains, log_gains)
    stages.fitter.correct_pixels()
    corrected = stages.picker.rgba.to_numpy()[:, :3]
    close(corrected, exposed(recorded, -stops[photo]))

    fill(stages.compositor.pixel, corrected + 0.01)
    stages.loss.differentiate(1, False)
    errors = 0.01 * (recorded <= 0.98)  # the scene may well be brighter than a burnt-out channel
    errors += (corrected + 0.01 - 1).clip(0) * (recorded > 0.98)
    assert 0 < np.mean(recorded > 0.98) < 0.1
    close(stages.compositor.pixel.grad.to_numpy(), errors)

    stages.fitter.learn(0, matte=False)  # centres the gains, and measures their spread
    log_gains -= log_gains.mean(axis=0)
    pull = exposure.PULL * (1 + log_gains.var(axis=0) / exposure.DOUBT**2) ** -2
    stages.fitter.learn(0.5, matte=False)
    for p in range(PHOTOS):
        own = photo == p
        excess = errors[own].sum(axis=0) / (corrected[own] + 0.055).sum(axis=0)
        share = 0.5 * own.sum() / exposure.REMEMBERED_RAYS
        log_gains[p] -= share * (excess + pull * log_gains[p])
    close(stages.fitter.log_gains.to_numpy()[:PHOTOS], log_gains - log_gains.mean(axis=0))


@pytest.mark.once
@pytest.mark.parametrize(("scene", "refined"), [(wrong_poses, "on"), (bad_mask, "off")])
def test_poses_are_refined_by_default_where_silhouettes_disagree(scene, refined):
    capture, _ = scene()
    assert resolve(SMALL, Photos(capture.train), frame(capture), None, 10).refine_poses == refined


def test_poses_need_the_hash_grid(storage):
    with pytest.raises(api.NerfError, match="--encoding hash"):
        Scene(storage, replace(SETTINGS, encoding="frequency"))


@pytest.mark.once
@pytest.mark.usefixtures("recycled_fields")
def test_a_run_recovers_from_wrong_poses_and_exposures_and_exports_its_cameras(tmp_path):
    rng = np.random.default_rng(0)
    balls = [(*centre, 0.28) for centre in 0.9 * unit(rng.normal(size=(9, 3)))]
    clean = of_balls(balls, orbit(40, 64))

    def spoilt(view, stops):
        rgba = view.read() / 255
        rgba[..., :3] = exposed(rgba[..., :3], stops)
        camera = moved(view.camera, rng.normal(0, 0.02, 3), rng.normal(0, 0.01, 3))
        return replace(view, camera=camera, source=np.rint(255 * rgba).astype(np.uint8))

    def pixels_off(cameras):
        centres, pairs = np.array(balls)[:, :3], zip(cameras, clean.train, strict=True)
        misses = [
            reference.project(a, centres) - reference.project(b.camera, centres) for a, b in pairs
        ]
        return np.linalg.norm(misses, axis=2).mean()

    stops = rng.permutation(np.linspace(-0.5, 0.5, len(clean.train)))
    held_out = tuple(spoilt(view, 0.4) for view in clean.held_out)
    given = replace(clean, train=tuple(map(spoilt, clean.train, stops)), held_out=held_out)
    capture, run = api.load_capture(write_scene(tmp_path / "scene", given)), tmp_path / "run"
    settings = replace(SMALL, refine_poses="on", fit_exposure="on")
    api.train(capture, settings, steps=1000, out=run, callback=lambda p: p.steps > 700).close()
    with api.train(capture, out=run, resume=True) as model:
        refined, scores = model.cameras, api.evaluate(model, capture.held_out)
        found = model.scene.corrections.log_gains.to_numpy()[: len(stops)] * 2.4 / np.log(2)
    assert pixels_off(refined) < 0.3 < 2 < pixels_off(model.origin.cameras)
    assert np.abs(found - stops[:, None]).mean() < 0.06
    assert scores.psnr_fitted > 30 > 22 > scores.psnr

    exported = tmp_path / "scene" / "refined.json"
    export.main([str(run), "--out", str(exported)])
    assert len(json.loads(exported.read_text())["frames"]) == len(refined)
    again = api.load_capture(exported)
    by_name = {view.name: view.camera for view in again.train + again.held_out}
    assert all(by_name[v.name].is_close_to(c) for v, c in zip(capture.train, refined, strict=True))
