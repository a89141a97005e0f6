"""Measures depth, meshes and points against their targets: python -m benchmarks.geometry DATA

Needs Linux or macOS, and nothing else running.
"""

import json
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import trimesh
import tyro
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from benchmarks.child import Cost, run_command
from benchmarks.machine import REFERENCE_GFLOPS, matmul_gflops
from examples.lego_scene import Tracer, tow_truck
from examples.lego_scene.cameras import (
    FIELD_OF_VIEW,
    held_out_poses,
    pixel_directions,
    training_poses,
)
from taichi_nerf import api

Part = Literal["sample", "moved", "bird", "large"]

SAMPLE = Path(__file__).parents[1] / "scenes" / "lego"
SCALE = 100
MOVE = np.eye(4)  # from the sample's frame to the moved scene's
MOVE[:3, :3] = SCALE * Rotation.from_rotvec((0.5, -0.9, 0.3)).as_matrix()
MOVE[:3, 3] = (700, -1200, 300)
TRUTH_RAYS, TRUTH_CELLS = 400, 1500  # across a view; along the diagonal


@dataclass(frozen=True)
class Options:
    """Train, render and export through the commands, and print each figure beside its target."""

    data: tyro.conf.Positional[Path]
    """The folder that holds the NeRF paper's lego, and the COLMAP capture bird."""
    parts: tuple[Part, ...] = ("sample", "moved", "bird", "large")
    """What to measure."""
    runs: Path | None = None
    """Keep the runs here, as sample, moved, bird and lego, and reuse those that exist."""
    train_flags: str = ""
    """More flags for `train`, as in --train-flags="--seed 1"."""


class Truth:
    """The sample scene's exact geometry."""

    def __init__(self) -> None:
        api.use_device("cpu")
        self.tracer = Tracer(tow_truck())
        self.diagonal = float(np.linalg.norm(np.ptp(self.tracer.bounds, axis=0)))
        hits = []
        for pose in training_poses():
            directions = pixel_directions(pose, FIELD_OF_VIEW, TRUTH_RAYS)
            distance = self.tracer.first_hit(pose[:3, 3], directions).distance
            hit = np.isfinite(distance)
            hits.append(pose[:3, 3] + distance[hit, None] * directions[hit])
        points = np.concatenate(hits)
        self.by_pixel = points[::100]
        self.visible = KDTree(self._one_per_cell(points, TRUTH_CELLS), balanced_tree=False)
        # Coarser, so that what one camera glimpses counts by its area, like all the rest.
        self.even = self._one_per_cell(self.visible.data, TRUTH_CELLS // 5)

    def depth_error(self, frames: Path, scale: float) -> float:
        """The median over all held-out pixels that show the truck, in % of the diagonal."""
        errors = []
        for number, pose in enumerate(held_out_poses()):
            depth = np.load(frames / f"{number:04d}_depth.npy") / scale
            exact = self.tracer.depth(pose, FIELD_OF_VIEW, len(depth))
            errors.append(np.abs(depth - exact)[exact > 0])
        return 100 * float(np.median(np.concatenate(errors))) / self.diagonal

    def distances(self, mesh: trimesh.Trimesh) -> np.ndarray:
        """In % of the diagonal: the mean from the mesh to the visible surface, and the means back,
        with that surface weighted by its area and by the pixels that show it.
        """
        points = trimesh.sample.sample_surface(mesh, 3_000_000, seed=0)[0]
        there = self.visible.query(points[:50_000])[0].mean()
        tree = KDTree(points, balanced_tree=False)
        back = [tree.query(visible)[0].mean() for visible in (self.even[::3], self.by_pixel)]
        return 100 * np.array([there, *back]) / self.diagonal

    def _one_per_cell(self, points: np.ndarray, cells: int) -> np.ndarray:
        cell = ((points - points.min(axis=0)) * cells / self.diagonal).astype(int)
        return points[np.unique(np.ravel_multi_index(cell.T, (cells,) * 3), return_index=True)[1]]


def command(name: str, *arguments: object) -> Cost:
    return run_command(name, *arguments, "--arch", "cpu")


def write_moved_scene(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for source in SAMPLE.glob("transforms_*.json"):
        document = json.loads(source.read_text())
        for frame in document["frames"]:
            pose = MOVE @ frame["transform_matrix"]
            pose[:3, :3] /= SCALE
            frame["transform_matrix"] = pose.tolist()
            frame["file_path"] = str(SAMPLE / frame["file_path"])
        (folder / source.name).write_text(json.dumps(document))
    return folder


def measure_sample(truth: Truth, run: Path, scene: Path, moved: bool, scratch: Path) -> None:
    cameras = "--cameras", scene / "transforms_test.json"
    for kind in ("mean", "median", "onset"):
        frames = scratch / f"{run.name}-{kind}"
        command("render", run, *cameras, "--depth", "--depth-kind", kind, "--out", frames)
        error = truth.depth_error(frames, SCALE if moved else 1)
        report(f"{run.name}: median error of the {kind} depth", f"{error:.3f}%", "0.3%")
    command("export", run, "--out", file := scratch / f"{run.name}.ply")
    mesh = trimesh.load(file, process=False)
    there, *backs = truth.distances(mesh.apply_transform(np.linalg.inv(MOVE)) if moved else mesh)
    for weighting, back in zip(("area", "pixels"), backs, strict=True):
        chamfer = f"{(there + back) / 2:.3f}% (to the truth {there:.3f}%, from it {back:.3f}%)"
        report(f"{run.name}: Chamfer distance, by {weighting}", chamfer, "0.3%")


def measure_points(run: Path, scene: Path, scratch: Path) -> None:
    command("export", run, "--points", "--out", file := scratch / "points.ply")
    cloud, sparse = trimesh.load(file), api.load_capture(scene).points
    assert sparse is not None
    gaps = 100 * KDTree(cloud.vertices).query(sparse)[0] / np.linalg.norm(cloud.extents)
    figure = f"median {np.median(gaps):.2f}% of the diagonal; {np.mean(gaps < 1):.0%} within 1%"
    report("bird: from COLMAP's points to the exported ones", figure, "on them")


def measure_large(run: Path, scratch: Path) -> None:
    flags = "--resolution", 512, "--out", scratch / "large.ply"
    seconds, _, gigabytes, _ = command("export", run, *flags)
    gflops = matmul_gflops()
    scaled = seconds * gflops / REFERENCE_GFLOPS
    timing = f"{seconds:.1f} s at {gflops:.0f} GFLOP/s, or {scaled:.1f} s at {REFERENCE_GFLOPS}"
    report("lego: a mesh of 512 cells", f"{timing}; {gigabytes:.2f} GB", "30 s; 2 GB")


def report(name: str, figure: str, target: str) -> None:
    print(f"| {name} | {figure} | {target} |", flush=True)


def main(options: Options) -> None:
    print("| | Measured | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)

        def trained(name: str, scene: Path) -> Path:
            run = (options.runs or scratch) / name
            if not (run / "checkpoint.npz").exists():
                command("train", scene, "--out", run, *shlex.split(options.train_flags))
            return run

        if "large" in options.parts:  # first: a child's peak memory starts from its parent's
            measure_large(trained("lego", options.data / "lego"), scratch)
        truth = None
        for part, scene in (("sample", SAMPLE), ("moved", write_moved_scene(scratch / "scene"))):
            if part in options.parts:
                truth = truth or Truth()
                measure_sample(truth, trained(part, scene), scene, part == "moved", scratch)
        if "bird" in options.parts:
            measure_points(trained("bird", options.data / "bird"), options.data / "bird", scratch)


if __name__ == "__main__":
    main(tyro.cli(Options))
