"""A run's crop box, kept as crop.json: {"box": [lowest x, y, z, highest x, y, z]}."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from taichi_nerf.errors import NerfError
from taichi_nerf.files import read_json, write_json, writing
from taichi_nerf.methods.model import Model
from taichi_nerf.training.run_folder import RunFolder
from taichi_nerf.validation import Box, check_box

FAR_WIDER = 8  # times the bounds' longest side


def box_of_interest(model: Model) -> np.ndarray:
    """The low and the high corner of the crop box, or else of the subject's bounds.

    A crop may reach far out, so as to cut only one side, and is then brought back to the bounds.
    A real capture goes on beyond them, so there a box of modest size is meant as it is.
    """
    bounds = np.reshape(model.settings.bounds or (), (2, 3))
    box = np.reshape(model.crop or bounds, (2, 3))
    clipped = box.clip(*bounds)
    if model.settings.kind == "object":
        return clipped
    far_wider = np.ptp(box, axis=0) > FAR_WIDER * np.ptp(bounds, axis=0).max()
    return np.where(far_wider & (clipped[0] < clipped[1]), clipped, box)


def read_crop(run_folder: str | Path) -> Box | None:
    path = RunFolder(run_folder).crop
    if not path.exists():
        return None
    box = read_json(path).get("box", ())
    try:
        return check_box("The crop box", box)
    except NerfError as error:
        raise NerfError(f"{path}: {error} Correct its 'box', or delete the file.") from None


def write_crop(run_folder: str | Path, box: ArrayLike | None) -> None:
    """None removes the box."""
    path = RunFolder(run_folder).crop
    if box is None:
        with writing(path):
            path.unlink(missing_ok=True)
    else:
        write_json(path, {"box": check_box("The crop box", box)})
