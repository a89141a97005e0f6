"""The building plan: a tow truck on a stretch of road.

Lengths are in studs. The truck faces +x, its left is +y, and the road's surface is at z = 0.
"""

from itertools import pairwise, product

import numpy as np

from .bricks import Build, Point
from .shapes import Material, Shape

RED = Material((214, 30, 24))
ORANGE = Material((250, 120, 12))
YELLOW = Material((252, 196, 16))
LIME = Material((140, 196, 40))
GREEN = Material((40, 148, 66))
BLUE = Material((16, 104, 200))
WHITE = Material((240, 240, 234))
TAN = Material((222, 194, 140))
BROWN = Material((116, 66, 36))
GREY = Material((156, 162, 168))
ASPHALT = Material((92, 98, 108), gloss=0.02)
BLACK = Material((44, 46, 52))
RUBBER = Material((46, 46, 48), gloss=0.008)
GLASS = Material((40, 124, 176), gloss=0.08)
HEADLAMP = Material((255, 244, 180), gloss=0.1)
CHROME = Material((176, 184, 196), gloss=0.35)

SIDES = (-1, 1)
STUD = 0.102  # In world units: as large as fits in every camera's frame.
WORLD_ORIGIN = (0, 0, 4.1)


def tow_truck() -> list[Shape]:
    """The whole scene, in world units."""
    build = Build()
    for step in (street, chassis, bonnet, cab, deck, crane):
        step(build)
    for x, side in product((6, -2, -5.5), SIDES):
        wheel(build, x, side)
    tree(build, -7.5, 5.5)
    for x in (-8.5, -5.5, 8.5):
        traffic_cone(build, x, -5.5)
    for x, y, petals in ((8.5, 5.5, RED), (6.5, 6.5, YELLOW), (-2.5, 6.5, WHITE)):
        flower(build, x, y, petals)
    return build.in_world(WORLD_ORIGIN, STUD)


def street(build: Build) -> None:
    build.tile(GREEN, (-10, 10), (-7, 7), (-0.8, -0.4))
    for x in pairwise(range(-10, 11, 4)):
        for side in SIDES:
            build.tile(ASPHALT, x, (0, 4 * side), (-0.4, 0))
        build.tile(WHITE, x, (-5, -4), (-0.4, 0))
        build.brick(TAN, x, (-7, -5), (-0.4, 0))
        build.brick(GREEN, x, (4, 7), (-0.4, 0))


def chassis(build: Build) -> None:
    for x in pairwise(range(-7, 10, 4)):
        build.tile(BLACK, x, (-2, 2), (1.2, 2.4))
    build.tile(BLACK, (-7, 5), (-2, 2), (2.4, 3.6))
    build.brick(GREY, (8.6, 9.6), (-4, 4), (1.0, 1.8))  # The bumpers.
    build.tile(GREY, (-8, -7), (-2, 2), (1.2, 2.0))
    for side in SIDES:
        # A fuel tank and its straps.
        build.rod(CHROME, (0.2, 2.8 * side, 1.6), (3.6, 2.8 * side, 1.6), 0.8)
        for strap in (0.7, 2.8):
            build.rod(BLACK, (strap, 2.8 * side, 1.6), (strap + 0.3, 2.8 * side, 1.6), 0.86)


def wheel(build: Build, x: float, side: int) -> None:
    hub = np.array([x, 0, 1.6])
    build.axle(GREY, x, (0, 2.2 * side), 1.6, 0.3)
    build.axle(RUBBER, x, (2.2 * side, 3.7 * side), 1.6, 1.45)
    for material, face, radius in ((WHITE, 3.78, 0.95), (RED, 3.84, 0.62), (CHROME, 4.05, 0.28)):
        build.axle(material, x, (3.6 * side, face * side), 1.6, radius)
    # Two staggered rows of tread blocks.
    for block, angle in enumerate(np.linspace(0, 2 * np.pi, 28, endpoint=False)):
        outwards = np.array([np.sin(angle), 0, np.cos(angle)])
        row = hub + (0, (2.56, 3.36)[block % 2] * side, 0)
        start, end = row + 1.3 * outwards, row + 1.6 * outwards
        build.beam(RUBBER, start, end, 0.76, 0.4)


def bonnet(build: Build) -> None:
    for z in pairwise((2.4, 3.6, 4.8)):
        build.tile(RED, (5, 8.6), (-2, 2), z)
    build.tile(WHITE, (5, 8.6), (-2, 2), (4.8, 5.2))
    build.brick(RED, (5, 7), (-2, 2), (5.2, 5.6))
    build.slope(RED, (7, 8.6), (-2, 2), (5.2, 5.6))
    # The radiator and its grille.
    build.tile(BLACK, (8.6, 8.9), (-1.7, 1.7), (1.8, 4.9))
    build.tile(CHROME, (8.6, 9.2), (-1.9, 1.9), (4.8, 5.2))
    for y in np.linspace(-1.7, 1.7, 7):
        build.post(CHROME, 9.0, y, (1.8, 4.8), 0.15)
    for side in SIDES:
        # A mudguard, with an indicator and a headlamp.
        y = (2 * side, 4 * side)
        build.tile(RED, (5, 7), y, (3.3, 3.6))
        build.brick(RED, (5, 7), y, (3.6, 4.0))
        build.slope(RED, (7, 8.8), y, (3.1, 4.0))
        build.slope(RED, (5, 3.8), (3 * side, 4 * side), (3.1, 4.0))
        build.post(ORANGE, 6.5, 3.5 * side, (4.0, 4.5), 0.4)
        build.rod(CHROME, (7.7, 2.8 * side, 4.1), (8.7, 2.8 * side, 4.1), 0.62)
        build.ball(HEADLAMP, (8.5, 2.8 * side, 4.1), 0.54)


def cab(build: Build) -> None:
    for z, joint in (((2.4, 3.6), 2), ((3.6, 4.8), 1), ((5.2, 5.6), 3)):
        build.tile(RED, (0, joint), (-3, 3), z)
        build.tile(RED, (joint, 5), (-3, 3), z)
    build.tile(WHITE, (0, 5), (-3, 3), (4.8, 5.2))
    for z in pairwise((5.6, 6.8, 8.0)):
        build.tile(RED, (0, 1), (1.8, 3), z)
        build.tile(RED, (0, 1), (-3, -1.8), z)
    build.tile(GLASS, (0.15, 3.9), (-2.85, 2.85), (5.6, 8.0))
    build.slope(GLASS, (3.86, 4.9), (-2.85, 2.85), (5.6, 8.0))
    for side in SIDES:
        build.beam(RED, (4.8, 2.78 * side, 5.6), (3.85, 2.78 * side, 8.1), 0.42, 0.45)
        build.tile(CHROME, (1.4, 2.3), (3 * side, 3.2 * side), (4.2, 4.5))  # The door handle.
        # The mirror.
        build.tube(BLACK, [(4.4, 2.9 * side, 5.5), (4.4, 4 * side, 5.8), (4.4, 4 * side, 6.4)], 0.1)
        build.tile(CHROME, (4.25, 4.55), (3.6 * side, 4.4 * side), (6.2, 7.4))
        # The exhaust stack.
        y = 3.5 * side
        build.post(CHROME, 0.5, y, (4.0, 7.0), 0.42)
        build.tube(CHROME, [(0.5, y, 2.2), (0.5, y, 9.2), (0, y, 9.8)], 0.24)
    # The roof, with its light bar and antenna.
    build.brick(WHITE, (0, 4), (-3, 3), (8.0, 8.4))
    build.slope(WHITE, (4, 4.8), (-3, 3), (8.0, 8.4))
    build.tile(BLACK, (2, 3), (-2, 2), (8.4, 8.8))
    for y, colour in ((-1.5, ORANGE), (-0.5, BLUE), (0.5, BLUE), (1.5, ORANGE)):
        build.post(colour, 2.5, y, (8.8, 9.3), 0.42)
        build.ball(colour, (2.5, y, 9.3), 0.42)
    build.post(BLACK, 0.5, 2.5, (8.4, 12.6), 0.1)
    build.ball(RED, (0.5, 2.5, 12.6), 0.26)


def deck(build: Build) -> None:
    for x in pairwise((-8, -4, 0)):
        build.brick(BLUE, x, (-4, 4), (3.6, 4.0))
    # Warning stripes across the tail.
    for stripe, across in enumerate(pairwise(range(-4, 5))):
        build.tile((YELLOW, BLACK)[stripe % 2], (-8, -7.4), across, (2.8, 3.6))
    for side in SIDES:
        y = 3.5 * side
        build.rod(RED, (-8.3, y, 3.2), (-8, y, 3.2), 0.32)
        # A locker behind the cab, and a railing from there to the tail.
        build.tile(BLUE, (-3, 0), (2 * side, 4 * side), (4.0, 5.2))
        build.brick(WHITE, (-3, 0), (2 * side, 4 * side), (5.2, 5.6))
        build.tile(CHROME, (-2, -1), (4 * side, 4.15 * side), (4.5, 4.8))
        build.tube(ORANGE, [(-3.5, y, 4), (-3.5, y, 6), (-7.5, y, 6), (-7.5, y, 4)], 0.13)
        build.rod(ORANGE, (-3.5, y, 5.1), (-7.5, y, 5.1), 0.1)
        build.post(ORANGE, -5.5, y, (4, 6), 0.1)
    # A ladder from the right locker to the roof.
    rails = [np.linspace((-1.6, y, 5.6), (-0.1, y, 9.4), 11) for y in (-3.1, -1.9)]
    for rail in rails:
        build.tube(GREY, [rail[0], rail[-1]], 0.12)
    for start, end in zip(rails[0][1::2], rails[1][1::2], strict=True):
        build.rod(GREY, start, end, 0.1)


def crane(build: Build) -> None:
    build.post(BLACK, -3, 0, (4.0, 4.6), 1.9)
    build.brick(YELLOW, (-4, -1), (-1.5, 1.5), (4.6, 5.8))
    # The boom: on each side, two chords that close in towards the tip, braced by a zigzag.
    tip = np.array([-8.4, 0, 13.0])
    for side in SIDES:
        lower = np.linspace((-3.7, 1.1 * side, 5.8), tip + (0, 0.55 * side, -0.3), 9)
        upper = np.linspace((-1.9, 1.1 * side, 6.9), tip + (0.3, 0.55 * side, 0.1), 9)
        build.beam(YELLOW, lower[0], lower[-1], 0.42, 0.42)
        build.beam(YELLOW, upper[0], upper[-1], 0.42, 0.42)
        build.beam(YELLOW, (-1.9, 1.1 * side, 5.8), upper[0] + (0, 0, 0.15), 0.46, 0.46)
        build.tube(YELLOW, [(lower, upper)[joint % 2][joint] for joint in range(9)], 0.13)
        for x, y, z in (*lower[::2], *upper[1::2]):
            build.axle(YELLOW, x, (0, y), z, 0.13)
        build.axle(RED, tip[0], (0.15 * side, 0.3 * side), tip[2], 0.85)
    build.axle(CHROME, tip[0], (-0.95, 0.95), tip[2], 0.22)
    build.axle(BLACK, tip[0], (-0.15, 0.15), tip[2], 0.7)
    # The ram that lifts the boom.
    build.rod(BLACK, (-6.5, 0, 4.0), (-6.3, 0, 6.8), 0.38)
    build.rod(CHROME, (-6.3, 0, 6.8), (-6.05, 0, 9.25), 0.2)
    # The winch, and its cable over the pulley.
    build.axle(BLACK, -0.9, (-0.7, 0.7), 6.5, 0.55)
    for side in SIDES:
        build.axle(RED, -0.9, (0.7 * side, 0.9 * side), 6.5, 0.8)
    build.rod(BLACK, (-0.6, 0, 6.95), tip + (0.42, 0, 0.5), 0.09)
    build.post(BLACK, tip[0] - 0.65, 0, (8.6, tip[2]), 0.09)
    hook(build, tip[0] - 0.65, 8.4)


def hook(build: Build, x: float, z: float) -> None:
    build.ball(RED, (x, 0, z), 0.5)
    angles = np.radians(np.linspace(70, -190, 9))
    curve: list[Point] = [(x + 0.6 * np.cos(a), 0, z - 1.5 + 0.6 * np.sin(a)) for a in angles]
    build.tube(GREY, [(x, 0, z), (x, 0, z - 0.8), *curve], 0.18)


def tree(build: Build, x: float, y: float) -> None:
    build.post(BROWN, x, y, (0, 1.6), 0.45)
    for layer, radius in enumerate((1.4, 1.0, 1.25, 0.85, 1.0, 0.6, 0.7, 0.3)):
        z = 1.6 + 0.5 * layer
        build.post((LIME, GREEN)[layer % 2], x, y, (z, z + 0.5), radius)


def traffic_cone(build: Build, x: float, y: float) -> None:
    build.tile(ORANGE, (x - 0.6, x + 0.6), (y - 0.6, y + 0.6), (0, 0.3))
    for ring, radius in enumerate((0.46, 0.38, 0.3, 0.22)):
        z = 0.28 + 0.4 * ring
        build.post(WHITE if ring == 2 else ORANGE, x, y, (z, z + 0.4), radius)


def flower(build: Build, x: float, y: float, petals: Material) -> None:
    build.post(LIME, x, y, (0, 1.2), 0.12)
    build.post(ORANGE, x, y, (1.2, 1.55), 0.18)
    for angle in np.linspace(0, 2 * np.pi, 5, endpoint=False):
        build.ball(petals, (x + 0.34 * np.cos(angle), y + 0.34 * np.sin(angle), 1.3), 0.22)
