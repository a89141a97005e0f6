"""A model whose field is a formula, far from the origin and in large units.

It is a hollow ball, with a crumb floating beside it. Red and green follow x and y; blue follows
the direction of the ray.
"""

import numpy as np
import taichi as ti
from small_scenes import orbit

from taichi_nerf import api
from taichi_nerf.methods.model import Origin
from taichi_nerf.runtime.transfer import upload

CENTRE, RADIUS, SIDE = np.array([700.0, -1200.0, 300.0]), 70.0, 200.0
STRATA, SHARPNESS = 128, 600  # the density is exp(4 + SHARPNESS * depth below the surface)
FLAGS = "--encoding", f"{__file__}:Ball"


class Ball(api.Encoding):
    width = 4
    zoom, crumb_radius = 1, 0.012

    @ti.func
    def encode(self, position):
        point = 0.5 + self.zoom * (position - 0.5)
        radius = (point - 0.5).norm()
        shell = ti.min(RADIUS / SIDE - radius, radius - 0.15)
        crumb = self.crumb_radius - (point - 0.85).norm()
        return ti.Vector([ti.max(shell, crumb), point.x, point.y, point.z])


class UnboundedBall(Ball):
    """The bounds fill only the middle half of the cube, and the crumb is as large as a cloud."""

    zoom, crumb_radius = 2, 0.09


def colour(points, directions):
    position, rising = (points - CENTRE) / SIDE, np.asarray(directions)[..., 2:]
    rising = np.broadcast_to(rising, (*np.broadcast(position, rising).shape[:-1], 1))
    flat = np.broadcast_to(4 * position[..., :2], (*rising.shape[:-1], 2))
    return 1 / (1 + np.exp(-np.concatenate([flat, np.sqrt(0.75 / np.pi) * rising], axis=-1)))


def cameras(views=32, size=48):
    """All around, but none from below."""
    moved = [c.pose * (1, 1, 1, SIDE / 2) for c in orbit(views, size)]
    poses = [np.column_stack([pose[:3, :3], pose[:3, 3] + CENTRE]) for pose in moved]
    return tuple(api.Camera.pinhole(pose, size, size, 1.4 * size) for pose in poses)


def build(kind="object", **more):
    encoding = UnboundedBall if kind == "unbounded" else Ball
    settings = api.FastSettings(
        kind=kind,
        bounds=(*(CENTRE - SIDE / 2), *(CENTRE + SIDE / 2)),
        encoding=encoding.__name__,
        density_width=0,
        colour_width=4,
        colour_layers=1,
        occupancy_resolution=16,
        strata=STRATA,
        first_strata=STRATA,
        stop_transmittance=1e-3,
        **more,
    )
    model = api.Model(settings, Origin(cameras(), (1, 1, 1), None, 1, (48, 48)), encoding)
    for field in model.scene.fields.values():
        weights = {name: np.zeros(w.shape) for name, w in field.network_weights().items()}
        weights["density_0"][[0, -1], 0] = SHARPNESS, 4
        weights["colour_0"][[1, 2, 6, -1], [0, 1, 2, 2]] = 1  # x, y, and 1 + the harmonic in z
        weights["colour_1"][[0, 1, 2], [0, 1, 2]] = 4, 4, 1
        weights["colour_1"][-1, :3] = -2, -2, -1
        for name, target in field.network_weights().items():
            upload(target, weights[name])
    model.scene.occupancy.start_from(np.ones((16, 16, 16), bool))
    return model
