"""Counter-based random numbers: the same key and index give the same number on every device.

There is no state to share between threads, and Vulkan, which ignores Taichi's seed, obeys ours.
"""

import numpy as np
import taichi as ti


def step_keys(seed: int, step: int, count: int) -> list[int]:
    """Independent keys for the stages of one training step."""
    return np.random.SeedSequence([seed, step]).generate_state(count).tolist()


@ti.func
def derive(key: ti.u32, index: ti.i32) -> ti.u32:
    """A new key, by the PCG hash (Jarzynski and Olano 2020)."""
    state = (key + ti.u32(index)) * ti.u32(747796405) + ti.u32(2891336453)
    word = ((state >> ((state >> 28) + ti.u32(4))) ^ state) * ti.u32(277803737)
    return (word >> 22) ^ word


@ti.func
def uniform(key: ti.u32, index: ti.i32) -> ti.f32:
    """A number in [0, 1). Only 24 bits are kept, so that it cannot round up to 1."""
    return ti.f32(derive(key, index) >> 8) * (1 / 2**24)


@ti.func
def jitter(key: ti.u32, index: ti.i32, randomness: ti.f32) -> ti.f32:
    """A uniform number if `randomness` is 1, and one half if it is 0."""
    return ti.math.mix(0.5, uniform(key, index), randomness)
