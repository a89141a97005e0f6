"""A box of toy parts, each made of a few shapes.

Lengths are in studs, the distance from one stud to the next: a plate is 0.4 high and a brick 1.2.
Blocks are placed by their extent along x, y and z, whose two ends may come in either order.
"""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from .cameras import axes_around
from .shapes import BALL, BOX, CYLINDER, SLOPE, Material, Shape

Extent = tuple[float, float]
Point = tuple[float, float, float] | np.ndarray

STUD_RADIUS, STUD_HEIGHT = 0.3, 0.22
SEAM = 0.02  # Blocks are this much smaller on every side, so a dark line shows between them.


class Build:
    """A model under construction."""

    def __init__(self) -> None:
        self.shapes: list[Shape] = []

    def tile(self, material: Material, x: Extent, y: Extent, z: Extent) -> None:
        """A block with a smooth top."""
        low, high = np.sort([x, y, z]).T
        half = (high - low) / 2 - SEAM
        self.shapes.append(Shape(BOX, (low + high) / 2, np.eye(3), half, material))

    def brick(self, material: Material, x: Extent, y: Extent, z: Extent) -> None:
        """A block with studs on top."""
        self.tile(material, x, y, z)
        for stud_x, stud_y in product(
            np.arange(min(x) + 0.5, max(x)), np.arange(min(y) + 0.5, max(y))
        ):
            self.post(material, stud_x, stud_y, (max(z) - SEAM, max(z) + STUD_HEIGHT), STUD_RADIUS)

    def slope(self, material: Material, x: Extent, y: Extent, z: Extent) -> None:
        """A block that is full height at x[0] and falls towards x[1]."""
        self.tile(material, x, y, z)
        facing = np.sign(x[1] - x[0])
        self.shapes[-1] = replace(self.shapes[-1], kind=SLOPE, axes=np.diag([facing, facing, 1]))

    def rod(self, material: Material, start: Point, end: Point, radius: float) -> None:
        along = np.subtract(end, start)
        length = np.linalg.norm(along)
        centre, half = np.add(start, end) / 2, np.array([radius, radius, length / 2])
        self.shapes.append(Shape(CYLINDER, centre, axes_around(along / length), half, material))

    def post(self, material: Material, x: float, y: float, z: Extent, radius: float) -> None:
        """An upright rod."""
        self.rod(material, (x, y, z[0]), (x, y, z[1]), radius)

    def axle(self, material: Material, x: float, y: Extent, z: float, radius: float) -> None:
        """A rod that lies along y."""
        self.rod(material, (x, y[0], z), (x, y[1], z), radius)

    def beam(
        self, material: Material, start: Point, end: Point, width: float, depth: float
    ) -> None:
        """A bar of rectangular section, whose width is level."""
        along = np.subtract(end, start)
        length = np.linalg.norm(along)
        centre, half = np.add(start, end) / 2, np.array([width, depth, length]) / 2
        self.shapes.append(Shape(BOX, centre, axes_around(along / length), half, material))

    def ball(self, material: Material, centre: Point, radius: float) -> None:
        self.shapes.append(Shape(BALL, np.array(centre), np.eye(3), np.full(3, radius), material))

    def tube(self, material: Material, path: list[Point], radius: float) -> None:
        """Rods from point to point, with rounded corners."""
        for start, end in pairwise(path):
            self.rod(material, start, end, radius)
        for corner in path:
            self.ball(material, corner, radius)

    def in_world(self, origin: Point, stud: float) -> list[Shape]:
        """The shapes, moved so that `origin` is zero and scaled so that a stud is `stud` long."""
        return [
            replace(shape, centre=(shape.centre - origin) * stud, half=shape.half * stud)
            for shape in self.shapes
        ]
