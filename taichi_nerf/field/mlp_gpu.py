"""The GPU's schedule for an MLP of any width.

A block of threads computes one tile of a product. It walks along the summed axis, staging a thin
slab of each operand in shared memory, so that a number fetched once serves a whole row or column
of threads. Layers go one after another, which fits any width into 9 KB of shared memory.
"""

from typing import NamedTuple

import taichi as ti
from taichi.lang.simt.block import SharedArray, sync

from taichi_nerf.field.mlp import TILE, MlpPasses
from taichi_nerf.field.product import product, store
from taichi_nerf.runtime.types import IVec2, Patch, Static

THREADS = 128  # at most, to a block: all that Vulkan promises
BLOCKS = 1024  # at most, to a launch; each takes tiles until none is left
SLAB = 16  # the length of the summed axis that is staged at once
PADDING = 4  # shifts a slab's rows across the memory banks, and keeps them 16-byte aligned


class Tiling(NamedTuple):
    """How the blocks cover a product, and the threads a tile."""

    rows: int
    columns: int
    patch: tuple[int, int]
    threads: int
    down: int  # tiles in the product
    across: int


def tiling(height: int, width: int) -> Tiling:
    rows, columns = (min(TILE, 1 << (size - 1).bit_length()) for size in (height, width))
    patch_rows = max(1, rows * columns // (4 * THREADS))
    threads = rows * columns // (4 * patch_rows)
    return Tiling(rows, columns, (patch_rows, 4), threads, -(-height // rows), -(-width // columns))


@ti.func
def tile_corner(tiles: Static, number: ti.i32) -> IVec2:
    return IVec2(number // tiles.across * tiles.rows, number % tiles.across * tiles.columns)


@ti.func
def patch_corner(tiles: Static, thread: ti.i32) -> IVec2:
    """Where a thread's patch starts, within its block's tile."""
    across = ti.static(tiles.columns // 4)
    return IVec2(thread // across * tiles.patch[0], thread % across * 4)


@ti.func
def stage(
    slab: Static,
    source: Static,
    corner: IVec2,
    end: IVec2,
    thread: ti.i32,
    threads: Static,
    flip: Static,
) -> None:
    """Fill `slab` from `corner` of source (of source.T if `flip`), with zeros from `end` on.

    Either way, neighbouring threads read neighbouring addresses.
    """
    width = ti.static(slab.shape[1] - PADDING)
    for turn in range((SLAB * width + threads - 1) // threads):
        n = turn * threads + thread
        if n < SLAB * width:
            at = IVec2(n % SLAB, n // SLAB) if ti.static(flip) else IVec2(n // width, n % width)
            k, j = corner + at
            value = 0.0
            if k < end[0] and j < end[1]:
                value = source[j, k] if ti.static(flip) else source[k, j]
            slab[at[0], at[1]] = value


@ti.func
def tile_product(
    a: Static,
    b: Static,
    flips: Static,
    tiles: Static,
    tile: IVec2,
    span: IVec2,
    size: IVec2,
    thread: ti.i32,
) -> Patch:
    """This thread's patch of one tile of a.T @ b, each operand first transposed if it `flips`.

    The product has `size` rows and columns. Every thread of the block must take part.
    """
    left = SharedArray((SLAB, tiles.rows + PADDING), ti.f32)
    right = SharedArray((SLAB, tiles.columns + PADDING), ti.f32)
    corner = patch_corner(tiles, thread)
    patch = ti.Matrix.zero(ti.f32, tiles.patch[0], tiles.patch[1])
    k = span[0]
    while k < span[1]:
        stage(left, a, IVec2(k, tile[0]), IVec2(span[1], size[0]), thread, tiles.threads, flips[0])
        stage(right, b, IVec2(k, tile[1]), IVec2(span[1], size[1]), thread, tiles.threads, flips[1])
        sync()  # the slabs are full
        patch += product(left, right, corner, IVec2(0, SLAB), tiles.patch, True)
        sync()  # nobody still reads them
        k += SLAB
    return patch


@ti.data_oriented
class GpuPasses(MlpPasses):
    """Each product is a kernel of its own. As one kernel, a deep network compiles for minutes."""

    def forward(self) -> None:
        for layer, x, y in self.stages:
            self._through_weights(layer, x, y, False)

    def backward(self) -> None:
        for layer, x, dy in self.stages[::-1]:
            self._weight_gradient(layer, x, dy)
            self._bias_gradient(layer, dy)
            self._through_weights(layer, dy, x, True)

    @ti.kernel
    def _through_weights(self, layer: Static, source: Static, target: Static, backward: Static):
        """y from x W; or, going backward, dx from dy W.T."""
        summed, width = ti.static((layer.inputs, layer.outputs)[:: -1 if backward else 1])
        tiles = ti.static(tiling(target.shape[0], width))
        blocks = ti.static(min(BLOCKS, tiles.down * tiles.across))
        ti.loop_config(block_dim=tiles.threads)
        for rank in range(blocks * tiles.threads):
            number, thread = rank // tiles.threads, rank % tiles.threads
            size, span = IVec2(self.count[None], width), IVec2(0, summed)
            while tile_corner(tiles, number)[0] < size[0]:  # the same for a whole block
                tile = tile_corner(tiles, number)
                flips = ti.static((True, backward))
                patch = tile_product(source, layer.weights, flips, tiles, tile, span, size, thread)
                i, j = tile + patch_corner(tiles, thread)
                if j < size[1]:
                    store(target, i, j, layer.finish(patch, target, i, j, backward))
                number += blocks

    @ti.kernel
    def _weight_gradient(self, layer: Static, x: Static, dy: Static):
        """A block sums its share of the samples in registers: one atomic add to a weight."""
        tiles = ti.static(tiling(layer.inputs, layer.outputs))
        shares = ti.static(max(1, min(BLOCKS // (tiles.down * tiles.across), x.shape[0] // 256)))
        ti.loop_config(block_dim=tiles.threads)
        for rank in range(shares * tiles.down * tiles.across * tiles.threads):
            block, thread = rank // tiles.threads, rank % tiles.threads
            tile, share = tile_corner(tiles, block // shares), block % shares
            length = (self.count[None] + shares - 1) // shares
            samples = ti.min(IVec2(share, share + 1) * length, self.count[None])
            size = IVec2(layer.inputs, layer.outputs)
            patch = tile_product(x, dy, (False, False), tiles, tile, samples, size, thread)
            i, j = tile + patch_corner(tiles, thread)
            for r, c in ti.static(ti.ndrange(*tiles.patch)):
                if i + r < layer.inputs and j < layer.outputs:
                    layer.weights.grad[i + r, j + c] += patch[r, c]

    @ti.kernel
    def _bias_gradient(self, layer: Static, dy: Static):
        shares = ti.static(min(BLOCKS, dy.shape[0] // TILE))
        for share, j in ti.ndrange(shares, layer.outputs):
            total, sample = 0.0, share
            while sample < self.count[None]:
                total += dy[sample, j]
                sample += shares
            layer.weights.grad[layer.inputs, j] += total
