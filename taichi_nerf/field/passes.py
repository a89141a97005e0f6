"""A radiance field's forward and backward passes over a batch of samples."""

import math

import taichi as ti

from taichi_nerf.field.mlp import Mlp, MlpPasses
from taichi_nerf.field.mlp_cpu import CpuPasses
from taichi_nerf.field.mlp_fused import FusedPasses, can_fuse
from taichi_nerf.field.mlp_gpu import GpuPasses
from taichi_nerf.field.product import load_row, store_row
from taichi_nerf.field.radiance import RadianceField, to_colour
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Patch, Static, Vec3, Vec4
from taichi_nerf.sampling.samples import Samples


def mlp_passes(
    storage: Storage, mlp: Mlp, capacity: int, count: ti.Field, output: ti.Field | None = None
) -> MlpPasses:
    """The schedule that suits the running back end."""
    on_gpu = FusedPasses if can_fuse(mlp) else GpuPasses
    schedule = on_gpu if backend.current().is_gpu else CpuPasses
    return schedule(storage, mlp, capacity, count, output)


@ti.data_oriented
class FieldPasses:
    def __init__(self, storage: Storage, field: RadianceField, samples: Samples, capacity: int = 0):
        """`capacity` saves memory if this field never gets as many samples as there is room for."""
        self.field, self.samples = field, samples
        batch = capacity or samples.capacity, samples.count
        self._density = mlp_passes(storage, field.density_net, *batch)
        self._colour = mlp_passes(storage, field.colour_net, *batch)
        self._features = self._density.input
        self._trunk = field.trunk and mlp_passes(storage, field.trunk, *batch, self._features)
        self._first = self._trunk or self._density  # whichever reads the position's encoding

    def forward_density(self) -> None:
        """From the samples' encodings to their densities."""
        if self._trunk:
            self._trunk.forward()
        self._density.forward()
        self._activate_density()

    def forward(self, matte: bool = False) -> None:
        """From the samples' encodings to their densities and colours; if `matte`, blind to the
        direction.
        """
        self.forward_density()
        self._feed_colour(0 if matte else 1)
        self._colour.forward()
        self._activate_colour()

    def backward(self, ceiling: float, penalty: float) -> None:
        """From the gradients of the densities and colours to those of the parameters.

        The loss gains penalty / 2 * log(density / ceiling)^2 for each exp density above `ceiling`.
        """
        self._activate_backward(math.log(ceiling), penalty)
        self._density.backward()
        self._colour.backward()
        self._join_features()
        if self._trunk:
            self._trunk.backward()
        if self.field.encoding.parameters:
            if self._first.joined_at:
                self._join_skip()
            self.field.encoding.backward(self.samples, self._first.input)

    @ti.kernel
    def encode(self):
        """From the samples' positions to their encodings."""
        for s in range(self.samples.count[None]):
            self.put_encoding(s, self.field.encode_position(self.samples.position[s]))

    @ti.func
    def put_encoding(self, s: ti.i32, encoded: Patch) -> None:
        store_row(self._first.input, s, 0, encoded)
        if ti.static(self._first.joined_at):
            store_row(self._first.joined, s, self._first.joined_at, encoded)

    @ti.func
    def position_gradient(self, s: ti.i32) -> Vec3:
        """After `backward`."""
        return self.field.encoding.position_gradient(self.samples.position[s], self._first.input, s)

    @ti.kernel
    def _activate_density(self):
        for s in range(self.samples.count[None]):
            self.samples.density[s] = self.field.to_density(self._density.output[s, 0])

    @ti.kernel
    def _feed_colour(self, gloss: ti.f32):
        for s in range(self.samples.count[None]):
            _copy_row(self._features, 0, self._colour.input, s, self._features.shape[1], add=False)
            view = self.field.encode_direction(self.samples.rays.direction[self.samples.ray[s]])
            store_row(self._colour.joined, s, self._colour.joined_at, gloss * view)

    @ti.kernel
    def _activate_colour(self):
        for s in range(self.samples.count[None]):
            self.samples.colour[s] = to_colour(load_row(self._colour.output, s, 0, 3))

    @ti.kernel
    def _activate_backward(self, log_ceiling: ti.f32, penalty: ti.f32):
        for s in range(self.samples.count[None]):
            raw, d_raw = self._density.output[s, 0], self.samples.density.grad[s]
            if ti.static(self.field.design.relu_scale):
                # A relu that is off may still be pushed up, or an empty scene would stay empty.
                d_raw *= ti.select(raw > 0 or d_raw < 0, self.field.design.relu_scale, 0.0)
            else:
                # exp is its own derivative. The clamp is ignored, so that it cannot trap a sample.
                d_raw = d_raw * self.samples.density[s] + penalty * ti.max(raw - log_ceiling, 0.0)
            colour = self.samples.colour[s]
            d_density = Vec4(d_raw, 0, 0, 0)
            d_colour = Vec4(self.samples.colour.grad[s] * colour * (1 - colour), 0)
            store_row(self._density.output, s, 0, d_density)
            store_row(self._colour.output, s, 0, d_colour)

    @ti.kernel
    def _join_features(self):
        """Both networks read the features, so their gradients add."""
        for s in range(self.samples.count[None]):
            _copy_row(self._colour.input, 0, self._features, s, self._features.shape[1], add=True)

    @ti.kernel
    def _join_skip(self):
        """So do those of the two layers that read the position's encoding."""
        total, skip = ti.static(self._first.input, self._first.joined)
        for s in range(self.samples.count[None]):
            _copy_row(skip, self._first.joined_at, total, s, total.shape[1], add=True)


@ti.func
def _copy_row(
    source: Static, column: Static, target: Static, s: ti.i32, width: Static, add: Static
) -> None:
    """From `column` on in row s of `source`, to the start of that row in `target`."""
    length = ti.static(math.gcd(width, 32))
    for piece in range(width // length):
        values = load_row(source, s, column + piece * length, length)
        if ti.static(add):
            values += load_row(target, s, piece * length, length)
        store_row(target, s, piece * length, values)
