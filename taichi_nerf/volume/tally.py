"""Volume rendering without gradients: the sums of `compositing`, kept as a ray goes along."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import taichi as ti

from taichi_nerf.runtime import backend
from taichi_nerf.runtime.types import Array, Vec3, Vec3Array, Vec4, struct


class Traced(NamedTuple):
    """One row for each ray, in Taichi ndarrays or NumPy arrays."""

    colour: Any  # with the background behind it
    opacity: Any  # Σ w
    distance: Any  # Σ w t / Σ w, Σ w t, and the median t; the first and last are 0 if Σ w < 0.5
    samples: Any  # how many it took

    @classmethod
    def on_device(cls, rays: int) -> "Traced":
        return cls(*(ti.ndarray(dtype, rays) for dtype in (Vec3, ti.f32, Vec3, ti.i32)))

    @classmethod
    def on_host(cls, rays: int) -> "Traced":
        colour, distance = np.empty((2, rays, 3), np.float32)
        return cls(colour, np.empty(rays, np.float32), distance, np.empty(rays, np.int32))

    @contextmanager
    def writing(self, part: slice) -> Iterator["Traced"]:
        """Where kernels can put some rows of arrays on the host. A CPU's need no copy."""
        if backend.current().is_gpu:
            rows = Traced.on_device(part.stop - part.start)
            yield rows
            for array, result in zip(self, rows, strict=True):
                array[part] = result.to_numpy()
        else:
            yield Traced(*(array[part] for array in self))


@struct
class Tally:
    light: Vec3  # Σ w c, which the caller adds up
    opacity: ti.f32
    moment: ti.f32  # Σ w t
    median: ti.f32
    count: ti.i32

    @ti.func
    def meet(self, t: ti.f32, alpha: ti.f32, r: ti.i32, profile: Array) -> ti.f32:
        """Pass a sample and return its weight. `profile[r]` gets t, α, T and w, if it has room."""
        transmittance = 1 - self.opacity
        weight = transmittance * alpha
        if r < profile.shape[0] and self.count < profile.shape[1]:
            record = Vec4(t, alpha, transmittance, weight)
            for column in ti.static(range(4)):
                profile[r, self.count, column] = record[column]
        self.median = ti.select(self.opacity < 0.5, t, self.median)
        self.opacity += weight
        self.moment += weight * t
        self.count += 1
        return weight

    @ti.func
    def report(
        self,
        r: ti.i32,
        background: Vec3,
        colours: Vec3Array,
        opacities: Array,
        distances: Vec3Array,
        counts: Array,
    ) -> None:
        colours[r] = self.light + (1 - self.opacity) * background
        opacities[r], counts[r] = self.opacity, self.count
        distances[r] = Vec3(0, self.moment, 0)
        if self.opacity >= 0.5:
            distances[r] = Vec3(self.moment / self.opacity, self.moment, self.median)


@ti.func
def new_tally() -> Tally:
    return Tally(Vec3(0), 0.0, 0.0, 0.0, 0)
