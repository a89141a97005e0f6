"""The pipeline in plain float64 NumPy: slow, and too simple to be wrong."""

from itertools import product

import numpy as np
from scipy import special

from taichi_nerf.field import hash_grid


def close(actual, expected, tolerance=1e-4):
    """Equal up to `tolerance` times the largest expected magnitude."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def fill(field, rows):
    """Write the first rows of a field, and zeros after them."""
    whole = np.zeros_like(field.to_numpy())
    whole[: len(rows)] = rows
    field.from_numpy(whole)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def slope(function, value, direction, step=1e-6):
    """The derivative of `function` at `value` along `direction`, by central differences."""
    return (function(value + step * direction) - function(value - step * direction)) / (2 * step)


def mlp(layers, x):
    for index, layer in enumerate(layers):
        x = (np.maximum(x, 0) if index else x) @ layer[:-1] + layer[-1]
    return x


def hash_encoding(table, points, levels, coarsest, finest):
    tables, entries, parts = np.split(table, levels), len(table) // levels, []
    for level, resolution in enumerate(np.rint(np.geomspace(coarsest, finest, levels))):
        side = int(resolution) + 1
        strides = (1, side, side**2) if side**3 <= entries else hash_grid.HASH_STRIDES
        scaled, total = points * resolution, 0
        for corner in product((0, 1), repeat=3):
            vertex = np.floor(scaled).astype(np.int64) + corner
            weight = np.prod(1 - np.abs(scaled - vertex), axis=1, keepdims=True)
            total = total + weight * tables[level][vertex @ strides % entries]
        parts.append(total)
    return np.hstack(parts)


def harmonics(directions):
    x, y, z = directions.T
    columns = []
    for degree in range(4):
        for order in range(-degree, degree + 1):
            m, turn = abs(order), np.arctan2(y, x)
            ratio = special.factorial(degree - m) / special.factorial(degree + m)
            size = np.sqrt((2 * degree + 1) / (4 * np.pi) * ratio * (2 if m else 1))
            wave = np.sin(m * turn) if order < 0 else np.cos(m * turn)
            columns.append((-1) ** m * size * special.lpmv(m, degree, z) * wave)
    return np.column_stack(columns)


def frequencies(x, octaves):
    waves = [wave(2**octave * x) for octave in range(octaves) for wave in (np.sin, np.cos)]
    return np.hstack([x, *waves])


def classic_field(parameters, settings, points, directions, prefix=""):
    """The network of the NeRF paper's figure 7."""

    def layer(name, *inputs):
        """Each input is padded with zeros to a multiple of 16, unless it is one of 4."""
        matrix = parameters[prefix + name]
        x = np.hstack(
            [np.pad(x, [(0, 0), (0, x.shape[1] % 4 and -x.shape[1] % 16)]) for x in inputs]
        )
        return x @ matrix[:-1] + matrix[-1]

    if settings.encoding == "hash":
        grid = settings.levels, settings.coarsest, settings.finest
        position = hash_encoding(parameters[prefix + "grid"], points, *grid)
    else:
        position = frequencies((points - 0.5) * settings.scene_units, settings.octaves)
    hidden = position
    for index in range(settings.trunk_layers):
        skip = [position] if index == settings.trunk_layers // 2 + 1 else []
        hidden = np.maximum(layer(f"trunk_{index}", hidden, *skip), 0)
    density = settings.density_scale * np.maximum(layer("density_0", hidden)[:, 0], 0)
    view = frequencies(directions, settings.direction_octaves)
    head = np.maximum(layer("colour_1", layer("colour_0", hidden), view), 0)
    return density, special.expit(layer("colour_2", head)[:, :3])


def radiance_field(parameters, settings, points, directions):
    features = hash_encoding(
        parameters["grid"], points, settings.levels, settings.coarsest, settings.finest
    )
    density, colour = (
        [layer for name, layer in parameters.items() if name.startswith(network)]
        for network in ("density", "colour")
    )
    return (
        np.exp(mlp(density, features)[:, 0]),
        special.expit(mlp(colour, np.hstack([features, harmonics(directions)]))[:, :3]),
    )


def weights(density, length):
    return -np.diff(np.exp(-np.cumsum([0, *(density * length)])))


def composite(first, density, colour, length, background):
    pixels = []
    for start, end, behind in zip(first[:-1], first[1:], background, strict=True):
        through = np.exp(-np.cumsum([0, *(density[start:end] * length[start:end])]))
        pixels.append(-np.diff(through) @ colour[start:end] + through[-1] * behind)
    return np.array(pixels)


def project(camera, points):
    """The pixels that show world points, by OpenCV's formulas."""
    local = (points - camera.position) @ camera.pose[:3, :3] * (1, -1, -1)
    x, y = (local[:, :2] / local[:, 2:]).T
    if camera.fisheye:
        x, y = np.array([x, y]) * np.arctan(np.hypot(x, y)) / np.hypot(x, y)
    r2, (p1, p2) = x * x + y * y, camera.tangential
    scale = 1 + sum(k * r2 ** (n + 1) for n, k in enumerate(camera.radial))
    observed = (
        x * scale + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
        y * scale + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
    )
    return np.column_stack(observed) * camera.focal + camera.centre


def pixel_rays(camera):
    """Unit directions through pixel centres, as (height, width, 3). Of distortion, only k1."""
    x, y = (
        (np.arange(side) + 0.5 - centre) / focal
        for side, centre, focal in zip(camera.size, camera.centre, camera.focal, strict=True)
    )
    ideal = seen = np.dstack(np.meshgrid(x, -y))
    for _ in range(30 if camera.radial[0] else 0):
        ideal = seen / (1 + camera.radial[0] * np.sum(ideal**2, axis=2, keepdims=True))
    local = np.dstack([ideal, -np.ones(camera.size[::-1])])
    return unit(local @ camera.pose[:3, :3].T)


def cube_span(origins, directions):
    with np.errstate(divide="ignore"):
        walls = np.array([-origins / directions, (1 - origins) / directions])
    return walls.min(axis=0).max(axis=-1).clip(0), walls.max(axis=0).min(axis=-1)
