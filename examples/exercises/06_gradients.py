"""Exercise 6. Write the backward pass of the library's compositor by hand.

Check your answer with `python examples/06_gradients.py --exercise`.
"""

import course
import numpy as np
import taichi as ti

from taichi_nerf.rays.space import Rays
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Static
from taichi_nerf.sampling.samples import Samples
from taichi_nerf.volume.compositing import Compositor, opacity

RAYS, SAMPLES = 8, 10


@ti.kernel
def answer(samples: Static, compositor: Static):
    """From `compositor.pixel.grad`, to `samples.density.grad` and `samples.colour.grad`.

    Colours are vectors now. `compositor.pixel` is rendered already, background and all.
    """
    for r in range(samples.rays.count[None]):
        transmittance = 1.0
        for s in range(samples.first[r], samples.first[r + 1]):
            transmittance *= 1 - opacity(samples.density[s], samples.length[s])
            samples.density.grad[s] = 0  # Replace this line,
            samples.colour.grad[s] = 0  # and this one.


def check_answer(backward: Static) -> None:
    rng, storage = np.random.default_rng(0), Storage()
    samples = Samples(storage, Rays(storage, RAYS), RAYS * SAMPLES)
    compositor = Compositor(storage, samples)
    samples.rays.count[None] = RAYS
    samples.first.from_numpy(np.arange(RAYS + 1, dtype=np.int32) * SAMPLES)
    inputs = samples.density, samples.length, samples.colour, compositor.background
    for field in (*inputs, compositor.pixel.grad):
        field.from_numpy(rng.random(field.to_numpy().shape, np.float32))
    compositor.forward()
    backward(samples, compositor)
    yours = samples.density.grad.to_numpy(), samples.colour.grad.to_numpy()

    compositor.forward()  # clears those gradients
    compositor.backward()
    course.check("the densities' gradient is autodiff's", yours[0], samples.density.grad.to_numpy())
    course.check("so is the colours'", yours[1], samples.colour.grad.to_numpy())
