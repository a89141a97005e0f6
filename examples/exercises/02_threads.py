"""Exercise 2. Pack the positive values at the start of an array, in order, with no atomics.

Check your answer with `python examples/02_threads.py --exercise`.
"""

import course
import numpy as np
import taichi as ti

from taichi_nerf.runtime.prefix_sum import PrefixSum
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Static


@ti.kernel
def answer(values: Static, marks: Static, prefix_sum: Static, packed: Static):
    """`marks` is yours to fill. After the scan, `prefix_sum.before[n]` is the sum of marks[:n]."""
    for n in values:
        marks[n] = 1  # Replace this line,
    prefix_sum.scan(marks, values.shape[0])
    for n in values:
        packed[n] = values[n]  # and this one.


def check_answer(pack: Static) -> None:
    values = np.random.default_rng(0).integers(-50, 50, 10_000)
    marks, packed = ti.field(ti.i32, len(values)), ti.field(ti.i32, len(values))
    pack(course.field_of(values), marks, PrefixSum(Storage(), len(values)), packed)
    expected = np.concatenate([values[values > 0], 0 * values[values <= 0]])
    course.check("the positive values come first, and then zeros", packed.to_numpy(), expected, 0)
