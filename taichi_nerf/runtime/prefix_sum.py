"""Running totals, in parallel and in a fixed order."""

import math

import taichi as ti

from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Static


@ti.data_oriented
class PrefixSum:
    """After `scan(values, n)`, `before[i]` is the sum of `values[:i]`, for 0 <= i <= n.

    The values are cut into about sqrt(n) runs, so no thread does more than sqrt(n) additions.
    """

    def __init__(self, storage: Storage, capacity: int) -> None:
        self._run = math.isqrt(capacity)
        self._runs = math.ceil(capacity / self._run)
        with storage.tree() as tree:
            self.before = tree.field(ti.i32, capacity + 1)
            self._run_total = tree.field(ti.i32, self._runs)

    @ti.func
    def scan(self, values: Static, n: ti.i32) -> None:
        """Call this at a kernel's top level, where its two loops run in parallel."""
        ti.loop_config(block_dim=32)
        for run in range(self._runs):
            total = 0
            for i in range(run * self._run, ti.min((run + 1) * self._run, n)):
                total += values[i]
            self._run_total[run] = total

        ti.loop_config(block_dim=32)
        for run in range(self._runs):
            if run * self._run < n:
                total = 0
                for earlier in range(run):
                    total += self._run_total[earlier]
                for i in range(run * self._run, ti.min((run + 1) * self._run, n)):
                    total += values[i]
                    self.before[i + 1] = total
