"""Solution 3. The weights are those of colour. Their sum so far is 1 - T."""

import taichi as ti

from taichi_nerf.runtime.types import Static


@ti.kernel
def answer(density: Static, length: ti.f32, depth: Static):
    for r in depth:
        moment, total = 0.0, 0.0
        for i in range(density.shape[1]):
            weight = (1 - total) * (1 - ti.exp(-density[r, i] * length))
            moment += weight * (i + 0.5) * length
            total += weight
        depth[r] = moment / total
