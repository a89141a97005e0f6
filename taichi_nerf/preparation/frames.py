"""Videos → the frames worth keeping, as pictures."""

from pathlib import Path

import numpy as np

from taichi_nerf.errors import NerfError
from taichi_nerf.files import writing
from taichi_nerf.preparation.footage import Footage
from taichi_nerf.preparation.motion import Odometer, sharpness
from taichi_nerf.preparation.pictures import Picture, plain_stems, save_picture
from taichi_nerf.preparation.selection import Candidate, Selection
from taichi_nerf.preparation.settings import MOST_PICTURES, PrepareSettings
from taichi_nerf.preparation.video import Video, develop, luma, open_video, read_frames
from taichi_nerf.preparation.workers import in_parallel, progress_bar


def extract_frames(
    footage: Footage, folder: Path, settings: PrepareSettings
) -> tuple[list[Picture], list[str]]:
    videos = [open_video(path, settings) for path in footage.files]
    pictures: list[Picture] = []
    notes = []
    for video, stem in zip(videos, plain_stems(footage.files), strict=True):
        with writing(folder):
            raw, seen = _set_aside(video, folder / stem, settings.frames, len(pictures))
            pictures += _develop_all(raw, video)
        if seen < 0.9 * video.expected_frames - 2:
            share = seen / video.expected_frames
            notes.append(f"Only {share:.0%} of {video.path} could be read. Was it cut short?")
    return pictures, notes


def _set_aside(
    video: Video, prefix: Path, most: int | None, earlier: int
) -> tuple[list[Path], int]:
    """Files of the chosen frames, which would not all fit in memory, and how many were seen.

    `earlier` videos have already given so many pictures.
    """

    def file_of(candidate: Candidate) -> Path:
        return Path(f"{prefix}_{candidate.number:06d}.npy")

    odometer, selection, seen = Odometer(), Selection(most), 0
    with progress_bar("Choosing frames", video.expected_frames) as bar:
        for seen, frame in enumerate(read_frames(video), 1):
            stride = -(-max(video.size) // 960)
            grey = luma(frame)[::stride, ::stride]
            candidate = Candidate(seen, odometer.read(grey), sharpness(grey))
            for dropped in selection.offer(candidate):
                file_of(dropped).unlink(missing_ok=True)
            if earlier + len(selection.kept) > MOST_PICTURES:
                raise NerfError(
                    f"{video.path} brings the pictures to more than {MOST_PICTURES:,}. "
                    "Give a lower --frames, or less video."
                )
            if candidate in selection.kept:
                np.save(file_of(candidate), frame)
            bar.total = max(bar.total, seen)
            bar.update()
        bar.total = seen
    return list(map(file_of, selection.kept)), seen


def _develop_all(files: list[Path], video: Video) -> list[Picture]:
    def develop_one(raw: Path) -> Picture:
        save_picture(develop(np.load(raw), video), path := raw.with_suffix(".jpg"))
        raw.unlink()
        return Picture(path.name, camera=str(video.path))

    return in_parallel("Developing frames", develop_one, files)
