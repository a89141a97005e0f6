"""Light and colour: turns a scene's geometry into photographs.

Nothing here is random. The sky and a wide sun are a fixed set of distant lights, whose many faint
shadows add up to ambient occlusion and soft edges. Each light's shadow is traced once, into a map
that all views share, so a point's matte colour is the same from everywhere. Only the gloss moves.
"""

from typing import Any

import numpy as np
import taichi as ti
from taichi.math import mat3, mix, reflect, smoothstep, vec3, vec4

from .cameras import axes_around, pixel_centres, pixel_directions, spread_over_cap, unit_vectors
from .hierarchy import NO_SHAPE
from .shapes import FAR, Table, Template, Vectors, surface_normal, unpack, vector_at
from .tracer import Tracer, as_vectors, nearest_shape, to_device

GAMMA = 2.2
SAMPLES_PER_SIDE = 4  # A pixel is the mean of 4 x 4 rays.
BEVEL = 0.012  # Edges are rounded in the shading only; the geometry stays sharp.

SUN = unit_vectors(np.radians(-25), np.radians(52))
SUN_RADIUS = np.radians(10)
SUN_COLOUR, SUN_LIGHTS = (0.80, 0.74, 0.64), 24
SKY_COLOUR, SKY_LIGHTS = (1.45, 1.52, 1.65), 72
BOUNCED_LIGHT = 0.09  # Stands in for all indirect light, so that no corner is black.
# Lamps show in the gloss only. They stand all round, so that every view catches some.
LAMPS = [SUN, *unit_vectors(np.radians([60, 150, 235]), np.radians([20, 40, 12]))]

SHADOW_MAP_SIZE = 512
SHADOW_MAP_REACH = 1.4  # The radius of the ball that shadow maps cover.
SHADOW_OFFSET = 2 * SHADOW_MAP_REACH / SHADOW_MAP_SIZE  # One texel: no surface shades itself.

Frames: Any = ti.types.ndarray(mat3, ndim=1)
ShadowMaps: Any = ti.types.ndarray(ti.f32, ndim=3)
Colours: Any = ti.types.ndarray(vec4, ndim=1)


def distant_lights() -> tuple[np.ndarray, np.ndarray]:
    """Each light's axes (rows right, up, and towards the light) and its linear colour."""
    sun = spread_over_cap(SUN_LIGHTS, np.pi / 2 - SUN_RADIUS) @ axes_around(SUN)
    sky = spread_over_cap(SKY_LIGHTS, np.radians(-12))
    axes = [axes_around(direction) for direction in [*sun, *sky]]
    shares = [np.divide(SUN_COLOUR, SUN_LIGHTS), np.divide(SKY_COLOUR, SKY_LIGHTS)]
    colours = np.repeat(shares, [SUN_LIGHTS, SKY_LIGHTS], axis=0)
    return np.array(axes, np.float32), colours.astype(np.float32)


def shadow_map(tracer: Tracer, light_axes: np.ndarray) -> np.ndarray:
    """How far towards the light the scene rises, under each texel."""
    origins = SHADOW_MAP_REACH * (pixel_centres(SHADOW_MAP_SIZE) @ light_axes[:2] + light_axes[2])
    distance = tracer.first_hit(origins, -light_axes[2]).distance
    return np.maximum(SHADOW_MAP_REACH - distance, -FAR)


@ti.func
def matte_light(
    light_axes: Template, light_colours: Template, shadow_maps: Template, point: vec3, normal: vec3
) -> vec3:
    """Lambert's cosine law, summed over the lights that reach the point."""
    total = vec3(BOUNCED_LIGHT)
    for light in range(light_axes.shape[0]):
        cosine = (light_axes[light] @ normal).z
        if cosine > 0:
            right, up, height = light_axes[light] @ point
            texel = (ti.Vector([-up, right]) / SHADOW_MAP_REACH + 1) * (SHADOW_MAP_SIZE / 2)
            row, column = ti.math.clamp(ti.cast(texel, ti.i32), 0, SHADOW_MAP_SIZE - 1)
            if height >= shadow_maps[light, row, column]:
                total += cosine * light_colours[light]
    return total


@ti.func
def surroundings(direction: vec3) -> ti.f32:
    """The brightness that gloss mirrors: a dim floor, a pale sky and soft round lamps."""
    brightness = mix(0.25, 0.7, smoothstep(-0.5, 0.3, direction.z))
    for lamp in ti.static([lamp.tolist() for lamp in LAMPS]):
        brightness += 5.5 * smoothstep(0.92, 1.0, direction.dot(vec3(lamp))) ** 2
    return brightness


@ti.func
def mirrored_share(gloss: ti.f32, cosine: ti.f32) -> ti.f32:
    """Schlick's Fresnel term, held back at grazing angles so that rubber stays dull."""
    return mix(gloss, ti.min(1, 6 * gloss), (1 - ti.min(ti.abs(cosine), 1)) ** 5)


@ti.kernel
def shade(
    nodes: Table,
    solids: Table,
    materials: Table,
    light_axes: Frames,
    light_colours: Vectors,
    shadow_maps: ShadowMaps,
    eye: vec3,
    directions: Vectors,
    colours: Colours,
):
    for ray in directions:
        direction = directions[ray]
        colours[ray] = vec4(0)
        shape, distance = nearest_shape(nodes, solids, eye, direction)
        if shape != NO_SHAPE:
            point = eye + distance * direction
            normal = surface_normal(unpack(solids, shape), point, BEVEL)
            point += SHADOW_OFFSET * normal
            light = matte_light(light_axes, light_colours, shadow_maps, point, normal)

            bounce = reflect(direction, normal)
            mirrored = vec3(surroundings(bounce))
            neighbour, _ = nearest_shape(nodes, solids, point, bounce)
            if neighbour != NO_SHAPE:
                mirrored = 0.5 * vector_at(materials, neighbour, 0)  # As if half lit.

            share = mirrored_share(materials[shape, 3], direction.dot(normal))
            colour = mix(vector_at(materials, shape, 0) * light, mirrored, share)
            colours[ray] = vec4(ti.min(colour, 1) ** (1 / GAMMA), 1)


def develop(samples: np.ndarray) -> np.ndarray:
    """Average a grid of RGBA samples, zero where rays missed, into pixels with straight alpha."""
    size = len(samples) // SAMPLES_PER_SIDE
    pixels = samples.reshape(size, SAMPLES_PER_SIDE, size, SAMPLES_PER_SIDE, 4).mean(axis=(1, 3))
    colour, alpha = pixels[..., :3], pixels[..., 3:]
    np.divide(colour, alpha, out=colour, where=alpha > 0)
    return pixels


class Studio:
    """A scene with its lights set up and their shadows traced."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        materials = np.array([[*s.material.colour, s.material.gloss] for s in tracer.shapes])
        materials[:, :3] = (materials[:, :3] / 255) ** GAMMA
        self.materials = to_device(materials)
        self.light_axes, self.light_colours = distant_lights()
        self.shadow_maps = to_device(np.array([shadow_map(tracer, a) for a in self.light_axes]))

    def photograph(self, pose: np.ndarray, field_of_view: float, size: int) -> np.ndarray:
        """A (size, size, 4) RGBA image from 0 to 1, with a transparent background."""
        directions = pixel_directions(pose, field_of_view, size * SAMPLES_PER_SIDE)
        samples = np.empty((*directions.shape[:2], 4), np.float32)
        scene = self.tracer.nodes, self.tracer.solids, self.materials
        lights = self.light_axes, self.light_colours, self.shadow_maps
        shade(*scene, *lights, vec3(pose[:3, 3]), as_vectors(directions), samples.reshape(-1, 4))
        return develop(samples)
