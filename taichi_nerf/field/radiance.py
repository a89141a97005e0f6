"""The radiance field: density from position, and colour from position and direction.

    position -> hash grid -> features -> density network -> exp -> density, per scene unit
    features and the direction's harmonics -> colour network -> sigmoid -> colour, in sRGB values

The networks are separate, so a ray can march on density alone, which costs little, and so that
density cannot depend on the direction.
"""

import math

import numpy as np
import taichi as ti

from taichi_nerf.field import harmonics
from taichi_nerf.field.hash_grid import HashGrid
from taichi_nerf.field.mlp import Mlp
from taichi_nerf.field.mlp_cpu import CpuPasses
from taichi_nerf.field.mlp_gpu import GpuPasses
from taichi_nerf.field.product import load_row, store_row
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import upload
from taichi_nerf.runtime.types import Patch, Vec3, Vec4
from taichi_nerf.sampling.samples import Samples

MAX_LOG_DENSITY = 12.0  # opaque within any step, and far from overflow


@ti.func
def to_density(raw: ti.f32) -> ti.f32:
    return ti.exp(ti.min(raw, MAX_LOG_DENSITY))


@ti.func
def to_colour(raw: Vec3) -> Vec3:
    return 1 / (1 + ti.exp(-ti.max(raw, -30.0)))


@ti.data_oriented
class RadianceField:
    def __init__(
        self, storage: Storage, grid: HashGrid, density_widths: list[int], colour_widths: list[int]
    ) -> None:
        """The widths are those of the hidden layers. Outputs are padded to 4 numbers."""
        self.grid = grid
        self.density_net = Mlp(storage, [grid.width, *density_widths, 4])
        self.colour_net = Mlp(storage, [grid.width + harmonics.WIDTH, *colour_widths, 4])

    def network_weights(self) -> dict[str, ti.Field]:
        networks = {"density": self.density_net, "colour": self.colour_net}
        return {
            f"{name}_{index}": layer.weights
            for name, network in networks.items()
            for index, layer in enumerate(network.layers)
        }

    def parameters(self) -> dict[str, ti.Field]:
        return {"grid": self.grid.table, **self.network_weights()}

    def randomise(self, rng: np.random.Generator, density: float) -> None:
        """Start as a grey fog of about this density."""
        upload(self.grid.table, self.grid.random_table(rng))
        for layer in self.density_net.layers + self.colour_net.layers:
            weights = layer.random_weights(rng)
            if layer is self.density_net.layers[-1]:
                weights[-1, 0] = np.log(density)
            upload(layer.weights, weights)

    @ti.func
    def density(self, features: Patch) -> ti.f32:
        return to_density(self.density_net.evaluate(features)[0])

    @ti.func
    def colour(self, features: Patch, direction: Vec3) -> Vec3:
        inputs = self.colour_inputs(features, direction)
        return to_colour(self.colour_net.evaluate(inputs)[:3])

    @ti.func
    def colour_inputs(self, features: Patch, direction: Vec3) -> Patch:
        view = harmonics.spherical_harmonics(direction)
        return ti.types.vector(features.n + view.n, ti.f32)(features, view)


@ti.data_oriented
class FieldPasses:
    """The field's forward and backward passes over a batch of samples."""

    def __init__(self, storage: Storage, field: RadianceField, samples: Samples) -> None:
        self.field, self.samples = field, samples
        schedule = GpuPasses if backend.current().is_gpu else CpuPasses
        self._density = schedule(storage, field.density_net, samples.capacity, samples.count)
        self._colour = schedule(storage, field.colour_net, samples.capacity, samples.count)

    def forward(self) -> None:
        """From the samples' positions to their densities and colours."""
        self._encode()
        self._density.forward()
        self._colour.forward()
        self._activate()

    def backward(self, ceiling: float, penalty: float) -> None:
        """From the gradients of the densities and colours to those of the parameters.

        The loss gains penalty / 2 * log(density / ceiling)^2 for each density above `ceiling`.
        """
        self._activate_backward(math.log(ceiling), penalty)
        self._density.backward()
        self._colour.backward()
        self._join_gradients()
        self.field.grid.backward(self.samples, self._density.input)

    @ti.kernel
    def _encode(self):
        for s in range(self.samples.count[None]):
            features = self.field.grid.encode(self.samples.position[s])
            direction = self.samples.rays.direction[self.samples.ray[s]]
            inputs = self.field.colour_inputs(features, direction)
            store_row(self._density.input, s, 0, features)
            store_row(self._colour.input, s, 0, inputs)

    @ti.kernel
    def _activate(self):
        for s in range(self.samples.count[None]):
            self.samples.density[s] = to_density(self._density.output[s, 0])
            self.samples.colour[s] = to_colour(load_row(self._colour.output, s, 0, 3))

    @ti.kernel
    def _activate_backward(self, log_ceiling: ti.f32, penalty: ti.f32):
        for s in range(self.samples.count[None]):
            density, colour = self.samples.density[s], self.samples.colour[s]
            # exp is its own derivative. The clamp is ignored, so that it cannot trap a sample.
            excess = ti.max(self._density.output[s, 0] - log_ceiling, 0.0)
            d_density = Vec4(self.samples.density.grad[s] * density + penalty * excess, 0, 0, 0)
            d_colour = Vec4(self.samples.colour.grad[s] * colour * (1 - colour), 0)
            store_row(self._density.output, s, 0, d_density)
            store_row(self._colour.output, s, 0, d_colour)

    @ti.kernel
    def _join_gradients(self):
        """Both networks read the features, so their gradients add."""
        width = ti.static(self.field.grid.width)
        for s in range(self.samples.count[None]):
            total = load_row(self._density.input, s, 0, width)
            total += load_row(self._colour.input, s, 0, width)
            store_row(self._density.input, s, 0, total)
