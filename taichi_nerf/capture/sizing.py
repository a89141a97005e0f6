"""The size at which photos are used, and the copy of each that is quickest to read at that size."""

import math
from collections.abc import Sequence
from dataclasses import replace

from taichi_nerf.capture.camera import Size
from taichi_nerf.capture.limits import MAX_TRAINED_PIXELS, MAX_TRAINED_PIXELS_EACH
from taichi_nerf.capture.record import BYTES_PER_PIXEL, View, check_downscale, describe_sizes
from taichi_nerf.capture.views import Pairing
from taichi_nerf.errors import NerfError

MOST_PIXELS = MAX_TRAINED_PIXELS // 2  # in all training photos, unless --downscale asks for more


def choose_downscale(
    train: Sequence[Pairing], held_out: Sequence[Pairing], most_pixels: float
) -> tuple[float, list[str]]:
    """The least factor that enlarges no photo and fits the limits, and a note if it is not 1."""
    if not most_pixels >= len(train):
        raise NerfError(f"most_pixels is {most_pixels}, less than one for each photo.")
    # Whole multiples of the photos' own size, so that each pixel is the mean of whole pixels.
    step = max(map(_reduction_on_disk, train))
    in_full = sum(_pixels(train, step))
    factor = step * max(1, int(math.sqrt(in_full / most_pixels)))
    while (
        sum(_pixels(train, factor)) > most_pixels
        or max(_pixels([*train, *held_out], factor)) > MAX_TRAINED_PIXELS_EACH
    ):
        factor += step
    if factor == 1:
        return factor, []
    sizes = describe_sizes(_size(pairing, factor) for pairing in train)
    reason = "the photos are no larger"
    if factor > step:
        needed = BYTES_PER_PIXEL * in_full
        reason = (
            f"in full the photos take {needed / 1e6:,.0f} MB, too much for the memory or the time"
        )
    return factor, [f"Chose --downscale {factor:g}, which gives {sizes}: {reason}."]


def views_at(pairings: Sequence[Pairing], factor: float) -> tuple[list[View], list[str]]:
    """The views at the declared size over `factor`, read from the smallest folder that will do."""
    check_downscale(factor)
    reductions = sorted(pairings[0].copies)
    ample = [n for n in reductions if all(_covers(p.copies[n][1], p, factor) for p in pairings)]
    reduction = max(ample, default=reductions[0])
    views = []
    for pairing in pairings:
        photo, _ = pairing.copies[reduction]
        camera = pairing.view.camera.resized(*_size(pairing, factor))
        views.append(replace(pairing.view, camera=camera, source=photo.path, turned=photo.turned))
    enlarged = sum(not _covers(pairing.largest, pairing, factor) for pairing in pairings)
    note = f"At --downscale {factor:g}, {enlarged} photos are enlarged, which adds no detail."
    return views, [note] if enlarged else []


def _size(pairing: Pairing, factor: float) -> Size:
    """Tools round a reduced size either way. Where a copy has one, it need not be resampled."""
    camera = pairing.view.camera
    on_disk = (size for _, size in pairing.copies.values() if _is_rounding(size, pairing, factor))
    return next(on_disk, None) or camera.size_over(factor)


def _is_rounding(size: Size, pairing: Pairing, factor: float) -> bool:
    sides = zip(size, pairing.view.camera.size, strict=True)
    return all(abs(side - declared / factor) < 1 for side, declared in sides)


def _covers(size: Size, pairing: Pairing, factor: float) -> bool:
    sides = zip(size, pairing.view.camera.size, strict=True)
    return all(side + 1 > declared / factor for side, declared in sides)


def _reduction_on_disk(pairing: Pairing) -> float:
    sides = zip(pairing.view.camera.size, pairing.largest, strict=True)
    ratio = max(1, *(declared / side for declared, side in sides))
    return round(ratio) if _is_rounding(pairing.largest, pairing, round(ratio)) else ratio


def _pixels(pairings: Sequence[Pairing], factor: float) -> list[int]:
    return [math.prod(_size(pairing, factor)) for pairing in pairings]
