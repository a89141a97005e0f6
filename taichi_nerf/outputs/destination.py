"""Finding out before the long work whether its result can be written."""

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from taichi_nerf.errors import NerfError
from taichi_nerf.files import writing


def check_file(
    path: str | Path, extensions: Sequence[str], overwrite: bool, least_bytes: int = 1
) -> Path:
    path = Path(os.path.expanduser(path))
    if path.suffix.lower() not in extensions:
        raise NerfError(f"Cannot tell how to write {path}. End it in {' or '.join(extensions)}.")
    with writing(path):
        if path.is_dir():
            raise NerfError(f"{path} is a folder. Choose another --out.")
        if path.exists() and not overwrite:
            raise NerfError(
                f"{path} already exists. Add --overwrite to replace it, or choose another --out."
            )
        _check_room(path.parent, least_bytes)
    return path


def clear_folder(
    folder: Path, is_ours: Callable[[str], bool], overwrite: bool, least_bytes: int
) -> None:
    """Make a folder ready for files whose paths within it satisfy `is_ours`."""
    with writing(folder):
        # They could be anyone's: many data sets number their photos just as frames are numbered.
        found = (*folder.glob("*"), *folder.glob("*/*"))
        taken = sorted(path for path in found if is_ours(path.relative_to(folder).as_posix()))
        if taken and not overwrite:
            raise NerfError(
                f"{folder} already holds {taken[0].relative_to(folder)}. "
                "Add --overwrite to delete the frames there, or choose another --out."
            )
        _check_room(folder, least_bytes - sum(path.stat().st_size for path in taken))
        for path in taken:  # all of them: a leftover would pass for part of the new sequence
            path.unlink()


def _check_room(folder: Path, least_bytes: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    if (free := shutil.disk_usage(folder).free) < least_bytes:
        raise NerfError(
            f"{folder} has {free / 1e6:,.1f} MB free, and at least {least_bytes / 1e6:,.1f} MB "
            "are needed. Make room there, or choose another --out."
        )
