"""What a checkpoint holds beside the model, so that a resumed run takes the very same steps."""

from dataclasses import dataclass

import numpy as np
import taichi as ti

from taichi_nerf.runtime.transfer import download, upload
from taichi_nerf.training.archive import as_sparse
from taichi_nerf.training.checkpoint import Checkpoint

Fields = dict[str, ti.Field]


@dataclass(frozen=True)
class TrainerState:
    gathered: Fields  # over the whole run, such as Adam's moments
    carried: Fields  # from one step to the next; mostly zeros, and a run can do without them
    waiting: Fields  # gradients whose turn has not come; mostly zeros too, but large

    def arrays(self, finished: bool) -> dict[str, np.ndarray]:
        """A `finished` run's checkpoint is the one that is kept, so it spares the gradients."""
        arrays: dict[str, np.ndarray] = {}
        for name, field in (self.carried if finished else self.carried | self.waiting).items():
            arrays |= as_sparse(name, download(field))
        return arrays | {name: download(field) for name, field in self.gathered.items()}

    def restore_gathered(self, checkpoint: Checkpoint, but: tuple[str, ...]) -> None:
        shapes = {name: field.shape for name, field in self.gathered.items() if name not in but}
        for name, array in checkpoint.arrays(shapes).items():
            upload(self.gathered[name], array)

    def restore_the_rest(self, checkpoint: Checkpoint) -> None:
        fields = self.carried | self.waiting
        shapes = {name: field.shape for name, field in fields.items()}
        for name, array in checkpoint.sparse_arrays(shapes).items():
            upload(fields[name], array)
