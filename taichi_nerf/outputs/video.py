"""MP4 and GIF, streamed through the ffmpeg that imageio-ffmpeg brings."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from taichi_nerf.capture.camera import Size
from taichi_nerf.capture.images import to_bytes
from taichi_nerf.capture.limits import MAX_VIDEO_PIXELS
from taichi_nerf.errors import NerfError
from taichi_nerf.files import replacing

LONGEST_SIDE = 16384  # of H.264
FASTEST_GIF = 50  # frames per second; browsers stretch any delay under 20 ms to 100 ms

# Browsers and phones play H.264 with chroma at half the resolution, which needs even sides. They
# guess its colours differently unless it names them, and start sooner if its index comes first.
MP4 = (
    "-f mp4 -crf 18 -movflags +faststart -vf scale=out_color_matrix=bt709,"
    "setparams=colorspace=bt709:color_primaries=bt709:color_trc=iec61966-2-1"
)
# Each frame has its own palette: one for all would hold every frame in memory.
GIF = "-f gif -vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"
FORMATS = {".mp4": ("libx264", "yuv420p", MP4), ".gif": ("gif", "pal8", GIF)}


@contextmanager
def video(path: Path, size: Size, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that adds a picture. The file appears only once it is whole."""
    if max(size) > LONGEST_SIDE or size[0] * size[1] > MAX_VIDEO_PIXELS:
        raise NerfError(f"{path} cannot be {size[0]}x{size[1]}. Give a smaller --size or a folder.")
    codec, pixels, options = FORMATS[path.suffix.lower()]
    if codec == "gif" and fps > FASTEST_GIF:
        raise NerfError(f"{path} cannot play at --fps {fps:g}. Give {FASTEST_GIF} or less.")
    right, below = (side % 2 if pixels == "yuv420p" else 0 for side in size)
    frames = 0

    def add(picture: np.ndarray) -> None:
        nonlocal frames
        try:
            encoder.send(np.pad(to_bytes(picture), ((0, below), (0, right), (0, 0)), "edge").data)
        except OSError:
            raise OSError("ffmpeg stopped") from None
        frames += 1

    with replacing(path) as stream:
        partial = str(Path(stream.name).absolute())  # else ffmpeg may take it for a flag or a URL
        encoder = imageio_ffmpeg.write_frames(
            partial,
            (size[0] + right, size[1] + below),
            pix_fmt_out=pixels,
            fps=fps,
            quality=None,
            codec=codec,
            macro_block_size=1,
            ffmpeg_log_level="fatal",
            output_params=options.split(),
        )
        with closing(encoder):
            encoder.send(None)
            yield add
        if not _is_whole(partial, frames):  # the library drops ffmpeg's exit status
            raise OSError("ffmpeg could not finish it")


def _is_whole(path: str, frames: int) -> bool:
    with suppress(RuntimeError):
        return imageio_ffmpeg.count_frames_and_secs(path)[0] == frames
    return False
