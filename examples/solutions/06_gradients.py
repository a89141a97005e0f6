"""Solution 6. The background needs no term of its own: it is part of what is behind each sample."""

import taichi as ti

from taichi_nerf.runtime.types import Static
from taichi_nerf.volume.compositing import opacity


@ti.kernel
def answer(samples: Static, compositor: Static):
    for r in range(samples.rays.count[None]):
        transmittance, behind, upstream = 1.0, compositor.pixel[r], compositor.pixel.grad[r]
        for s in range(samples.first[r], samples.first[r + 1]):
            weight = transmittance * opacity(samples.density[s], samples.length[s])
            behind -= weight * samples.colour[s]
            transmittance -= weight
            change = samples.length[s] * (transmittance * samples.colour[s] - behind)
            samples.density.grad[s] = upstream.dot(change)
            samples.colour.grad[s] = upstream * weight
