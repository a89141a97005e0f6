"""What kind of scene a capture shows, which way is up, and where its subject is.

    object      a subject on a transparent or flat backdrop
    forward     cameras side by side, all facing one way
    unbounded   anything else: a subject in its surroundings, or a walk

Everything here is in the input's own frame.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import scipy  # its submodules load when first used

from taichi_nerf.capture.backdrop import JUDGED_PHOTOS, Backdrop, find_backdrop, thumbnail
from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.choices import Kind
from taichi_nerf.capture.record import Capture, View
from taichi_nerf.capture.thinning import spread
from taichi_nerf.errors import NerfError

Triple = tuple[float, float, float]

CORNERS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
# Where the upright picture's top is, as right and up, by the EXIF orientations that move it.
TOPS = {3: (0, -1), 4: (0, -1), 5: (-1, 0), 6: (-1, 0), 7: (1, 0), 8: (1, 0)}
MOST_POINTS = 10_000
FORWARD_ANGLE = np.radians(25)  # the most that a forward-facing camera turns from the others
SUBJECT_SHARE = 0.6  # of the way from the cameras' focus out to them
CHECK_POSES = (
    "Check that the poses map camera to world. If a JSON file's cameras have x, y, z right, "
    "down and forward, as in OpenCV, give --axes opencv."
)


@dataclass(frozen=True, eq=False)
class Framing:
    kind: Kind
    up: Triple
    centre: Triple
    radius: float  # of the subject, roughly; an object's silhouettes will tell better
    nearest: float  # no camera shows anything at a lesser depth
    clearance: np.ndarray  # for each training camera, the radius of an empty ball around it

    @property
    def box(self) -> np.ndarray:
        return np.array([np.subtract(self.centre, self.radius), np.add(self.centre, self.radius)])


def frame(capture: Capture, backdrop: Backdrop | None = None, kind: Kind | None = None) -> Framing:
    """Frame the scene, as the given `kind` or else as the one that the photos and poses suggest."""
    cameras = [view.camera for view in capture.train]
    if backdrop is None:
        with ThreadPoolExecutor() as pool:
            thumbnails = list(pool.map(_thumbnail, spread(capture.train, JUDGED_PHOTOS)))
        backdrop = find_backdrop(thumbnails, capture.train)
    positions, axes = _positions_and_axes(cameras)
    focus, converge = _focus(positions, axes)
    if kind is None and _face_away(capture):
        raise NerfError(
            f"The cameras face away from the scene. {CHECK_POSES} "
            "If they really look outwards, give --kind unbounded."
        )
    depths = _depth_ranges(capture)
    if not converge:
        baseline = np.linalg.norm(positions - positions.mean(axis=0), axis=1).mean()
        ahead = 4 * baseline if depths is None else np.median(depths[:, 1])
        focus = np.mean(positions + ahead * axes, axis=0)
    distances = np.linalg.norm(positions - focus, axis=1)
    nearest = 0.2 * distances if depths is None else 0.75 * depths[:, 0]

    if kind is None:
        # A frustum's near plane would cut the scene if its depth were only a guess.
        side_by_side = (converge or depths is not None) and _side_by_side(cameras, nearest.min())
        kind = "object" if backdrop.has_silhouettes else "forward" if side_by_side else "unbounded"
    radius = np.quantile(distances, 0.75)
    if kind != "object" and (converge or kind == "forward"):
        radius = SUBJECT_SHARE * np.median(distances)
    elif kind == "unbounded":  # no one subject: all that the cameras pass is of interest
        radius = np.quantile(distances, 0.9)
        if depths is None:  # photos overlap, so little is nearer than the next camera
            nearest = np.minimum(
                nearest, scipy.spatial.KDTree(positions).query(positions, [2])[0][:, 0] / 2
            )
    clearance = 0.8 * nearest
    if (points := capture.some_points(MOST_POINTS)) is not None:  # a wall may be just out of view
        clearance = np.minimum(
            clearance, 0.8 * scipy.spatial.KDTree(points).query(positions, [10])[0][:, 0]
        )
    up = up_direction(cameras, [view.orientation for view in capture.train])
    return Framing(
        kind, _triple(up), _triple(focus), float(radius), float(nearest.min()), clearance
    )


def held_upright(cameras: Sequence[Camera], orientations: Sequence[int]) -> list[np.ndarray]:
    """Their poses, rolled. A phone that is held upright stores its photo on its side, with an EXIF
    orientation to say so.
    """
    poses = []
    for camera, tag in zip_longest(cameras, orientations):
        x, y = TOPS.get(tag, (0, 1))
        poses.append(camera.pose @ [(y, x, 0, 0), (-x, y, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)])
    return poses


def up_direction(cameras: Sequence[Camera], orientations: Sequence[int]) -> np.ndarray:
    """People hold cameras level: up is square to their right axes, and near their own up axes."""
    poses = np.array(held_upright(cameras, orientations))
    rights, ups = poses[:, :3, 0], poses[:, :3, 1]
    if np.linalg.norm(ups.mean(axis=0)) < 1e-3:
        return ups[0]
    levelled = np.linalg.solve(rights.T @ rights / len(rights) + 0.01 * np.eye(3), ups.mean(axis=0))
    return levelled / np.linalg.norm(levelled)


def frustum(cameras: Sequence[Camera], nearest: float) -> np.ndarray:
    """The 4 x 4 projective map that takes all that forward-facing cameras see into the unit cube.

    x and y are as in a photo from the mean camera. z is disparity: 0 at the `nearest` depth, and
    at infinity as large as the parallax between the outermost cameras, so that a cell is about as
    many pixels deep as it is wide. This is the NDC space of Mildenhall et al. (2020, appendix C).
    """
    positions, _ = _positions_and_axes(cameras)
    left, _, right = np.linalg.svd(sum(camera.pose[:3, :3] for camera in cameras))
    local = np.eye(4)  # right, up, and depth in multiples of `nearest`
    local[:3, :3] = (left @ right * (1, 1, -1)).T / nearest
    local[:3, 3] = -local[:3, :3] @ positions.mean(axis=0)
    origins = positions @ local[:3, :3].T + local[:3, 3]
    corners = np.array([camera.rough_rays(CORNERS) for camera in cameras]) @ local[:3, :3].T
    if not (corners[..., 2] > 0.1 * np.linalg.norm(corners, axis=-1)).all():
        raise NerfError("The cameras do not all face one way. Leave out --kind forward.")
    at_infinity = corners[..., :2] / corners[..., 2:]
    at_nearest = origins[:, None, :2] + (1 - origins[:, None, 2:]) * at_infinity
    seen = np.concatenate([at_infinity, at_nearest]).reshape(-1, 2)
    (x, y), width = (seen.min(axis=0) + seen.max(axis=0)) / 2, 1.05 * np.ptp(seen, axis=0).max()
    deep = np.clip(np.ptp(origins, axis=0).max() / width, 0.1, 1)
    projection = [
        (1 / width, 0, 0.5 - x / width, 0),
        (0, 1 / width, 0.5 - y / width, 0),
        (0, 0, deep, -deep),
        (0, 0, 1, 0),
    ]
    return np.array(projection) @ local


def _thumbnail(view: View) -> np.ndarray:
    return thumbnail(view.downscaled(max(1, max(view.camera.size) // 1000)).read())


def _triple(vector: np.ndarray) -> Triple:
    x, y, z = vector.tolist()
    return x, y, z


def _positions_and_axes(cameras: Sequence[Camera]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([c.position for c in cameras]), np.array([c.forward for c in cameras])


def _focus(positions: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, bool]:
    """The point nearest all the view axes, and whether the cameras really look at it."""
    middle = positions.mean(axis=0)
    baseline = np.linalg.norm(positions - middle, axis=1).mean()
    aside = np.abs(positions[:, :2]).max()
    if not baseline > 0 or (aside < 1e-4 * np.abs(positions).max() and np.ptp(axes, 0).max() > 1):
        raise NerfError(f"The cameras are all in one place, or on the z axis. {CHECK_POSES}")
    # Least squares, pulled gently to a point ahead of the cameras in case their axes are parallel.
    ahead = middle + 4 * baseline * axes.mean(axis=0)
    across = np.eye(3) - axes[:, :, None] * axes[:, None, :]
    focus = ahead + np.linalg.solve(
        across.mean(axis=0) + 1e-3 * np.eye(3),
        np.einsum("nij,nj->i", across, positions - ahead) / len(axes),
    )
    towards = focus - positions
    looking = np.sum(towards * axes, axis=1) > np.cos(0.5) * np.linalg.norm(towards, axis=1)
    turning = np.linalg.eigvalsh(across.mean(axis=0))[0] > 0.02
    return focus, bool(turning and looking.mean() > 0.7)


def _face_away(capture: Capture) -> bool:
    """Whether the poses look like those of cameras whose y and z axes were not converted."""
    positions, axes = _positions_and_axes([view.camera for view in spread(capture.train, 200)])
    if (points := capture.some_points(MOST_POINTS)) is not None:
        towards = points - positions[:, None]
        cosines = np.einsum("npi,ni->np", towards, axes) / np.linalg.norm(towards, axis=2).clip(
            1e-30
        )
        return bool(np.sum(cosines < -0.8) > 4 * np.sum(cosines > 0.8))
    return bool(_focus(positions, -axes)[1] and np.linalg.norm(axes.mean(axis=0)) < 0.9)


def _depth_ranges(capture: Capture) -> np.ndarray | None:
    """For each training view, the depths of the nearest and of a typical thing that it shows."""
    if all(view.depth_range for view in capture.train):
        near, far = np.array([view.depth_range for view in capture.train]).T
        return np.column_stack([near, 2 / (1 / near + 1 / far)])
    points, ranges = capture.some_points(MOST_POINTS), np.full((len(capture.train), 2), np.nan)
    if points is None:
        return None
    for index, camera in enumerate(view.camera for view in capture.train):
        local = (points - camera.position) @ camera.pose[:3, :3]
        half_view = np.divide(camera.size, camera.focal) / 2
        depths = -local[(np.abs(local[:, :2]) < -local[:, 2:] * half_view).all(axis=1), 2]
        if len(depths) >= 10:
            ranges[index] = np.quantile(depths, (0.005, 0.5))
    if np.isnan(ranges).all():
        return None
    return np.where(np.isnan(ranges), np.nanmin(ranges, axis=0), ranges)


def _side_by_side(cameras: Sequence[Camera], nearest: float) -> bool:
    positions, axes = _positions_and_axes(cameras)
    heading = axes.mean(axis=0) / max(np.linalg.norm(axes.mean(axis=0)), 1e-9)
    aligned = (axes @ heading).min() > np.cos(FORWARD_ANGLE)
    narrow = all(not c.fisheye and max(np.divide(c.size, c.focal)) < 2 for c in cameras)
    # Cameras that walk into the scene, or far along it, do not share one frustum.
    compact = (
        np.ptp(positions @ heading) < nearest and np.ptp(positions, axis=0).max() < 5 * nearest
    )
    return bool(aligned and narrow and compact)
