"""Arrays in a NumPy .npz, read without trusting it: only plain numbers, and no more than expected.

`np.load` would set aside whatever memory an array claims to need, before reading any of it.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np

from taichi_nerf.errors import NerfError

Shape = tuple[int, ...]


class Archive:
    def __init__(self, members: ZipFile) -> None:
        self._members = members

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._members.namelist()

    def read(self, name: str, shape: Shape) -> np.ndarray:
        array = self.read_up_to(name, 8 * math.prod(shape))
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError(f"'{name}' does not fit the settings")
        return array

    def read_sparse(self, name: str, shape: Shape) -> np.ndarray:
        """Undo `as_sparse`."""
        size = math.prod(shape)
        mask = np.unpackbits(self.read(f"{name}_mask", (math.ceil(size / 8),)), count=size)
        values = self.read(name, (int(np.count_nonzero(mask)),))
        array = np.zeros(size, values.dtype)
        array[mask.view(bool)] = values
        return array.reshape(shape)

    def read_up_to(self, name: str, most_bytes: int) -> np.ndarray:
        member = self._members.getinfo(f"{name}.npy")
        # Other kinds of compression, and later kinds of .npy header, are read without a limit.
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise ValueError(f"'{name}' has an unknown compression")
        with self._members.open(member) as stream:
            if np.lib.format.read_magic(stream) != (1, 0):
                raise ValueError(f"'{name}' is not a plain array")
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
            if dtype.kind not in "uif":
                raise ValueError(f"'{name}' holds something other than numbers")
            if math.prod(shape) * dtype.itemsize > most_bytes:
                raise ValueError(f"'{name}' does not fit: it claims the shape {shape}")
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)


def as_sparse(name: str, array: np.ndarray) -> dict[str, np.ndarray]:
    """The numbers that are not zero, and a bit for each place that says where they belong."""
    numbers = array.ravel()
    mask = numbers != 0
    return {name: numbers[mask], f"{name}_mask": np.packbits(mask)}


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Whatever goes wrong inside this block is put down to the file."""
    try:
        with ZipFile(path) as members:
            yield Archive(members)
    except MemoryError:
        raise
    except Exception as error:  # between them, the readers of zip, .npy and JSON raise most kinds
        raise NerfError(
            f"{path} is cut off, damaged or not a taichi_nerf checkpoint ({error}). "
            "Restore it from a copy, or train again."
        ) from None
