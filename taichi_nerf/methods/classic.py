"""The `classic` method (Mildenhall et al. 2020): frequencies into a deep network, coarse and fine.

docs/classic.md lists where `PaperSettings` departs from the authors' code.
"""

from dataclasses import dataclass
from typing import ClassVar

from taichi_nerf.methods.settings import Activation, Directions, Sampler, Settings, Switch


@dataclass(frozen=True)
class PaperSettings(Settings):
    """paper_configs/blender_config.txt of bmild/nerf, and the defaults of its run_nerf.py."""

    method: ClassVar[str] = "classic"
    preset: ClassVar[str | None] = "paper"

    encoding: str = "frequency"
    direction_encoding: Directions = "frequency"
    trunk_layers: int = 8
    density_width: int = 0
    colour_width: int = 128
    colour_layers: int = 1
    density_activation: Activation = "relu"
    fog: float | None = 0.8

    sampler: Sampler = "hierarchical"
    coarse_samples: int = 64
    fine_samples: int = 128
    reach: float = 0.25
    stop_transmittance: float | None = 1e-7
    carve: bool = False

    refine_poses: Switch | None = "off"
    fit_exposure: Switch | None = "off"

    follow_error: bool = False
    random_background: bool = False
    huber: float = 1
    distortion: float | None = 0
    grid_decay: float | None = 0
    network_rate: float = 5e-4
    grid_rate: float = 0.01
    decay_steps: int = 500_000
    beta_1: float = 0.9
    beta_2: float = 0.999


@dataclass(frozen=True)
class SmallSettings(PaperSettings):
    """The same method, cut down until a CPU gets somewhere in minutes."""

    preset: ClassVar[str | None] = "small"

    trunk_layers: int = 4
    trunk_width: int = 64
    colour_width: int = 32
    scene_units: float = 2
    density_scale: float = 64
    fog: float | None = 4

    rays: int = 512
    coarse_samples: int = 16
    fine_samples: int = 24
    reach: float = 0
    stop_transmittance: float | None = 1e-3
    carve: bool = True

    follow_error: bool = True
    random_background: bool = True
    network_rate: float = 4e-3
    decay_steps: int = 0
    beta_2: float = 0.99
