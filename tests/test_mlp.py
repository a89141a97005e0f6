import numpy as np
import pytest
import reference
import taichi as ti
from reference import close, fill, slope

from taichi_nerf.field.mlp import LayerShape, Mlp
from taichi_nerf.field.passes import mlp_passes


@pytest.mark.parametrize("widths", [[32, 16, 4], [48, 64, 64, 4], [12, 132, 20]], ids=str)
def test_passes_match_numpy_and_finite_differences(storage, widths):
    shapes = [*map(LayerShape, widths[1:-1]), LayerShape(widths[-1], relu=False)]
    rng, mlp = np.random.default_rng(0), Mlp(storage, widths[0], shapes)
    with storage.tree() as tree:
        count = tree.field(ti.i32)
    passes = mlp_passes(storage, mlp, 1100, count)
    weights = [rng.normal(0, 0.2, layer.weights.shape) for layer in mlp.layers]
    for layer, values in zip(mlp.layers, weights, strict=True):
        fill(layer.weights, values)

    for samples in (1037, 1):  # the second finds the first one's rows in the buffers
        x, dy = rng.normal(size=(samples, widths[0])), rng.normal(size=(samples, widths[-1]))
        count[None] = samples
        fill(passes.input, np.vstack([x, np.ones((5, widths[0]))]))
        passes.forward()
        close(passes.output.to_numpy()[:samples], reference.mlp(weights, x))

        fill(passes.output, np.vstack([dy, np.ones((5, widths[-1]))]))
        for layer in mlp.layers:
            layer.weights.grad.fill(0)
        passes.backward()
        gradients = [passes.input.to_numpy()[:samples]]
        gradients += [layer.weights.grad.to_numpy() for layer in mlp.layers]
        for index, gradient in enumerate(gradients):

            def loss(value, index=index, x=x, dy=dy):
                arguments = [x, *weights]
                arguments[index] = value
                return np.sum(reference.mlp(arguments[1:], arguments[0]) * dy)

            directions = rng.normal(size=(6, *gradient.shape))
            expected = [slope(loss, [x, *weights][index], d, 1e-8) for d in directions]
            close([np.sum(gradient * d) for d in directions], expected, 1e-3)
