"""Adam (Kingma and Ba 2015), on the entries that a step touched.

A batch reaches a small part of a hash grid. Leaving the other entries alone saves their memory
traffic, and keeps stale momentum from moving them. An entry is up to 4 neighbouring numbers.
"""

import math

import taichi as ti

from taichi_nerf.field.product import load_row, store_row
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Patch, Static, Vec2

EPSILON = 1e-15  # the gradients of faint entries are tiny, and should still count
CPU_RUN = 4096  # entries to an iteration, which as a function call costs more than skipping one
MAX_GPU_THREADS = 2**22  # well within Vulkan's 65,535 blocks


@ti.data_oriented
class Adam:
    def __init__(
        self,
        storage: Storage,
        parameters: dict[str, ti.Field],
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        """Each parameter is a scalar field with a gradient."""
        self._on_gpu, self._betas = backend.current().is_gpu, betas
        self.moments: dict[str, ti.Field] = {}
        with storage.tree() as tree:
            for name, parameter in parameters.items():
                size = math.gcd(parameter.shape[-1], 4)
                # An entry's means and mean squares share a cache line.
                self.moments[name] = tree.field(
                    ti.f32, math.prod(parameter.shape) // size, 2 * size
                )
        self._pairs = [(parameters[name], moments) for name, moments in self.moments.items()]

    def step(self, rate: float, number: int) -> None:
        """Take step `number`, counted from 1, and clear the gradients."""
        beta_1, beta_2 = self._betas
        self._update(rate * math.sqrt(1 - beta_2**number) / (1 - beta_1**number), self._betas)

    @ti.kernel
    def _update(self, rate: ti.f32, betas: Vec2):
        for parameter, moments in ti.static(self._pairs):
            entries = ti.static(moments.shape[0])
            length = ti.static(1 + entries // MAX_GPU_THREADS if self._on_gpu else CPU_RUN)
            if ti.static(not self._on_gpu):
                ti.loop_config(block_dim=1, serialize=entries <= length)
            for run in range((entries + length - 1) // length):
                for entry in range(run * length, ti.min((run + 1) * length, entries)):
                    _update_entry(parameter, moments, entry, rate, betas)


@ti.func
def _update_entry(
    parameter: Static, moments: Static, entry: ti.i32, rate: ti.f32, betas: Vec2
) -> None:
    size = ti.static(moments.shape[1] // 2)
    first = _index_of(entry, parameter.shape, size)
    along = ti.Vector.unit(first.n, first.n - 1, ti.i32)
    gradient = ti.Vector([parameter.grad[first + c * along] for c in range(size)])
    if gradient.norm_sqr() != 0:
        mean = ti.math.mix(gradient, load_row(moments, entry, 0, size), betas[0])
        square = ti.math.mix(gradient * gradient, load_row(moments, entry, size, size), betas[1])
        value = ti.Vector([parameter[first + c * along] for c in range(size)])
        value -= rate * mean / (ti.sqrt(square) + EPSILON)
        for c in ti.static(range(size)):
            parameter[first + c * along] = value[c]
        for c in ti.static(range(size)):
            parameter.grad[first + c * along] = 0.0
        store_row(moments, entry, 0, mean)
        store_row(moments, entry, size, square)


@ti.func
def _index_of(entry: ti.i32, shape: Static, size: Static) -> Patch:
    """Where an entry starts, in a field of any number of axes."""
    counts = ti.static(shape[:-1] + (shape[-1] // size,))
    index, rest = ti.Vector.zero(ti.i32, ti.static(len(shape))), entry
    for axis in ti.static(range(len(shape) - 1, 0, -1)):
        index[axis], rest = ti.raw_mod(rest, counts[axis]), ti.raw_div(rest, counts[axis])
    index[0] = rest
    index[index.n - 1] *= size
    return index
