"""Copying and clearing large fields.

Taichi's own `to_numpy`, `from_numpy` and `fill` launch a thread for each element, and a Vulkan
device may refuse more than 65,535 blocks. A loop whose length is known only at run time shares its
iterations among a fixed number of threads.
"""

import math

import numpy as np
import taichi as ti

from taichi_nerf.runtime.types import Array, Static


def download(field: ti.Field) -> np.ndarray:
    """A scalar field's values."""
    array = np.empty(field.shape, _numpy_type(field))
    _download(field, array)
    return array


def upload(field: ti.Field, array: np.ndarray) -> None:
    assert array.shape == field.shape
    _upload(field, np.ascontiguousarray(array, _numpy_type(field)))


def clear(field: ti.Field) -> None:
    if len(field.shape) == 2:
        _clear_rows(field, math.prod(field.shape))
    else:
        field.fill(0)


def _numpy_type(field: ti.Field) -> type:
    return np.float32 if field.dtype == ti.f32 else np.int32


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
