"""The peak signal-to-noise ratio, for values from 0 to 1."""

import math


def decibels(mean_squared_error: float) -> float:
    """At most 100, so that one blank view cannot make a mean infinite."""
    return -10 * math.log10(max(mean_squared_error, 1e-10))
