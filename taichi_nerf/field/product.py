"""The matrix product behind every layer, forward and backward, on every device.

A thread computes one *patch* of the result: a few rows by a few columns, held in registers.
Operands may be fields, shared arrays or other patches. The schedules differ only in the shape of
the patches and in where the operands live.
"""

import taichi as ti

from taichi_nerf.runtime.types import IVec2, Patch, Static


@ti.func
def product(a: Static, b: Static, corner: IVec2, span: IVec2, shape: Static, flip: Static) -> Patch:
    """The patch at `corner` of a @ b (a.T @ b if `flip`), summed over span[0] <= k < span[1]."""
    rows, columns = ti.static(shape)
    i, j = corner
    patch = ti.Matrix.zero(ti.f32, rows, columns)
    for k in range(span[0], span[1]):
        left = ti.Vector([a[k, i + r] if ti.static(flip) else a[i + r, k] for r in range(rows)])
        right = load_row(b, k, j, columns)
        # An outer product, spelled elementwise so that it stays one vector operation.
        patch += ti.Matrix([[left[r]] * columns for r in range(rows)]) * repeat_row(right, rows)
    return patch


@ti.func
def repeat_row(row: Patch, times: Static) -> Patch:
    return ti.Matrix([[row[c] for c in range(row.n)]] * times)


@ti.func
def shift(row: Patch, newcomers: Patch) -> Patch:
    """Move a row's numbers towards its start, to make room for `newcomers` at its end.

    A GPU cannot index its registers, so there a loop moves a row along. If it indexed the row,
    that would be kept in memory; if it were unrolled, it would compile for minutes.
    """
    kept = [row[c] for c in ti.static(range(newcomers.n, row.n))]
    return ti.Vector(kept + [newcomers[c] for c in range(newcomers.n)])


@ti.func
def load(source: Static, i: ti.i32, j: ti.i32, shape: Static) -> Patch:
    return ti.Matrix([[source[i + r, j + c] for c in range(shape[1])] for r in range(shape[0])])


@ti.func
def store(target: Static, i: ti.i32, j: ti.i32, patch: Patch) -> None:
    for r, c in ti.static(ti.ndrange(patch.n, patch.m)):
        target[i + r, j + c] = patch[r, c]


@ti.func
def load_row(source: Static, i: ti.i32, j: ti.i32, length: Static) -> Patch:
    return ti.Vector([source[i, j + c] for c in range(length)])


@ti.func
def store_row(target: Static, i: ti.i32, j: ti.i32, row: Patch) -> None:
    for c in ti.static(range(row.n)):
        target[i, j + c] = row[c]
