"""Checking the values that users give, with messages that name the flag."""

import math
import reprlib
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

import numpy as np

from taichi_nerf.errors import NerfError

Box = tuple[float, float, float, float, float, float]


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


def check_choice(name: str, value: Any, kind: Any) -> None:
    if kind in (bool, str):
        if not isinstance(value, kind):
            wanted = "true or false" if kind is bool else "text"
            raise NerfError(f"{flag(name)} is {value!r}; it must be {wanted}.")
    elif value not in (
        choices := get_args(kind if get_origin(kind) is Literal else get_args(kind)[0])
    ):
        raise NerfError(f"{flag(name)} is {value!r}; it must be one of {', '.join(choices)}.")


def check_box(name: str, box: Any) -> Box:
    with suppress(TypeError, ValueError, OverflowError):
        low, high = corners = np.array(box, float).reshape(2, 3)
        if np.isfinite(corners).all() and (low < high).all():
            return tuple(corners.ravel().tolist())
    raise NerfError(
        f"{name} is {reprlib.repr(box)}; it must be the lowest x y z, then higher x y z."
    )
