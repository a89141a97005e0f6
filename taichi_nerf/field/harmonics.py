"""The direction encoding: real spherical harmonics of degrees 0 to 3."""

import math

import taichi as ti

from taichi_nerf.runtime.types import Patch, Vec3

WIDTH = 16

# The square of each function's normalising factor, times 4 pi.
# fmt: off
_SQUARES = (
    1,
    3, 3, 3,
    15, 15, 5 / 4, 15, 15 / 4,
    35 / 8, 105, 21 / 8, 7 / 4, 21 / 8, 105 / 4, 35 / 8,
)
# fmt: on
_FACTORS = ti.Vector([math.sqrt(square / (4 * math.pi)) for square in _SQUARES])


@ti.func
def spherical_harmonics(direction: Vec3) -> Patch:
    """Orthonormal over the sphere, ordered by degree l and then by m from -l to l."""
    x, y, z = direction
    xx, yy, zz = direction * direction
    # fmt: off
    return _FACTORS * ti.Vector([
        1.0,
        y, z, x,
        x * y, y * z, 3 * zz - 1, x * z, xx - yy,
        y * (3 * xx - yy), x * y * z, y * (5 * zz - 1), z * (5 * zz - 3),
        x * (5 * zz - 1), z * (xx - yy), x * (xx - 3 * yy),
    ])
    # fmt: on
