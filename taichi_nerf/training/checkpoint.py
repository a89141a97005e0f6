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
from taichi_nerf.files import replacing
from taichi_nerf.methods.model import Model, Origin
from taichi_nerf.methods.settings import FastSettings
from taichi_nerf.training.budget import Budget

FORMAT = "taichi_nerf checkpoint"
VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's header. Its arrays are read when they are asked for."""

    path: Path
    settings: FastSettings
    origin: Origin
    steps: int
    train_seconds: float
    seed: int
    budget: Budget | None  # None if the model was saved without its trainer

    def arrays(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
        with _archive(self.path) as archive:
            arrays = {name: archive[name] for name in shapes}
            for name, array in arrays.items():
                if array.shape != shapes[name] or not np.isfinite(array).all():
                    raise ValueError(f"'{name}' does not fit the settings")
        return arrays

    def load_model(self, settings: FastSettings | None = None) -> Model:
        model = Model(settings or self.settings, self.origin)
        try:
            model.scene.restore(self.arrays(model.scene.shapes()))
        except NerfError:
            model.close()
            raise
        model.steps, model.train_seconds = self.steps, self.train_seconds
        return model


def write_checkpoint(
    path: Path,
    model: Model,
    seed: int = 0,
    budget: Budget | None = None,
    trainer_state: Mapping[str, np.ndarray] | None = None,
) -> None:
    arrays: dict[str, Any] = model.scene.state() | dict(trainer_state or {})
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise diverged(model)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "method": "fast",
        "settings": asdict(model.settings),
        "origin": asdict(model.origin),
        "steps": model.steps,
        "train_seconds": model.train_seconds,
        "seed": seed,
        "budget": budget and asdict(budget),
    }
    text = json.dumps(header, default=lambda x: str(x) if isinstance(x, Path) else x.tolist())
    with replacing(path) as stream:
        np.savez(stream, header=np.frombuffer(text.encode(), np.uint8), **arrays)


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
            FastSettings(**header["settings"]),
            _origin(**header["origin"]),
            int(header["steps"]),
            float(header["train_seconds"]),
            int(header["seed"]),
            header["budget"] and Budget(**header["budget"]),
        )


def diverged(model: Model) -> NerfError:
    return NerfError(
        f"Training diverged to NaN by step {model.steps:,} and has stopped. The last checkpoint, "
        "if there is one, is intact: --resume it with a lower --grid-rate and --network-rate."
    )


def _origin(
    cameras: list[dict[str, Any]], background: list[float], folder: str | None, downscale: float
) -> Origin:
    red, green, blue = background
    restored = tuple(Camera(**camera) for camera in cameras)
    return Origin(restored, (red, green, blue), Path(folder) if folder else None, downscale)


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
