"""Masks, which say one of two things about the pixels that they remove.

*Ignore*: the photo says nothing there, as where a passer-by stood.
*Empty*: nothing is there, as around a cut-out subject.
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageChops

from taichi_nerf.capture.camera import Camera, Size
from taichi_nerf.capture.choices import MaskUse
from taichi_nerf.capture.images import (
    in_colour,
    opened,
    read_header,
    resample,
    turn_to_decode,
    upright,
)
from taichi_nerf.capture.paths import NAMESAKE_FOLDER, Parts, SceneFiles, parts, reduction_of
from taichi_nerf.capture.thinning import spread
from taichi_nerf.errors import NerfError

Meaning = Literal["ignore", "empty"]
Removed = Literal["dark", "light", "white", "black"]  # the last two: the photo is its own mask

FOLDERS = ("masks", "mask")
EFFECTS = {
    "ignore": "is ignored. If nothing is there, use --masks empty",
    "empty": "counts as empty space. If it hides part of the scene, use --masks ignore",
}


@dataclass(frozen=True)
class Mask:
    path: Path
    meaning: Meaning | None  # None where no format lays it down
    removes: Removed = "dark"
    turned: bool = False
    json_key: tuple[str, str | bool] | None = None  # and its value, if a frame asked for this mask

    def kept(self, size: Size) -> np.ndarray:
        """How much of each pixel the mask keeps, from 0 to 255."""
        with opened(self.path) as file, turn_to_decode(file):
            keeps = upright(self._keeps(file), file) if self.turned else self._keeps(file)
            file.close()  # which frees its pixels before the next turn
            return np.asarray(resample(keeps, size))

    def _keeps(self, file: Image.Image) -> Image.Image:
        if self.removes == "white":
            darkest = reduce(ImageChops.darker, in_colour(file).split()[:3])
            return darkest.point(lambda level: 255 * (level < 255))
        if self.removes == "black":
            return _brightest(in_colour(file)).point(lambda level: 255 * (level > 0))
        levels = _levels(file)
        # Half way, since JPEG leaves grey fringes. Segmentation tools write 0, 1, 2 and so on.
        cut = 128 if any(levels.histogram()[128:]) else 1
        return levels.point(lambda level: 255 * ((level >= cut) == (self.removes == "dark")))

    def fitted_to(self, camera: Camera) -> "Mask":
        header = read_header(self.path)
        if not (camera.fits(header.size) or camera.fits(header.upright_size)):
            raise NerfError(
                f"{self.path} is {header.size[0]}x{header.size[1]}, but its camera is "
                f"{camera.size[0]}x{camera.size[1]}. Correct it, or use --masks off."
            )
        return replace(self, turned=not camera.fits(header.size))


def _levels(file: Image.Image) -> Image.Image:
    """One 8-bit channel: a cut-out's alpha, or else the brightness."""
    if file.mode in ("1", "L") and not file.has_transparency_data:
        return file if file.mode == "L" else file.convert("L")
    if file.mode[0] == "I" and np.asarray(file).max() < 256:  # small numbers, stored in 16 bits
        return file.convert("L")
    image = in_colour(file)
    if image.mode == "RGBA" and any((alpha := image.getchannel("A")).histogram()[:128]):
        return alpha
    return _brightest(image)


def _brightest(image: Image.Image) -> Image.Image:
    return reduce(ImageChops.lighter, image.split()[:3])


def find_mask(photo: Path, files: SceneFiles) -> Mask | None:
    """The mask that belongs to a photo by its name."""
    if files.folder not in photo.parents:
        return None
    *folders, name = parts(files.relative(photo))
    stem, extension = os.path.splitext(name)
    # instant-ngp keeps masks beside the photos.
    if path := files.at((*folders, f"dynamic_mask_{stem}.png")):
        return Mask(path, "ignore", removes="light")
    for written in (name, stem):
        if path := files.at((*folders, f"{written}.alpha{extension}")):
            return Mask(path, "empty")
    for mirror in _mask_folders(folders):
        if path := files.at((*mirror, f"{name}.png")):  # COLMAP's
            return Mask(path, "ignore")
        if path := files.picture_at((*mirror, name)):
            return Mask(path, None)
    return None


def _mask_folders(folders: Sequence[str]) -> list[Parts]:
    """Folders that mirror the photos': masks/left for images/left, masks_4 for images_4."""
    for level, folder in enumerate(folders):
        if reduction_of(folder):
            names = (*FOLDERS, folder.replace("images", "masks"))
            return [(*folders[:level], name, *folders[level + 1 :]) for name in names]
    # train/r_0.png and test/r_0.png must not share masks/r_0.png.
    inside = folders if folders and NAMESAKE_FOLDER.fullmatch(folders[0]) else folders[1:]
    return [(name, *inside) for name in FOLDERS]


def apply_use(masks: Sequence[Mask | None], use: MaskUse) -> tuple[list[Mask | None], list[str]]:
    """The masks, each with its meaning settled, and a note that gives it."""
    present = [mask for mask in masks if mask]
    if not present:
        notes = [f"--masks {use} does nothing: no masks were found."] if use in EFFECTS else []
        return list(masks), notes
    if use == "off":
        return [None] * len(masks), [f"{len(present)} photos have masks, which are not used."]
    if absent := [mask.path for mask in present if not os.path.isfile(mask.path)]:
        raise NerfError(
            f"{len(absent)} masks are missing, such as {absent[0]}. "
            "Put them there, or use --masks off."
        )
    if use != "auto":
        settled = [mask and replace(mask, meaning=use) for mask in masks]
    else:
        unnamed = [mask for mask in present if not mask.meaning]
        apparent = _apparent_meaning(unnamed) if unnamed else None
        settled = [mask and replace(mask, meaning=mask.meaning or apparent) for mask in masks]
    counts = Counter(mask.meaning for mask in settled if mask and mask.meaning)
    return settled, [
        f"{count} of {len(masks)} photos have masks. What they remove {EFFECTS[meaning]}."
        for meaning, count in counts.items()
    ]


def _apparent_meaning(masks: Sequence[Mask]) -> Meaning:
    """Silhouettes remove most of the frame's edge, and unlike a lens's rim they change."""
    kept = np.array([mask.kept((64, 64)) > 127 for mask in spread(masks, 5)])
    edge = np.hstack([kept[:, 0], kept[:, -1], kept[:, :, 0], kept[:, :, -1]])
    return "empty" if edge.mean() < 0.5 and (kept != kept[0]).any() else "ignore"
