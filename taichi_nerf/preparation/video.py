"""Reading a video through the ffmpeg that imageio-ffmpeg brings.

Decoding is the costly part, so it happens once. Frames stream past at a reduced size, still in
the video's own colours and orientation. Only the few that are kept are developed into pictures.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image

from taichi_nerf.capture.camera import Size
from taichi_nerf.capture.limits import MAX_VIDEO_PIXELS
from taichi_nerf.errors import NerfError
from taichi_nerf.preparation.settings import SMALLEST_SIDE, PrepareSettings
from taichi_nerf.preparation.workers import threads

# Frames are (height × 3/2, width) arrays of 10-bit values: the luma, and below it the chroma.
PIXELS = "yuv420p10le"
PLENTY_OF_FRAMES = 600  # from a longer video, only so many frames a second are looked at:
SAMPLING_RATE = 15
MOST_HOURS = 3

HDR_TRANSFERS = ("arib-std-b67", "smpte2084")  # HLG and PQ
WIDE_PRIMARIES = ("bt2020", "smpte431", "smpte432")
# Paper white is 203 nits (ITU-R BT.2408). Light is kept as it is up to half of that, and the
# rest, up to 1,000 nits, is eased into what remains. One curve serves all frames, so none flickers.
TONE_MAP = (
    "zscale=t=linear:npl=203:p=bt709,format=gbrpf32le,"
    "tonemap=mobius:param=0.5:peak=4.93:desat=0,zscale=t=iec61966-2-1"
)


@dataclass(frozen=True)
class Video:
    path: Path
    seconds: float  # 0 if the file does not say
    rate: float  # the mean, in frames a second
    size: Size  # of the frames that are read
    rotation: int  # degrees anticlockwise that turn them upright
    matrix: str
    primaries: str
    transfer: str

    @property
    def is_sampled(self) -> bool:
        return self.seconds * self.rate > PLENTY_OF_FRAMES and self.rate > 1.5 * SAMPLING_RATE

    @property
    def expected_frames(self) -> int:
        return round(self.seconds * (SAMPLING_RATE if self.is_sampled else self.rate))


def open_video(path: Path, settings: PrepareSettings) -> Video:
    """Decodes the first frame, since containers can be wrong about what they hold."""
    command = _ffmpeg(*_input(path), *["-frames:v", "1", "-vf", "showinfo", "-f", "null", "-"])
    result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    log = result.stderr.replace(str(path), "")  # a name such as "walk, 60 fps" says nothing

    def find(pattern: str, default: str = "") -> str:
        return match[1] if (match := re.search(pattern, log)) else default

    if "exceeds specified max pixel count" in log:
        raise NerfError(
            f"{path} has frames of more than {MAX_VIDEO_PIXELS:,} pixels. Export it at 8K or less."
        )
    if not (stored := find(r" s:(\d+x\d+) ")):
        raise NerfError(
            f"{path}: cannot read this as a video. If it was cut short, copy it again from the "
            "camera; otherwise give a video such as MP4 or MOV, or a folder of photos."
        )
    width, height = map(int, stored.split("x"))
    if min(width, height) < SMALLEST_SIDE:
        raise NerfError(f"{path} is only {stored}. Give the video as the camera recorded it.")
    hours, minutes, seconds = map(float, find(r"Duration: (\d+:\d+:\d+\.\d+)", "0:0:0").split(":"))
    if hours >= MOST_HOURS:
        raise NerfError(f"{path} lasts {MOST_HOURS} hours or more. Cut out the part that you need.")
    unlabelled = "bt709" if min(width, height) > 576 else "smpte170m"  # as players do
    across, down = map(int, find(r" sar:([1-9]\d*/[1-9]\d*) ", "1/1").split("/"))
    width, height = settings.reduced((round(width * across / down), height))
    return Video(
        path,
        seconds=3600 * hours + 60 * minutes + seconds,
        rate=float(find(r", (\d+\.?\d*) fps", "30")),
        size=(width + width % 2, height + height % 2),
        rotation=90 * round(float(find(r"rotation of (-?\d+\.?\d*) degrees", "0")) / 90),
        matrix=find(r"color_space:(bt709|bt2020nc|bt470bg|smpte170m)", unlabelled),
        primaries=find(rf"color_primaries:({'|'.join(WIDE_PRIMARIES)})", "bt709"),
        # Screens show SDR video with their own curve, which is sRGB's.
        transfer=find(rf"color_trc:({'|'.join(HDR_TRANSFERS)})", "iec61966-2-1"),
    )


def read_frames(video: Video) -> Iterator[np.ndarray]:
    width, height = video.size
    filters = f"scale={width}:{height}:flags=area:out_range=tv:out_color_matrix={video.matrix}"
    skipping = []
    if video.is_sampled:
        filters = f"fps={SAMPLING_RATE},{filters}"
        skipping = ["-skip_frame", "noref"]  # frames that no other needs are not even decoded
    output = f"-vf {filters} -fps_mode passthrough -pix_fmt {PIXELS} -f rawvideo -".split()
    command = _ffmpeg(
        "-v", "error", "-threads", str(threads()), *skipping, *_input(video.path), *output
    )
    length, frames = 3 * width * height, 0
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as decoder,
    ):
        assert decoder.stdout
        while len(data := decoder.stdout.read(length)) == length:
            frames += 1
            yield np.frombuffer(data, "<u2").reshape(-1, width)
        if decoder.wait() and not frames:
            log.seek(0)
            cause = log.readline().decode(errors="replace").strip()
            raise NerfError(f"{video.path}: ffmpeg cannot decode it ({cause}). Export it as MP4.")


def luma(frame: np.ndarray) -> np.ndarray:
    return frame[: len(frame) * 2 // 3]


def develop(frame: np.ndarray, video: Video) -> Image.Image:
    """The frame upright and in sRGB."""
    labels = (
        f"setparams=range=tv:colorspace={video.matrix}"
        f":color_primaries={video.primaries}:color_trc={video.transfer}"
    )
    convert = TONE_MAP if video.transfer in HDR_TRANSFERS else "zscale=p=bt709"
    source = f"-f rawvideo -pix_fmt {PIXELS} -s {video.size[0]}x{video.size[1]} -i -"
    output = f"-vf {labels},{convert},format=gbrp -pix_fmt rgb24 -f rawvideo -"
    command = _ffmpeg("-v", "error", "-filter_threads", "1", *source.split(), *output.split())
    result = subprocess.run(command, input=frame.tobytes(), capture_output=True)
    if result.returncode:
        raise NerfError(
            f"{video.path}: ffmpeg cannot convert its colours "
            f"({result.stderr.decode(errors='replace').strip()}). Export it as SDR."
        )
    return Image.frombytes("RGB", video.size, result.stdout).rotate(video.rotation, expand=True)


def _ffmpeg(*arguments: str) -> list[str]:
    return [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-hide_banner", *arguments]


def _input(path: Path) -> list[str]:
    """The first stream of pictures that is not a cover, within the limits whatever it claims."""
    limits = ["-max_pixels", str(MAX_VIDEO_PIXELS), "-t", f"{MOST_HOURS}:00:00"]
    return ["-noautorotate", *limits, "-i", f"file:{path}", "-map", "0:V:0"]
