"""A multilayer perceptron: its weights, the mathematics of a layer, and one sample's forward pass.

With one sample to a row,

    forward            y = relu(x W + b)          some layers have no relu
    weight gradient    dW = x.T dy,   db = the sum of dy's rows
    input gradient     dx = dy W.T,   and 0 where the relu that made x was off

`mlp_cpu`, `mlp_gpu` and `mlp_fused` spread these products over threads for a batch of samples.
"""

from typing import NamedTuple

import numpy as np
import taichi as ti

from taichi_nerf.field.product import load, load_row, product, repeat_row, shift
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.storage import Storage, Tree
from taichi_nerf.runtime.types import IVec2, Patch, Static

TILE = 64  # samples that are processed together; batch buffers hold whole tiles


class LayerShape(NamedTuple):
    """Every width is a multiple of 4."""

    outputs: int
    relu: bool = True
    joined: int = 0  # further inputs, beside the outputs of the layer before: a skip connection


@ti.data_oriented
class Layer:
    def __init__(self, tree: Tree, passed_on: int, follows_relu: bool, shape: LayerShape) -> None:
        self.outputs, self.has_relu, self.joined = shape
        self.inputs = passed_on + self.joined
        self.passed_on, self.follows_relu = passed_on, follows_relu
        self.weights = tree.field(ti.f32, self.inputs + 1, self.outputs, grad=True)  # W over b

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
        if ti.static(self.follows_relu):  # noqa: SIM102 (only the outer test is static)
            if ti.static(not self.joined) or j < self.passed_on:
                dx = ti.select(load(x, i, j, (patch.n, patch.m)) > 0.0, patch, 0.0)
        return dx

    @ti.func
    def finish(self, patch: Patch, target: Static, i: ti.i32, j: ti.i32, backward: Static) -> Patch:
        """From a patch of either product, to what belongs at (i, j) in `target`."""
        if ti.static(backward):
            return self.gate(patch, target, i, j)
        else:
            return self.activate(patch, j)


@ti.data_oriented
class Mlp:
    def __init__(
        self, storage: Storage, inputs: int, shapes: list[LayerShape], follows_relu: bool = False
    ) -> None:
        """At most one layer has `joined` inputs."""
        self.layers: list[Layer] = []
        with storage.tree() as tree:
            for shape in shapes:
                self.layers.append(Layer(tree, inputs, follows_relu, shape))
                inputs, follows_relu = shape.outputs, shape.relu
        self.widths = [layer.inputs for layer in self.layers] + [inputs]

    @ti.func
    def evaluate(self, inputs: Patch, outputs: Static) -> Patch:
        """The first `outputs` for one input, by one thread. Only the first layer may join any."""
        row = repeat_row(inputs, 1)
        return self._through(self.layers[0], self.layers[1:], row, outputs)[0, :]

    @ti.func
    def _through(self, layer: Static, later: Static, x: Patch, outputs: Static) -> Patch:
        if ti.static(later):
            y = layer.activate(_row_product(x, layer.weights, layer.outputs), 0)
            return self._through(later[0], later[1:], y, outputs)
        else:
            # The last layer is narrow. Unrolled, its sums need not wait for each other.
            patch = x @ load(layer.weights, 0, 0, (layer.inputs, outputs))
            return layer.activate(patch, 0)


@ti.func
def _row_product(x: Patch, weights: Static, outputs: Static) -> Patch:
    if ti.static(backend.current().is_gpu):
        rest, total = x[0, :], ti.Matrix.zero(ti.f32, 1, outputs)
        for k in range(x.m):
            total += rest[0] * load(weights, k, 0, (1, outputs))
            rest = shift(rest, rest[:1])
        return total
    else:
        return product(x, weights, IVec2(0), IVec2(0, x.m), (1, outputs), False)


@ti.data_oriented
class MlpPasses:
    """Forward and backward passes over a batch: what the schedules have in common.

    Write `input` and the `joined` columns, call `forward`, read `output`. Then replace `output` by
    its gradient (from before its relu, if it has one) and call `backward`: that adds to the
    weights' gradients, and replaces the inputs by theirs. In place, half as much memory is moved.
    """

    def __init__(
        self, storage: Storage, mlp: Mlp, capacity: int, count: ti.Field, output: ti.Field | None
    ) -> None:
        """`count` holds the number of samples. `output` may be another network's `input`."""
        self.mlp, self.count = mlp, count
        buffers = []
        for width in mlp.widths if output is None else mlp.widths[:-1]:
            with storage.tree() as tree:  # a tree each: Vulkan promises only 128 MiB to a buffer
                buffers.append(tree.field(ti.f32, -(-capacity // TILE) * TILE, width))
        buffers += [] if output is None else [output]
        self.input, self.output = buffers[0], buffers[-1]
        self.stages = list(zip(mlp.layers, buffers[:-1], buffers[1:], strict=True))  # layer, x, y
        # The buffer that takes the joined inputs, and their first column; 0 if there are none.
        joins = [(x, layer.passed_on) for layer, x, _ in self.stages if layer.joined]
        self.joined, self.joined_at = joins[0] if joins else (self.input, 0)

    def forward(self) -> None:
        raise NotImplementedError

    def backward(self) -> None:
        raise NotImplementedError
