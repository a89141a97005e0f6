"""What one pixel's ray meets, and a plot of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taichi_nerf.capture.camera import Camera
from taichi_nerf.methods.model import Model
from taichi_nerf.outputs.pixel_ray import pixel_ray
from taichi_nerf.viewer.navigation import Pixel


@dataclass(frozen=True, eq=False)
class Probe:
    """The arrays have an entry for each sample. Lengths are in the input's units."""

    origin: np.ndarray
    direction: np.ndarray  # of unit length
    surface: np.ndarray | None  # None if the ray is less than half opaque
    t: np.ndarray
    density: np.ndarray
    transmittance: np.ndarray
    weight: np.ndarray

    @cached_property
    def plot(self) -> np.ndarray:
        """8-bit RGBA."""
        # Matplotlib is slow to import, and the first picture does not need it.
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        figure = Figure(figsize=(4.8, 4), dpi=80, edgecolor="grey", linewidth=2)
        margins = {"left": 0.17, "right": 0.96, "bottom": 0.12, "top": 0.91}
        density, transmittance, weight = figure.subplots(3, sharex=True, gridspec_kw=margins)
        density.plot(self.t, self.density, ".", color="C0")
        density.set(ylabel="density σ", ylim=(0, 1.1 * self.density.max(initial=1e-9)))
        density.set_title(f"{len(self.t)} samples, opacity {self.weight.sum():.2f}")
        beyond = self.transmittance - self.weight
        steps = np.column_stack([self.transmittance, beyond]).ravel()
        transmittance.plot(self.t.repeat(2), steps, color="C1")
        transmittance.set(ylabel="transmit. T", ylim=(-0.05, 1.05))
        weight.vlines(self.t, 0, self.weight, color="C2", linewidth=2)
        weight.set(ylabel="weight w", xlabel="distance t along the ray", ylim=(0, None))
        weight.locator_params("x", nbins=5)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return np.array(canvas.buffer_rgba())


def probe_pixel(model: Model, camera: Camera, pixel: Pixel) -> Probe:
    x, y = np.clip(pixel, 0, np.subtract(camera.size, 1)).astype(int).tolist()
    direction = pixel_ray(model, camera, x, y)
    direction /= np.linalg.norm(direction)

    ray = model.render_rays(camera.position, direction, samples=True)
    assert ray.samples
    t, _, transmittance, weight = (values[: ray.sample_count] for values in ray.samples)
    density, _ = model.query(camera.position + t[:, None] * direction, direction)
    surface = camera.position + ray.distance * direction if ray.distance > 0 else None
    return Probe(camera.position, direction, surface, t, density, transmittance, weight)
