"""Masks, which say one of two things about the pixels that they remove.

*Ignore*: the photo says nothing there, as where a passer-by stood.
*Empty*: nothing is there, as around a cut-out subject.
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from taichi_nerf.capture.camera import Camera, Size
from taichi_nerf.capture.images import Photo, read_header, read_rgba, resample
from taichi_nerf.capture.paths import NAMESAKE_FOLDER, Parts, SceneFiles, parts, reduction_of
from taichi_nerf.errors import NerfError

Meaning = Literal["ignore", "empty"]
MaskUse = Literal["auto", "ignore", "empty", "off"]

FOLDERS = ("masks", "mask")
EFFECTS = {
    "ignore": "is ignored. If nothing is there, use --masks empty",
    "empty": "counts as empty space. If it hides part of the scene, use --masks ignore",
}


@dataclass(frozen=True)
class Mask:
    path: Path
    meaning: Meaning | None  # None where no format lays it down
    removes: str = "dark"  # or "light"; or exactly "white" or "black", when the photo is its mask
    turned: bool = False

    def kept(self, size: Size) -> np.ndarray:
        """How much of each pixel the mask keeps, from 0 to 255."""
        rgba = read_rgba(Photo(self.path, self.turned))
        return np.asarray(resample(Image.fromarray(self._keeps(rgba)).convert("L"), size))

    def _keeps(self, rgba: np.ndarray) -> np.ndarray:
        if self.removes in ("white", "black"):
            return (rgba[..., :3] != (255 if self.removes == "white" else 0)).any(axis=2)
        red, green, blue, alpha = np.moveaxis(rgba, 2, 0)
        level = alpha if alpha.min() < 128 else np.maximum(np.maximum(red, green), blue)
        # Half way, since JPEG leaves grey fringes. Segmentation tools write 0 and 1.
        light = level >= (1 if level.max() == 1 else 128)
        return light if self.removes == "dark" else ~light

    def fitted_to(self, camera: Camera) -> "Mask":
        header = read_header(self.path)
        if not (camera.fits(header.size) or camera.fits(header.upright_size)):
            raise NerfError(
                f"{self.path} is {header.size[0]}x{header.size[1]}, but its camera is "
                f"{camera.size[0]}x{camera.size[1]}. Correct it, or use --masks off."
            )
        return replace(self, turned=not camera.fits(header.size))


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
    if absent := [mask.path for mask in present if not mask.path.is_file()]:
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
    sample = masks[:: len(masks) // 5 + 1]
    kept = np.array([mask.kept((64, 64)) > 127 for mask in sample])
    edge = np.hstack([kept[:, 0], kept[:, -1], kept[:, :, 0], kept[:, :, -1]])
    return "empty" if edge.mean() < 0.5 and (kept != kept[0]).any() else "ignore"
