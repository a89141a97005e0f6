"""Solution 2. A value's place is the number of values that are kept before it."""

import taichi as ti

from taichi_nerf.runtime.types import Static


@ti.kernel
def answer(values: Static, marks: Static, prefix_sum: Static, packed: Static):
    for n in values:
        marks[n] = 1 if values[n] > 0 else 0
    prefix_sum.scan(marks, values.shape[0])
    for n in values:
        if marks[n]:
            packed[prefix_sum.before[n]] = values[n]
