"""Exercise 7. Invert a CDF with a thread for each sample, by binary search.

Check your answer with `python examples/07_sampling.py --exercise`.
"""

import course
import numpy as np
import taichi as ti

from taichi_nerf.runtime.types import Static


@ti.kernel
def answer(edges: Static, cdf: Static, uniform: Static, places: Static):
    """Set `places[n]` to the t at which the CDF reaches `uniform[n]`.

    The CDF is `cdf[i]` at t = `edges[i]`, and straight in between. It rises from 0 to 1.
    """
    for n in uniform:
        low, high = 0, cdf.shape[0] - 1
        # Narrow low and high down to one bin.
        share = (uniform[n] - cdf[low]) / (cdf[high] - cdf[low])
        places[n] = ti.math.mix(edges[low], edges[high], share)


def check_answer(draw: Static) -> None:
    rng, places = np.random.default_rng(0), ti.field(ti.f32, 1000)
    edges, uniform = np.sort(rng.uniform(2, 6, 38)), rng.random(1000)
    weights = rng.random(37) ** 4 + 0.01
    cdf = np.cumsum([0, *weights]) / weights.sum()
    draw(*map(course.field_of, (edges, cdf, uniform)), places)
    course.check("the places are NumPy's", places.to_numpy(), np.interp(uniform, cdf, edges))
