"""The frequency encoding (Mildenhall et al. 2020, equation 4), as their code computes it:

γ(x) = x, sin x, cos x, sin 2x, cos 2x, ..., sin 2^(L-1) x, cos 2^(L-1) x
"""

import taichi as ti

from taichi_nerf.field.encoding import Encoding
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Patch, Static, Vec3


def encoded_width(octaves: int) -> int:
    return 3 + 6 * octaves


@ti.func
def sinusoids(x: Vec3, octaves: Static) -> Patch:
    encoded = ti.Vector.zero(ti.f32, ti.static(encoded_width(octaves)))
    encoded[0:3] = x
    sine, cosine = ti.sin(x), ti.cos(x)
    for octave in ti.static(range(octaves)):
        for axis in ti.static(range(3)):
            encoded[3 + 6 * octave + axis] = sine[axis]
            encoded[6 + 6 * octave + axis] = cosine[axis]
        # Doubling the angle takes three products; another sine and cosine would take thirty.
        sine, cosine = 2 * sine * cosine, cosine * cosine - sine * sine
    return encoded


class Frequencies(Encoding):
    """With no octaves, this is no encoding at all: the point itself."""

    def __init__(self, storage: Storage, octaves: int, units: float) -> None:
        """The cube is taken to be `units` wide, and centred on 0."""
        super().__init__(storage)
        self.octaves, self.units, self.width = octaves, units, encoded_width(octaves)

    @ti.func
    def encode(self, point: Vec3) -> Patch:
        return sinusoids((point - 0.5) * self.units, self.octaves)
