"""What loads without error, but often lies behind a poor result. Each check yields its findings."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.record import Capture, View
from taichi_nerf.capture.thinning import spread

FEW_PHOTOS = 15
PHOTOS_DECODED = 64  # enough to judge by, and still a matter of seconds


def find_suspects(capture: Capture) -> list[str]:
    views = capture.train + capture.held_out
    findings = [*_poses(views), *_lenses(views), *_exposure(views)]
    if capture.points is not None:
        findings += _points(views, capture.points)
    if len(capture.train) < FEW_PHOTOS:
        findings.append(f"{len(capture.train)} training photos are few; 30 or more do better.")
    return findings


def _among(views: Sequence[View], flags: Sequence[bool] | np.ndarray, what: str) -> Iterator[str]:
    if names := [view.name for view, flag in zip(views, flags, strict=True) if flag]:
        yield f"{len(names)} of {len(views)} views, such as '{names[0]}', {what}."


def _poses(views: Sequence[View]) -> Iterator[str]:
    poses = np.array([view.camera.pose for view in views])
    mirrored = np.linalg.det(poses) < 0
    yield from _among(views, mirrored, "have mirrored poses: was just one axis negated?")

    offsets = poses[:, :3, 3] - np.median(poses[:, :3, 3], axis=0)
    distances = np.linalg.norm(offsets, axis=1)
    typical = np.quantile(distances, 0.75) or 1
    yield from _among(views, distances > 6 * typical, "lie far from the rest, and may be misplaced")

    places = np.hstack([offsets / typical, poses[:, :3, :3].reshape(-1, 9)])
    repeated = KDTree(places).query(places, 2)[0][:, 1] < 1e-6
    yield from _among(views, repeated, "have the same pose as another")


def _lenses(views: Sequence[View]) -> Iterator[str]:
    cameras = [view.camera for view in views]
    unusual = [not c.fisheye and not 3 < c.field_of_view < 130 for c in cameras]
    yield from _among(views, unusual, "see under 3 or over 130 degrees: is the focal in pixels?")
    aside = [np.abs(np.divide(c.centre, c.size) - 0.5).max() > 0.2 for c in cameras]
    yield from _among(views, aside, "have a principal point far from the middle: are w, h right?")
    folding = list(map(_folds, cameras))
    yield from _among(views, folding, "have a distortion that gives their corners no true ray")


def _folds(camera: Camera) -> bool:
    """Whether the radial polynomial turns back before it reaches the photo's farthest corner."""
    reach = np.maximum(camera.centre, np.subtract(camera.size, camera.centre)) / camera.focal
    ideal = np.linspace(0, 10, 1000)
    observed = ideal * np.polynomial.polynomial.polyval(ideal**2, (1, *camera.radial))
    turns = np.flatnonzero(np.diff(observed) < 0)
    return bool(len(turns) and observed[turns[0]] < np.hypot(*reach))


def _points(views: Sequence[View], points: np.ndarray) -> Iterator[str]:
    sample = spread(points, 2000)
    blind = [np.mean((sample - v.camera.position) @ v.camera.forward > 0) < 0.01 for v in views]
    yield from _among(views, blind, "face away from all the sparse points")


def _exposure(views: Sequence[View]) -> Iterator[str]:
    sample = spread(views, PHOTOS_DECODED)
    with ThreadPoolExecutor() as pool:
        thumbnails = list(pool.map(_thumbnail, sample))
    # A cut-out subject is darker from its shaded side, however well it was exposed.
    if all(rgba[..., 3].min() == 255 for rgba in thumbnails):
        levels = np.array([1 + rgba[..., :3].mean() for rgba in thumbnails])
        odd = np.abs(np.log2(levels / np.median(levels))) > 0.5  # about a stop, in sRGB values
        yield from _among(sample, odd, "are much darker or brighter than the other photos sampled")


def _thumbnail(view: View) -> np.ndarray:
    return replace(view, mask=None).downscaled(max(view.camera.size) / 64).read()
