"""Where the cameras stand, and the rays through their pixels.

The world's +z is up. A pose is a 4x4 camera-to-world matrix whose columns are right, up, back and
position. Images are square, row 0 is the top, and the first pixel's centre is at (0.5, 0.5).
"""

import numpy as np

DISTANCE = 4.0
FIELD_OF_VIEW = 0.69  # Radians, from edge to edge.
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def unit_vectors(azimuth: np.ndarray | float, elevation: np.ndarray | float) -> np.ndarray:
    ring = np.cos(elevation)
    return np.stack([ring * np.cos(azimuth), ring * np.sin(azimuth), np.sin(elevation)], axis=-1)


def spread_over_cap(count: int, lowest_elevation: float) -> np.ndarray:
    """Directions that share the sky above an elevation evenly (a Fibonacci lattice)."""
    heights = np.linspace(np.sin(lowest_elevation), 1, count, endpoint=False)
    return unit_vectors(GOLDEN_ANGLE * np.arange(count), np.arcsin(heights))


def axes_around(back: np.ndarray) -> np.ndarray:
    """Rows right, up and back for a unit vector `back`, with right kept level."""
    azimuth = np.arctan2(back[1], back[0])
    right = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    return np.array([right, np.cross(back, right), back])


def pose_facing_origin(back: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3] = axes_around(back).T
    pose[:3, 3] = DISTANCE * back
    return pose


def training_poses(count: int = 100) -> list[np.ndarray]:
    return [pose_facing_origin(back) for back in spread_over_cap(count, np.radians(3))]


def held_out_poses(count: int = 20) -> list[np.ndarray]:
    """A spiral that climbs through two turns, starting ahead of the truck and to one side."""
    azimuths = np.radians(np.linspace(-50, 670, count, endpoint=False))
    elevations = np.radians(np.linspace(18, 60, count))
    return [pose_facing_origin(back) for back in unit_vectors(azimuths, elevations)]


def pixel_centres(size: int) -> np.ndarray:
    """(size, size, 2) offsets to the right and upwards; the image's edges are at -1 and 1."""
    steps = (np.arange(size) + 0.5) * 2 / size - 1
    return np.stack(np.meshgrid(steps, -steps), axis=-1)


def pixel_directions(pose: np.ndarray, field_of_view: float, size: int) -> np.ndarray:
    """(size, size, 3) unit directions in the world, through the pixel centres."""
    offsets = pixel_centres(size) * np.tan(field_of_view / 2)
    directions = offsets @ pose[:3, :2].T - pose[:3, 2]
    return directions / np.linalg.norm(directions, axis=-1, keepdims=True)
