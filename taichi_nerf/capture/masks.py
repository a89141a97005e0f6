"""Masks, which say one of two things about the pixels that they remove.

*Ignore*: the photo says nothing there, as where a passer-by stood.
*Empty*: nothing is there, as around a cut-out subject.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from taichi_nerf.capture.camera import Camera, Size
from taichi_nerf.capture.images import Photo, read_header, read_rgba, resample
from taichi_nerf.capture.paths import SceneFiles, parts, reduction_of
from taichi_nerf.errors import NerfError

Meaning = Literal["ignore", "empty"]
MaskUse = Literal["auto", "ignore", "empty", "off"]

FOLDERS = ("masks", "mask")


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
                "{} is {}x{}, but its camera is {}x{}. Correct it, or use --masks off.".format(
                    self.path, *header.size, *camera.size
                )
            )
        return replace(self, turned=not camera.fits(header.size))


def find_mask(photo: Path, files: SceneFiles) -> Mask | None:
    """The mask that belongs to a photo by its name."""
    if files.folder not in photo.parents:
        return None
    *folders, name = place = parts(files.relative(photo))
    stem, extension = name.rsplit(".", 1) if "." in name else (name, "")
    if path := files.picture_at((*folders, f"dynamic_mask_{stem}.png")):  # instant-ngp's two
        return Mask(path, "ignore", removes="light")
    for written in (name, stem):
        if path := files.at((*folders, f"{written}.alpha.{extension}")):
            return Mask(path, "empty")
    level = next((n for n, folder in enumerate(folders) if reduction_of(folder)), 0)
    beside = (*FOLDERS, *(folder.replace("images", "masks") for folder in folders[level:][:1]))
    for folder in (folder for folder in beside if "mask" in folder):
        within = (*place[:level], folder, *folders[level + 1 :])
        if path := files.at((*within, f"{name}.png")):  # COLMAP's
            return Mask(path, "ignore")
        if path := files.picture_at((*within, name)):
            return Mask(path, None)
    return None


def apply_use(masks: Sequence[Mask | None], use: MaskUse) -> tuple[list[Mask | None], list[str]]:
    """The masks, each with its meaning settled, and a note that gives it."""
    present = [mask for mask in masks if mask]
    if not present:
        unmet = use in ("ignore", "empty")
        return list(masks), [f"--masks {use} does nothing: no masks were found."] * unmet
    count = f"{len(present)} of {len(masks)} photos have masks"
    if use == "off":
        return [None] * len(masks), [f"{count}, which are not used."]
    if absent := [mask.path for mask in present if not mask.path.is_file()]:
        raise NerfError(
            f"{len(absent)} masks are missing, such as {absent[0]}. "
            "Put them there, or use --masks off."
        )
    meaning = use if use != "auto" else present[0].meaning or _apparent_meaning(present)
    settled = [
        mask and replace(mask, meaning=mask.meaning or meaning if use == "auto" else meaning)
        for mask in masks
    ]
    effect = {
        "ignore": "is ignored. If nothing is there, use --masks empty",
        "empty": "counts as empty space. If it hides part of the scene, use --masks ignore",
    }
    return settled, [f"{count}. What they remove {effect[meaning]}."]


def _apparent_meaning(masks: Sequence[Mask]) -> Meaning:
    """Silhouettes remove most of the frame's edge, and unlike a lens's rim they change."""
    sample = masks[:: len(masks) // 5 + 1]
    kept = np.array([mask.kept((64, 64)) > 127 for mask in sample])
    edge = np.hstack([kept[:, 0], kept[:, -1], kept[:, :, 0], kept[:, :, -1]])
    return "empty" if edge.mean() < 0.5 and (kept != kept[0]).any() else "ignore"
