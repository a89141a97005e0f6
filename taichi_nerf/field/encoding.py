"""What a position encoding is. Users subclass it too: docs/encodings.md."""

import re
from collections.abc import Mapping

import numpy as np
import taichi as ti

from taichi_nerf.errors import NerfError
from taichi_nerf.field.product import load_row
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Patch, Static, Vec3

# What else a checkpoint holds, beside the trainable fields.
TAKEN_NAMES = re.compile(
    r"header|occupancy|tile_weights|correction_stage|pose_corrections|log_gains|(trunk|density|colour)_\d+"
)


def faint_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return (rng.random(shape, np.float32) - 0.5) * 2e-4


@ti.data_oriented
class Encoding:
    """Turns a point of the unit cube into `width` numbers. Subclasses define `encode`."""

    width: int
    trainable: Mapping[str, tuple[int, ...]] = {}
    """Names and shapes. Each becomes an attribute: a float32 field that is trained and saved."""

    def __init__(self, storage: Storage) -> None:
        self.parameters: dict[str, ti.Field] = {}
        for name, shape in self.trainable.items():
            self._check_declaration(name, shape)
        for name, shape in self.trainable.items():
            with storage.tree() as tree:  # a tree each: Vulkan promises only 128 MiB to a buffer
                self.parameters[name] = tree.field(ti.f32, *shape, grad=True)
        with storage.tree() as tree:
            self._response = tree.field(ti.f32, grad=True)
        vars(self).update(self.parameters)

    def initial(self, name: str, rng: np.random.Generator) -> np.ndarray:
        """A trainable field's first values: by default, nearly zero."""
        return faint_noise(self.trainable[name], rng)

    def encode(self, point: Vec3) -> Patch:
        """A `ti.func`. Rounding can put `point` just outside the cube."""
        raise NotImplementedError

    def backward(self, samples: Static, gradient: ti.Field) -> None:
        """Add to the trainable fields' gradients. `gradient[s, :]` is that of sample s's encoding.

        Autodiff supplies this, unless a subclass has a quicker way.
        """
        self._response.grad[None] = 1
        self._respond.grad(samples, gradient)

    def position_gradient(self, point: Vec3, gradient: Static, s: ti.i32) -> Vec3:
        """A `ti.func`, from the gradient of a point's encoding, in row s, to that of the point.

        Only refining poses needs it.
        """
        raise NotImplementedError

    @ti.kernel
    def _respond(self, samples: Static, gradient: Static):
        """A number whose gradient, by the chain rule, is the one that is wanted."""
        for s in range(samples.count[None]):
            upstream = load_row(gradient, s, 0, self.width)
            self._response[None] += self.encode(samples.position[s]).dot(upstream)

    def _check_declaration(self, name: str, shape: object) -> None:
        where = f"{type(self).__name__}.trainable"
        if hasattr(self, name) or TAKEN_NAMES.fullmatch(name):
            raise NerfError(f"{where} has the name '{name}', which is taken. Choose another.")
        sizes = shape if isinstance(shape, tuple) else ()
        if not sizes or not all(isinstance(size, int) and size > 0 for size in sizes):
            raise NerfError(
                f"{where} gives '{name}' the shape {shape!r}. "
                "Make it a tuple of positive whole numbers, such as (64, 4) or (1,)."
            )
