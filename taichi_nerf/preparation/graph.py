"""The view graph: pictures, joined by the matches between them. Pictures go by COLMAP's ids."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pycolmap

from taichi_nerf.preparation.matching import NEIGHBOURS
from taichi_nerf.preparation.workers import in_parallel

Edge = tuple[int, int]  # the smaller id first
Geometries = dict[Edge, pycolmap.TwoViewGeometry]

FEWEST_MATCHES = 15  # COLMAP's own floor
STRONGEST = 5  # edges of each picture


@dataclass(frozen=True)
class ViewGraph:
    order: list[int]  # the pictures as they were taken, as far as that is known
    camera_of: dict[int, int]
    cameras: dict[int, pycolmap.Camera]
    keypoints: dict[int, np.ndarray]  # (n, 2) pixels
    matches: dict[Edge, np.ndarray]  # (m, 2) indices of keypoints

    @classmethod
    def read(cls, database: Path, names: Sequence[str]) -> "ViewGraph":
        with pycolmap.Database.open(database) as opened:
            images = {image.name: image for image in opened.read_all_images()}
            order = [images[name].image_id for name in names]
            return cls(
                order,
                {image.image_id: image.camera_id for image in images.values()},
                {camera.camera_id: camera for camera in opened.read_all_cameras()},
                {id: opened.read_keypoints(id)[:, :2].astype(float) for id in order},
                {
                    pycolmap.pair_id_to_image_pair(pair): matches
                    for pair, matches in zip(*opened.read_all_matches(), strict=True)
                    if len(matches) >= FEWEST_MATCHES
                },
            )

    def camera(self, image: int) -> pycolmap.Camera:
        return self.cameras[self.camera_of[image]]

    def surest_edges(self) -> list[Edge]:
        """Those between neighbours, if the pictures are in order; else each one's strongest.

        A label printed twice matches across the circle as well as it does between neighbours.
        Only the order in which the pictures were taken can tell the two apart.
        """
        by_image = defaultdict(list)
        for edge in sorted(self.matches, key=lambda edge: -len(self.matches[edge])):
            for image in edge:
                by_image[image].append(edge)
        strongest = {edge for edges in by_image.values() for edge in edges[:STRONGEST]}
        place = {image: n for n, image in enumerate(self.order)}
        apart = {(a, b): abs(place[a] - place[b]) for a, b in self.matches}
        if sum(apart[edge] == 1 for edge in strongest) < 0.7 * len(self.order):
            return sorted(strongest)

        def is_solid(edge: Edge) -> bool:  # neighbours across a cut match a little by chance
            best = min(len(self.matches[by_image[image][0]]) for image in edge)
            return len(self.matches[edge]) >= 0.15 * best

        return sorted(edge for edge in apart if apart[edge] <= NEIGHBOURS and is_solid(edge))

    def verify(self, stage: str, edges: Sequence[Edge]) -> Geometries:
        """The matches of each edge that one motion of the camera explains, and that motion."""
        options = pycolmap.TwoViewGeometryOptions(compute_relative_pose=True)
        options.ransac.random_seed = 0

        def estimate(edge: Edge) -> pycolmap.TwoViewGeometry:
            a, b = edge
            views = self.camera(a), self.keypoints[a], self.camera(b), self.keypoints[b]
            return pycolmap.estimate_two_view_geometry(*views, self.matches[edge], options)

        return {
            edge: geometry
            for edge, geometry in zip(edges, in_parallel(stage, estimate, edges), strict=True)
            if len(geometry.inlier_matches) >= FEWEST_MATCHES and geometry.cam2_from_cam1
        }
