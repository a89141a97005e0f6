"""The MLP's schedule for CPUs.

A thread takes a tile of samples through all the layers, so that the tile stays in its cache.
Patches hold 64 numbers in long rows, which fills the vector registers. Each *lane* of tiles sums
its own weight gradients, and the lanes are added in order: no atomics, and the same bits each run.
"""

import math

import taichi as ti

from taichi_nerf.field.mlp import TILE, Layer, Mlp, MlpPasses
from taichi_nerf.field.product import load_row, product, store_row
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.storage import Storage, Tree
from taichi_nerf.runtime.types import IVec2, Patch, Static

PATCH_SIZE = 64
CACHED_WEIGHTS = 2**13  # 32 KB
LANES_PER_THREAD = 4  # a thread that was held up can leave lanes to the others


def patch_shape(height: int, width: int, weights: int) -> tuple[int, int]:
    """The largest patch that tiles a height x width matrix, for a layer of so many weights.

    One long row is quickest, until the weights outgrow the first-level cache. Then it pays to use
    each weight that is fetched for several rows.
    """
    columns = math.gcd(width, PATCH_SIZE if weights <= CACHED_WEIGHTS else PATCH_SIZE // 4)
    rows = max(m for m in (1, 2, 4, 8) if height % m == 0 and m * columns <= PATCH_SIZE)
    return rows, columns


@ti.func
def _store(target: Static, i: ti.i32, j: ti.i32, patch: Patch, add: Static) -> None:
    """A register's worth at a time: compile time grows with the square of what is unrolled."""
    length = ti.static(math.gcd(patch.m, 16))
    for r in range(patch.n):
        for piece in range(patch.m // length):
            values = ti.Vector([patch[r, piece * length + c] for c in ti.static(range(length))])
            if ti.static(add):
                values += load_row(target, i + r, j + piece * length, length)
            store_row(target, i + r, j + piece * length, values)


@ti.data_oriented
class CpuPasses(MlpPasses):
    def __init__(
        self, storage: Storage, mlp: Mlp, capacity: int, count: ti.Field, output: ti.Field | None
    ) -> None:
        super().__init__(storage, mlp, capacity, count, output)
        self._lanes = LANES_PER_THREAD * backend.current().threads
        self._tallest = max(layer.weights.shape[0] for layer in mlp.layers)
        with storage.tree() as tree:
            self._layers = [TiledLayer(tree, *stage, self._lanes) for stage in self.stages]

    def forward(self) -> None:
        with backend.whole_vectors():
            self._forward()

    def backward(self) -> None:
        with backend.whole_vectors():
            self._backward()

    @ti.kernel
    def _forward(self):
        ti.loop_config(block_dim=4)
        for tile in range((self.count[None] + TILE - 1) // TILE):
            for layer in ti.static(self._layers):
                layer.through_weights(layer.x, layer.layer.weights, layer.y, tile * TILE, False)

    @ti.kernel
    def _backward(self):
        for layer in ti.static(self._layers):
            layer.transpose()

        ti.loop_config(block_dim=1)
        for lane in range(self._lanes):
            count = self.count[None]
            tiles = (count + TILE - 1) // TILE
            for tile in range(tiles * lane // self._lanes, tiles * (lane + 1) // self._lanes):
                samples = IVec2(tile * TILE, ti.min((tile + 1) * TILE, count))
                for layer in ti.static(self._layers[::-1]):
                    layer.sum_weight_gradient(samples, lane)
                    layer.through_weights(layer.y, layer.transposed, layer.x, tile * TILE, True)

        ti.loop_config(block_dim=8)
        for row in range(self._tallest):
            for layer in ti.static(self._layers):
                layer.collect_lanes(row)


@ti.data_oriented
class TiledLayer:
    """One layer's work on the tile of samples that starts at `first`."""

    def __init__(self, tree: Tree, layer: Layer, x: ti.Field, y: ti.Field, lanes: int) -> None:
        self.layer, self.x, self.y, self.lanes = layer, x, y, lanes
        self.inputs, self.outputs = layer.inputs, layer.outputs
        self.transposed = tree.field(ti.f32, layer.outputs, layer.inputs)
        self.lane_sums = tree.field(ti.f32, lanes * (layer.inputs + 1), layer.outputs)

    @ti.func
    def through_weights(
        self, source: Static, weights: Static, target: Static, first: ti.i32, backward: Static
    ) -> None:
        """y from x W; or, going backward, dx from dy W.T."""
        summed, width = ti.static((self.inputs, self.outputs)[:: -1 if backward else 1])
        # No patch of dx may straddle the edge of the joined inputs, which have no relu.
        piece = ti.static(math.gcd(width, self.layer.joined * backward))
        shape = ti.static(patch_shape(TILE, piece, summed * width))
        for across in range(width // shape[1]):
            for down in range(TILE // shape[0]):
                i, j = first + down * shape[0], across * shape[1]
                patch = product(source, weights, IVec2(i, j), IVec2(0, summed), shape, False)
                _store(target, i, j, self.layer.finish(patch, target, i, j, backward), add=False)

    @ti.func
    def sum_weight_gradient(self, samples: IVec2, lane: ti.i32) -> None:
        shape = ti.static(patch_shape(self.inputs, self.outputs, self.inputs * self.outputs))
        top = lane * (self.inputs + 1)
        for across in range(self.outputs // shape[1]):
            j = across * shape[1]
            for down in range(self.inputs // shape[0]):
                i = down * shape[0]
                patch = product(self.x, self.y, IVec2(i, j), samples, shape, True)
                _store(self.lane_sums, top + i, j, patch, add=True)
            bias = ti.Vector.zero(ti.f32, shape[1])
            for sample in range(samples[0], samples[1]):
                bias += load_row(self.y, sample, j, shape[1])
            for c in range(shape[1]):
                self.lane_sums[top + self.inputs, j + c] = (
                    self.lane_sums[top + self.inputs, j + c] + bias[c]
                )

    @ti.func
    def transpose(self) -> None:
        """Copy W.T, so that the input gradient also reads contiguous rows."""
        ti.loop_config(serialize=True)  # quicker than waking the other threads
        for i in range(self.inputs):
            for j in range(self.outputs):
                self.transposed[j, i] = self.layer.weights[i, j]

    @ti.func
    def collect_lanes(self, row: ti.i32) -> None:
        gradient = ti.static(self.layer.weights.grad)
        if row <= self.inputs:
            for lane in range(self.lanes):
                source = lane * (self.inputs + 1) + row
                for j in range(self.outputs):
                    gradient[row, j] = gradient[row, j] + self.lane_sums[source, j]
                    self.lane_sums[source, j] = 0.0
