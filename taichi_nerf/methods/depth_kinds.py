"""The ways to sum up a ray's weights w at distances t as one depth.

mean       Σ w t / Σ w
expected   Σ w t, which shrinks to 0 as a ray clears
median     the t at which Σ w reaches a half
onset      the t at which a surface begins; see tracing/onset.py
"""

from typing import Literal

DepthKind = Literal["mean", "expected", "median", "onset"]
