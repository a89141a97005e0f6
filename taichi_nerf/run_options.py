"""The options of every command that opens a run."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from taichi_nerf.command import say
from taichi_nerf.devices.choice import Arch, foresee
from taichi_nerf.own_encoding import load_encoding
from taichi_nerf.validation import Box

if TYPE_CHECKING:
    from taichi_nerf.api import Model, View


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
        foresee(self.arch)
        # Imported late, so that --help and mistakes in the options need not wait for Taichi.
        from taichi_nerf import api

        return api.open_run(self.run, self.arch, load_encoding(self.encoding))


@dataclass(frozen=True, kw_only=True)
class CropOptions(RunOptions):
    crop: Box | None = None
    """Only what is in this box: lowest x y z, then highest x y z. It overrides crop.json."""
    no_crop: tyro.conf.FlagCreatePairsOff[bool] = False
    """Ignore the run's crop.json."""

    def open(self) -> "Model":
        model = super().open()
        if self.crop or self.no_crop:
            model.crop = self.crop
        elif model.crop:
            say("Cropping to the box in the run's crop.json. --no-crop ignores it.")
        return model


@dataclass(frozen=True, kw_only=True)
class SceneOptions(RunOptions):
    scene: Path | None = None
    """The scene's folder, if it has moved since training."""

    def held_out(self, model: "Model") -> "tuple[View, ...]":
        from taichi_nerf.outputs.reload import reload_capture

        # A model that was trained from arrays had no folder, so any may hold its views.
        same_cameras = model.origin.folder is not None
        return reload_capture(model.origin, self.scene, same_cameras).held_out
