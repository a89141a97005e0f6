"""COLMAP's database of the pictures, their cameras and their SIFT features."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pycolmap
from PIL import Image

from taichi_nerf.capture.thinning import spread
from taichi_nerf.preparation.pictures import Picture
from taichi_nerf.preparation.workers import in_batches, threads

# A third of COLMAP's threshold of contrast, so that pale floors and walls have features too.
# It keeps the largest features, and whole levels of them, so often half as many again as asked.
SIFT = {"peak_threshold": 0.002, "max_num_features": 3000}
LEAST_WORKING_SIDE, MOST_WORKING_SIDE = 800, 1600  # at which features are sought
PROBES = 3


def find_features(database: Path, folder: Path, pictures: Sequence[Picture]) -> None:
    by_camera = defaultdict(list)
    for picture in pictures:
        by_camera[picture.camera].append(picture)
    pycolmap.Database.open(database).close()
    for group in by_camera.values():
        _add_camera(database, folder, group)

    names = [picture.name for picture in pictures]
    side = _working_side([folder / name for name in spread(names, PROBES)])
    options = pycolmap.FeatureExtractionOptions(
        max_image_size=side, num_threads=threads(), sift=SIFT
    )

    def extract(batch: Sequence[str]) -> None:
        pycolmap.extract_features(database, folder, batch, extraction_options=options)

    in_batches("Finding features", extract, names, per_thread=8)


def _add_camera(database: Path, folder: Path, pictures: Sequence[Picture]) -> None:
    options = pycolmap.ImageReaderOptions(camera_model="SIMPLE_RADIAL")
    if focal := pictures[0].focal:
        with Image.open(folder / pictures[0].name) as image:
            options.camera_params = f"{focal},{image.width / 2},{image.height / 2},0"
    names = [picture.name for picture in pictures]
    pycolmap.import_images(database, folder, pycolmap.CameraMode.SINGLE, names, options)


def _working_side(samples: Sequence[Path]) -> int:
    """Just large enough to yield the features wanted: finer ones would be found and thrown away."""
    extractor = pycolmap.FeatureExtractor.create(pycolmap.FeatureExtractionOptions(sift=SIFT))
    counts = []
    for path in samples:
        with Image.open(path) as image:
            image.thumbnail((LEAST_WORKING_SIDE, LEAST_WORKING_SIDE))
            keypoints, _ = extractor.extract_from_uint8_array(np.asarray(image.convert("L")))
        counts.append(len(keypoints))
    shortfall = SIFT["max_num_features"] / max(1, sum(counts) / len(counts))
    return int(min(LEAST_WORKING_SIDE * np.sqrt(max(1, shortfall)), MOST_WORKING_SIDE))
