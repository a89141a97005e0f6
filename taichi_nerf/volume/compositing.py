"""Volume rendering (Mildenhall et al. 2020, equation 3), differentiated by Taichi.

For the samples i of a ray, with density σ, colour c and length δ:

    opacity        α_i = 1 - exp(-σ_i δ_i)
    transmittance  T_i = (1 - α_0) ... (1 - α_i-1)
    weight         w_i = T_i α_i
    pixel          Σ w_i c_i + T_last+1 background
"""

import taichi as ti

from taichi_nerf.runtime.storage import Storage
from taichi_nerf.sampling.samples import Samples


@ti.func
def opacity(density: ti.f32, length: ti.f32) -> ti.f32:
    return 1 - ti.exp(-density * length)


@ti.func
def ends_ray(transmittance: ti.f32, alpha: ti.f32, stop: ti.f32) -> bool:
    """Whether a sample leaves too little light to go on. If so, it is treated as opaque.

    Were the background to show through instead, training would push every surface to be harder.
    """
    return transmittance * (1 - alpha) <= stop


@ti.data_oriented
class Compositor:
    def __init__(self, storage: Storage, samples: Samples) -> None:
        self.samples, self.rays = samples, samples.rays
        with storage.tree() as tree:
            self.background = tree.field(ti.f32, self.rays.capacity, vector=3)
            self.pixel = tree.field(ti.f32, self.rays.capacity, vector=3, grad=True)
            # A ray has one more T than samples, so sample s of ray r has its T at s + r.
            self.transmittance = tree.field(
                ti.f32, samples.capacity + self.rays.capacity, grad=True
            )

    @ti.func
    def weight(self, r: ti.i32, s: ti.i32) -> ti.f32:
        return self.transmittance[s + r] - self.transmittance[s + r + 1]

    def forward(self) -> None:
        """From the samples' densities and colours to `pixel`."""
        self._reset()
        self._composite()

    def backward(self) -> None:
        """From `pixel.grad` to the gradients of the samples' densities and colours."""
        self._composite.grad()

    @ti.kernel
    def _reset(self):
        """Autodiff only ever adds to gradients."""
        for r in range(self.rays.count[None]):
            self.pixel[r] = 0
            self.transmittance[self.samples.first[r] + r] = 1
            self.transmittance.grad[self.samples.first[r + 1] + r] = 0
            for s in range(self.samples.first[r], self.samples.first[r + 1]):
                self.transmittance.grad[s + r] = 0
                self.samples.density.grad[s] = 0
                self.samples.colour.grad[s] = 0

    @ti.kernel
    def _composite(self):
        # The textbook loop carries T in a local variable, which Taichi differentiates wrongly.
        # Here each T has its own slot and is written once, so the backward pass finds it intact.
        first, through = ti.static(self.samples.first, self.transmittance)
        for r in range(self.rays.count[None]):
            for s in range(first[r], first[r + 1]):
                alpha = opacity(self.samples.density[s], self.samples.length[s])
                through[s + r + 1] = through[s + r] * (1 - alpha)
        for r in range(self.rays.count[None]):
            for s in range(first[r], first[r + 1]):
                self.pixel[r] += self.weight(r, s) * self.samples.colour[s]
        for r in range(self.rays.count[None]):
            self.pixel[r] += through[first[r + 1] + r] * self.background[r]
