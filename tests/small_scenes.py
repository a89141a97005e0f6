"""Small scenes with known answers, photographed in NumPy."""

import json
import math
from dataclasses import replace

import numpy as np
from PIL import Image
from reference import pixel_rays, unit

from taichi_nerf import api

SMALL = api.FastSettings(batch=4096, table_bits=14, occupancy_resolution=32, refining_steps=100)
SMALL_FLAGS = "--batch 4096 --table-bits 14 --occupancy-resolution 32 --refining-steps 100".split()  # noqa: SIM905


def looking_at(target, position):
    back = unit(np.subtract(position, target))
    right = unit(np.cross((0, 0, 1), back))
    return np.column_stack([right, np.cross(back, right), back, position])


def orbit(views, size, zoom=1.4, target=(0, 0, 0)):
    """Cameras spread over most of a sphere of radius 4."""
    heights, turns = np.linspace(-0.6, 0.95, views), 2.4 * np.arange(views)
    around = np.sqrt(1 - heights**2)
    positions = 4 * np.column_stack([around * np.cos(turns), around * np.sin(turns), heights])
    return [api.Camera.pinhole(looking_at(target, p), size, size, zoom * size) for p in positions]


def paint(points):
    return 0.5 + 0.4 * np.sin(3 * points)


def hit_balls(origin, directions, balls):
    """The distance to the nearest of the balls (x, y, z, radius); infinity for a miss."""
    nearest = np.full(directions.shape[:-1], np.inf)
    for *centre, radius in balls:
        offset = np.subtract(centre, origin)
        along = directions @ offset
        gap = radius**2 - offset @ offset + along**2
        nearest = np.minimum(nearest, np.where(gap > 0, along - np.sqrt(gap.clip(0)), np.inf))
    return nearest


def photograph(camera, balls):
    """Float RGBA of painted balls, from four rays to a pixel."""
    width, height = camera.size
    directions = pixel_rays(camera.resized(2 * width, 2 * height))
    distance = hit_balls(camera.position, directions, balls)[..., None]
    hit = np.isfinite(distance)
    colour = paint(camera.position + np.where(hit, distance, 0) * directions) * hit
    pooled = np.dstack([colour, hit]).reshape(height, 2, width, 2, 4).mean(axis=(1, 3))
    return np.dstack([pooled[..., :3] / np.maximum(pooled[..., 3:], 1e-9), pooled[..., 3]])


def of_balls(balls, cameras):
    return api.capture_from_arrays([photograph(camera, balls) for camera in cameras], cameras)


def ball():
    return of_balls([(0, 0, 0, 1)], orbit(32, 48))


def wires():
    """A ball with spokes about one pixel thick. Also returns points of the subject."""
    spokes = unit(np.array([(1, 0.2, 0.3), (-0.4, 1, 0.1), (0.1, -0.5, 1), (-1, -0.6, -0.4)]))
    beads = (spokes[:, None] * np.linspace(0.3, 1.15, 50)[:, None]).reshape(-1, 3)
    return of_balls([(0, 0, 0, 0.35), *((*bead, 0.022) for bead in beads)], orbit(40, 64)), beads


def fog():
    """A coloured cloud that lets more than half of the light through."""
    cameras, images = orbit(40, 48), []
    for camera in cameras:
        along = pixel_rays(camera) @ -camera.position
        chord = 2 * np.sqrt((1 - 16 + along**2).clip(0))
        images.append(np.dstack([np.ones((48, 48, 3)) * (0.1, 0.3, 0.8), 1 - np.exp(-0.3 * chord)]))
    inside = 0.8 * unit(np.random.default_rng(0).normal(size=(200, 3)))
    return api.capture_from_arrays(images, cameras), inside * np.linspace(0, 1, 200)[:, None]


def overflowing():
    """A row of balls, whose ends most of the cameras cut off."""
    centres = np.linspace(-1.6, 1.6, 9)[:, None] * (1, 0, 0)
    return of_balls([(*c, 0.3) for c in centres], orbit(128, 48, zoom=2.0)), centres


def bad_mask():
    """One photo's mask lacks half of the ball, and another's has a stray patch."""
    capture = of_balls([(0, 0, 0, 0.7)], orbit(40, 48))
    views, halved, stray = list(capture.train), *(capture.train[n].read().copy() for n in (3, 9))
    halved[:, :24, 3], stray[:4, :4] = 0, 255
    views[3], views[9] = replace(views[3], source=halved), replace(views[9], source=stray)
    surface = 0.67 * unit(np.random.default_rng(0).normal(size=(200, 3)))
    return replace(capture, train=tuple(views)), surface


def wrong_poses():
    """A dumbbell, of whose cameras every 8th has the pose of another."""
    centres = np.linspace(-0.9, 0.9, 7)[:, None] * (1, 0, 0)
    capture = of_balls([(*c, 0.2 + 0.15 * abs(c[0])) for c in centres], orbit(80, 64))
    views = list(capture.train)
    for n in range(3, len(views), 8):
        views[n] = replace(views[n], camera=capture.train[n - 2].camera)
    return replace(capture, train=tuple(views)), centres * 1.25


def in_a_room(cameras, balls):
    """Opaque photos of balls inside a far, painted dome."""
    images = []
    for camera in cameras:
        rgba, directions = photograph(camera, balls), pixel_rays(camera)
        along = directions @ -camera.position
        distance = along + np.sqrt(20**2 - camera.position @ camera.position + along**2)
        dome = paint((camera.position + distance[..., None] * directions) / 12)
        images.append(rgba[..., :3] * rgba[..., 3:] + dome * (1 - rgba[..., 3:]))
    return api.capture_from_arrays(images, cameras)


def with_points(capture):
    """With sparse points on a unit ball."""
    return replace(capture, points=unit(np.random.default_rng(0).normal(size=(500, 3))))


def side_by_side(views=25, size=48):
    """Cameras in a plane, that all look along +x from x = -4."""
    places = np.random.default_rng(0).uniform(-0.8, 0.8, (views, 3)) * (0, 1, 1) - (4, 0, 0)
    return [api.Camera.pinhole(looking_at(p + (1, 0, 0), p), size, size, size) for p in places]


def write_scene(folder, capture):
    """Save a capture in the Blender format."""
    for split, views in (("train", capture.train), ("test", capture.held_out)):
        (folder / split).mkdir(parents=True)
        frames = []
        for index, view in enumerate(views):
            Image.fromarray(view.read()).save(folder / split / f"r_{index}.png")
            pose = view.camera.pose.tolist()
            frames.append({"file_path": f"./{split}/r_{index}", "transform_matrix": pose})
        angle = 2 * math.atan(view.camera.size[0] / 2 / view.camera.focal[0])
        document = {"camera_angle_x": angle, "frames": frames}
        (folder / f"transforms_{split}.json").write_text(json.dumps(document, indent=1))
    return folder
