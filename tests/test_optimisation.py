"""Pixel choice, the loss and Adam."""

import numpy as np
import pytest
import reference
import taichi as ti
from reference import close, fill, slope
from small_scenes import orbit

from taichi_nerf import api
from taichi_nerf.rays import photos as photos_module
from taichi_nerf.rays.photos import Photos
from taichi_nerf.rays.space import Rays, SceneSpace
from taichi_nerf.sampling.samples import Samples
from taichi_nerf.training import adam, pixels
from taichi_nerf.training.loss import PhotometricLoss
from taichi_nerf.volume.compositing import Compositor

SPACE, RAYS = SceneSpace((0.0, 0.0, 0.0), 2.0), 6000
CAMERAS = [
    c.resized(*size) for c, size in zip(orbit(3, 8), [(16, 16), (23, 9), (8, 30)], strict=True)
]


@pytest.fixture
def picker(storage, monkeypatch):
    """Picks from photos of three sizes, in two chunks, whose pixels spell their own addresses."""
    monkeypatch.setattr(photos_module, "CHUNK_PIXELS", 500)
    images = []
    for photo, camera in enumerate(CAMERAS):
        y, x = np.indices(camera.size[::-1])
        images.append(np.dstack([x, y, 0 * x + photo, 50 + x + y]).astype(np.uint8))
    photos = Photos(api.capture_from_arrays(images, CAMERAS, hold_out_every=0).train)
    samples = Samples(storage, Rays(storage, RAYS), 8)
    samples.rays.count[None] = RAYS
    picker = pixels.PixelPicker(storage, photos, SPACE, samples, error_power=0.5)
    picker.reweigh()
    picker.draw(1, 10**6)
    return picker


def addresses(picker):
    return np.rint(picker.rgba.to_numpy() * 255).astype(int).T


def test_each_ray_passes_through_the_centre_of_the_pixel_it_is_given(picker):
    x, y, photo, _ = addresses(picker)
    points = SPACE.to_input(picker.rays.origin.to_numpy() + picker.rays.direction.to_numpy())
    for index, camera in enumerate(CAMERAS):
        own = photo == index
        centres = np.column_stack([x, y])[own] + 0.5
        close(reference.project(camera, points[own]), centres)
        assert len(np.unique(centres, axis=0)) > 0.99 * np.prod(camera.size)


@pytest.mark.parametrize("blur", [1, 2, 3])
def test_a_blurred_ray_passes_between_four_pixels_and_gets_their_mean(picker, blur):
    picker.draw(1, 0, blur)
    rgba = 255 * picker.rgba.to_numpy()
    points = SPACE.to_input(picker.rays.origin.to_numpy() + picker.rays.direction.to_numpy())
    for index, camera in enumerate(CAMERAS):
        own = np.rint(rgba[:, 2]) == index
        first = reference.project(camera, points[own]) - (blur + 1) / 2
        np.testing.assert_allclose(first, np.rint(first), atol=1e-3)
        corners = np.rint(first)[:, None] + blur * np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
        assert corners.min() == 0
        assert tuple(corners.max(axis=(0, 1)) + 1) == camera.size
        alphas = 50 + corners.sum(axis=2, keepdims=True)
        close(rgba[own, :2], (alphas * corners).sum(axis=1) / alphas.sum(axis=1))
        close(rgba[own, 3:], alphas.mean(axis=1))


def test_the_blur_ends_well_before_every_pixel_has_had_a_sample(picker):
    pixel_count = sum(np.prod(camera.size) for camera in CAMERAS)
    blurs = [picker.blur_after(samples) for samples in range(pixel_count // 2)]
    assert blurs == sorted(blurs, reverse=True)
    assert set(blurs) == set(range(pixels.WIDEST_BLUR + 1))


def test_tiles_are_drawn_in_proportion_to_their_weights(picker):
    weights = np.array([1, 0, 5, 9, 100, 3, 3, 40, 7, 7, 1, 24])
    fill(picker.weight, weights * 10)
    picker.reweigh()
    picker.draw(2, 10**6)
    drawn = np.bincount(picker._tile.to_numpy(), minlength=12)
    np.testing.assert_allclose(drawn, RAYS * weights / weights.sum(), atol=2)


def test_the_ray_count_follows_the_samples_per_ray(picker):
    picker._samples.count[None] = 5 * RAYS
    picker.draw(2, 1000)
    assert picker.rays.count[None] == pytest.approx(200, abs=1)


def test_the_loss_has_hubers_gradient_and_feeds_errors_back(storage, picker):
    compositor = Compositor(storage, picker._samples)
    loss, rng = PhotometricLoss(storage, picker, compositor), np.random.default_rng(0)
    loss.choose_backgrounds(3, (1, 0.5, 0), 0)
    assert (compositor.background.to_numpy() == (1, 0.5, 0)).all()
    loss.choose_backgrounds(3, (1, 0.5, 0), 1)
    background, rgba = compositor.background.to_numpy(), picker.rgba.to_numpy().astype(float)
    close(np.cov(background.T), np.eye(3) / 12, 0.06)

    truth = rgba[:, :3] * rgba[:, 3:] + background * (1 - rgba[:, 3:])
    rendered = truth + rng.normal(0, 0.02, (RAYS, 3)) * addresses(picker)[2][:, None]
    fill(compositor.pixel, rendered)
    loss.differentiate(0.03, True)

    def huber(pixel):
        error = np.abs(pixel - truth)
        return np.where(error < 0.03, error**2 / 2, 0.03 * (error - 0.015)).sum()

    probes, gradient = rng.normal(size=(5, RAYS, 3)), compositor.pixel.grad.to_numpy()
    close([np.sum(gradient * p) for p in probes], [slope(huber, rendered, p) for p in probes], 1e-3)
    squared = np.mean((rendered - truth) ** 2, axis=1)
    assert loss.read_mean_squared_error() == pytest.approx(squared.mean(), rel=1e-3)

    picker.reweigh()
    tile, asked = (
        picker._tile.to_numpy(),
        pixels.USUAL_WEIGHT * (squared / pixels.USUAL_ERROR) ** 0.5,
    )
    reported = np.bincount(tile, asked) / np.bincount(tile)
    expected = (pixels.FIRST_WEIGHTS[1] + reported + pixels.MIN_WEIGHT) / 2
    np.testing.assert_allclose(picker.weight.to_numpy()[:12], expected, atol=1.5)


@pytest.mark.parametrize(("blur", "most"), [(0, 0.35), (2, 0.5)])
def test_ignored_pixels_get_no_gradient_and_are_not_empty(storage, monkeypatch, blur, most):
    images = np.full((3, 16, 16, 4), (200, 0, 0, 255), np.uint8)
    images[:, :, :4], images[:, :, 4:8, 1] = (0, 0, 0, 1), 255
    views = api.capture_from_arrays(images, orbit(3, 16), hold_out_every=0).train
    monkeypatch.setattr(api.View, "ignored", lambda view: view.read()[..., 1] == 255)
    samples = Samples(storage, Rays(storage, 500), 8)
    picker = pixels.PixelPicker(storage, Photos(views), SPACE, samples, error_power=1)
    compositor = Compositor(storage, samples)
    loss = PhotometricLoss(storage, picker, compositor)
    picker.reweigh()
    picker.draw(1, 0, blur)
    loss.choose_backgrounds(3, (1, 1, 1), 0)
    loss.differentiate(1, True)
    masked = picker.rgba.to_numpy()[:, 1] > 0
    assert 0.15 < masked.mean() < most
    np.testing.assert_array_equal(compositor.pixel.grad.to_numpy().any(axis=1), ~masked)
    assert not picker.rays.transparency.to_numpy()[masked].any()


@pytest.mark.parametrize(
    ("shape", "lean"), [((5000, 4), True), ((33, 20), False), ((3, 5, 7, 6), True), ((7,), False)]
)
def test_adam_matches_numpy_and_leaves_untouched_entries_alone(storage, shape, lean):
    rng = np.random.default_rng(0)
    with storage.tree() as tree:
        parameter = tree.field(ti.f32, *shape, grad=True)
    beta_1, beta_2, entry = 0 if lean else 0.8, 0.96, np.gcd(shape[-1], 4)
    if lean:
        optimiser = adam.LeanAdam(storage, {"only": parameter}, beta_2)
    else:
        optimiser = adam.Adam(storage, {"only": parameter}, (beta_1, beta_2))
    value = rng.normal(size=shape).reshape(-1, entry)
    mean, square = np.zeros((2, *value.shape))
    fill(parameter, value.reshape(shape))
    for step in range(1, 6):
        touched = rng.random(len(value)) < 0.5
        gradient = rng.normal(0, 1e-6, value.shape) * touched[:, None]
        fill(parameter.grad, gradient.reshape(shape))
        optimiser.step(0.1, step, decay=1e-6 * (step > 2))
        gradient += 1e-6 * (step > 2) * value * (2 * np.arange(len(value)) >= len(value))[:, None]
        mean[touched] += (1 - beta_1) * (gradient - mean)[touched]
        squared = np.mean(gradient**2, axis=1, keepdims=True) if lean else gradient**2
        square[touched] += (1 - beta_2) * (squared - square)[touched]
        size = np.sqrt(square / (1 - beta_2**step))
        value[touched] -= 0.1 * mean[touched] / (1 - beta_1**step) / size[touched]
        close(parameter.to_numpy().reshape(-1, entry), value, 1e-5)
        assert not parameter.grad.to_numpy().any()


def test_the_fine_end_of_a_large_table_takes_turns_and_loses_no_gradient(storage, monkeypatch):
    monkeypatch.setattr(adam, "SMALL_TABLE", 0)
    with storage.tree() as tree:
        table = tree.field(ti.f32, 8 * adam.TURN_LENGTH, 4, grad=True)
    optimiser, updated = adam.LeanAdam(storage, {"table": table}, 0), []
    table.grad.fill(1)
    for step in range(1, adam.TURNS + 1):
        optimiser.step(0.1, step)
        close(table.to_numpy(), -0.1 * (1 - table.grad.to_numpy()))
        updated.append(np.mean(table.to_numpy() != 0))
        assert table.to_numpy()[: 3 * adam.TURN_LENGTH].all()
    assert updated[0] < 0.7 < updated[-1] == 1
