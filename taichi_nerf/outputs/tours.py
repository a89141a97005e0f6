"""Camera paths made from a run's training cameras. They stay where the photos were taken."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.framing import held_upright
from taichi_nerf.capture.limits import MAX_CAMERAS
from taichi_nerf.capture.thinning import spread
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.camera_paths import look_at, smooth_path, subject_centre, unit
from taichi_nerf.outputs.film_settings import PathKind
from taichi_nerf.validation import check_choice, check_number

FRAMES = 120
FRAMES_PER_KEYFRAME = 15  # with fewer, a film repeats every tremor of the photographer's hand
WIDEST_GAP = np.radians(100)  # that an orbit crosses without a photo


def camera_path(model: Model, kind: PathKind = "auto", frames: int | None = None) -> list[Camera]:
    """Pinhole cameras of the training photos' size. An orbit or a spiral loops without a jump."""
    check_choice("path", kind, PathKind)
    kind = suitable_path(model) if kind == "auto" else kind
    cameras = model.origin.cameras
    if frames is None:
        frames = int(np.clip(4 * len(cameras), FRAMES, 5 * FRAMES)) if kind == "input" else FRAMES
    frames = check_number("length", frames, 1, MAX_CAMERAS, 1)
    turns = 2 * np.pi * np.arange(frames) / frames
    if kind == "input":
        upright = zip(cameras, held_upright(cameras, model.origin.orientations), strict=True)
        ordered = _in_walking_order(spread([replace(c, pose=pose) for c, pose in upright], 1000))
        # A short film takes the same route faster; fewer keyframes would cut across the scene.
        count = min(len(ordered), max(frames, FRAMES) // FRAMES_PER_KEYFRAME)
        chosen = np.linspace(0, len(ordered) - 1, count).round().astype(int)
        poses = [camera.pose for camera in smooth_path([ordered[n] for n in chosen], frames)]
    elif kind == "spiral" and model.settings.kind == "forward":
        poses = _spiral_in_front(model, turns)
    else:
        poses = _circle(model, turns, climbing=kind == "spiral")
    size = cameras[0].size
    focal = np.median([camera.reframed(*size).focal[1] for camera in cameras])
    return [Camera.pinhole(pose, *size, float(focal)) for pose in poses]


def suitable_path(model: Model) -> PathKind:
    if model.settings.kind == "forward":
        return "spiral"
    centre = subject_centre(model)
    facing = [unit(centre - c.position) @ c.forward > np.cos(0.5) for c in model.origin.cameras]
    return "orbit" if model.settings.kind == "object" or np.mean(facing) > 0.7 else "input"


def _circle(model: Model, turns: np.ndarray, climbing: bool) -> list[np.ndarray]:
    """Around the subject, or to and fro if the photos cover only an arc."""
    centre, up = subject_centre(model), model.origin.up
    offsets = np.array([camera.position for camera in model.origin.cameras]) - centre
    east = look_at(offsets[0], (0, 0, 0), up)[:3, 0]
    south = np.cross(east, up)  # where the first photo was taken
    distances = np.linalg.norm(offsets, axis=1)
    low, middle, high = np.quantile(
        np.arcsin((offsets @ up / distances).clip(-1, 1)), (0.1, 0.5, 0.9)
    )
    elevations = np.full_like(turns, middle)
    if climbing:
        elevations, turns = low + (high - low) * (1 - np.cos(turns)) / 2, 2 * turns

    taken = np.sort(np.arctan2(offsets @ east, offsets @ south))
    gaps = np.diff(taken, append=taken[0] + 2 * np.pi)
    azimuths = turns
    if gaps.max() > WIDEST_GAP:
        opposite = taken[gaps.argmax()] + gaps.max() / 2 + np.pi
        azimuths = opposite + 0.9 * (np.pi - gaps.max() / 2) * np.sin(turns)
    level = np.outer(np.sin(azimuths), east) + np.outer(np.cos(azimuths), south)
    elevations = elevations.clip(-1.3, 1.3)  # over the pole, the picture would spin
    outwards = np.cos(elevations)[:, None] * level + np.outer(np.sin(elevations), up)
    return [_facing(model, centre + np.median(distances) * way, centre, up) for way in outwards]


def _spiral_in_front(model: Model, turns: np.ndarray) -> list[np.ndarray]:
    """Twice around the middle of forward-facing cameras, moving in and out once."""
    cameras = model.origin.cameras
    positions = np.array([camera.position for camera in cameras])
    middle, up = positions.mean(axis=0), model.origin.up
    target = subject_centre(model)
    axes = look_at(middle, target, up)[:3, :3]
    radii = 0.8 * np.quantile(np.abs((positions - middle) @ axes), 0.9, axis=0)
    offsets = radii * np.column_stack([np.cos(2 * turns), np.sin(2 * turns), -np.sin(turns)])
    return [_facing(model, middle + axes @ offset, target, up) for offset in offsets]


def _facing(model: Model, position: np.ndarray, target: np.ndarray, up: np.ndarray) -> np.ndarray:
    """`look_at`, mirrored if the input's poses are, so that the film is not."""
    handed = np.sign(np.linalg.det(model.origin.cameras[0].pose))
    return look_at(position, target, up) * (handed, 1, 1, 1)


def _in_walking_order(cameras: Sequence[Camera]) -> list[Camera]:
    """The order of the photos if they were taken along a path; else always on to the nearest."""
    positions = np.array([camera.position for camera in cameras])
    gaps = np.linalg.norm(positions[:, None] - positions, axis=2)
    order, left = [0], list(range(1, len(cameras)))
    while left:
        order.append(left.pop(gaps[order[-1], left].argmin()))
    if gaps.diagonal(1).sum() < 2 * gaps[order[:-1], order[1:]].sum():
        return list(cameras)
    return [cameras[n] for n in order]
