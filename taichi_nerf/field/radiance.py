"""The radiance field: density from position, and colour from position and direction.

    position -> encoding -> trunk, if there is one -> features
    features -> density network -> exp or relu -> density, per unit of warped length
    features and the direction's encoding -> colour network -> sigmoid -> colour, in sRGB values

Density cannot depend on the direction, and a ray can be sampled on density alone, which costs less.
"""

from typing import NamedTuple

import numpy as np
import taichi as ti

from taichi_nerf.field import harmonics
from taichi_nerf.field.encoding import Encoding
from taichi_nerf.field.frequency import encoded_width, sinusoids
from taichi_nerf.field.mlp import LayerShape, Mlp
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import upload
from taichi_nerf.runtime.types import Patch, Static, Vec3

MAX_LOG_DENSITY = 12.0  # opaque within any step, and far from overflow
OUTPUT = LayerShape(4, relu=False)  # a density or a colour, padded


class Design(NamedTuple):
    """The widths of each network's hidden layers, and what goes in and comes out."""

    trunk: list[int]
    density: list[int]
    colour: list[int]
    direction_octaves: int  # 0 for spherical harmonics
    relu_scale: float  # the density is this times relu(output); 0 for exp(output)


def padded(width: int) -> int:
    """Layers take multiples of 4. If zeros must be added anyway, 16 fills a vector register."""
    return width if width % 4 == 0 else -(-width // 16) * 16


@ti.func
def pad(row: Patch, width: Static) -> Patch:
    return ti.Vector([row[c] for c in range(row.n)] + [0.0] * (width - row.n))


@ti.func
def to_colour(raw: Vec3) -> Vec3:
    return 1 / (1 + ti.exp(-ti.max(raw, -30.0)))


@ti.data_oriented
class RadianceField:
    def __init__(self, storage: Storage, encoding: Encoding, design: Design) -> None:
        self.encoding, self.design = encoding, design
        self.position_width = features = padded(encoding.width)
        octaves = design.direction_octaves
        self.direction_width = padded(encoded_width(octaves) if octaves else harmonics.WIDTH)

        self.trunk: Mlp | None = None
        colour = [*map(LayerShape, design.colour), OUTPUT]
        colour[0] = colour[0]._replace(joined=self.direction_width)
        if design.trunk:
            skip = len(design.trunk) // 2 + 1  # the position joins again here
            trunk = [
                LayerShape(width, joined=self.position_width * (index == skip))
                for index, width in enumerate(design.trunk)
            ]
            self.trunk, features = Mlp(storage, self.position_width, trunk), design.trunk[-1]
            colour.insert(0, LayerShape(features, relu=False))  # the paper's feature vector
        density = [*map(LayerShape, design.density), OUTPUT]
        self.density_net = Mlp(storage, features, density, follows_relu=bool(design.trunk))
        self.colour_net = Mlp(storage, features, colour, follows_relu=bool(design.trunk))

    def networks(self) -> dict[str, Mlp]:
        trunk = {"trunk": self.trunk} if self.trunk else {}
        return trunk | {"density": self.density_net, "colour": self.colour_net}

    def network_weights(self) -> dict[str, ti.Field]:
        return {
            f"{name}_{index}": layer.weights
            for name, network in self.networks().items()
            for index, layer in enumerate(network.layers)
        }

    def parameters(self) -> dict[str, ti.Field]:
        return self.encoding.parameters | self.network_weights()

    def randomise(self, rng: np.random.Generator, density: float, matte: bool = False) -> None:
        """Start as a grey fog of about this density. A `matte` one ignores the direction."""
        for name, field in self.encoding.parameters.items():
            upload(field, self.encoding.initial(name, rng))
        for network in self.networks().values():
            for layer in network.layers:
                weights = layer.random_weights(rng)
                if layer is self.density_net.layers[-1]:
                    scale = self.design.relu_scale
                    weights[-1, 0] = density / scale if scale else np.log(density)
                if matte and network is self.colour_net:
                    weights[layer.passed_on :] = 0
                upload(layer.weights, weights)

    @ti.func
    def encode_position(self, position: Vec3) -> Patch:
        return pad(self.encoding.encode(position), self.position_width)

    @ti.func
    def encode_direction(self, direction: Vec3) -> Patch:
        if ti.static(self.design.direction_octaves):
            return pad(sinusoids(direction, self.design.direction_octaves), self.direction_width)
        else:
            return harmonics.spherical_harmonics(direction)

    @ti.func
    def to_density(self, raw: ti.f32) -> ti.f32:
        if ti.static(self.design.relu_scale):
            return self.design.relu_scale * ti.max(raw, 0.0)
        else:
            return ti.exp(ti.min(raw, MAX_LOG_DENSITY))

    # One thread can evaluate a field that has no trunk by itself. `FieldPasses` serves any field.

    @ti.func
    def density(self, features: Patch) -> ti.f32:
        return self.to_density(self.density_net.evaluate(features, 1)[0])

    @ti.func
    def colour(self, features: Patch, direction: Vec3) -> Vec3:
        view = self.encode_direction(direction)
        inputs = ti.types.vector(features.n + view.n, ti.f32)(features, view)
        return to_colour(self.colour_net.evaluate(inputs, 3))
