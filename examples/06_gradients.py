"""Lesson 6. Gradients, three ways. Its page is docs/course/06_gradients.md.

Rays are grey here, and their background is black.
"""

import course
import numpy as np
import taichi as ti
from matplotlib.figure import Figure

from taichi_nerf.runtime.types import Static
from taichi_nerf.volume.compositing import opacity

RAYS, SAMPLES, LENGTH = 64, 12, 0.1


@ti.kernel
def obvious(density: Static, colour: Static, pixel: Static):
    """Lesson 3's loop. Its pixels are right, and the gradient that Taichi derives is not."""
    for r in range(RAYS):
        transmittance = 1.0
        for i in range(SAMPLES):
            alpha = opacity(density[r, i], LENGTH)
            pixel[r] += transmittance * alpha * colour[r, i]
            transmittance *= 1 - alpha


@ti.kernel
def with_slots(density: Static, colour: Static, pixel: Static, through: Static):
    """Each T has a slot of its own, which is written once. `through[r, 0]` holds 1."""
    for r in range(RAYS):
        for i in range(SAMPLES):
            through[r, i + 1] = through[r, i] * (1 - opacity(density[r, i], LENGTH))
    for r in range(RAYS):
        for i in range(SAMPLES):
            pixel[r] += (through[r, i] - through[r, i + 1]) * colour[r, i]


@ti.kernel
def by_hand(density: Static, colour: Static, pixel: Static):
    """More density shows more of a sample's own colour, and less of all that is behind it."""
    for r in range(RAYS):
        transmittance, behind = 1.0, pixel[r]
        for i in range(SAMPLES):
            alpha = opacity(density[r, i], LENGTH)
            behind -= transmittance * alpha * colour[r, i]
            transmittance *= 1 - alpha
            density.grad[r, i] = pixel.grad[r] * LENGTH * (transmittance * colour[r, i] - behind)


def pixels_in_numpy(density: np.ndarray, colour: np.ndarray) -> np.ndarray:
    after = np.exp(-LENGTH * density.cumsum(axis=1))
    return np.sum(after * np.expm1(LENGTH * density) * colour, axis=1)


def finite_differences(density: np.ndarray, colour: np.ndarray, nudge: float) -> np.ndarray:
    """Two renders for each sample of a ray, in the precision of the arrays."""
    slopes = [
        pixels_in_numpy(density + step, colour) - pixels_in_numpy(density - step, colour)
        for step in nudge * np.eye(SAMPLES, dtype=density.dtype)
    ]
    return np.transpose(slopes) / (2 * nudge)


def lesson() -> Figure:
    rng = np.random.default_rng(0)
    arrays = rng.uniform(0, 4, (RAYS, SAMPLES)), rng.random((RAYS, SAMPLES))
    truth = finite_differences(*arrays, nudge=1e-4)
    density, colour = (course.field_of(array, needs_grad=True) for array in arrays)
    through = course.field_of(np.ones((RAYS, SAMPLES + 1)), needs_grad=True)
    pixel = ti.field(ti.f32, RAYS, needs_grad=True)

    gradients = {}
    for kernel, extra in ((obvious, ()), (with_slots, (through,))):
        pixel.fill(0)
        kernel(density, colour, pixel, *extra)
        course.check(f"{kernel.__name__} renders", pixel.to_numpy(), pixels_in_numpy(*arrays))
        density.grad.fill(0)  # autodiff adds to gradients
        pixel.grad.fill(1)  # the loss is the sum of the pixels
        kernel.grad(density, colour, pixel, *extra)  # a second kernel, which Taichi writes
        gradients[kernel.__name__] = density.grad.to_numpy()
    density.grad.fill(0)
    by_hand(density, colour, pixel)
    gradients["by_hand"] = density.grad.to_numpy()

    for name in ("with_slots", "by_hand"):
        course.check(f"{name} has the gradient of finite differences", gradients[name], truth)
    print(f"obvious has a gradient {course.relative_error(gradients['obvious'], truth):.0%} off")

    figure, axes = course.panels(2)
    axes[0].plot(truth[0], "k", linewidth=1, label="finite differences")
    for (name, gradient), marker in zip(gradients.items(), "sox", strict=True):
        axes[0].plot(gradient[0], marker, fillstyle="none", label=name)
    axes[0].set(title="d pixel / d density, along one ray", xlabel="sample")
    nudges = np.logspace(-8, 0, 17).tolist()
    for precision in ("float32", "float64"):
        density, colour = (array.astype(precision) for array in arrays)
        estimates = [finite_differences(density, colour, nudge) for nudge in nudges]
        errors = [course.relative_error(estimate, gradients["by_hand"]) for estimate in estimates]
        axes[1].loglog(nudges, errors, ".-", label=precision)
    axes[1].set(title="finite differences against by_hand", xlabel="nudge", ylabel="error")
    for panel in axes:
        panel.legend(fontsize="small")
    return figure


if __name__ == "__main__":
    course.run(lesson)
