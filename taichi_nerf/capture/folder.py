"""A capture from a scene on disk: choose the poses, pair them with photos, then pick a size."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from taichi_nerf.capture.choices import Axes, MaskUse
from taichi_nerf.capture.limits import MAX_COORDINATE
from taichi_nerf.capture.listing import Listing, reading
from taichi_nerf.capture.paths import absolute
from taichi_nerf.capture.record import HOLD_OUT_EVERY, Capture, check_view_count, split
from taichi_nerf.capture.sizing import MOST_PIXELS, choose_downscale, views_at
from taichi_nerf.capture.sources import choose_listing
from taichi_nerf.capture.views import Pairing, pair
from taichi_nerf.errors import NerfError
from taichi_nerf.validation import check_choice


def load_capture(
    folder: str | Path,
    downscale: float | None = None,
    *,
    most_pixels: int = MOST_PIXELS,
    most_per_photo: float = math.inf,
    masks: MaskUse = "auto",
    axes: Axes = "opengl",
) -> Capture:
    """Read a scene's cameras and check that its photos are there; they are decoded later.

    `folder` may also be one of its files of poses, to use that one. `downscale` divides the size
    that the cameras declare. Left out, it is the least that enlarges no photo and keeps the
    training photos within `most_pixels`, or `most_per_photo` on average.
    docs/scenes.md explains `masks` and `axes`.
    """
    check_choice("masks", masks, MaskUse)
    check_choice("axes", axes, Axes)
    scene = absolute(folder)
    listing, files, source_notes = choose_listing(scene)
    if axes == "opencv" and listing.axes == "opengl":
        raise NerfError(
            f"--axes opencv is for a JSON file that does not name its axes, but in {listing.path} "
            "the axes are fixed. Leave the option out."
        )
    axes = listing.axes or axes
    pairings, photo_notes = pair(listing, files, axes, masks)
    train, held_out, split_notes = _split(pairings)
    check_view_count(len(train), scene)
    choice_notes: list[str] = []
    if downscale is None:
        allowed = min(most_pixels, most_per_photo * len(train))
        downscale, choice_notes = choose_downscale(train, held_out, allowed)
    views, size_notes = views_at([*train, *held_out], downscale)
    points, point_notes = _points(listing)
    notes = [*source_notes, *listing.notes, *point_notes, *photo_notes, *split_notes]
    return Capture(
        train=tuple(views[: len(train)]),
        held_out=tuple(views[len(train) :]),
        folder=scene.resolve(),
        downscale=downscale,
        full_size=train[0].view.camera.size,
        notes=(*notes, *choice_notes, *size_notes),
        format=listing.format,
        pose_file=listing.path,
        points=points,
        masks=masks,
        axes=axes,
    )


def _split(pairings: Sequence[Pairing]) -> tuple[Sequence[Pairing], Sequence[Pairing], list[str]]:
    """The scene's own split, if it has one. No photo is both trained on and scored."""
    listed = [pairing for pairing in pairings if not pairing.held_out]
    held_out = [pairing for pairing in pairings if pairing.held_out]
    scored = {pairing.view.source for pairing in held_out}
    train = [pairing for pairing in listed if pairing.view.source not in scored]
    if not held_out or not train:
        note = f"The scene has no test views of its own, so every {HOLD_OUT_EVERY}th is held out."
        return *split(listed, HOLD_OUT_EVERY), [note]
    note = f"{len(listed) - len(train)} training photos are test views too, and are held out."
    return train, held_out, [note] if len(train) < len(listed) else []


def _points(listing: Listing) -> tuple[np.ndarray | None, list[str]]:
    if not listing.read_points:
        return None, []
    with reading(listing.path):
        points = listing.read_points()
    points = points[(np.abs(points) <= MAX_COORDINATE).all(axis=1)]
    if not len(points):
        return None, [
            "Found no sparse points for these poses, so the cameras alone set the bounds."
        ]
    return points, []
