"""Lesson 3. Volume rendering. Its page is docs/course/03_volume_rendering.md."""

import course
import numpy as np
import taichi as ti
from matplotlib.figure import Figure

from taichi_nerf.rays.space import Ray
from taichi_nerf.runtime.types import Static, Vec3, Vec4

SIZE, STEPS, NEAR, FAR = 200, 512, 2.0, 6.0
LENGTH = (FAR - NEAR) / STEPS  # δ: the stretch of its ray that a sample stands for
WATCHED = 100, 100  # the pixel whose ray is plotted
BALLS = (  # centre, radius, density, colour. The camera is at the origin, and looks along z.
    ((-0.25, 0.1, 3.2), 0.6, 0.8, (0.1, 0.4, 0.9)),  # a blue haze
    ((0.35, -0.1, 4.7), 0.75, 8.0, (0.9, 0.2, 0.1)),  # a dense red ball behind it
)


@ti.func
def scene(point: Vec3) -> tuple:
    """Density and colour. In a NeRF, this function is a neural network."""
    sigma, colour = 0.0, Vec3(0)
    for centre, radius, density, paint in ti.static(BALLS):
        if (point - Vec3(centre)).norm() < radius:
            sigma, colour = density, Vec3(paint)
    return sigma, colour


@ti.kernel
def render(image: Static, profile: Static):
    for row, column in image:  # in parallel: rays need nothing from each other
        ray = Ray(Vec3(0), Vec3(column + 0.5 - SIZE / 2, row + 0.5 - SIZE / 2, 300).normalized())
        light, transmittance = Vec3(0), 1.0  # each thread's own, in registers
        for i in range(STEPS):  # in order: a sample needs the T of the one before
            sigma, colour = scene(ray.at(NEAR + (i + 0.5) * LENGTH))
            alpha = 1 - ti.exp(-sigma * LENGTH)
            weight = transmittance * alpha
            if row == WATCHED[0] and column == WATCHED[1]:
                profile[i] = Vec4(sigma, alpha, transmittance, weight)
            light += weight * colour
            transmittance *= 1 - alpha
        image[row, column] = light + transmittance  # what is left shows a white background


def exact_image() -> np.ndarray:
    """No samples are needed: a uniform ball lets exp(-density * chord) of the light through."""
    row, column = np.mgrid[:SIZE, :SIZE] + 0.5 - SIZE / 2
    directions = np.dstack([column, row, np.full_like(row, 300)])
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    image = np.ones((SIZE, SIZE, 3))
    for centre, radius, density, paint in reversed(BALLS):
        miss = np.linalg.norm(np.cross(directions, centre), axis=2, keepdims=True)
        through = np.exp(-density * 2 * np.sqrt((radius**2 - miss**2).clip(0)))
        image = through * image + (1 - through) * np.array(paint)
    return image


def lesson() -> Figure:
    image, profile = ti.field(Vec3, (SIZE, SIZE)), ti.field(Vec4, STEPS)
    render(image, profile)
    sigma, alpha, transmittance, weight = profile.to_numpy().T

    # The samples can miss a chord's length by one step, and so a pixel by density times that.
    course.check("the image is the exact one", image.to_numpy(), exact_image(), 8.0 * LENGTH)
    left = transmittance[-1] * (1 - alpha[-1])
    course.check("the weights and the light that is left add up to 1", weight.sum() + left, 1)
    course.check("that light is exp(-sum of density * length)", left, np.exp(-sigma.sum() * LENGTH))

    figure, axes = course.panels(4)
    course.show(axes[0], "the image, and one ray", image.to_numpy())
    axes[0].plot(*WATCHED[::-1], "w+", markersize=12)
    curves = {"opacity α": alpha, "transmittance T": transmittance, "weight w = T α": weight}
    for panel, (title, curve) in zip(axes[1:], curves.items(), strict=True):
        panel.fill_between(NEAR + (np.arange(STEPS) + 0.5) * LENGTH, curve)
        panel.set(title=title, xlabel="t", xlim=(NEAR, FAR), ylim=(0, None))
    return figure


if __name__ == "__main__":
    course.run(lesson)
