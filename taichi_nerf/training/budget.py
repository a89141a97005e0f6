"""How long a run trains, and how its learning rate falls over that time."""

import math
from dataclasses import dataclass

from taichi_nerf.errors import NerfError
from taichi_nerf.methods.settings import Settings
from taichi_nerf.validation import check_number

WARM_UP_STEPS = 8  # Adam's first estimates of the gradients' size are poor
FULL_RATE_SHARE = 0.55  # of the budget


@dataclass(frozen=True)
class Budget:
    """The total for a run, however often it is resumed: seconds or steps."""

    seconds: float | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        if (self.seconds is None) == (self.steps is None):
            raise NerfError("Give either --seconds or --steps.")
        if self.seconds is not None:
            object.__setattr__(
                self, "seconds", check_number("seconds", self.seconds, 0.001, math.inf)
            )
        else:
            object.__setattr__(self, "steps", check_number("steps", self.steps, 1, math.inf, 1))

    @classmethod
    def given(cls, seconds: float | None, steps: int | None) -> "Budget | None":
        return None if seconds is None and steps is None else cls(seconds, steps)

    def __str__(self) -> str:
        return f"{self.steps:,} steps" if self.steps else f"{self.seconds:g} s"

    def share_used(self, steps: int, seconds: float) -> float:
        return min(1.0, seconds / self.seconds if self.seconds else steps / (self.steps or 1))


def rate_factor(steps: int, share_used: float, settings: Settings) -> float:
    """Rises over the first steps, holds, then falls in a straight line as the budget ends."""
    if settings.decay_steps:
        return 0.1 ** (steps / settings.decay_steps)
    left = min(1, (1 - share_used) / (1 - FULL_RATE_SHARE))
    return min(1, steps / WARM_UP_STEPS) * (settings.final_rate + (1 - settings.final_rate) * left)
