"""Solution 7. All along, cdf[low] <= uniform[n] < cdf[high]."""

import taichi as ti

from taichi_nerf.runtime.types import Static


@ti.kernel
def answer(edges: Static, cdf: Static, uniform: Static, places: Static):
    for n in uniform:
        low, high = 0, cdf.shape[0] - 1
        while high - low > 1:
            middle = (low + high) // 2
            if cdf[middle] <= uniform[n]:
                low = middle
            else:
                high = middle
        share = (uniform[n] - cdf[low]) / (cdf[high] - cdf[low])
        places[n] = ti.math.mix(edges[low], edges[high], share)
