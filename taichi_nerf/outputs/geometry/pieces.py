"""Choosing the pieces of a mesh that are worth keeping."""

from typing import NamedTuple

import numpy as np
import scipy  # its submodules load when first used

SMALL_HOLE = 0.002  # as a share of the vertices that were seen


class Mesh(NamedTuple):
    vertices: np.ndarray
    normals: np.ndarray
    faces: np.ndarray  # three vertices each, anticlockwise as seen from outside

    def face_areas(self) -> np.ndarray:
        """Vectors that point outwards, as long as each face is large."""
        a, b, c = (self.vertices[corner] for corner in self.faces.T)
        return np.cross(b - a, c - a) / 2


def keep_vertices(mesh: Mesh, wanted: np.ndarray) -> Mesh:
    """The faces that lie wholly on wanted vertices, and only the vertices that those use."""
    faces = mesh.faces[wanted[mesh.faces].all(axis=1)]
    used = np.zeros(len(wanted), bool)
    used[faces] = True
    numbers = np.cumsum(used, dtype=np.int32) - 1
    return Mesh(mesh.vertices[used], mesh.normals[used], numbers[faces])


def without_crumbs(mesh: Mesh, share: float) -> Mesh:
    """Drop the pieces that have less than this share of the largest one's vertices."""
    piece = _pieces(mesh.faces, len(mesh.vertices))
    sizes = np.bincount(piece)[piece]
    return keep_vertices(mesh, sizes >= share * sizes.max())


def outer_walls(mesh: Mesh) -> np.ndarray:
    """False for the vertices of a closed mesh's cavities, whose volume is negative."""
    piece, first = _pieces(mesh.faces, len(mesh.vertices)), mesh.faces[:, 0]
    cones = np.einsum("fi,fi->f", mesh.vertices[first], mesh.face_areas()) / 3
    return np.bincount(piece[first], cones, piece.max() + 1)[piece] > 0


def with_small_holes(mesh: Mesh, seen: np.ndarray) -> np.ndarray:
    """True for the vertices that were seen, and for the small patches among them that were not."""
    patch = _pieces(mesh.faces[~seen[mesh.faces].any(axis=1)], len(seen))
    return seen | (np.bincount(patch)[patch] < SMALL_HOLE * seen.sum())


def _pieces(faces: np.ndarray, vertices: int) -> np.ndarray:
    """For each vertex, the number of the connected piece that it is in."""
    edges = faces[:, :2].ravel(), faces[:, 1:].ravel()
    graph = scipy.sparse.coo_array((np.ones(len(edges[0]), bool), edges), (vertices, vertices))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
