"""The surface at which a function is zero, by marching cubes.

Almost all of a lattice is far from the surface. The function is asked once in each *brick* of
4 x 4 x 4 nodes, and at every node only in the bricks that the surface may cross.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import scipy  # its submodules load when first used
import skimage
from tqdm import tqdm

from taichi_nerf.outputs.geometry.pieces import Mesh

BRICK = 4
BLUR = 0.6  # in cells: it smooths away the grain of the samples, and spares wires
NODES_IN_BRICK = np.indices((BRICK,) * 3, np.float32).reshape(3, -1).T
POINTS_PER_LAUNCH = 2**19

Shape = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From points to values that are negative inside, and to whether each is more than a guess."""


class Lattice:
    def __init__(self, box: np.ndarray, resolution: int) -> None:
        """`resolution` cells span the box's longest side. At least one more lies all around it."""
        self.box, extent = box, box[1] - box[0]
        self.cell = float(extent.max() / resolution)
        self.bricks = np.ceil((extent / self.cell + 3) / BRICK).astype(int)
        self.corner = box[0] - 1.5 * self.cell  # so that the box's walls lie between nodes

    def mesh(self, shape: Shape, hints: Iterable[np.ndarray]) -> tuple[Mesh, np.ndarray] | None:
        """A closed mesh, and which of its vertices are neither guessed nor on the box's walls.

        `hints` are points near the surface; they reveal parts that are thinner than a brick.
        """
        values, known = self._fill(shape, hints)
        scipy.ndimage.gaussian_filter(values, BLUR, output=values, radius=1)
        for plane in values:  # a value next to zero would put several vertices in one place
            plane[np.abs(plane) < 1e-3] = 1e-3
        if values.min() >= 0:
            return None
        nodes, faces, downhill, _ = skimage.measure.marching_cubes(values, 0)
        ends = (known[tuple(end(nodes).astype(int).T)] for end in (np.floor, np.ceil))
        return Mesh(self._position(nodes), -downhill, faces), np.logical_and(*ends)

    def _fill(self, shape: Shape, hints: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        bricks = np.indices(self.bricks, np.int16).reshape(3, -1).T
        inside = np.empty(len(bricks), bool)
        for part in parts(len(bricks), POINTS_PER_LAUNCH):
            inside[part] = self._ask(shape, BRICK * (bricks[part] + 0.5) - 0.5)[0] < 0
        inside = inside.reshape(self.bricks)
        crossed = self._crossed(inside, hints)

        values = np.empty(BRICK * self.bricks, np.float32)
        known = np.zeros(values.shape, bool)
        _by_brick(values)[:] = np.where(inside, -1, 1)[..., None, None, None]
        for part in parts(len(crossed), POINTS_PER_LAUNCH // BRICK**3, "Filling the lattice"):
            nodes = BRICK * crossed[part, None].astype(np.float32) + NODES_IN_BRICK
            answers = self._ask(shape, nodes.reshape(-1, 3))
            for array, answer in zip((values, known), answers, strict=True):
                _by_brick(array)[tuple(crossed[part].T)] = answer.reshape(-1, BRICK, BRICK, BRICK)
        return values, known

    def _crossed(self, inside: np.ndarray, hints: Iterable[np.ndarray]) -> np.ndarray:
        hinted = np.zeros_like(inside)
        for points in hints:
            bricks = np.floor((points - self.corner) / (BRICK * self.cell)).astype(int)
            hinted[tuple(bricks[((bricks >= 0) & (bricks < self.bricks)).all(axis=1)].T)] = True
        near = scipy.ndimage.maximum_filter(inside | hinted, 3)
        deep = scipy.ndimage.minimum_filter(inside & ~hinted, 3, mode="constant")
        return np.argwhere(near & ~deep)

    def _ask(self, shape: Shape, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = self._position(nodes)
        values, known = shape(points)
        for along, low, high in zip(points.T, *self.box, strict=True):
            beyond = (along < low) | (along > high)
            values[beyond], known[beyond] = 1, False
        return values, known

    def _position(self, nodes: np.ndarray) -> np.ndarray:
        return nodes.astype(np.float32) * np.float32(self.cell) + self.corner.astype(np.float32)


def parts(count: int, most: int, task: str | None = None) -> Iterator[slice]:
    """Slices that cover `count` items, with a progress bar if the task has a name."""
    for first in tqdm(range(0, count, most), task, leave=False, disable=None if task else True):
        yield slice(first, first + most)


def _by_brick(nodes: np.ndarray) -> np.ndarray:
    """A view with three axes for the brick, and then three for the node in it."""
    x, y, z = (side // BRICK for side in nodes.shape)
    return nodes.reshape(x, BRICK, y, BRICK, z, BRICK).transpose(0, 2, 4, 1, 3, 5)
