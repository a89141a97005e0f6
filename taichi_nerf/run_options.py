"""The options of every command that opens a run."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from taichi_nerf.devices.choice import Arch
from taichi_nerf.own_encoding import load_encoding

if TYPE_CHECKING:
    from taichi_nerf.methods.model import Model


@dataclass(frozen=True)
class RunOptions:
    run: tyro.conf.Positional[Path]
    """The run's folder."""
    _: KW_ONLY  # so that a command can add options that have no default
    arch: Arch = "auto"
    """The back end."""
    encoding: str | None = None
    """FILE.py:CLASS, if the run was trained with an encoding of your own."""

    def open(self) -> "Model":
        # Imported late, so that --help and mistakes in the options need not wait for Taichi.
        from taichi_nerf import api

        return api.open_run(self.run, self.arch, load_encoding(self.encoding))
