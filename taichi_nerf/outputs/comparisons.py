"""Pictures that go with scores: render/0000.png, truth/0000.png and error/0000.png."""

import re
from pathlib import Path

import numpy as np

from taichi_nerf.files import writing
from taichi_nerf.outputs.destination import clear_folder
from taichi_nerf.outputs.pictures import colour_error, write_png

PICTURE_NAME = re.compile(r"(render|truth|error)/\d{4,}\.png")


class Comparisons:
    """A folder that numbers the views as they are scored."""

    def __init__(
        self, folder: str | Path, pairs: bool = True, errors: bool = True, overwrite: bool = False
    ) -> None:
        folder = Path(folder).expanduser()
        self._folder, self._count = folder, 0
        self._kinds = ["render", "truth"] * pairs + ["error"] * errors
        clear_folder(folder, lambda name: bool(PICTURE_NAME.fullmatch(name)), overwrite, 1)
        with writing(folder):
            for kind in self._kinds:
                (folder / kind).mkdir(exist_ok=True)

    def add(self, render: np.ndarray, truth: np.ndarray) -> None:
        for kind in self._kinds:
            picture = {"render": render, "truth": truth}.get(kind)
            path = self._folder / kind / f"{self._count:04d}.png"
            write_png(path, colour_error(render, truth) if picture is None else picture)
        self._count += 1
