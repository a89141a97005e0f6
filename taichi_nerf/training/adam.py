"""Adam (Kingma and Ba 2015), on the entries that a step touched.

A batch reaches a small part of a hash grid. Leaving the other entries alone saves their memory
traffic, and keeps stale momentum from moving them. An entry is 4 neighbouring numbers in a row.
"""

import math

import taichi as ti

from taichi_nerf.field.product import load_row, store_row
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Static, Vec4

BETA_1, BETA_2 = 0.8, 0.96  # short memories: the scene changes fast, and runs are short
EPSILON = 1e-15  # the gradients of faint entries are tiny, and should still count
CPU_RUN = 4096  # entries to an iteration, which as a function call costs more than skipping one
MAX_GPU_THREADS = 2**22  # well within Vulkan's 65,535 blocks


@ti.data_oriented
class Adam:
    def __init__(self, storage: Storage, parameters: dict[str, ti.Field]) -> None:
        """Each parameter is a 2-D field with a gradient, and a multiple of 4 wide."""
        self._on_gpu = backend.current().is_gpu
        with storage.tree() as tree:
            # An entry's 4 means and 4 mean squares share a cache line.
            self.moments = {
                name: tree.field(ti.f32, math.prod(parameter.shape) // 4, 8)
                for name, parameter in parameters.items()
            }
        self._pairs = [(parameters[name], moments) for name, moments in self.moments.items()]

    def step(self, rate: float, number: int) -> None:
        """Take step `number`, counted from 1, and clear the gradients."""
        self._update(rate * math.sqrt(1 - BETA_2**number) / (1 - BETA_1**number))

    @ti.kernel
    def _update(self, rate: ti.f32):
        for parameter, moments in ti.static(self._pairs):
            entries = ti.static(moments.shape[0])
            length = ti.static(1 + entries // MAX_GPU_THREADS if self._on_gpu else CPU_RUN)
            if ti.static(not self._on_gpu):
                ti.loop_config(block_dim=1, serialize=entries <= length)
            for run in range((entries + length - 1) // length):
                for entry in range(run * length, ti.min((run + 1) * length, entries)):
                    _update_entry(parameter, moments, entry, rate)


@ti.func
def _update_entry(parameter: Static, moments: Static, entry: ti.i32, rate: ti.f32) -> None:
    across = ti.static(parameter.shape[1] // 4)
    row, column = ti.raw_div(entry, across), 4 * ti.raw_mod(entry, across)
    gradient = load_row(parameter.grad, row, column, 4)
    if gradient.norm_sqr() != 0:
        mean = ti.math.mix(gradient, load_row(moments, entry, 0, 4), BETA_1)
        square = ti.math.mix(gradient * gradient, load_row(moments, entry, 4, 4), BETA_2)
        value = load_row(parameter, row, column, 4) - rate * mean / (ti.sqrt(square) + EPSILON)
        zero = Vec4(0)
        store_row(parameter, row, column, value)
        store_row(parameter.grad, row, column, zero)
        store_row(moments, entry, 0, mean)
        store_row(moments, entry, 4, square)
