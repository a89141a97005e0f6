"""A run's crop box, kept as crop.json: {"box": [lowest x, y, z, highest x, y, z]}."""

from pathlib import Path

from numpy.typing import ArrayLike

from taichi_nerf.errors import NerfError
from taichi_nerf.files import read_json, write_json, writing
from taichi_nerf.methods.model import check_crop
from taichi_nerf.methods.settings import Box
from taichi_nerf.training.run_folder import RunFolder


def read_crop(run_folder: str | Path) -> Box | None:
    path = RunFolder(run_folder).crop
    if not path.exists():
        return None
    box = read_json(path).get("box", ())
    try:
        return check_crop(box)
    except NerfError as error:
        raise NerfError(f"{path}: {error} Correct its 'box', or delete the file.") from None


def write_crop(run_folder: str | Path, box: ArrayLike | None) -> None:
    """None removes the box."""
    path = RunFolder(run_folder).crop
    if box is None:
        with writing(path):
            path.unlink(missing_ok=True)
    else:
        write_json(path, {"box": check_crop(box)})
