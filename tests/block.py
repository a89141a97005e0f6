"""A model of known numbers: a block of one colour and density, in a world whose up is y."""

from dataclasses import replace

import numpy as np
from small_scenes import orbit

from taichi_nerf import api
from taichi_nerf.methods.model import Origin
from taichi_nerf.runtime.transfer import upload

CENTRE, SIDE = np.array([100.0, -40.0, 7.0]), 24.0
LOW, HIGH = CENTRE + SIDE * np.array([(-2, -2, -1), (2, 1, 3)]) / 8
COLOUR, DENSITY = np.array([0.9, 0.5, 0.1]), 60 / SIDE
PHOTO = (0, 0, 255)
Z_TO_Y = np.array([(1, 0, 0), (0, 0, 1), (0, -1, 0)])


def block_capture():
    """Its photos are plain blue, so that they cannot be taken for renders."""
    cameras = []
    for camera in orbit(18, 40):
        pose = Z_TO_Y @ camera.pose[:3]
        pose[:, 3] = CENTRE + 10 * pose[:, 3]
        cameras.append(replace(camera, pose=pose))
    return api.capture_from_arrays([np.full((40, 40, 3), PHOTO, np.uint8)] * 18, cameras)


def block_model(capture, folder=None):
    settings = api.FastSettings(
        encoding="none",
        density_width=0,
        colour_width=16,
        occupancy_resolution=32,
        kind="object",
        bounds=(*(CENTRE - SIDE / 2), *(CENTRE + SIDE / 2)),
        strata=128,
        first_strata=128,
        stop_transmittance=0.01,
    )
    cameras = tuple(view.camera for view in capture.train)
    model = api.Model(settings, Origin(cameras, (1.0, 1.0, 1.0), folder, 1, (40, 40)))
    field = model.scene.field
    outputs = np.log([DENSITY * SIDE] * 3), np.log(COLOUR / (1 - COLOUR))
    for network, biases in zip((field.density_net, field.colour_net), outputs, strict=True):
        weights = np.zeros(network.layers[-1].weights.shape)
        weights[-1, :3] = biases
        upload(network.layers[-1].weights, weights)
    cells = np.zeros((32, 32, 32), bool)
    cells[8:24, 8:20, 12:28] = True
    model.scene.occupancy.start_from(cells)
    return model


def chords(origin, directions, low=LOW, high=HIGH):
    """Where unit rays enter the block, and how far they run inside it."""
    with np.errstate(divide="ignore"):
        walls = np.array([(low - origin) / directions, (high - origin) / directions])
    enters, leaves = walls.min(axis=0).max(axis=-1), walls.max(axis=0).min(axis=-1)
    return enters, (leaves - enters).clip(0)
