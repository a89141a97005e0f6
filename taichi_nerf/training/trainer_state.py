"""What a checkpoint holds beside the model, so that a resumed run takes the very same steps."""

import math
from dataclasses import dataclass

import numpy as np
import taichi as ti

from taichi_nerf.runtime.transfer import download, upload
from taichi_nerf.training.archive import as_sparse
from taichi_nerf.training.checkpoint import Checkpoint

Fields = dict[str, ti.Field]

# Taichi's own copying takes fields of any kind, but only up to about this size on Vulkan.
LARGE_FIELD = 2**22


@dataclass(frozen=True)
class TrainerState:
    gathered: Fields  # over the whole run, such as Adam's moments
    carried: Fields  # from one step to the next; mostly zeros, and a run can do without them
    waiting: Fields  # gradients whose turn has not come; mostly zeros too, but large

    def arrays(self, finished: bool) -> dict[str, np.ndarray]:
        """A `finished` run's checkpoint is the one that is kept, so it spares the gradients."""
        arrays: dict[str, np.ndarray] = {}
        for name, field in (self.carried if finished else self.carried | self.waiting).items():
            arrays |= as_sparse(name, download(field) if _is_large(field) else field.to_numpy())
        return arrays | {name: download(field) for name, field in self.gathered.items()}

    def restore_gathered(self, checkpoint: Checkpoint, but: tuple[str, ...]) -> None:
        shapes = {name: field.shape for name, field in self.gathered.items() if name not in but}
        for name, array in checkpoint.arrays(shapes).items():
            upload(self.gathered[name], array)

    def restore_the_rest(self, checkpoint: Checkpoint) -> None:
        fields = self.carried | self.waiting
        shapes = {name: _array_shape(field) for name, field in fields.items()}
        for name, array in checkpoint.sparse_arrays(shapes).items():
            if _is_large(fields[name]):
                upload(fields[name], array)
            else:
                fields[name].from_numpy(array)


def _is_large(field: ti.Field) -> bool:
    return math.prod(field.shape) > LARGE_FIELD


def _array_shape(field: ti.Field) -> tuple[int, ...]:
    return (*field.shape, field.n) if isinstance(field, ti.MatrixField) else field.shape
