"""The viewer's kernels: from traced rays to a layer, and from layers and lines to the screen.

A *layer* is a picture of any size, indexed [x, y] with y down, whose entries are red, green, blue
and depth. Depths are along the view axis, in scene units, and 0 where nothing was hit.

The *screen* is laid out as GGUI takes it: [x, y] with y up, and a pixel's four bytes in one u32.
"""

from typing import Any, Literal, get_args

import numpy as np
import taichi as ti

from taichi_nerf.runtime.types import Array, IVec2, Vec2, Vec3, Vec3Array, Vec4

Mode = Literal["colour", "depth", "normals", "opacity", "samples"]
MODES: tuple[Mode, ...] = get_args(Mode)
COLOUR, DEPTH, NORMALS, OPACITY, SAMPLES = range(len(MODES))
MOST_SAMPLES = 255  # where the scale of the samples view ends

Layer: Any = ti.types.ndarray(Vec4, ndim=2)


def as_image(screen: np.ndarray) -> np.ndarray:
    """A screen's own memory, as 8-bit RGBA of shape (height, width, 4), from the top down."""
    return screen.view(np.uint8).reshape(*screen.shape, 4).swapaxes(0, 1)[::-1]


def as_screen(rgba: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rgba[::-1].swapaxes(0, 1)).view(np.uint32)[..., 0]


@ti.kernel
def shade(
    layer: Layer,
    first: ti.i32,
    earlier_passes: ti.i32,
    mode: ti.i32,
    background: Vec3,
    depth_range: Vec2,
    palette: Vec3Array,
    normals: Vec3Array,
    colours: Vec3Array,
    opacities: Array,
    distances: Vec3Array,
    counts: Array,
):
    """Average the rays' colours into the layer's pixels from `first` on, row by row."""
    for n in range(colours.shape[0]):
        colour, opacity = colours[n], opacities[n]
        if mode == DEPTH:
            near, far = depth_range
            depth = ti.max(distances[n][1] / ti.max(opacity, 1e-6), near)
            tint = look_up(palette, ti.log(far / depth) / ti.log(far / near))
            colour = ti.math.mix(background, tint, opacity)
        elif mode == NORMALS:
            colour = ti.select(opacity < 0.5, background, 0.5 + 0.5 * normals[n])
        elif mode == OPACITY:
            colour = Vec3(opacity)
        elif mode == SAMPLES:
            colour = look_up(palette, ti.log(1.0 + counts[n]) / ti.log(1.0 + MOST_SAMPLES))
        x, y = (first + n) % layer.shape[0], (first + n) // layer.shape[0]
        entry = Vec4(colour, distances[n][0])
        if earlier_passes > 0:  # depth stays that of the pixel's centre
            old = layer[x, y]
            entry = Vec4(ti.math.mix(old.xyz, colour, 1 / (earlier_passes + 1)), old.w)
        layer[x, y] = entry


@ti.func
def look_up(palette: Vec3Array, share: ti.f32) -> Vec3:
    return palette[ti.i32(ti.math.clamp(share, 0.0, 1.0) * (palette.shape[0] - 1) + 0.5)]


@ti.kernel
def enlarge(layer: Layer, screen: Array, top: ti.i32, bottom: ti.i32):
    """Fill the screen's rows from `top` to `bottom` by bilinear interpolation."""
    width, height = screen.shape[0], screen.shape[1]
    size = IVec2(layer.shape[0], layer.shape[1])
    scale = size / IVec2(width, height)
    # A thread takes a run of one column, which lies together in memory, and shares its x.
    ti.loop_config(block_dim=128)
    for x, run in ti.ndrange(width, (bottom - top + 31) // 32):
        left, right, across = neighbours(x, scale.x, size.x)
        for y in range(top + 32 * run, ti.min(top + 32 * run + 32, bottom)):
            above, below, down = neighbours(y, scale.y, size.y)
            upper = ti.math.mix(layer[left, above].xyz, layer[right, above].xyz, across)
            lower = ti.math.mix(layer[left, below].xyz, layer[right, below].xyz, across)
            screen[x, height - 1 - y] = packed(ti.math.mix(upper, lower, down))


@ti.func
def neighbours(pixel: ti.i32, scale: ti.f32, size: ti.i32) -> tuple:
    """The layer's two pixels around a screen pixel's centre, and the second one's share."""
    place = ti.max((pixel + 0.5) * scale - 0.5, 0.0)
    first = ti.i32(place)
    return first, ti.min(first + 1, size - 1), place - first


@ti.func
def packed(colour: Vec3) -> ti.u32:
    red, green, blue = ti.cast(ti.math.clamp(colour, 0.0, 1.0) * 255 + 0.5, ti.i32)
    return ti.bit_cast(red | green << 8 | blue << 16 | -1 << 24, ti.u32)


@ti.kernel
def draw_lines(lines: Array, layer: Layer, screen: Array):
    """Each line is two rows of x, y and 1 / depth, then its colour. Hidden parts are dotted."""
    size = IVec2(screen.shape[0], screen.shape[1])
    ti.loop_config(block_dim=32)
    for n in range(lines.shape[0]):
        start, end, colour = row(lines, n, 0), row(lines, n, 1), packed(row(lines, n, 2))
        steps = ti.i32(ti.abs(end.xy - start.xy).max()) + 1
        for step in range(steps + 1):
            point = ti.math.mix(start, end, step / steps)  # 1 / depth is linear on the screen
            pixel = ti.math.clamp(ti.cast(point.xy, ti.i32), 0, size - 1)
            surface = layer[pixel * IVec2(layer.shape[0], layer.shape[1]) // size].w
            if surface == 0 or surface * point.z > 1 or step % 6 == 0:
                screen[pixel.x, size.y - 1 - pixel.y] = colour


@ti.func
def row(lines: Array, n: ti.i32, which: ti.i32) -> Vec3:
    return Vec3(lines[n, which, 0], lines[n, which, 1], lines[n, which, 2])
