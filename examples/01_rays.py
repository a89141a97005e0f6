"""Lesson 1. Kernels and fields: from pixels to rays. Its page is docs/course/01_rays.md."""

import course
import numpy as np
import taichi as ti
from matplotlib.figure import Figure

from taichi_nerf import api
from taichi_nerf.capture.images import on_white
from taichi_nerf.rays.space import Ray
from taichi_nerf.runtime.types import Mat3, Static, Vec3

BOX = 1.2  # the truck is within this distance of the origin, along each axis


def directions_in_numpy(camera: api.Camera) -> np.ndarray:
    """The reference: whole arrays at a time."""
    (width, height), focal = camera.size, camera.focal[0]
    row, column = np.mgrid[:height, :width] + 0.5
    local = np.dstack([column - width / 2, height / 2 - row, np.full_like(row, -focal)])
    world = local @ camera.pose[:3, :3].T
    return world / np.linalg.norm(world, axis=2, keepdims=True)


@ti.kernel
def cast_rays(directions: Static, rotation: Mat3, focal: ti.f32):
    """The same, one pixel at a time. Taichi compiles this function; Python never runs it."""
    height, width = directions.shape
    for row, column in directions:  # a kernel's outermost loop runs in parallel
        right, up = column + 0.5 - width / 2, height / 2 - (row + 0.5)
        directions[row, column] = (rotation @ Vec3(right, up, -focal)).normalized()


@ti.kernel
def measure_box(directions: Static, origin: Vec3, lengths: Static):
    """How far each ray travels inside the box. `directions` is still on the device."""
    for row, column in directions:
        near, far = Ray(origin, directions[row, column]).span(-BOX, BOX)
        lengths[row, column] = ti.max(far - near, 0.0)


def lesson() -> Figure:
    view = api.load_capture(course.SCENE).held_out[2]
    camera, photo = view.camera, view.read()
    directions = ti.field(Vec3, shape=photo.shape[:2])  # fields live in the device's memory
    lengths = ti.field(ti.f32, shape=photo.shape[:2])

    arguments = directions, Mat3(camera.pose[:3, :3]), camera.focal[0]
    cast_rays(*arguments)
    measure_box(directions, camera.position, lengths)

    rays, inside = directions.to_numpy(), lengths.to_numpy()  # waits for the kernels, and copies
    course.check("the kernel's rays are NumPy's", rays, directions_in_numpy(camera))
    course.require("all rays that see the truck cross the box", inside[photo[..., 3] > 0].all())

    print(f"NumPy  {1e3 * course.seconds(directions_in_numpy, camera):6.2f} ms")
    print(f"kernel {1e3 * course.seconds(cast_rays, *arguments):6.2f} ms")

    figure, axes = course.panels(3)
    course.show(axes[0], "the photo", on_white(photo))
    course.show(axes[1], "direction: x y z as red green blue", rays / 2 + 0.5)
    figure.colorbar(course.show(axes[2], "length inside the box", inside), shrink=0.8)
    return figure


if __name__ == "__main__":
    course.run(lesson)
