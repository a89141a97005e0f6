"""A multi-resolution hash grid (Müller et al. 2022).

Each level is a lattice over the cube, whose vertices share a table of trainable feature vectors.
A point's features at a level are interpolated from the 8 vertices around it; its encoding is the
features of all the levels, side by side.

Vertex v has the entry (v · strides) mod the table's size. A coarse level's strides give every
vertex its own entry. A fine level's wrap around, which hashes it. Unlike the paper's exclusive or,
a sum needs no second formula for coarse levels, and keeps neighbours along x in one cache line.
"""

import numpy as np
import taichi as ti

from taichi_nerf.field.encoding import Encoding, faint_noise
from taichi_nerf.field.product import load_row, shift, store_row
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import IVec3, Patch, Static, Vec3

# Found by search: with 2^15 to 2^20 entries, vertices that share one are far apart, both in space
# and within the planes of the axes, where the flat faces of a scene often lie.
HASH_STRIDES = (1, 1009639, 184647)
CORNERS = [(n & 1, n >> 1 & 1, n >> 2) for n in range(8)]
RUN = 16  # samples whose gradients a CPU scatters together


@ti.func
def _trilinear(low: Vec3, high: Vec3) -> Patch:
    """The weights of a cell's corners, from those of its low and its high wall along each axis."""
    share = ti.Matrix.rows([low, high])
    return ti.Vector([share[x, 0] * share[y, 1] * share[z, 2] for x, y, z in ti.static(CORNERS)])


@ti.func
def _empty_plan(columns: Static) -> tuple[Patch, Patch]:
    return ti.Matrix.zero(ti.i32, 8, columns), ti.Matrix.zero(ti.f32, 8, columns)


@ti.func
def _column(matrix: Patch, j: ti.i32) -> Patch:
    return ti.Vector([matrix[i, j] for i in ti.static(range(matrix.n))])


class HashGrid(Encoding):
    def __init__(self, storage: Storage, levels: int, features: int, entries: int) -> None:
        """`entries`, to each level, is a power of two."""
        self.levels, self.features, self.entries = levels, features, entries
        self.width = levels * features
        self.trainable = {"grid": (levels * entries, features)}
        super().__init__(storage)
        self.table = self.parameters["grid"]
        self._on_gpu = backend.current().is_gpu
        self._slices = -(-backend.current().threads // levels)
        with storage.tree() as tree:
            # Data, not constants, so that scenes of any resolution share the compiled kernels.
            self._resolution = tree.field(ti.f32, levels)
            self._strides = tree.field(ti.i32, levels, vector=3)
            self.open_levels = tree.field(ti.i32)  # finer ones get no gradient, and stay blank
        self.open_levels[None] = levels

    def set_resolutions(self, coarsest: int, finest: int) -> None:
        resolutions = np.rint(np.geomspace(coarsest, finest, self.levels)).astype(int)
        sides = (resolutions + 1).tolist()
        strides = [(1, n, n * n) if n**3 <= self.entries else HASH_STRIDES for n in sides]
        self._resolution.from_numpy(resolutions.astype(np.float32))
        self._strides.from_numpy(np.array(strides, np.int32))

    def initial(self, name: str, rng: np.random.Generator) -> np.ndarray:
        """The levels may as well start alike, which takes far fewer random numbers."""
        level = faint_noise((self.entries, self.features), rng)
        return np.tile(level, (self.levels, 1))

    @ti.kernel
    def open(self, levels: ti.i32):
        self.open_levels[None] = levels  # written from Python, it would wait for the device

    @ti.func
    def _vertices(self, point: Vec3, level: ti.i32) -> tuple[Patch, Patch]:
        """The table's rows for the vertices around a point, and its place in their cell."""
        scaled, strides = point * self._resolution[level], self._strides[level]
        cell = ti.floor(scaled)
        first = ti.cast(cell, ti.i32).dot(strides)
        entries = ti.Vector([first + strides.dot(IVec3(corner)) for corner in ti.static(CORNERS)])
        return level * self.entries + (entries & (self.entries - 1)), scaled - cell

    @ti.func
    def encode(self, point: Vec3) -> Patch:
        encoding = ti.Vector.zero(ti.f32, self.width)
        if ti.static(self._on_gpu):
            for level in range(self.levels):
                rows, place = self._vertices(point, level)
                encoding = shift(encoding, self._blend(rows, _trilinear(1 - place, place)))
        else:
            rows, weights = _empty_plan(self.levels)
            for level in range(self.levels):
                self._plan(point, level, rows, weights, level)
            for level in range(self.levels):
                features = self._blend(_column(rows, level), _column(weights, level))
                for n in ti.static(range(self.features)):
                    encoding[level * self.features + n] = features[n]
        return encoding

    @ti.func
    def _plan(self, point: Vec3, level: ti.i32, rows: Patch, weights: Patch, j: ti.i32) -> None:
        """Put the rows of a point's vertices, and their weights, into column j.

        A CPU plans several look-ups before it makes any. With no arithmetic between them, their
        reads all wait for memory at once.
        """
        corners, place = self._vertices(point, level)
        shares = _trilinear(1 - place, place)
        for n in ti.static(range(8)):
            rows[n, j], weights[n, j] = corners[n], shares[n]

    @ti.func
    def _blend(self, rows: Patch, weights: Patch) -> Patch:
        features = ti.Vector.zero(ti.f32, self.features)
        for n in ti.static(range(8)):
            features += weights[n] * load_row(self.table, rows[n], 0, self.features)
        return features

    @ti.func
    def position_gradient(self, point: Vec3, gradient: Static, s: ti.i32) -> Vec3:
        total = Vec3(0)
        for level in range(self.open_levels[None]):
            rows, place = self._vertices(point, level)
            upstream = load_row(gradient, s, level * self.features, self.features)
            d_weights = ti.Vector.zero(ti.f32, 8)
            for n in ti.static(range(8)):
                d_weights[n] = upstream.dot(load_row(self.table, rows[n], 0, self.features))
            for axis in ti.static(range(3)):
                low, high = 1 - place, place
                low[axis], high[axis] = -1, 1  # their derivatives
                total[axis] += self._resolution[level] * d_weights.dot(_trilinear(low, high))
        return total

    @ti.kernel
    def backward(self, samples: Static, gradient: Static):
        if ti.static(self._on_gpu):
            # Level by level, so that one table at a time is in the cache. Neighbouring threads
            # take an entry's features, whose atomic adds then travel as one request.
            for level, s, c in ti.ndrange(
                self.open_levels[None], samples.count[None], self.features
            ):
                rows, place = self._vertices(samples.position[s], level)
                addends = _trilinear(1 - place, place) * gradient[s, level * self.features + c]
                for n in ti.static(range(8)):
                    ti.atomic_add(self.table.grad[rows[n], c], addends[n])
        else:
            # Float atomics are slow on a CPU, and their order would vary. Instead, each slice of
            # each level's table has one owner, which reads all the samples.
            ti.loop_config(block_dim=1)
            for owner in range(self.open_levels[None] * self._slices):
                level = self.open_levels[None] - 1 - owner // self._slices  # the slowest first
                for run in range((samples.count[None] + RUN - 1) // RUN):
                    self._scatter(samples, gradient, run * RUN, level, owner % self._slices)

    @ti.func
    def _scatter(
        self, samples: Static, gradient: Static, first: ti.i32, level: ti.i32, own: ti.i32
    ) -> None:
        count = ti.min(RUN, samples.count[None] - first)
        rows, weights = _empty_plan(RUN)
        for i in range(count):
            self._plan(samples.position[first + i], level, rows, weights, i)
        for i in range(count):
            upstream = load_row(gradient, first + i, level * self.features, self.features)
            for n in range(8):
                row, addend = rows[n, i], weights[n, i] * upstream
                if (row >> 6) % self._slices == own:
                    addend += load_row(self.table.grad, row, 0, self.features)
                    store_row(self.table.grad, row, 0, addend)
