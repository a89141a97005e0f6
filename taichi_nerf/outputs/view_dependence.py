"""One surface point's colour from every direction, as in Figure 3 of Mildenhall et al. (2020)."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from taichi_nerf.capture.camera import Camera
from taichi_nerf.errors import NerfError
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.destination import check_file
from taichi_nerf.outputs.pictures import write_figure
from taichi_nerf.outputs.pixel_ray import pixel_ray

FORMATS = (".png", ".pdf", ".svg")
SIDE = 128  # of a disc, in pixels
TITLES = ("From this side", "From the far side")


@dataclass(frozen=True, eq=False)
class ViewDependence:
    """Two discs of equal-area directions: around the line to the camera, and around its opposite.

    Each has the camera's right and up. The square's corners repeat the disc's rim.
    """

    pixel: tuple[int, int]
    point: np.ndarray
    directions: np.ndarray = field(repr=False)  # (2, SIDE, SIDE, 3), from the point to the viewer
    colours: np.ndarray = field(repr=False)  # of the same shape
    picture: np.ndarray = field(repr=False)  # the view
    photos: np.ndarray = field(repr=False)  # towards each training camera: right, up, this side

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Draw the figure as PNG, PDF or SVG."""
        from matplotlib.figure import Figure  # slow to load
        from matplotlib.patches import Circle

        path = check_file(path, FORMATS, overwrite)
        figure = Figure(figsize=(12, 4.6), layout="constrained")
        view, *discs = figure.subplots(1, 3)
        view.imshow(self.picture.clip(0, 1))
        view.plot(*self.pixel, "o", markersize=12, fillstyle="none", color="magenta", mew=2)
        view.set_title(f"Pixel {self.pixel}")
        view.set_axis_off()
        for axes, colours, side, title in zip(discs, self.colours, (1, -1), TITLES, strict=True):
            rim = axes.add_patch(Circle((0, 0), 1, fill=False))
            axes.imshow(colours.clip(0, 1), extent=(-1, 1, -1, 1)).set_clip_path(rim)
            photos = self.photos[side * self.photos[:, 2] >= 0]
            places = photos[:, :2] / np.sqrt(1 + np.abs(photos[:, 2:]))
            axes.scatter(*places.T, s=9, c="white", edgecolors="black", linewidths=0.5)
            axes.set(title=title, xlim=(-1.02, 1.02), ylim=(-1.02, 1.02))
            axes.set_axis_off()
        discs[0].plot(0, 0, "+", color="magenta", markersize=12, mew=2)
        figure.supxlabel(
            "The colour of the point ({:.4g}, {:.4g}, {:.4g}) from each direction. ".format(
                *self.point
            )
            + "The cross is this view. Dots are the photos; far from them, colours are guesses.",
            fontsize="medium",
        )
        write_figure(path, figure)


def view_dependence(model: Model, camera: Camera, pixel: tuple[int, int]) -> ViewDependence:
    """`pixel` is a column and a row, counted from the top left."""
    (x, y), (width, height) = map(int, pixel), camera.size
    if not (0 <= x < width and 0 <= y < height):
        raise NerfError(f"Pixel ({x}, {y}) is outside the view, which is {width}x{height}.")
    frame = model.render(camera, depth="median")
    if not frame.depth[y, x]:
        raise NerfError(f"Pixel ({x}, {y}) shows no surface. Choose one on the subject.")
    ray = pixel_ray(model, camera, x, y)
    point = camera.position + frame.depth[y, x] * ray

    back = -ray / np.linalg.norm(ray)
    right = camera.pose[:3, 0] - (camera.pose[:3, 0] @ back) * back
    right /= np.linalg.norm(right)
    axes = np.array([right, np.cross(back, right) * np.linalg.det(camera.pose), back])
    directions = np.array([_hemisphere(), _hemisphere() * (1, 1, -1)]) @ axes
    photos = np.array([photo.position - point for photo in model.origin.cameras]) @ axes.T
    photos /= np.linalg.norm(photos, axis=1, keepdims=True)
    colours = model.query(point, -directions)[1]
    return ViewDependence((x, y), point, directions, colours, frame.colour, photos)


def _hemisphere() -> np.ndarray:
    """The unit vectors around z, in Lambert's equal-area projection."""
    steps = (np.arange(SIDE) + 0.5) * 2 / SIDE - 1
    disc = np.dstack(np.meshgrid(steps, -steps))
    disc /= np.linalg.norm(disc, axis=2, keepdims=True).clip(1)
    squared = np.sum(disc**2, axis=2, keepdims=True)
    return np.dstack([disc * np.sqrt(2 - squared), 1 - squared])
