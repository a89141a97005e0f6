"""What lies behind the subject: transparency, one flat colour, or more of the world."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

FLAT_TOLERANCE = 4  # levels of 255: room for JPEG's noise
FLAT_SHARE = 0.8  # of a typical photo's edge; a burnt-out sky fills less


class Edge(NamedTuple):
    """What one photo tells of its backdrop."""

    transparent: bool  # anywhere
    pixels: np.ndarray  # RGB from around its edge


class Backdrop(NamedTuple):
    transparent: bool
    flat: bool
    colour: np.ndarray  # from 0 to 1: white under transparency, else that of the photos' edges

    @property
    def has_silhouettes(self) -> bool:
        return self.transparent or self.flat


def edge_of(rgba: np.ndarray) -> Edge:
    ring = np.concatenate([rgba[0], rgba[-1], rgba[:, 0], rgba[:, -1]])
    return Edge(bool(rgba[..., 3].min() < 250), ring[:: 1 + len(ring) // 256, :3].copy())


def find_backdrop(edges: Sequence[Edge]) -> Backdrop:
    transparent = sum(edge.transparent for edge in edges)
    if 2 * transparent >= len(edges):
        return Backdrop(transparent=True, flat=False, colour=np.ones(3))
    colour = np.median(np.concatenate([edge.pixels for edge in edges]), axis=0)
    shares = [np.mean(np.abs(e.pixels - colour).max(axis=1) <= FLAT_TOLERANCE) for e in edges]
    flat = bool(np.median(shares) >= FLAT_SHARE)
    return Backdrop(False, flat, np.ones(3) if transparent and not flat else colour / 255)
