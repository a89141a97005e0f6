"""Pictures in pieces of bounded time, whatever the model and the device.

A new view is rendered at once, in as many rays as a frame has time for. While it stays, *passes*
replace that picture a slice at a time: larger ones up to the window's size, then several of that
size, each through other points within the pixels, which are averaged.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from time import perf_counter

import numpy as np
import taichi as ti

from taichi_nerf.capture.camera import Camera, Size
from taichi_nerf.methods.model import Model
from taichi_nerf.rays.lens import pack_cameras
from taichi_nerf.runtime.transfer import to_device
from taichi_nerf.runtime.types import Vec3, Vec4
from taichi_nerf.tracing.frame import camera_rays, rays_per_launch
from taichi_nerf.validation import Box
from taichi_nerf.viewer.painting import MODES, Mode, draw_lines, enlarge, shade
from taichi_nerf.volume.tally import Traced

FRAME_SECONDS = 0.027  # of tracing; with the painting, thirty frames to a second
LEGIBLE_RAYS, SLOWEST_FRAME = 80**2, 0.15  # a slow model gives up frame rate for so many rays
QUICK_PASS = 1.0  # seconds; a slower pass of full size waits for smaller ones
PASSES = 8  # of full size: the rays to a pixel in a finished picture
# The R2 sequence, whose points spread evenly however many are taken. The first is the centre.
OFFSETS = (0.5 + np.arange(PASSES)[:, None] * (0.7548777, 0.5698403)) % 1 - 0.5
PALETTES = {"depth": "viridis", "samples": "inferno"}


@dataclass(frozen=True)
class Look:
    mode: Mode = "colour"
    background: tuple[float, float, float] = (1, 1, 1)
    crop: Box | None = None
    depth_range: tuple[float, float] = (1, 10)  # of the depth view's colours, in the input's units


@dataclass
class Pass:
    layer: ti.Ndarray
    earlier: int = 0  # passes that the layer holds already
    live: bool = False  # whether the model changes between its slices
    hurried: bool = False
    done: int = 0  # pixels
    seconds: float = 0  # without the launches' own cost

    @property
    def left(self) -> int:
        return math.prod(self.layer.shape) - self.done


class Frames:
    def __init__(self, model: Model, camera: Camera, look: Look) -> None:
        self._model, self._camera, self._look = model, camera, look
        self._seconds_per_ray = 1e-3
        self._buffers = lru_cache(8)(_buffers)
        self._draft_layer = lru_cache(4)(_layer)  # a new view may paint over any older one
        self._screen = ti.ndarray(ti.u32, camera.size)
        self._pass: Pass | None = None
        self.passes = 0  # of full size, in the picture
        self._time_launch()
        for _ in range(2):  # the first finds the model's speed
            self.move(camera, look)

    @property
    def resolution(self) -> Size:
        return self._shown.shape

    @property
    def finished(self) -> bool:
        return self.passes == PASSES

    def move(self, camera: Camera, look: Look) -> None:
        """Render a new view, in about the time of a frame."""
        self._camera, self._look, old_mode = camera, look, self._look.mode
        if look.mode != old_mode:
            self._time_launch()
        self.outdate()
        legible = min(LEGIBLE_RAYS * self._seconds_per_ray, SLOWEST_FRAME)
        seconds = max(FRAME_SECONDS - self._launch_seconds, self._launch_seconds, legible)
        size = self._size_for(seconds)
        draft = Pass(
            self._draft_layer(size), hurried=size != camera.size and look.mode != "samples"
        )
        while draft.left:
            self._trace(draft, min(draft.left, rays_per_launch()))
        self._adopt(draft)

    def outdate(self) -> None:
        """The model has changed. The picture stays until a pass replaces it."""
        self._pass, self.passes = None, 0

    def refine(self, seconds: float = FRAME_SECONDS) -> None:
        until = perf_counter() + seconds
        while not self.finished and perf_counter() < until:
            if self._pass is None or self._pass.live:
                self._pass = self._better_pass()
            self._slice(self._pass)

    def follow(self, seconds: float, per_picture: float) -> bool:
        """Work on a new picture of a model in training, and say whether it is complete."""
        if self._pass is None or not self._pass.live:
            self._pass, self.passes = Pass(_layer(self._size_for(per_picture)), live=True), 0
        until = perf_counter() + seconds
        while self._pass and perf_counter() < until:
            self._slice(self._pass)
        return self._pass is None

    def paint(self, lines: np.ndarray | None = None) -> np.ndarray:
        """The screen, with `lines` as `draw_lines` takes them. This is a frame's only download."""
        if self._screen.shape != self._camera.size:
            self._screen = ti.ndarray(ti.u32, self._camera.size)
        height, sharp_rows = self._camera.size[1], 0
        if (new := self._pass) and not new.live and not new.earlier:
            whole_rows = new.done // new.layer.shape[0]
            # The last of them is held back, because it would be blended with the next.
            sharp_rows = max(0, whole_rows - 1) * height // new.layer.shape[1]
            enlarge(new.layer, self._screen, 0, sharp_rows)
        enlarge(self._shown, self._screen, sharp_rows, height)
        if lines is not None and len(lines):
            draw_lines(lines, self._shown, self._screen)
        return self._screen.to_numpy()

    def _time_launch(self) -> None:
        """What tracing costs for next to no rays. Charged to them, it would shrink every slice."""
        self._launch_seconds = 0.0
        trials = [Pass(_layer((1, 1))) for _ in range(3)]  # the first may compile
        for trial in trials:
            self._trace(trial, 1)
        self._launch_seconds = min(trial.seconds for trial in trials)

    def _better_pass(self) -> Pass:
        if self.passes:
            return Pass(self._shown, self.passes)
        twice_as_sharp = 4 * math.prod(self.resolution) * self._seconds_per_ray
        seconds = max(QUICK_PASS, twice_as_sharp)
        in_full = math.prod(self._camera.size) * self._seconds_per_ray
        return Pass(_layer(self._size_for(math.inf if in_full < 2 * seconds else seconds)))

    def _size_for(self, seconds: float) -> Size:
        """As large as can be filled in that time, from a few sizes so that buffers are reused."""
        width, height = self._camera.size
        share = min(1, seconds / self._seconds_per_ray / (width * height))
        scale = 2 ** (math.floor(8 * math.log2(share)) / 16)
        return self._camera.size_over(1 / scale)

    def _slice(self, current: Pass) -> None:
        # A fraction of a frame, since some rays cost many times the average; but worth its launch.
        seconds = max(FRAME_SECONDS / 4, 4 * self._launch_seconds)
        wanted = np.clip(seconds / self._seconds_per_ray, 16, rays_per_launch())
        self._trace(current, min(current.left, 2 ** int(math.log2(wanted))))
        if not current.left:
            self._adopt(current)

    def _adopt(self, complete: Pass) -> None:
        self._shown, self._pass = complete.layer, None
        if complete.layer.shape == self._camera.size and not complete.live:
            self.passes = complete.earlier + 1
        # Small changes are mostly noise, and one stall says little of the next.
        change = complete.seconds / complete.done / self._seconds_per_ray
        self._seconds_per_ray *= change if change < 0.5 else min(math.sqrt(change), 3)

    def _trace(self, current: Pass, rays: int) -> None:
        started = perf_counter()
        model, look, space = self._model, self._look, self._model.scene.space
        camera = self._camera.resized(*current.layer.shape)
        if current.earlier:
            camera = replace(camera, centre=tuple(camera.centre - OFFSETS[current.earlier]))
        origins, directions, traced = self._buffers(rays)
        camera_rays(pack_cameras([camera], space), current.done, origins, directions)
        # Scouts would miss things if they hurried, and leave their lattice in the samples' counts.
        width = 0 if current.hurried or look.mode == "samples" else camera.size[0]
        scenery = look.background, look.crop
        model.trace(origins, directions, traced, *scenery, width=width, hurried=current.hurried)
        # A mode that has no use for these two is given any array.
        palette = _palette(PALETTES[look.mode]) if look.mode in PALETTES else origins
        normals = model.normals(origins, directions, traced) if look.mode == "normals" else origins
        shade(
            current.layer,
            current.done,
            current.earlier,
            MODES.index(look.mode),
            look.background,
            np.divide(look.depth_range, space.side),
            palette,
            normals,
            *traced,
        )
        ti.sync()
        current.done += rays
        seconds = perf_counter() - started
        current.seconds += max(seconds - self._launch_seconds, seconds / 4)


def _layer(size: Size) -> ti.Ndarray:
    return ti.ndarray(Vec4, size)


def _buffers(rays: int) -> tuple[ti.Ndarray, ti.Ndarray, Traced]:
    return ti.ndarray(Vec3, rays), ti.ndarray(Vec3, rays), Traced.on_device(rays)


@cache
def _palette(name: str) -> ti.Ndarray:
    from matplotlib import colormaps  # slow to import, and the first picture needs none

    return to_device(colormaps[name](np.arange(256))[:, :3].astype(np.float32), Vec3)
