"""`--encoding FILE.py:CLASS`. Only a flag can name a file: no run or settings file runs code."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING

from taichi_nerf.errors import NerfError

if TYPE_CHECKING:
    from taichi_nerf.field.encoding import Encoding


def load_encoding(flag: str | None) -> "type[Encoding] | None":
    """The class that the flag names; None if it names no file."""
    if flag and flag.endswith(".py"):
        raise NerfError(f"--encoding: name the class too, as in {flag}:CLASS.")
    file, _, name = (flag or "").rpartition(":")
    if not file:
        return None
    from taichi_nerf.field.encoding import Encoding

    spec = spec_from_file_location("own_encoding", Path(file).expanduser())
    if not (spec and spec.loader and Path(file).expanduser().is_file()):
        raise NerfError(f"--encoding: {file} is not a Python file. Give FILE.py:CLASS.")
    module = sys.modules[spec.name] = module_from_spec(spec)  # Taichi reads its source from there
    spec.loader.exec_module(module)
    found = getattr(module, name, None)
    if not (isinstance(found, type) and issubclass(found, Encoding)):
        raise NerfError(f"--encoding: {file} has no subclass of api.Encoding named '{name}'.")
    return found
