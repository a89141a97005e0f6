"""Every setting of the `fast` method, declared once: as an API field, a flag and its help."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from taichi_nerf.errors import NerfError

Box = tuple[float, float, float, float, float, float]

# What a checkpoint's numbers mean depends on these, so they cannot change when a run resumes.
STRUCTURAL = (
    "bounds",
    "levels",
    "features",
    "table_bits",
    "coarsest",
    "finest",
    "density_width",
    "colour_width",
    "colour_layers",
    "occupancy_resolution",
    "carve",
    "skip_empty",
)


def _between(default: Any, low: float, high: float, multiple_of: int = 0) -> Any:
    return field(default=default, metadata={"low": low, "high": high, "multiple_of": multiple_of})


@dataclass(frozen=True)
class FastSettings:
    """Settings of the fast method. Those left as None follow from the data and the device."""

    bounds: Box | None = None
    """The box that holds the scene, in the input's frame: lowest x y z, then highest x y z."""
    batch: int | None = _between(None, 1024, 2**19, 1)
    """Field samples per step."""

    levels: int = _between(8, 1, 16, 1)
    """Levels of the hash grid."""
    features: int = _between(4, 4, 8, 4)
    """Features per level."""
    table_bits: int = _between(17, 8, 20, 1)
    """Each level has 2 to the power of this many entries."""
    coarsest: int = _between(16, 1, 2**14, 1)
    """Cells across the scene at the first level."""
    finest: int | None = _between(None, 1, 2**14, 1)
    """Cells across the scene at the last level."""
    density_width: int = _between(32, 4, 64, 4)
    """Width of the density network's hidden layer."""
    colour_width: int = _between(32, 4, 64, 4)
    """Width of the colour network's hidden layers."""
    colour_layers: int = _between(2, 1, 4, 1)
    """Hidden layers of the colour network."""

    strata: int | None = _between(None, 8, 2**13, 1)
    """Samples that a ray would take across the whole scene, once they are at their closest."""
    first_strata: int = _between(96, 8, 2**13, 1)
    """The same at the first step."""
    refining_steps: int = _between(2500, 1, 10**7, 1)
    """Steps in which the samples move closer together."""
    stop_transmittance: float = _between(0.03, 0, 0.5)
    """A ray ends at the sample that leaves it less light than this."""
    roulette_weight: float = _between(0.05, 0, 1)
    """Samples of less weight reach the backward pass only by chance; 0 keeps them all."""

    carve: bool = True
    """Rule out space with the photos' alpha channels before the first step."""
    skip_empty: bool = True
    """Skip the cells in which the field has no density."""
    occupancy_resolution: int = _between(128, 16, 256, 16)
    """Cells across the occupancy grid."""
    empty_density: float = _between(0.05, 0, 1e3)
    """A cell is empty below this density, given as optical depth across the whole scene."""

    follow_error: bool = True
    """Draw more pixels where the recent error is large."""
    random_background: bool = True
    """Put a random colour behind transparent pixels, so that fog cannot imitate it."""
    huber: float = _between(0.07, 1e-4, 1)
    """The error beyond which the loss grows linearly; 1 gives the squared error."""
    saturation_penalty: float = _between(3e-4, 0, 1)
    """How hard the loss pulls down densities at which one sample is already opaque."""
    grid_rate: float = _between(0.04, 0, math.inf)
    """Adam's learning rate for the hash grid."""
    network_rate: float = _between(0.02, 0, math.inf)
    """Adam's learning rate for the networks."""
    final_rate: float = _between(0.02, 0, 1)
    """The share of those rates that is left when the budget ends."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if setting.type is bool and not isinstance(value, bool):
                raise NerfError(f"{flag(setting.name)} is {value!r}; it must be true or false.")
            if setting.metadata and not (value is None and setting.default is None):
                checked = check_number(setting.name, value, **setting.metadata)
                object.__setattr__(self, setting.name, checked)
        if self.bounds is not None:
            object.__setattr__(self, "bounds", _check_box(self.bounds))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_number(name: str, value: Any, low: float, high: float, multiple_of: int = 0) -> Any:
    """`value` as a plain number. With `multiple_of` it must be whole."""
    try:
        if low <= value <= high and math.isfinite(value):
            if not multiple_of:
                return float(value)
            if value % multiple_of == 0:
                return int(value)
    except (TypeError, OverflowError):
        pass
    kind = {0: "a number", 1: "a whole number"}.get(multiple_of, f"a multiple of {multiple_of}")
    limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    raise NerfError(f"{flag(name)} is {value!r}; it must be {kind} {limits}.")


def _check_box(box: Any) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, box))
    except (TypeError, ValueError):
        numbers = ()
    if len(numbers) != 6 or not all(0 < numbers[a + 3] - numbers[a] < math.inf for a in range(3)):
        raise NerfError(f"--bounds is {box!r}; it must be the lowest x y z, then higher x y z.")
    return numbers
