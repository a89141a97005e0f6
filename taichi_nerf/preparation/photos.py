"""Photos as cameras save them → upright sRGB copies of a bounded size, in the order taken."""

import io
import math
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, ImageCms
from PIL.ExifTags import Base as Tag

from taichi_nerf.capture.images import (
    UnreadableImage,
    in_colour,
    opened,
    orientation_of,
    teach_pillow_heif,
    turn_to_decode,
    upright,
)
from taichi_nerf.errors import NerfError
from taichi_nerf.files import writing
from taichi_nerf.preparation.footage import Footage
from taichi_nerf.preparation.pictures import Picture, plain_stems, save_picture
from taichi_nerf.preparation.settings import SMALLEST_SIDE, PrepareSettings
from taichi_nerf.preparation.workers import in_parallel

Tags = dict[int, Any]

FILM_DIAGONAL = math.hypot(36, 24)  # mm
MILLIMETRES = {2: 25.4, 3: 10, 4: 1}  # in each of EXIF's units
LENS_TAGS = (
    *(Tag.Make, Tag.Model, Tag.BodySerialNumber, Tag.LensModel),
    *(Tag.FocalLength, Tag.FocalLengthIn35mmFilm, Tag.DigitalZoomRatio),
)


def copy_photos(
    footage: Footage, folder: Path, settings: PrepareSettings
) -> tuple[list[Picture], list[str]]:
    """The photos that could be read, and a note on each that could not."""
    teach_pillow_heif(footage.path)  # whatever their names: sharing renames some to .jpg
    notes = []

    def copy(task: tuple[Path, str]) -> tuple[Picture, str] | None:
        source, stem = task
        try:
            image, tags, is_unchanged = _read(source, settings)
        except UnreadableImage as error:
            notes.append(f"Left out {source}: {error.cause}.")
            return None
        is_lossless = source.suffix.lower() == ".png" or image.mode == "RGBA"
        path = folder / (stem + (".png" if is_lossless else ".jpg"))
        with writing(path):
            if is_unchanged:
                shutil.copyfile(source, path)
            else:
                save_picture(image, path)
        lens = [str(tags[tag]) for tag in LENS_TAGS if tag in tags] or [str(source.parent)]
        picture = Picture(path.name, repr((image.size, *lens)), _focal(tags, image.size))
        return picture, str(tags.get(Tag.DateTimeOriginal, ""))

    tasks = list(zip(footage.files, plain_stems(footage.files), strict=True))
    copies = list(filter(None, in_parallel("Reading photos", copy, tasks)))
    if not copies:
        raise NerfError(f"No photo in {footage.path} can be read. {notes[0]} Copy them again.")
    if all(taken for _, taken in copies):  # names wrap at IMG_9999, and sharing replaces them
        copies.sort(key=lambda copy: copy[1])
    return [picture for picture, _ in copies], sorted(notes)


def _read(path: Path, settings: PrepareSettings) -> tuple[Image.Image, Tags, bool]:
    """The photo as the scene needs it, its tags, and whether the file is just that already."""
    with opened(path) as file:
        if min(file.size) < SMALLEST_SIDE:
            raise ValueError(f"it is only {file.width}x{file.height}")
        stored, size = (file.format, file.mode, file.size), settings.reduced(file.size)
        file.draft(None, size)
        with turn_to_decode(file):
            image = in_colour(file).resize(size, Image.Resampling.LANCZOS)
        exif, profile = file.getexif(), _foreign_profile(file)  # Pillow has turned a TIFF by now
        tags = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
        is_plain = path.suffix.lower() != ".png" and stored == ("JPEG", "RGB", size)
        is_unchanged = is_plain and orientation_of(file) == 1 and not profile
        return upright(_in_srgb(image, profile), file), tags, is_unchanged


def _foreign_profile(file: Image.Image) -> ImageCms.ImageCmsProfile | None:
    """An RGB profile other than sRGB, such as the Display P3 of phones."""
    with suppress(OSError, ImageCms.PyCMSError):  # viewers, too, take a broken one for sRGB
        profile = ImageCms.ImageCmsProfile(io.BytesIO(file.info.get("icc_profile") or b""))
        name, space = profile.profile.profile_description or "", profile.profile.xcolor_space
        if space == "RGB " and not name.startswith("sRGB"):
            return profile
    return None


def _in_srgb(image: Image.Image, profile: ImageCms.ImageCmsProfile | None) -> Image.Image:
    if profile:
        ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), inPlace=True)
    return image


def _focal(tags: Tags, size: tuple[int, int]) -> float | None:
    """In pixels of a copy of this size. Tags may be absent, zero or of the wrong type."""
    focal = 0.0
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        if equivalent := tags.get(Tag.FocalLengthIn35mmFilm):
            focal = float(equivalent) / FILM_DIAGONAL * math.hypot(*size)
        else:
            unit = MILLIMETRES[tags.get(Tag.FocalPlaneResolutionUnit, 2)]
            recorded = max(tags[Tag.ExifImageWidth], tags[Tag.ExifImageHeight])
            sensor = recorded / float(tags[Tag.FocalPlaneXResolution]) * unit
            focal = float(tags[Tag.FocalLength]) / sensor * max(size)
    return focal if 0.2 < focal / max(size) < 20 else None
