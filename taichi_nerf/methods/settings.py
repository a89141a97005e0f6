"""Every setting, declared once: as an API field, a flag and its help.

The methods are made of the same stages, so they have the same settings, and differ in the defaults.
"""

import math
from dataclasses import asdict, dataclass, field, fields
from typing import Any, ClassVar, Literal

from taichi_nerf.capture.choices import Kind
from taichi_nerf.validation import Box, check_box, check_choice, check_number

Sampler = Literal["occupancy", "hierarchical"]
Directions = Literal["harmonics", "frequency"]
Activation = Literal["exp", "relu"]
Switch = Literal["on", "off"]


def _setting(default: Any, *limits: float, fixed: bool = False) -> Any:
    """`limits` are as in `check_number`. What a checkpoint's numbers mean depends on the settings
    that are `fixed`, so those cannot change when a run resumes.
    """
    return field(default=default, metadata={"limits": limits, "fixed": fixed})


@dataclass(frozen=True)
class Settings:
    """Those left as None follow from the data and the device."""

    method: ClassVar[str] = "fast"
    preset: ClassVar[str | None] = None

    kind: Kind | None = _setting(None, fixed=True)
    """An object on a plain backdrop, a forward-facing capture, or an unbounded scene."""
    bounds: Box | None = _setting(None, fixed=True)
    """The box that holds the subject, in the input's frame: lowest x y z, then highest x y z."""

    encoding: str = _setting("hash", fixed=True)
    """The position's encoding: hash, frequency, none, or FILE.py:CLASS for one of your own."""
    levels: int = _setting(8, 1, 16, 1, fixed=True)
    """Levels of the hash grid."""
    features: int = _setting(4, 4, 8, 4, fixed=True)
    """Features per level."""
    table_bits: int | None = _setting(None, 8, 20, 1, fixed=True)
    """Each level has 2 to the power of this many entries."""
    coarsest: int = _setting(16, 1, 2**14, 1, fixed=True)
    """Cells across the scene at the first level."""
    finest: int | None = _setting(None, 1, 2**14, 1, fixed=True)
    """Cells across the scene at the last level."""
    octaves: int = _setting(10, 1, 16, 1, fixed=True)
    """Frequencies of the position's frequency encoding: the paper's L."""
    scene_units: float = _setting(8, 0.01, 1e3, fixed=True)
    """Radians across the scene at the lowest of those frequencies."""
    direction_encoding: Directions = _setting("harmonics", fixed=True)
    """The direction's encoding."""
    direction_octaves: int = _setting(4, 1, 8, 1, fixed=True)
    """Frequencies of the direction's frequency encoding."""

    trunk_layers: int = _setting(0, 0, 16, 1, fixed=True)
    """Layers that density and colour share. The position joins again just past the middle."""
    trunk_width: int = _setting(256, 4, 1024, 4, fixed=True)
    """Width of those layers."""
    density_width: int = _setting(32, 0, 256, 4, fixed=True)
    """Width of the density network's hidden layer; 0 for none."""
    colour_width: int = _setting(32, 4, 512, 4, fixed=True)
    """Width of the colour network's hidden layers."""
    colour_layers: int = _setting(2, 1, 4, 1, fixed=True)
    """Hidden layers of the colour network."""
    density_activation: Activation = _setting("exp", fixed=True)
    """From the network's output to the density."""
    density_scale: float = _setting(8, 0.01, 1e4, fixed=True)
    """With relu: the optical depth across the scene that an output of 1 stands for."""
    fog: float | None = _setting(None, 1e-3, 1e3)
    """The optical depth across the scene at the start."""

    sampler: Sampler = _setting("occupancy", fixed=True)
    """Stratified steps through occupied cells, or samples drawn from a coarse field's weights."""
    stop_transmittance: float | None = _setting(None, 0, 0.5)
    """A ray ends at the sample that leaves it less light than this."""
    carve: bool = _setting(True, fixed=True)
    """Before the first step, rule out the space outside the silhouettes, or that nothing sees."""
    occupancy_resolution: int = _setting(128, 16, 256, 16, fixed=True)
    """Cells across the occupancy grid."""

    batch: int | None = _setting(None, 1024, 2**19, 1)
    """Occupancy sampler: field samples per step."""
    strata: int | None = _setting(None, 8, 2**13, 1)
    """Occupancy sampler: samples that a ray would take across the scene, at their closest."""
    first_strata: int = _setting(96, 8, 2**13, 1)
    """Occupancy sampler: the same at the first step."""
    refining_steps: int = _setting(1200, 1, 10**7, 1)
    """Occupancy sampler: steps in which the samples move closer together."""
    roulette_weight: float = _setting(0.05, 0, 1)
    """Occupancy sampler: samples of less weight get a gradient only by chance; 0 keeps them all."""
    skip_empty: bool = _setting(True, fixed=True)
    """Occupancy sampler: skip the cells in which the field has no density."""
    empty_density: float | None = _setting(None, 0, 1e3)
    """Occupancy sampler: a cell is empty below this optical depth across the scene."""

    rays: int = _setting(1024, 16, 2**16, 1)
    """Hierarchical sampler: rays per step."""
    coarse_samples: int = _setting(32, 2, 512, 1)
    """Hierarchical sampler: stratified samples per ray."""
    fine_samples: int = _setting(32, 1, 1024, 1)
    """Hierarchical sampler: further samples per ray, drawn from the coarse weights."""
    reach: float = _setting(0, 0, 1, fixed=True)
    """Hierarchical sampler: give an object no bounds but the cameras, with near and far this share
    of their diameter before and behind the centre. 0 takes near and far from the silhouettes."""

    refine_poses: Switch | None = _setting(None, fixed=True)
    """Correct each training photo's pose. It needs the hash encoding."""
    fit_exposure: Switch | None = _setting(None, fixed=True)
    """Correct each training photo's exposure and white balance."""

    follow_error: bool = True
    """Draw more pixels where the recent error is large."""
    random_background: bool = True
    """Put a random colour behind the scene, so that fog cannot imitate the true one."""
    huber: float = _setting(0.1, 1e-4, 1)
    """The error beyond which the loss grows linearly; 1 gives the squared error."""
    distortion: float | None = _setting(None, 0, 1)
    """How hard the loss draws each ray's weights together."""
    saturation_penalty: float = _setting(3e-4, 0, 1)
    """How hard the loss pulls down exp densities at which one sample is already opaque."""
    grid_decay: float | None = _setting(None, 0, 1)
    """How hard the loss draws the finer half of the hash grid towards 0."""
    grid_rate: float = _setting(0.035, 0, math.inf)
    """Adam's learning rate for the encoding's trainable fields."""
    network_rate: float = _setting(0.015, 0, math.inf)
    """Adam's learning rate for the networks."""
    final_rate: float = _setting(0.02, 0, 1)
    """The share of those rates that is left when the budget ends."""
    decay_steps: int = _setting(0, 0, 10**9, 1)
    """Ignore the budget, and let the rates fall to a tenth in every so many steps; 0 does not."""
    beta_1: float = _setting(0.8, 0, 0.9999)
    """How long Adam remembers the networks' gradients."""
    beta_2: float = _setting(0.96, 0, 0.9999)
    """How long Adam remembers the squares of all gradients."""

    def __post_init__(self) -> None:
        for setting in fields(Settings):
            name, value = setting.name, getattr(self, setting.name)
            if value is None and setting.default is None:
                continue
            if limits := setting.metadata.get("limits"):
                object.__setattr__(self, name, check_number(name, value, *limits))
            elif name == "bounds":
                object.__setattr__(self, name, check_box("--bounds", value))
            else:
                check_choice(name, value, setting.type)

    def __str__(self) -> str:
        return f"the {self.method} method" + (f" ({self.preset} preset)" if self.preset else "")

    def as_json(self) -> dict[str, Any]:
        return {"method": self.method, "preset": self.preset} | asdict(self)

    def of_coarse_field(self) -> "Settings":
        """Hierarchical sampling's first field is like its second, unless a method differs."""
        return self


FIXED = [setting.name for setting in fields(Settings) if setting.metadata.get("fixed")]
