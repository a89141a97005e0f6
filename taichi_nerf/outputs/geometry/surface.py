"""A mesh or a point cloud as users get it: in the input's frame, as arrays or as a file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from taichi_nerf.capture.images import to_bytes
from taichi_nerf.files import replacing
from taichi_nerf.outputs.destination import check_file

FORMATS = (".ply", ".obj", ".glb")
LEAST_BYTES_PER_VERTEX = 16


@dataclass(frozen=True, eq=False)
class Surface:
    vertices: np.ndarray = field(repr=False)  # (n, 3), float64
    normals: np.ndarray = field(repr=False)  # (n, 3), outwards
    colours: np.ndarray = field(repr=False)  # (n, 3), sRGB values from 0 to 1
    faces: np.ndarray | None = field(repr=False)  # (m, 3), anticlockwise; None for points
    box: tuple[float, ...]  # that was searched
    cell: float  # the lattice's spacing
    threshold: float | None  # the density of the surface, if that is what defined it

    def __str__(self) -> str:
        if self.faces is None:
            return f"{len(self.vertices):,} points"
        return f"a mesh of {len(self.vertices):,} vertices and {len(self.faces):,} faces"

    @property
    def needs_double_precision(self) -> bool:
        """Whether it is so far from the origin that the float32 of PLY and GLB would spoil it."""
        return bool(np.spacing(np.float32(np.abs(self.box).max())) > self.cell / 4)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write PLY, OBJ or GLB, by the extension."""
        import trimesh  # slow to load, and training never needs it

        path = check_file(path, FORMATS, overwrite)
        kind = path.suffix.lower()[1:]
        colours = to_bytes(_linear(self.colours) if kind == "glb" else self.colours)
        if self.faces is None:
            shape = trimesh.PointCloud(self.vertices, colours)
        else:
            shape = trimesh.Trimesh(self.vertices, self.faces, vertex_colors=colours, process=False)
        shape.vertex_normals = self.normals
        options: dict[str, Any] = {
            "ply": {"vertex_normal": True},
            "obj": {"include_normals": True, "digits": max(4, 3 - int(np.log10(self.cell)))},
            "glb": {"include_normals": True, "tree_postprocessor": _make_matte},
        }
        with replacing(path) as stream:
            shape.export(stream, kind, **options[kind])


def describe_box(box: ArrayLike) -> str:
    """As --crop takes it, to a thousandth of its size."""
    corners = np.reshape(box, (2, 3))
    decimals = max(0, 3 - int(np.floor(np.log10(np.ptp(corners, axis=0).max()))))
    return " ".join(f"{x:.{decimals}f}" for x in corners.flat)


def _linear(srgb: np.ndarray) -> np.ndarray:
    """glTF defines vertex colours as linear light."""
    return np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def _make_matte(gltf: dict[str, Any]) -> None:
    """Without a material, glTF viewers show a dark metal."""
    gltf["materials"] = [{"pbrMetallicRoughness": {"metallicFactor": 0}, "doubleSided": True}]
    gltf["meshes"][0]["primitives"][0]["material"] = 0
