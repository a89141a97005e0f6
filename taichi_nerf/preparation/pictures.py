"""The scene's pictures, whether photos or frames: upright, in sRGB, and named to suit COLMAP."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image


class Picture(NamedTuple):
    name: str  # of its file in images/
    camera: str  # pictures with the same text here share one lens
    focal: float | None = None  # in pixels, where the photo's tags give it


def plain_stems(files: Sequence[Path]) -> list[str]:
    """A different stem for each file. COLMAP's lists of names cannot hold spaces."""
    root = os.path.commonpath([file.parent for file in files])
    stems, taken = [], set()
    for file in files:
        place = "_".join((*file.relative_to(root).parent.parts, file.stem))
        stem = plain = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", place))[-60:]
        number = 1
        while stem.casefold() in taken:
            number += 1
            stem = f"{plain}_{number}"
        taken.add(stem.casefold())
        stems.append(stem)
    return stems


def save_picture(image: Image.Image, path: Path) -> None:
    image.info.clear()  # its old tags and profile no longer describe it
    image.save(path, quality=95, subsampling=0, compress_level=1)
