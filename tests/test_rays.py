from dataclasses import replace

import numpy as np
import pytest
import reference
import taichi as ti
from reference import close, unit
from small_scenes import looking_at

from taichi_nerf import api
from taichi_nerf.rays import photos as photos_module
from taichi_nerf.rays.lens import pack_cameras, unpack_camera
from taichi_nerf.rays.photos import Photos
from taichi_nerf.rays.space import Ray, SceneSpace
from taichi_nerf.runtime.types import Array, Vec3Array
from taichi_nerf.tracing.frame import camera_rays

SPACE = SceneSpace((1.0, -2.0, 0.5), 3.0)
PINHOLE = api.Camera(looking_at((1, 0, 0), (3, -4, 2)), (31, 17), (30, 33), (14.2, 9.1))
LENSES = {
    "pinhole": PINHOLE,
    "opencv": replace(PINHOLE, radial=(-0.25, 0.08, 0.01, 0), tangential=(0.01, -0.02)),
    "fisheye": replace(PINHOLE, focal=(15, 15), radial=(0.05, -0.01, 0.003, 0.001), fisheye=True),
}


@ti.kernel
def project(camera: Array, points: Vec3Array, pixels: Array):
    for n in range(points.shape[0]):
        pixels[n, 0], pixels[n, 1] = unpack_camera(camera, 0).project(points[n])


@ti.kernel
def enter(origins: Vec3Array, directions: Vec3Array, spans: Array):
    for n in range(origins.shape[0]):
        ray = Ray(origins[n], directions[n])
        spans[n, 0], spans[n, 1] = ray.enter(0.0, 1.0)
        origins[n] = ray.origin


@pytest.mark.parametrize("camera", LENSES.values(), ids=LENSES)
def test_rays_pass_through_pixel_centres_and_project_back(camera):
    origins, directions = np.empty((2, 31 * 17, 3), np.float32)
    packed, pixels = pack_cameras([camera], SPACE), np.empty((31 * 17, 2), np.float32)
    camera_rays(packed, 0, origins, directions)
    centres = np.dstack(np.meshgrid(np.arange(31), np.arange(17))).reshape(-1, 2) + 0.5
    close(reference.project(camera, SPACE.to_input(origins + directions)), centres, 3e-4)
    close(directions @ camera.forward, np.ones(31 * 17), 3e-4)
    project(packed, origins + directions, pixels)
    close(pixels, centres, 3e-4)


def test_points_behind_the_camera_or_folded_back_by_the_lens_have_no_pixel():
    camera = replace(PINHOLE, radial=(-0.3, 0, 0, 0))
    points = camera.position + np.array([(0, 0, 1), (1.8, 0, -1)]) @ camera.pose[:3, :3].T
    assert (np.abs(reference.project(camera, points) - camera.centre) < 8).all()
    pixels = np.empty((2, 2), np.float32)
    project(pack_cameras([camera], SPACE), SPACE.from_input(points).astype(np.float32), pixels)
    assert (pixels < -1000).all()


def test_rays_enter_the_cube_from_outside_inside_and_along_an_axis():
    rng = np.random.default_rng(0)
    origins = rng.uniform(-0.7, 1.7, (300, 3))
    directions = np.vstack([unit(rng.normal(size=(240, 3))), np.tile(np.eye(3), (20, 1))])
    near, far = reference.cube_span(origins, directions)
    moved, spans = origins.astype(np.float32), np.empty((300, 2), np.float32)
    enter(moved, directions.astype(np.float32), spans)
    hits = far > near
    np.testing.assert_array_equal(spans[:, 1] > 0, hits)
    close(spans[hits], np.column_stack([near, far - near])[hits])
    close(moved[hits], origins[hits] + near[hits, None] * directions[hits])


def test_tiles_record_any_pixel_that_is_not_transparent(monkeypatch):
    monkeypatch.setattr(photos_module, "CHUNK_PIXELS", 1000)
    images = np.full((5, 16, 24, 4), (9, 9, 9, 0), np.uint8)
    expected = np.zeros((5, 4, 4), int)
    for photo, row, column in ((0, 0, 0), (1, 15, 23), (2, 5, 6), (4, 8, 17)):
        images[photo, row, column, 3] = expected[photo, row // 4, column // 6] = 1
    photos = Photos(
        api.capture_from_arrays(images, [PINHOLE.resized(24, 16)] * 5, hold_out_every=0).train
    )
    assert len(photos.chunks) == 3
    np.testing.assert_array_equal(photos.covered.to_numpy(), expected.ravel())


def test_too_many_pixels_are_refused_before_any_is_read(tmp_path):
    views = [api.View("a", PINHOLE.resized(4000, 3000), tmp_path / "absent.png")] * 300
    with pytest.raises(api.NerfError, match="--downscale 2 times"):
        Photos(views)
