"""What the user can say about a capture. It imports nothing, so that --help need not wait."""

from typing import Literal

Axes = Literal["opengl", "opencv"]  # a camera's x, y, z: right, up, back; or right, down, forward
MaskUse = Literal["auto", "ignore", "empty", "off"]
Kind = Literal["object", "forward", "unbounded"]

KIND_NAMES = {
    "object": "an object on a plain backdrop",
    "forward": "forward-facing",
    "unbounded": "unbounded: a subject and its surroundings",
}
