"""The GPU's schedule for a narrow MLP: all the layers in one launch.

A narrow layer does little arithmetic for each number that it reads, so `mlp_gpu` would spend its
time on launches and on memory. Here a block takes a tile of samples through all the layers, in
shared memory. The weights are few enough to stay in the cache, and their gradients in registers.
"""

import taichi as ti
from taichi.lang.simt.block import SharedArray, sync

from taichi_nerf.field.mlp import Mlp, MlpPasses
from taichi_nerf.field.product import product, store
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import IVec2, Static

ROWS = 32  # samples to a tile
THREADS = 64  # to a block; no fewer than a layer has outputs
BLOCKS = 1024  # at most; each takes tiles until none is left
WIDEST = 64
MOST_COLUMNS = 192  # in all the layers together: what shared memory and the registers hold


def can_fuse(mlp: Mlp) -> bool:
    has_skip = any(layer.joined for layer in mlp.layers[1:])
    return max(mlp.widths) <= WIDEST and sum(mlp.widths) <= MOST_COLUMNS and not has_skip


def patch_shape(height: int, width: int) -> tuple[int, int]:
    """The smallest patch with which one block covers a height x width matrix."""
    heights = (rows for rows in range(1, height + 1) if height % rows == 0)
    return next(rows for rows in heights if height * width <= rows * 4 * THREADS), 4


@ti.func
def patch_corner(shape: Static, width: Static, thread: ti.i32) -> IVec2:
    """Below the matrix, for the threads that are not needed."""
    return IVec2(thread // (width // 4) * shape[0], thread % (width // 4) * 4)


@ti.func
def copy_tile(
    tile: Static, buffer: Static, first: ti.i32, count: ti.i32, thread: ti.i32, fetch: Static
) -> None:
    """To or from the buffer's rows from `first` on. Those from `count` on are fetched as zeros."""
    width = ti.static(buffer.shape[1])
    for turn in range((ROWS * width + THREADS - 1) // THREADS):
        n = turn * THREADS + thread  # neighbouring threads take neighbouring addresses
        i, j = n // width, n % width
        if i < ROWS:
            if ti.static(fetch):
                tile[i, j] = ti.select(first + i < count, buffer[first + i, j], 0.0)
            else:
                buffer[first + i, j] = tile[i, j]


@ti.data_oriented
class FusedPasses(MlpPasses):
    def __init__(
        self, storage: Storage, mlp: Mlp, capacity: int, count: ti.Field, output: ti.Field | None
    ) -> None:
        super().__init__(storage, mlp, capacity, count, output)
        self._buffers = [x for _, x, _ in self.stages] + [self.output]
        # The extra column shifts a tile's rows across the memory banks.
        self._tile_shapes = [(ROWS, width + 1) for width in mlp.widths]
        self._sum_shapes = [patch_shape(layer.inputs, layer.outputs) for layer in mlp.layers]
        self._blocks = min(BLOCKS, 1 + capacity // (4 * ROWS))
        with storage.tree() as tree:
            self._transposed = [tree.field(ti.f32, n.outputs, n.inputs) for n in mlp.layers]

    @ti.kernel
    def forward(self):
        ti.loop_config(block_dim=THREADS)
        for rank in range(self._blocks * THREADS):
            tiles = [SharedArray(shape, ti.f32) for shape in ti.static(self._tile_shapes)]
            first, thread, count = rank // THREADS * ROWS, rank % THREADS, self.count[None]
            while first < count:  # the same for a whole block
                copy_tile(tiles[0], self.input, first, count, thread, fetch=True)
                sync()
                for n, layer in ti.static(enumerate(self.mlp.layers)):
                    self._through(layer, tiles[n], layer.weights, tiles[n + 1], thread, False)
                    sync()
                    copy_tile(tiles[n + 1], self._buffers[n + 1], first, count, thread, fetch=False)
                first += self._blocks * ROWS

    @ti.kernel
    def backward(self):
        layers = ti.static(self.mlp.layers)
        for j, i in ti.ndrange(WIDEST, WIDEST):  # so that the input gradient also reads rows
            for n, layer in ti.static(enumerate(layers)):
                if i < layer.inputs and j < layer.outputs:
                    self._transposed[n][j, i] = layer.weights[i, j]

        ti.loop_config(block_dim=THREADS)
        for rank in range(self._blocks * THREADS):
            tiles = [SharedArray(shape, ti.f32) for shape in ti.static(self._tile_shapes)]
            sums = [ti.Matrix.zero(ti.f32, m, n) for m, n in ti.static(self._sum_shapes)]
            biases = [0.0 for _ in ti.static(layers)]
            first, thread, count = rank // THREADS * ROWS, rank % THREADS, self.count[None]
            while first < count:
                for n, buffer in ti.static(enumerate(self._buffers)):
                    copy_tile(tiles[n], buffer, first, count, thread, fetch=True)
                sync()
                for n in ti.static(range(len(layers) - 1, -1, -1)):
                    self._sum_gradient(
                        layers[n], tiles[n], tiles[n + 1], sums[n], biases[n], thread
                    )
                    sync()  # nobody still reads x, which dx replaces
                    self._through(
                        layers[n], tiles[n + 1], self._transposed[n], tiles[n], thread, True
                    )
                    sync()
                # No barrier follows: a thread's next fetch overwrites only what it has just copied.
                copy_tile(tiles[0], self.input, first, count, thread, fetch=False)
                first += self._blocks * ROWS
            for n, layer in ti.static(enumerate(layers)):
                self._add_gradient(layer, sums[n], biases[n], thread)

    @ti.func
    def _through(
        self,
        layer: Static,
        source: Static,
        weights: Static,
        target: Static,
        thread: ti.i32,
        backward: Static,
    ) -> None:
        """y from x W; or, going backward, dx from dy W.T."""
        summed, width = ti.static((layer.inputs, layer.outputs)[:: -1 if backward else 1])
        shape = ti.static(patch_shape(ROWS, width))
        i, j = patch_corner(shape, width, thread)
        if i < ROWS:
            patch = product(source, weights, IVec2(i, j), IVec2(0, summed), shape, False)
            store(target, i, j, layer.finish(patch, target, i, j, backward))

    @ti.func
    def _sum_gradient(
        self, layer: Static, x: Static, dy: Static, patch: Static, bias: Static, thread: ti.i32
    ) -> None:
        """Add a tile's share to this thread's patch of dW, and to its element of db."""
        shape = ti.static((patch.n, patch.m))
        corner = patch_corner(shape, layer.outputs, thread)
        if corner[0] < layer.inputs:
            patch += product(x, dy, corner, IVec2(0, ROWS), shape, True)
        if thread < layer.outputs:
            for row in range(ROWS):
                bias += dy[row, thread]

    @ti.func
    def _add_gradient(self, layer: Static, patch: Static, bias: ti.f32, thread: ti.i32) -> None:
        """Once for each block, which keeps the atomic adds to one weight few."""
        i, j = patch_corner((patch.n, patch.m), layer.outputs, thread)
        if i < layer.inputs:
            for r, c in ti.static(ti.ndrange(patch.n, patch.m)):
                layer.weights.grad[i + r, j + c] += patch[r, c]
        if thread < layer.outputs:
            layer.weights.grad[layer.inputs, thread] += bias
