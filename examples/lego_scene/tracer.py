"""What a ray hits first: the exact geometry of a scene, with no light involved."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import taichi as ti
from taichi.math import vec3

from .cameras import pixel_directions
from .hierarchy import HIGH, LOW, NO_SHAPE, SHAPE, SUBTREE_SIZE, build_hierarchy
from .shapes import (
    FAR,
    Floats,
    Integers,
    Shape,
    Table,
    Template,
    Vectors,
    box_span,
    entry_distance,
    pack,
    reciprocal,
    surface_normal,
    unpack,
    vector_at,
)

SHARP = 1e-7  # A bevel too narrow for 32 bits to see.


class Hits(NamedTuple):
    """Per ray: the distance, the outward unit normal and the shape's index.

    A miss has an infinite distance, a zero normal and the index -1.
    """

    distance: np.ndarray
    normal: np.ndarray
    shape: np.ndarray


@ti.func
def nearest_shape(nodes: Template, solids: Template, origin: vec3, direction: vec3):
    """The index of the first shape along the ray and its distance, or NO_SHAPE and FAR."""
    nearest, nearest_distance = NO_SHAPE, FAR
    inverse_direction = reciprocal(direction)
    node = 0
    while node < nodes.shape[0]:
        low, high = vector_at(nodes, node, LOW), vector_at(nodes, node, HIGH)
        enter, leave = box_span(low, high, origin, inverse_direction)
        if ti.max(enter, 0) > ti.min(leave, nearest_distance):
            node += ti.cast(nodes[node, SUBTREE_SIZE], ti.i32)
        else:
            shape = ti.cast(nodes[node, SHAPE], ti.i32)
            if shape != NO_SHAPE:
                distance = entry_distance(unpack(solids, shape), origin, direction)
                if distance < nearest_distance:
                    nearest, nearest_distance = shape, distance
            node += 1
    return nearest, nearest_distance


@ti.kernel
def trace(
    nodes: Table,
    solids: Table,
    origins: Vectors,
    directions: Vectors,
    distances: Floats,
    normals: Vectors,
    shapes: Integers,
):
    for ray in origins:
        shape, distance = nearest_shape(nodes, solids, origins[ray], directions[ray])
        # Misses are written too: Vulkan does not upload an array that a kernel never reads.
        distances[ray], normals[ray], shapes[ray] = distance, vec3(0), shape
        if shape != NO_SHAPE:
            point = origins[ray] + distance * directions[ray]
            normals[ray] = surface_normal(unpack(solids, shape), point, SHARP)


def to_device(array: np.ndarray) -> ti.Ndarray:
    on_device = ti.ndarray(ti.f32, array.shape)
    on_device.from_numpy(array.astype(np.float32, copy=False))
    return on_device


def as_vectors(array: np.ndarray) -> np.ndarray:
    """A fresh (count, 3) copy in the form that kernels take."""
    return np.array(array, np.float32, order="C").reshape(-1, 3)


class Tracer:
    """Shapes made ready for rays. `bounds` is the lowest and highest corner of them all."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        boxes = np.array([shape.bounds() for shape in shapes])
        self.shapes = shapes
        self.bounds = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
        self.nodes = to_device(build_hierarchy(boxes))
        self.solids = to_device(pack(shapes))

    def first_hit(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """Trace rays given as (..., 3) arrays that broadcast. Directions have unit length.

        A ray does not see a shape that it starts inside.
        """
        origins, directions = np.broadcast_arrays(origins, directions)
        batch = origins.shape[:-1]
        hits = Hits(
            distance=np.empty(batch, np.float32),
            normal=np.empty((*batch, 3), np.float32),
            shape=np.empty(batch, np.int32),
        )
        flat_hits = hits.distance.reshape(-1), hits.normal.reshape(-1, 3), hits.shape.reshape(-1)
        trace(self.nodes, self.solids, as_vectors(origins), as_vectors(directions), *flat_hits)
        hits.distance[hits.shape == NO_SHAPE] = np.inf
        return hits

    def depth(self, camera_to_world: np.ndarray, field_of_view: float, size: int) -> np.ndarray:
        """(size, size) depths along the view axis at pixel centres, 0 where nothing is hit."""
        pose = np.asarray(camera_to_world)
        directions = pixel_directions(pose, field_of_view, size)
        hits = self.first_hit(pose[:3, 3], directions)
        depth = hits.distance * (directions @ -pose[:3, 2])
        return np.where(hits.shape == NO_SHAPE, 0, depth).astype(np.float32)
