"""A few of many, where a few tell enough."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np

Items = TypeVar("Items", bound=Sequence[Any] | np.ndarray)


def thinned(items: Items, most: int) -> Items:
    """Every so many of the items, from the first: at most `most` of them."""
    return cast(Items, items[:: len(items) // most + 1])
