"""The distortion loss (Barron et al. 2022, equation 15): a ray's weights should lie close together.

    loss = Σ_i Σ_j w_i w_j |s_i - s_j|

It clears the haze and floaters that the photos alone would allow. A translucent pixel is
exempt: it shows smoke, glass or an edge, whose weights are rightly spread out.
"""

import taichi as ti

from taichi_nerf.runtime.types import Static


@ti.kernel
def penalise_distortion(compositor: Static, samples: Static, strength: ti.f32):
    """Add the loss's gradient to the transmittances', from where autodiff takes it on.

    Running sums make this linear in the number of samples.
    """
    through = ti.static(compositor.transmittance)
    for r in range(compositor.rays.count[None]):
        # Σ w and Σ w s over the samples behind this one, less those over the samples before it.
        mass, moment = 0.0, 0.0
        for i in range(samples.first[r], samples.first[r + 1]):
            mass += compositor.weight(r, i)
            moment += compositor.weight(r, i) * samples.s[i]
        own = ti.select(samples.rays.transparency[r] > 0.01, 0.0, strength)
        for i in range(samples.first[r], samples.first[r + 1]):
            d_weight = 2 * own * (moment - mass * samples.s[i])
            through.grad[i + r] = through.grad[i + r] + d_weight
            through.grad[i + r + 1] = through.grad[i + r + 1] - d_weight
            mass -= 2 * compositor.weight(r, i)
            moment -= 2 * compositor.weight(r, i) * samples.s[i]
