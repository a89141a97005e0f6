"""The checkpoint: a NumPy .npz of plain arrays, one of which is a JSON header. docs/runs.md has
the format. Nothing is pickled, so opening one executes nothing.
"""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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
from taichi_nerf.training.budget import Budget

FORMAT = "taichi_nerf checkpoint"
VERSION = 3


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

    def arrays(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
        with _archive(self.path) as archive:
            arrays = {name: archive[name] for name in shapes}
            for name, array in arrays.items():
                if self.version < 3 and name.startswith("moments_") and shapes[name][1] == 1:
                    array = arrays[name] = _lean_moments(array)
                if array.shape != shapes[name] or not np.isfinite(array).all():
                    raise ValueError(f"'{name}' does not fit the settings")
        return arrays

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


def write_checkpoint(
    path: Path,
    model: Model,
    seed: int = 0,
    budget: Budget | None = None,
    trainer_state: Mapping[str, np.ndarray] | None = None,
) -> None:
    arrays: dict[str, Any] = model.scene.state()
    moments: dict[str, Any] = dict(trainer_state or {})
    if not all(map(is_sane, arrays.values())) or not all(
        np.isfinite(m).all() for m in moments.values()
    ):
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
    with replacing(path) as stream:
        np.savez(stream, header=np.frombuffer(text.encode(), np.uint8), **arrays, **moments)


def read_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise NerfError(f"{path} does not exist. Give the folder of a run, such as runs/lego.")
    with _archive(path) as archive:
        header = json.loads(archive["header"].tobytes())
        if header["format"] != FORMAT:
            raise ValueError("it is of another format")
        if header["version"] > VERSION:
            raise NerfError(
                f"{path} has format version {header['version']}, and this release reads up to "
                f"{VERSION}. Upgrade taichi_nerf to open it."
            )
        return Checkpoint(
            path,
            header["version"],
            _settings(header),
            _origin(header["origin"]),
            int(header["steps"]),
            float(header["train_seconds"]),
            float(header["wall_seconds"]),
            int(header["seed"]),
            header["budget"] and Budget(**header["budget"]),
        )


def is_sane(parameters: np.ndarray) -> bool:
    """False for NaN, and for weights so large that the next step would give it."""
    return bool(np.abs(parameters).max() < 1e4)


def diverged(model: Model) -> NerfError:
    return NerfError(
        f"Training diverged (NaN or huge weights) by step {model.steps:,} and has "
        "stopped. The last checkpoint, if there is one, is intact: "
        "--resume it with a lower --grid-rate and --network-rate."
    )


def _lean_moments(moments: np.ndarray) -> np.ndarray:
    """Before format 3, an encoding's entries had a mean and a mean square for each number."""
    return np.hsplit(moments, 2)[1].mean(axis=1, keepdims=True)


def _settings(header: dict[str, Any]) -> Settings:
    implied: dict[str, Any] = {}
    if header["version"] < 2:
        implied |= {"kind": "object", "distortion": 0}
    if header["version"] < 3:
        implied |= {"refine_poses": "off", "fit_exposure": "off"}
    return recipe(header["method"], header.get("preset"))(**header["settings"] | implied)


def _origin(stored: dict[str, Any]) -> Origin:
    return Origin(
        cameras=tuple(Camera(**camera) for camera in stored["cameras"]),
        background=tuple(stored["background"]),
        folder=Path(stored["folder"]) if stored["folder"] else None,
        downscale=stored["downscale"],
        full_size=tuple(stored["full_size"]),
        frustum=np.reshape(stored["frustum"], (4, 4)) if stored.get("frustum") else None,
        masks=stored.get("masks", "auto"),
        axes=stored.get("axes", "opengl"),
        names=tuple(stored.get("names", ())),
    )


@contextmanager
def _archive(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
            yield archive
    except (
        OSError,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise NerfError(
            f"{path} is cut off, damaged or not a taichi_nerf checkpoint ({error}). "
            "Restore it from a copy, or train again."
        ) from None
