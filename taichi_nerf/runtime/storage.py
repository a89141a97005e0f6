"""Fields that have an owner, so that their memory can be given back."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import taichi as ti

from taichi_nerf.runtime import backend
from taichi_nerf.runtime.transfer import clear

Layout = tuple[Any, tuple[int, ...], int, bool]  # element type, shape, vector length, has gradient

# On Vulkan and Metal, Taichi 1.7.4 gives a new tree the number of a destroyed one but not its
# buffer. So there, released fields are kept for the next owner who asks for the same layout.
# The oldest go first: a like owner then gets the same fields in the same roles, and with them the
# kernels that are already compiled.
FREEING_ARCHS = ("cpu", "cuda")
_spare_fields: defaultdict[Layout, list[tuple[int, ti.Field]]] = defaultdict(list)
_serial_numbers = itertools.count()


class Tree:
    """Zero-filled fields that share one device buffer."""

    def __init__(self) -> None:
        self._fields: list[tuple[Layout, int, ti.Field]] = []
        self._new: list[tuple[ti.Field, tuple[int, ...]]] = []
        self._reused: list[ti.Field] = []

    def field(self, dtype: Any, *shape: int, vector: int = 0, grad: bool = False) -> ti.Field:
        """A field of scalars, or of vectors of length `vector`; with `grad`, also its `.grad`."""
        layout = (dtype, shape, vector, grad)
        if _spare_fields[layout]:
            number, field = heapq.heappop(_spare_fields[layout])
            self._reused += [field, field.grad] if grad else [field]
        else:
            number = next(_serial_numbers)
            field = ti.field(ti.types.vector(vector, dtype) if vector else dtype, needs_grad=grad)
            self._new += [(field, shape), (field.grad, shape)] if grad else [(field, shape)]
        self._fields.append((layout, number, field))
        return field

    def _place(self, node: Any, field: ti.Field, shape: tuple[int, ...]) -> None:
        if len(shape) == 2 and not backend.current().is_gpu:
            # Only when nested does LLVM see that a row is contiguous, and load it as vectors.
            node = node.dense(ti.i, shape[0]).dense(ti.j, shape[1])
        elif shape:
            node = node.dense(ti.axes(*range(len(shape))), shape)
        node.place(field)

    def allocate(self) -> None:
        self._memory = None
        if self._new:
            builder = ti.FieldsBuilder()
            # Taichi packs fields end to end. Those of whole cache lines go first, to stay aligned.
            for field, shape in sorted(self._new, key=lambda n: -math.gcd(math.prod(n[1]), 16)):
                self._place(builder, field, shape)
            self._memory = builder.finalize(raise_warning=False)
        for field in self._reused:
            clear(field)

    def release(self) -> None:
        if backend.current().arch not in FREEING_ARCHS:
            for layout, number, field in self._fields:
                heapq.heappush(_spare_fields[layout], (number, field))
        elif self._memory:
            self._memory.destroy()


class Storage:
    """All the fields of one model or trainer.

    Capacities are fixed and trees are made in a fixed order, because both are part of the key
    under which Taichi caches a compiled kernel.
    """

    def __init__(self) -> None:
        self._trees: list[Tree] = []

    @contextmanager
    def tree(self) -> Iterator[Tree]:
        """Declare fields inside the `with` block; they can be used once it ends."""
        tree = Tree()
        yield tree
        tree.allocate()
        self._trees.append(tree)

    def close(self) -> None:
        ti.sync()
        while self._trees:
            self._trees.pop().release()
