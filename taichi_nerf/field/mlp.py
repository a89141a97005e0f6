"""A multilayer perceptron: its weights, the mathematics of a layer, and one sample's forward pass.

With one sample to a row,

    forward            y = relu(x W + b)          no relu on the last layer
    weight gradient    dW = x.T dy,   db = the sum of dy's rows
    input gradient     dx = dy W.T,   and 0 where the relu that made x was off

`mlp_cpu` and `mlp_gpu` spread these three products over threads for a batch of samples.
"""

from itertools import pairwise

import numpy as np
import taichi as ti

from taichi_nerf.field.product import load, load_row, product, repeat_row
from taichi_nerf.runtime.storage import Storage, Tree
from taichi_nerf.runtime.types import IVec2, Patch, Static

TILE = 64  # samples that are processed together; batch buffers hold whole tiles


@ti.data_oriented
class Layer:
    def __init__(self, tree: Tree, inputs: int, outputs: int, first: bool, last: bool) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.follows_relu, self.has_relu = not first, not last
        self.weights = tree.field(ti.f32, inputs + 1, outputs, grad=True)  # the last row is b

    def random_weights(self, rng: np.random.Generator) -> np.ndarray:
        """Glorot's uniform initialisation, and no bias."""
        limit = np.sqrt(6 / (self.inputs + self.outputs))
        weights = rng.uniform(-limit, limit, self.weights.shape).astype(np.float32)
        weights[-1] = 0
        return weights

    @ti.func
    def activate(self, patch: Patch, j: ti.i32) -> Patch:
        """From a patch of x W that starts at column j, to y."""
        bias = load_row(self.weights, self.inputs, j, patch.m)
        y = patch + repeat_row(bias, patch.n)
        if ti.static(self.has_relu):
            y = ti.max(y, 0.0)
        return y

    @ti.func
    def gate(self, patch: Patch, x: Static, i: ti.i32, j: ti.i32) -> Patch:
        """From a patch of dy W.T that starts at (i, j), to dx."""
        dx = patch
        if ti.static(self.follows_relu):
            dx = ti.select(load(x, i, j, (patch.n, patch.m)) > 0.0, patch, 0.0)
        return dx


@ti.data_oriented
class Mlp:
    """Layers of the given widths, input first. Every width is a multiple of 4."""

    def __init__(self, storage: Storage, widths: list[int]) -> None:
        self.widths = widths
        with storage.tree() as tree:
            self.layers = [
                Layer(tree, inputs, outputs, first=index == 0, last=index == len(widths) - 2)
                for index, (inputs, outputs) in enumerate(pairwise(widths))
            ]

    @ti.func
    def evaluate(self, inputs: Patch) -> Patch:
        """The output vector for one input vector, computed by one thread."""
        row = repeat_row(inputs, 1)
        return self._through(self.layers[0], self.layers[1:], row)[0, :]

    @ti.func
    def _through(self, layer: Static, later: Static, x: Patch) -> Patch:
        shape = ti.static((layer.inputs, layer.outputs))
        if ti.static(later):
            patch = product(x, layer.weights, IVec2(0), IVec2(0, shape[0]), (1, shape[1]), False)
            y = layer.activate(patch, 0)
            return self._through(later[0], later[1:], y)
        else:
            # The last layer is narrow. Unrolled, its sums need not wait for each other, and the
            # outputs that nobody reads are not computed.
            patch = x @ load(layer.weights, 0, 0, shape)
            return layer.activate(patch, 0)


@ti.data_oriented
class MlpPasses:
    """Forward and backward passes over a batch: what the two schedules have in common.

    Write `input`, call `forward`, read `output`. Then replace `output` by its gradient and call
    `backward`: it adds to the weights' gradients and replaces `input` by its own gradient.
    Working in place halves the memory that a step moves.
    """

    def __init__(self, storage: Storage, mlp: Mlp, capacity: int, count: ti.Field) -> None:
        self.mlp, self.count = mlp, count
        activations = []
        for width in mlp.widths:  # a tree each: Vulkan promises only 128 MiB to a buffer
            with storage.tree() as tree:
                activations.append(tree.field(ti.f32, -(-capacity // TILE) * TILE, width))
        self.input, self.output = activations[0], activations[-1]
        self.stages = list(
            zip(mlp.layers, activations, activations[1:], strict=False)
        )  # layer, x, y
