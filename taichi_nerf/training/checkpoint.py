"""The checkpoint: a NumPy .npz of plain arrays, one of which is a JSON header. docs/runs.md has
the format. Nothing is pickled, so opening one executes nothing.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from taichi_nerf.capture.camera import Camera
from taichi_nerf.errors import NerfError
from taichi_nerf.field.encoding import Encoding
from taichi_nerf.files import replacing
from taichi_nerf.methods.model import Model, Origin
from taichi_nerf.methods.recipes import recipe
from taichi_nerf.methods.settings import Settings
from taichi_nerf.training.archive import Archive, Shape, open_archive
from taichi_nerf.training.budget import Budget
from taichi_nerf.validation import check_number

FORMAT = "taichi_nerf checkpoint"
VERSION = 5
MAX_HEADER_BYTES = 2**26  # a photo takes about 500
LARGEST_WEIGHT = 1e4


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's header. Its arrays are read when they are asked for."""

    path: Path
    version: int
    settings: Settings
    origin: Origin
    steps: int
    train_seconds: float
    wall_seconds: float
    seed: int
    budget: Budget | None  # None if the model was saved without its trainer

    def arrays(self, shapes: Mapping[str, Shape]) -> dict[str, np.ndarray]:
        with open_archive(self.path) as archive:
            return {name: self._read(archive, name, shape) for name, shape in shapes.items()}

    def sparse_arrays(self, shapes: Mapping[str, Shape]) -> dict[str, np.ndarray]:
        """Those that it has: before format 4, none."""
        with open_archive(self.path) as archive:
            return {
                name: archive.read_sparse(name, shapes[name]) for name in shapes if name in archive
            }

    def _read(self, archive: Archive, name: str, shape: Shape) -> np.ndarray:
        if self.version < 3 and name.startswith("moments_") and shape[1] == 1:
            return _lean_moments(archive, name, entries=shape[0])
        return archive.read(name, shape)

    def load_model(self, encoding: type[Encoding] | None = None) -> Model:
        try:
            model = Model(self.settings, self.origin, encoding)
        except NerfError as error:
            raise NerfError(f"{self.path}: {error}") from None
        try:
            model.scene.restore(self.arrays(model.scene.shapes()))
        except NerfError as error:
            model.close()
            if encoding:
                raise NerfError(
                    f"{error} Or has {encoding.__name__} changed since training?"
                ) from None
            raise
        model.steps, model.train_seconds = self.steps, self.train_seconds
        model.wall_seconds = self.wall_seconds
        return model


def snapshot(
    model: Model,
    seed: int = 0,
    budget: Budget | None = None,
    trainer_state: Mapping[str, np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """A checkpoint's arrays. A model that has diverged gets none."""
    learned, state = model.scene.state(), dict(trainer_state or {})
    finite = all(np.isfinite(array).all() for array in state.values())
    if not (finite and all(map(is_sane, learned.values()))):
        raise diverged(model)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "method": model.settings.method,
        "preset": model.settings.preset,
        "settings": asdict(model.settings),
        "origin": asdict(model.origin),
        "steps": model.steps,
        "train_seconds": model.train_seconds,
        "wall_seconds": model.wall_seconds,
        "seed": seed,
        "budget": budget and asdict(budget),
    }
    text = json.dumps(header, default=lambda x: str(x) if isinstance(x, Path) else x.tolist())
    return {"header": np.frombuffer(text.encode(), np.uint8)} | learned | state


def write_checkpoint(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as stream:
        np.savez(stream, **arrays)


def read_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise NerfError(f"{path} does not exist. Give the folder of a run, such as runs/lego.")
    with open_archive(path) as archive:
        header = json.loads(archive.read_up_to("header", MAX_HEADER_BYTES).tobytes())
        if header["format"] != FORMAT:
            raise ValueError("it is of another format")
        if header["version"] <= VERSION:
            return Checkpoint(
                path,
                header["version"],
                _settings(header),
                _origin(header["origin"]),
                check_number("steps", header["steps"], 0, 2**31 - 1, 1),
                check_number("seconds", header["train_seconds"], 0, math.inf),
                check_number("seconds", header["wall_seconds"], 0, math.inf),
                check_number("seed", header["seed"], 0, 2**63, 1),
                Budget(**header["budget"]) if header["budget"] else None,
            )
    raise NerfError(
        f"{path} has format version {header['version']}, and this release reads up to "
        f"{VERSION}. Upgrade taichi_nerf to open it."
    )


def is_sane(parameters: np.ndarray) -> bool:
    """False for NaN, and for weights so large that the next step would give it."""
    return bool(-LARGEST_WEIGHT < parameters.min() <= parameters.max() < LARGEST_WEIGHT)


def diverged(model: Model) -> NerfError:
    return NerfError(
        f"Training diverged (NaN or huge weights) by step {model.steps:,} and has "
        "stopped. The last checkpoint, if there is one, is intact: "
        "--resume it with a lower --grid-rate and --network-rate."
    )


def _lean_moments(archive: Archive, name: str, entries: int) -> np.ndarray:
    """Before format 3, an encoding's entries had a mean and a mean square for each number."""
    columns = archive.read_up_to(name, entries * 2 * 16).shape[1]  # an entry has up to 16 bytes
    return np.hsplit(archive.read(name, (entries, columns)), 2)[1].mean(axis=1, keepdims=True)


def _settings(header: dict[str, Any]) -> Settings:
    implied: dict[str, Any] = {}
    if header["version"] < 2:
        implied |= {"kind": "object", "distortion": 0}
    if header["version"] < 5:
        implied |= {"grid_decay": 0}
    if header["version"] < 3:
        implied |= {"refine_poses": "off", "fit_exposure": "off"}
    settings = recipe(header["method"], header.get("preset"))(**header["settings"] | implied)
    grid = (settings.table_bits, settings.finest) if settings.encoding == "hash" else ()
    if None in (settings.bounds, settings.strata, settings.stop_transmittance, *grid):
        raise ValueError("a setting is missing")
    return settings


def _origin(stored: dict[str, Any]) -> Origin:
    if not stored["cameras"]:
        raise ValueError("it has no cameras")
    red, green, blue = (check_number("background", x, 0, 1) for x in stored["background"])
    width, height = map(int, stored["full_size"])
    frustum, orientations = stored.get("frustum"), tuple(map(int, stored.get("orientations", ())))
    if len(orientations) not in (0, len(stored["cameras"])):
        raise ValueError("its cameras and their orientations differ in number")
    return Origin(
        cameras=tuple(Camera(**camera) for camera in stored["cameras"]),
        background=(red, green, blue),
        folder=Path(stored["folder"]) if stored["folder"] else None,
        downscale=check_number("downscale", stored["downscale"], 0, math.inf),
        full_size=(width, height),
        frustum=np.asarray_chkfinite(frustum, float).reshape(4, 4) if frustum else None,
        masks=stored.get("masks", "auto"),
        axes=stored.get("axes", "opengl"),
        names=tuple(stored.get("names", ())),
        orientations=orientations,
        alpha_counts=bool(stored.get("alpha_counts", True)),
    )
