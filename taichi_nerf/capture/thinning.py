"""A few of many, where a few tell enough."""

from collections.abc import Sequence
from typing import TypeVar, overload

import numpy as np

Item = TypeVar("Item")


@overload
def spread(items: np.ndarray, most: int) -> np.ndarray: ...
@overload
def spread(items: Sequence[Item], most: int) -> list[Item]: ...
def spread(items: Sequence[Item] | np.ndarray, most: int) -> list[Item] | np.ndarray:
    """At most `most` of the items, evenly spaced from the first."""
    chosen = np.linspace(0, len(items), min(most, len(items)), False, dtype=int)
    return items[chosen] if isinstance(items, np.ndarray) else [items[n] for n in chosen]
