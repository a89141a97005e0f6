"""The sample scene's ray tracer, which other tests trust for the true geometry."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from examples.lego_scene import Tracer, tow_truck
from examples.lego_scene.cameras import axes_around
from examples.lego_scene.png import write_png
from examples.lego_scene.shapes import BALL, BOX, CYLINDER, SLOPE, Material, Shape

SCENE = Path(__file__).parents[1] / "scenes" / "lego"
PLAIN = Material((128, 128, 128))


@pytest.fixture(scope="module")
def truck() -> Tracer:
    return Tracer(tow_truck())


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def rays_into_cube(count: int, reach: float) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    origins = 4 * unit(random.normal(size=(count, 3)))
    return origins, unit(random.uniform(-reach, reach, (count, 3)) - origins)


def height_over(shape: Shape, points: np.ndarray) -> np.ndarray:
    """Zero on the surface and negative inside; never more than the distance to the shape."""
    local = (points - shape.centre) @ shape.axes.T
    x, y, z = np.moveaxis(local, -1, 0)
    a, _, c = shape.half
    box = (np.abs(local) - shape.half).max(axis=-1)
    fall = 5 / 6 * c / a
    return {
        BOX: box,
        SLOPE: np.maximum(box, (z - c + fall * (x + a)) / np.hypot(1, fall)),
        CYLINDER: np.maximum(box, np.hypot(x, y) - a),
        BALL: np.linalg.norm(local, axis=-1) - a,
    }[shape.kind]


@pytest.mark.parametrize(
    ("kind", "half"),
    [(BOX, (5, 3, 7)), (SLOPE, (5, 3, 7)), (CYLINDER, (4, 4, 7)), (BALL, (6, 6, 6))],
)
def test_hits_match_marching_along_the_ray(kind: int, half: tuple[int, int, int]) -> None:
    axes = axes_around(unit(np.array([1.0, 2, 3])))
    shape = Shape(kind, np.array([0.1, -0.2, 0.1]), axes, np.array(half) / 10, PLAIN)
    origins, directions = rays_into_cube(400, reach=0.8)
    hits = Tracer([shape]).first_hit(origins, directions)

    marched = np.zeros(len(origins))
    for _ in range(1000):
        points = origins + marched[:, None] * directions
        marched = np.minimum(marched + height_over(shape, points), 10)
    hit = marched < 10
    gradient = [height_over(shape, points + step) for step in 1e-7 * np.eye(3)]

    assert 100 < hit.sum() < 350
    np.testing.assert_allclose(hits.distance, np.where(hit, marched, np.inf), atol=1e-4)
    np.testing.assert_allclose(hits.normal[hit], unit(np.transpose(gradient)[hit]), atol=1e-3)


def test_depth_is_measured_along_the_view_axis_at_pixel_centres() -> None:
    # The plate's top, at z = 1, covers x > 0.45 and y > 0.55. There pixels are one unit wide.
    plate = Shape(BOX, np.array([5.45, 5.55, 0]), np.eye(3), np.array([5.0, 5, 1]), PLAIN)
    pose = np.eye(4)
    pose[:3, 3] = (1, 1, 3)
    depth = Tracer([plate]).depth(pose, field_of_view=np.pi / 2, size=4)
    expected = [[0, 2, 2, 2], [0, 2, 2, 2], [0, 0, 0, 0], [0, 0, 0, 0]]
    np.testing.assert_allclose(depth, expected, atol=1e-5)


def test_the_hierarchy_agrees_with_trying_every_shape(truck: Tracer) -> None:
    origins, directions = rays_into_cube(2000, reach=0.8)
    alone = [Tracer([shape]).first_hit(origins, directions).distance for shape in truck.shapes]
    nearest = np.min(alone, axis=0)
    assert 0.3 < np.isfinite(nearest).mean() < 0.95
    np.testing.assert_allclose(truck.first_hit(origins, directions).distance, nearest, atol=1e-5)


def test_the_bounds_hug_the_surface(truck: Tracer) -> None:
    origins, directions = rays_into_cube(100_000, reach=1.2)
    distance = truck.first_hit(origins, directions).distance
    points = (origins + distance[:, None] * directions)[np.isfinite(distance)]
    slack = [points.min(axis=0) - truck.bounds[0], truck.bounds[1] - points.max(axis=0)]
    assert np.min(slack) > -1e-5
    assert np.max(slack) < 0.02


@pytest.mark.parametrize(("split", "index"), [("train", 3), ("train", 90), ("test", 7)])
def test_committed_views_match_the_geometry(truck: Tracer, split: str, index: int) -> None:
    transforms = json.loads((SCENE / f"transforms_{split}.json").read_text())
    frame = transforms["frames"][index]
    image = np.asarray(Image.open(SCENE / f"{frame['file_path']}.png"))
    alpha = image[..., 3]
    hit = truck.depth(frame["transform_matrix"], transforms["camera_angle_x"], len(image)) > 0

    assert hit.mean() > 0.15
    # A seam can slip between a pixel's samples and still pass through its centre.
    assert (~hit[alpha == 255]).sum() + hit[alpha == 0].sum() <= 10
    assert (hit != (alpha > 127)).mean() < 0.005
    assert not image[alpha == 0].any()


def test_written_images_keep_alpha_and_nearly_keep_colour(tmp_path: Path) -> None:
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 4))
    write_png(tmp_path / "image.png", pixels / 255)
    error = np.abs(np.asarray(Image.open(tmp_path / "image.png")) - pixels)
    assert error.max(axis=(0, 1)).tolist() == [2, 2, 2, 0]
