"""How well training mends wrong poses and exposures: python -m benchmarks.corrections DATA"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from scipy.spatial.transform import Rotation

from benchmarks.targets import row
from taichi_nerf import api
from taichi_nerf.capture.images import to_bytes
from taichi_nerf.rays.corrections import moved

UNITS_PER_DEGREE = 0.02


def with_wrong_poses(capture: api.Capture, degrees: float) -> api.Capture:
    """Gaussian noise, of this deviation about each axis."""
    noise = degrees * np.random.default_rng(0).normal(size=(len(capture.train), 2, 3))
    views = (
        replace(view, camera=moved(view.camera, np.radians(turn), UNITS_PER_DEGREE * shift))
        for view, (turn, shift) in zip(capture.train, noise, strict=True)
    )
    return replace(capture, train=tuple(views))


def with_wrong_exposures(capture: api.Capture, most_stops: float) -> api.Capture:
    def exposed(view: api.View, stops: float) -> api.View:
        value = view.read()[..., :3] / 255
        light = np.where(value < 0.04045, value / 12.92, ((value + 0.055) / 1.055) ** 2.4)
        light *= 2**stops
        value = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
        return replace(view, source=to_bytes(value))

    changes = np.random.default_rng(0).permutation(np.linspace(-1, 1, len(capture.train)))
    return replace(capture, train=tuple(map(exposed, capture.train, most_stops * changes)))


def misalignment(cameras: Sequence[api.Camera], truth: Sequence[api.Camera]) -> tuple[float, float]:
    """In degrees: the mean error once the cameras are aligned as a whole, and that alignment."""
    found, true = (np.array([camera.pose[:3] for camera in side]) for side in (cameras, truth))
    arms = [poses[..., 3] - poses[..., 3].mean(axis=0) for poses in (true, found)]
    whole, _ = Rotation.align_vectors(*arms)
    errors = whole * Rotation.from_matrix(found[..., :3] @ true[..., :3].swapaxes(1, 2))
    return np.degrees(errors.magnitude().mean()), np.degrees(whole.magnitude())


def scores(model: api.Model, capture: api.Capture) -> str:
    result = api.evaluate(model, capture.held_out)
    fitted = f", {result.psnr_fitted:.2f} dB fitted" if result.psnr_fitted else ""
    return f"{result.psnr:.2f} dB as given{fitted}"


def measure_poses(lego: Path, seconds: float, noises: Sequence[float]) -> None:
    clean = api.load_capture(lego, 2)
    for degrees in noises:
        capture = with_wrong_poses(clean, degrees)
        with api.train(capture, api.FastSettings(refine_poses="on"), seconds=seconds) as model:
            error, _ = misalignment(model.cameras, [view.camera for view in clean.train])
            _, drift = misalignment(model.cameras, model.origin.cameras)
            result = f"{error:.3f}°, drift {drift:.3f}°, {scores(model, clean)}"
        row(f"Lego with noise of {degrees:g}°", "≤ 0.1°, within 0.5 dB", result)


def measure_exposure(fox: Path, seconds: float) -> None:
    """Flicker is how a frame's brightness differs from the first run's, along a camera path."""
    clean = api.load_capture(fox, 2)
    path = api.smooth_path([view.camera.downscaled(10) for view in clean.train], 200)
    films = []
    runs: list[tuple[float, Literal["on", "off"]]] = [(0, "on"), (0.5, "on"), (0.5, "off")]
    for stops, fit in runs:
        capture = with_wrong_exposures(clean, stops)
        with api.train(capture, api.FastSettings(fit_exposure=fit), seconds=seconds) as model:
            films.append(np.log([model.render(camera).colour.mean() for camera in path]))
            flicker = np.diff(films[-1] - films[0]).std()
            result = f"{scores(model, clean)}, flicker {flicker:.2%} from frame to frame"
        row(f"fox, ±{stops:g} stop, --fit-exposure {fit}", "within 0.5 dB", result)


def main(
    data: Path, /, seconds: float = 45, noises: tuple[float, ...] = (0, 1, 3), exposure: bool = True
) -> None:
    """Spoil lego's poses and fox's exposures, train, and print a table.

    Args:
        data: The folder that holds both scenes.
        seconds: The budget of each run.
        noises: Degrees of noise, one run for each. A degree comes with 0.02 units.
        exposure: Whether to measure exposure too.
    """
    print("| | Target | Measured |\n|---|---|---|")
    measure_poses(data / "lego", seconds, noises)
    if exposure:
        measure_exposure(data / "fox", seconds)


if __name__ == "__main__":
    tyro.cli(main)
