"""Adam (Kingma and Ba 2015), on the entries that a step touched.

A batch reaches a small part of a hash grid, and leaving the other entries alone saves their memory
traffic. An entry is up to 4 neighbouring numbers.
"""

import math

import taichi as ti

from taichi_nerf.field.product import load_row, store_row
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Patch, Static, Vec2

EPSILON = 1e-15  # the gradients of faint entries are tiny, and should still count
CPU_RUN = 256  # entries to an iteration
SMALL_TABLE, TURN_LENGTH, TURNS = 2**20, 2**14, 3  # the first two count entries
MAX_GPU_THREADS = 2**22  # well within Vulkan's 65,535 blocks


@ti.data_oriented
class Adam:
    sparse = False  # whether a step leaves many entries untouched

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
                size = _entry_size(parameter)
                entries = math.prod(parameter.shape) // size
                self.moments[name] = tree.field(ti.f32, entries, self._moments_per_entry(size))
        self._pairs = [(parameters[name], moments) for name, moments in self.moments.items()]

    def step(self, rate: float, number: int, decay: float = 0) -> None:
        """Take step `number`, counted from 1, and clear the gradients.

        The loss gains `decay` / 2 times the square of each touched entry in a field's second half,
        where a hash grid has its fine levels.
        """
        beta_1, beta_2 = self._betas
        rate *= math.sqrt(1 - beta_2**number) / (1 - beta_1**number)
        self._update(rate, decay, self._betas, number)

    def _moments_per_entry(self, size: int) -> int:
        return 2 * size  # its means and its mean squares, side by side in one cache line

    @ti.func
    def _is_due(self, entry: ti.i32, entries: Static, number: ti.i32) -> bool:
        return True

    @ti.func
    def _direction(self, gradient: Patch, moments: Static, entry: ti.i32, betas: Vec2) -> Patch:
        size = ti.static(gradient.n)
        mean = ti.math.mix(gradient, load_row(moments, entry, 0, size), betas[0])
        square = ti.math.mix(gradient * gradient, load_row(moments, entry, size, size), betas[1])
        store_row(moments, entry, 0, mean)
        store_row(moments, entry, size, square)
        return mean / (ti.sqrt(square) + EPSILON)

    @ti.kernel
    def _update(self, rate: ti.f32, decay: ti.f32, betas: Vec2, number: ti.i32):
        for parameter, moments in ti.static(self._pairs):
            entries = ti.static(moments.shape[0])
            length = ti.static(1 + entries // MAX_GPU_THREADS if self._on_gpu else CPU_RUN)
            if ti.static(not self._on_gpu):
                ti.loop_config(block_dim=16, serialize=entries <= 16 * length)
            for run in range((entries + length - 1) // length):
                first, due = run * length, self._is_due(run * length, entries, number)
                end = ti.select(due, ti.min(first + length, entries), first)
                if ti.static(self._on_gpu or not self.sparse):
                    for entry in range(first, end):
                        if _is_nonzero(_load_entry(parameter.grad, entry)):
                            self._update_entry(parameter, moments, entry, rate, decay, betas)
                else:
                    # List the touched entries first, without a branch that no CPU could predict.
                    touched, count = ti.Vector.zero(ti.i32, length), 0
                    for entry in range(first, end):
                        touched[count] = entry
                        count += _is_nonzero(_load_entry(parameter.grad, entry))
                    for n in range(count):
                        self._update_entry(parameter, moments, touched[n], rate, decay, betas)

    @ti.func
    def _update_entry(
        self,
        parameter: Static,
        moments: Static,
        entry: ti.i32,
        rate: ti.f32,
        decay: ti.f32,
        betas: Vec2,
    ) -> None:
        gradient, value = _load_entry(parameter.grad, entry), _load_entry(parameter, entry)
        gradient += ti.select(2 * entry >= moments.shape[0], decay, 0.0) * value
        value -= rate * self._direction(gradient, moments, entry, betas)
        _store_entry(parameter, entry, value)
        _store_entry(parameter.grad, entry, ti.zero(gradient))


class LeanAdam(Adam):
    """For large tables: no momentum, and one mean square to an entry.

    That is an eighth of the memory to go through, and a hash grid learns just as well.
    """

    sparse = True

    def __init__(self, storage: Storage, parameters: dict[str, ti.Field], beta: float) -> None:
        super().__init__(storage, parameters, (0, beta))

    @ti.func
    def _is_due(self, entry: ti.i32, entries: Static, number: ti.i32) -> bool:
        """A large table ends in fine levels, whose entries are seldom touched. Those take turns,
        and let their gradients add up meanwhile.
        """
        return (
            entry < ti.static(max(entries * 3 // 8, SMALL_TABLE))
            or (entry // TURN_LENGTH + number) % TURNS == 0
        )

    def _moments_per_entry(self, size: int) -> int:
        return 1

    @ti.func
    def _direction(self, gradient: Patch, moments: Static, entry: ti.i32, betas: Vec2) -> Patch:
        square = ti.math.mix(gradient.norm_sqr() / gradient.n, moments[entry, 0], betas[1])
        moments[entry, 0] = square
        return gradient * (1 / (ti.sqrt(square) + EPSILON))


def _entry_size(field: ti.Field) -> int:
    return math.gcd(field.shape[-1], 4)


@ti.func
def _is_nonzero(values: Patch) -> ti.i32:
    bits = 0  # comparing floats takes several times as long
    for c in ti.static(range(values.n)):
        bits |= ti.bit_cast(values[c], ti.i32)
    return ti.select(bits << 1 != 0, 1, 0)  # without the sign, which -0 has


@ti.func
def _load_entry(field: Static, entry: ti.i32) -> Patch:
    size = ti.static(_entry_size(field))
    first = _index_of(entry, field.shape, size)
    along = ti.Vector.unit(first.n, first.n - 1, ti.i32)
    return ti.Vector([field[first + c * along] for c in range(size)])


@ti.func
def _store_entry(field: Static, entry: ti.i32, values: Patch) -> None:
    first = _index_of(entry, field.shape, values.n)
    along = ti.Vector.unit(first.n, first.n - 1, ti.i32)
    for c in ti.static(range(values.n)):
        field[first + c * along] = values[c]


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
