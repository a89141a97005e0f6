"""Lesson 9. A whole NeRF, from the library's parts. Its page is docs/course/09_nerf.md."""

import course
import numpy as np
import taichi as ti
from matplotlib.figure import Figure

from taichi_nerf import api
from taichi_nerf.capture.images import on_white
from taichi_nerf.field.hash_grid import HashGrid
from taichi_nerf.field.passes import FieldPasses
from taichi_nerf.field.radiance import Design, RadianceField
from taichi_nerf.outputs.metrics import psnr
from taichi_nerf.rays.lens import pack_cameras, unpack_camera
from taichi_nerf.rays.photos import Photos
from taichi_nerf.rays.space import Rays, SceneSpace
from taichi_nerf.rays.warp import Bounded
from taichi_nerf.runtime.random import step_keys
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Array, Static, Vec2
from taichi_nerf.sampling.hull import carve
from taichi_nerf.sampling.occupancy import Occupancy
from taichi_nerf.sampling.samples import Samples
from taichi_nerf.tracing.march import Marcher
from taichi_nerf.training.adam import Adam
from taichi_nerf.training.loss import PhotometricLoss
from taichi_nerf.training.pixels import PixelPicker
from taichi_nerf.volume.compositing import Compositor

SIZE, STEPS, BATCH = 132, 1200, 4096  # pixels across a photo; steps; samples to a step
STEP_LENGTH, LEAST_LIGHT = 1 / 128, 0.01
SEED, WHITE = 0, (1, 1, 1)


@ti.kernel
def aim_at_row(rays: Static, camera: Array, row: ti.i32):
    rays.count[None] = SIZE
    for column in range(SIZE):
        rays.put(column, unpack_camera(camera, 0).ray(Vec2(column, row) + 0.5))
        rays.transparency[column] = 0  # what the photo says, in training; unknown here


def lesson() -> Figure:
    capture = api.load_capture(course.SCENE, downscale=2)
    photos, space = Photos(capture.train), SceneSpace(centre=(0, 0, 0), side=2.4)

    # What is learned: a hash grid, and two small networks.
    storage = Storage()
    grid = HashGrid(storage, levels=4, features=4, entries=2**15)
    grid.set_resolutions(16, 128)
    design = Design(trunk=[], density=[16], colour=[32], direction_octaves=0, relu_scale=0)
    field = RadianceField(storage, grid, design)
    field.randomise(np.random.default_rng(SEED), density=10)
    occupancy = Occupancy(storage, 128, Bounded())
    occupancy.start_from(carve(photos, space, 128))  # outside the silhouettes, there is nothing

    # The stages. Each reads and writes the fields of `rays` and `samples`, on the device.
    rays = Rays(storage, BATCH)
    samples = Samples(storage, rays, SIZE * 128)  # a ray keeps at most 128
    picker = PixelPicker(storage, photos, space, samples, error_power=0)
    picker.reweigh()  # totals the pixels' chances, which stay equal here
    networks = FieldPasses(storage, field, samples)
    marcher = Marcher(storage, networks, occupancy)
    compositor = Compositor(storage, samples)
    loss = PhotometricLoss(storage, picker, compositor)
    adam = Adam(storage, field.parameters())

    def render(keys: list[int], random_background: bool) -> None:
        loss.choose_backgrounds(keys[0], WHITE, random_background)
        marcher.march(keys[1], STEP_LENGTH, stop=LEAST_LIGHT, sure=0)  # rays -> encoded samples
        networks.forward()  # -> densities and colours
        compositor.forward()  # -> pixels

    def photograph(camera: api.Camera) -> np.ndarray:
        packed, rows = pack_cameras([camera], space), []
        for row in range(SIZE):
            aim_at_row(rays, packed, row)
            render(step_keys(SEED, row, 2), random_background=False)
            rows.append(compositor.pixel.to_numpy()[:SIZE])
        return np.array(rows)

    curve = {}
    for step in range(1, STEPS + 1):
        pixel_key, *keys = step_keys(SEED, step, 3)
        picker.draw(pixel_key, BATCH)  # random pixels -> rays
        render(keys, random_background=True)
        loss.differentiate(huber=1, final=True)  # pixels -> their gradients
        compositor.backward()  # -> those of the densities and colours
        networks.backward(ceiling=1, penalty=0)  # -> those of the parameters
        adam.step(0.03 * (1 - step / STEPS), step)
        if step % 40 == 0:  # reading makes Python wait for the device, so it is done seldom
            curve[step] = -10 * np.log10(loss.read_mean_squared_error())

    view = capture.held_out[2]
    image, truth = photograph(view.camera), on_white(view.read())
    score = psnr(image, truth)
    course.require(f"a view that it never saw scores {score:.1f} dB, above 25", score > 25)

    figure, axes = course.panels(3)
    axes[0].plot(list(curve), list(curve.values()))
    axes[0].set(title="PSNR of the training batches", xlabel="step", ylabel="dB")
    course.show(axes[1], f"a new view: {score:.1f} dB", image)
    course.show(axes[2], "its photo", truth)
    return figure


if __name__ == "__main__":
    course.run(lesson)
