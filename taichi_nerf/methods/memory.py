"""Fitting a run into the memory that is free on a graphics card."""

import sys
from dataclasses import replace
from typing import Any

from taichi_nerf.capture.record import BYTES_PER_PIXEL
from taichi_nerf.capture.sizing import MOST_PIXELS
from taichi_nerf.errors import NerfError
from taichi_nerf.methods.settings import Settings
from taichi_nerf.runtime import backend
from taichi_nerf.validation import flag

PHOTOS_SHARE = 0.4  # of the free memory
OTHER_BYTES = 200e6  # the pixels' chances, a frame's rays, and the compiled kernels
LEAST = {"batch": 2**13, "table_bits": 15}


def room_for_photos() -> int:
    """In pixels."""
    return int(min(MOST_PIXELS, PHOTOS_SHARE * backend.free_bytes() / BYTES_PER_PIXEL))


def fit(resolved: Settings, given: Settings) -> Settings:
    """Halve the batch or the table, whichever is larger, until the run fits beside its photos.

    What the user has `given` stays as it is.
    """
    free, settings = backend.free_bytes(), resolved
    while (needed := bytes_needed(settings)) > free:
        assert settings.batch and settings.table_bits
        halved: dict[str, Any] = {
            "batch": settings.batch // 2,
            "table_bits": settings.table_bits - 1,
        }
        options = [
            replace(settings, **{name: value})
            for name, value in halved.items()
            if getattr(given, name) is None and value >= LEAST[name]
        ]
        if not options:
            raise NerfError(
                f"Training needs about {needed / 1e6:,.0f} MB of the GPU's memory, and beside the "
                f"photos {free / 1e6:,.0f} MB are free. Close other programs that use it, give a "
                "larger --downscale or a smaller --batch or --table-bits, or use --arch cpu."
            )
        settings = min(options, key=bytes_needed)
    if settings != resolved:
        chosen = " ".join(f"{flag(name)} {getattr(settings, name)}" for name in LEAST)
        print(f"Chose {chosen}: the GPU has only {free / 1e6:,.0f} MB free.", file=sys.stderr)
    return settings


def bytes_needed(settings: Settings) -> float:
    """Without the hierarchical sampler's buffers, which size themselves to the free memory."""
    assert settings.batch and settings.table_bits
    width = settings.levels * settings.features
    numbers = settings.occupancy_resolution**3 * 1.1
    if settings.encoding == "hash":  # the table, its gradient, and Adam's moments
        numbers += 2.25 * width * 2**settings.table_bits
    if settings.sampler == "occupancy":
        hidden = settings.density_width + settings.colour_layers * settings.colour_width
        # The march's lists and encodings, and the networks' rows with their spare quarter.
        numbers += settings.batch * (150 + 2.5 * width + 1.25 * (2 * width + hidden + 40))
    return OTHER_BYTES + 4 * numbers
