"""Copying and clearing large fields.

Taichi's own `to_numpy`, `from_numpy` and `fill` launch a thread for each element, and a Vulkan
device may refuse more than 65,535 blocks. A loop whose length is known only at run time shares its
iterations among a fixed number of threads.
"""

import math
from typing import Any

import numpy as np
import taichi as ti
from taichi.lang.util import to_numpy_type

from taichi_nerf.runtime.types import Array, Static


def download(field: ti.Field) -> np.ndarray:
    """A scalar field's values."""
    array = np.empty(field.shape, to_numpy_type(field.dtype))
    _download(field, array)
    return array


def upload(field: ti.Field, array: np.ndarray) -> None:
    assert array.shape == field.shape
    _upload(field, np.asarray(array, to_numpy_type(field.dtype), order="C"))


def to_device(array: np.ndarray, vector: Any = None) -> ti.Ndarray:
    """A copy as an ndarray: of scalars, or with the last axis as this type of `vector`."""
    if vector:
        copy = ti.ndarray(vector, array.shape[:-1])
    else:
        copy = ti.ndarray({"u": ti.u32, "i": ti.i32, "f": ti.f32}[array.dtype.kind], array.shape)
    copy.from_numpy(array)
    return copy


def clear(field: ti.Field) -> None:
    if len(field.shape) == 2:
        _clear_rows(field, math.prod(field.shape))
    else:
        field.fill(0)


@ti.kernel
def _download(field: Static, array: Array):
    for index in ti.grouped(array):
        array[index] = field[index]


@ti.kernel
def _upload(field: Static, array: Array):
    for index in ti.grouped(array):
        field[index] = array[index]


@ti.kernel
def _clear_rows(field: Static, elements: ti.i32):
    for n in range(elements):
        field[n // field.shape[1], n % field.shape[1]] = 0
