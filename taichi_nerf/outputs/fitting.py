"""Fitting a held-out photo's pose and exposure to a finished model.

A model whose training photos were corrected can be sharper than its score shows, because the
held-out photos still have their own errors. Up to nine numbers, fitted on a few pixels, remove
those.
"""

import math
from dataclasses import replace

import numpy as np
import scipy  # its submodules load when first used

from taichi_nerf.capture.camera import Camera
from taichi_nerf.methods.model import Frame, Model
from taichi_nerf.rays.corrections import BURNT_OUT, SRGB_OFFSET, moved

FITTED_PIXELS = 3000
ROUNDS = 15  # at most


def fitted_render(
    model: Model, camera: Camera, frame: Frame, photo: np.ndarray, kept: np.ndarray
) -> np.ndarray:
    """`frame` is the camera's as it was given. Only the photo's `kept` pixels count."""
    if model.settings.refine_poses == "on":
        frame = model.render(fit_pose(model, camera, photo, kept), cropped=False)
    return _exposed(model, frame, photo, kept)


def fit_pose(model: Model, camera: Camera, photo: np.ndarray, kept: np.ndarray) -> Camera:
    """By least squares, in moves that shift the picture by about a pixel."""
    stride = max(1, math.isqrt(math.prod(camera.size) // FITTED_PIXELS))
    photo, kept = photo[::stride, ::stride], kept[::stride, ::stride]
    sparse = replace(
        camera,
        size=photo.shape[1::-1],
        focal=tuple(np.divide(camera.focal, stride)),
        centre=tuple(np.subtract(camera.centre, 0.5) / stride + 0.5),
    )
    depths = model.render(sparse, cropped=False).depth
    if not depths.any() or not kept.any():
        return camera
    pixel = np.repeat([1, np.median(depths[depths > 0])], 3) / camera.focal[0]

    def errors(move: np.ndarray) -> np.ndarray:
        frame = model.render(moved(sparse, *np.split(move * pixel, 2)), cropped=False)
        return (_exposed(model, frame, photo, kept) - photo)[kept].ravel()

    def slopes(move: np.ndarray) -> np.ndarray:
        return np.column_stack([errors(move + h) - errors(move - h) for h in np.eye(6) / 2])

    fit = scipy.optimize.least_squares(errors, np.zeros(6), slopes, ftol=3e-3, max_nfev=ROUNDS)
    return moved(camera, *np.split(fit.x * pixel, 2))


def _exposed(model: Model, frame: Frame, photo: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return fit_exposure(frame, photo, kept) if model.settings.fit_exposure == "on" else frame.colour


def fit_exposure(frame: Frame, photo: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The frame's colours, with the gains that make the scene as bright as in the photo."""
    solid = kept & (frame.opacity > 0.99) & (photo < BURNT_OUT).all(axis=2)
    if not solid.any():
        return frame.colour
    gain = np.divide(
        *(image[solid].mean(0, float) + SRGB_OFFSET for image in (photo, frame.colour))
    )
    change = frame.opacity[..., None] * (gain - 1) * (frame.colour + SRGB_OFFSET)
    return np.clip(frame.colour + change, 0, 1)
