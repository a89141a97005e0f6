"""Lesson 4. Positional encoding: fitting an image. Its page is docs/course/04_encodings.md."""

import course
import numpy as np
import taichi as ti
from matplotlib.figure import Figure

from taichi_nerf import api
from taichi_nerf.capture.images import on_white
from taichi_nerf.field.hash_grid import HashGrid
from taichi_nerf.field.mlp import LayerShape, Mlp
from taichi_nerf.field.passes import mlp_passes
from taichi_nerf.field.product import load_row, store_row
from taichi_nerf.field.radiance import OUTPUT, pad
from taichi_nerf.outputs.metrics import psnr
from taichi_nerf.rays.space import Rays
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Patch, Static, Vec3, Vec4
from taichi_nerf.sampling.samples import Samples
from taichi_nerf.training.adam import Adam

SIZE, STEPS, BATCH = 128, 500, 1024
BATCHES = SIZE**2 // BATCH
STRIDE = 10125  # odd, so that it visits every pixel; and large, so that a batch is scattered
INPUTS = 32  # one network serves all three encodings; a narrower one is padded with zeros


class Waves(api.Encoding):
    """x and y; then their sines and cosines, at frequencies that double."""

    def __init__(self, storage: Storage, octaves: int) -> None:
        super().__init__(storage)
        self.octaves, self.width = octaves, 2 + 4 * octaves

    @ti.func
    def encode(self, point: Vec3) -> Patch:
        encoded, centred = ti.Vector.zero(ti.f32, self.width), 2 * point.xy - 1
        encoded[0:2] = centred
        for octave in ti.static(range(self.octaves)):  # unrolled: no loop is left in the kernel
            angle = 2**octave * np.pi * centred
            for axis in ti.static(range(2)):
                encoded[2 + 4 * octave + axis] = ti.sin(angle[axis])
                encoded[4 + 4 * octave + axis] = ti.cos(angle[axis])
        return encoded


@ti.kernel
def encode_batch(encoding: Static, samples: Static, inputs: Static, batch: ti.i32):
    """Taichi compiles this anew for each encoding, with its `encode` inlined."""
    samples.count[None] = BATCH
    for s in range(BATCH):
        pixel = (batch * BATCH + s) * STRIDE % SIZE**2
        samples.position[s] = Vec3(pixel % SIZE + 0.5, pixel // SIZE + 0.5, 0) / SIZE
        store_row(inputs, s, 0, pad(encoding.encode(samples.position[s]), INPUTS))


@ti.kernel
def compare(samples: Static, outputs: Static, photo: Static, image: Static):
    """Paint the network's colours, and replace them by the gradient of half the squared error."""
    for s in range(BATCH):
        column, row = ti.cast(samples.position[s].xy * SIZE, ti.i32)
        image[row, column] = load_row(outputs, s, 0, 3)
        store_row(outputs, s, 0, Vec4(image[row, column] - photo[row, column], 0))


def lesson() -> Figure:
    truth = on_white(api.load_capture(course.SCENE).held_out[2].read())[76:204, 90:218]
    photo, image = ti.field(Vec3, (SIZE, SIZE)), ti.field(Vec3, (SIZE, SIZE))
    photo.from_numpy(truth)

    storage = Storage()
    samples = Samples(storage, Rays(storage, 1), BATCH)
    mlp = Mlp(storage, INPUTS, [LayerShape(32), LayerShape(32), OUTPUT])
    network = mlp_passes(storage, mlp, BATCH, samples.count)
    weights = {f"layer_{n}": layer.weights for n, layer in enumerate(mlp.layers)}
    grid = HashGrid(storage, levels=4, features=4, entries=2**11)
    grid.set_resolutions(8, SIZE)
    grid.table.fill(1e-4)  # at 0, every relu would be off, and no gradient would flow

    def fit(encoding: api.Encoding) -> np.ndarray:
        rng, adam = np.random.default_rng(0), Adam(storage, weights | encoding.parameters)
        for layer in mlp.layers:
            layer.weights.from_numpy(layer.random_weights(rng))
        for step in range(STEPS + BATCHES):  # the last round only paints: its rate is 0
            encode_batch(encoding, samples, network.input, step % BATCHES)
            network.forward()
            compare(samples, network.output, photo, image)
            network.backward()
            if encoding.parameters:
                encoding.backward(samples, network.input)
            adam.step(0.03 * max(1 - step / STEPS, 0), step + 1)
        return image.to_numpy()

    figure, axes = course.panels(4)
    course.show(axes[3], "the photo", truth)
    encodings = {"none": Waves(storage, 0), "frequencies": Waves(storage, 6), "hash grid": grid}
    to_beat, rival = psnr(truth.mean(axis=(0, 1)), truth), "the mean colour"
    for panel, (name, encoding) in zip(axes, encodings.items(), strict=False):
        fitted = fit(encoding)
        score = psnr(fitted, truth)
        course.require(f"{name}, at {score:.1f} dB, beats {rival}", score > to_beat)
        course.show(panel, f"{name}: {score:.1f} dB", fitted)
        to_beat, rival = score, name
    return figure


if __name__ == "__main__":
    course.run(lesson)
