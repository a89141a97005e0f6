"""python -m taichi_nerf.render RUN --out VIDEO|FOLDER"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from gettext import ngettext
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import tyro

from taichi_nerf.command import clean_exit, parse, say
from taichi_nerf.errors import NerfError
from taichi_nerf.outputs.destination import check_file
from taichi_nerf.outputs.film_settings import FilmSettings, PathKind
from taichi_nerf.run_options import CropOptions, SceneOptions
from taichi_nerf.validation import flag

if TYPE_CHECKING:
    from taichi_nerf.api import Camera, Model


@dataclass(frozen=True, kw_only=True)
class Options(FilmSettings, CropOptions, SceneOptions):
    """Render a run along a camera path, as a video or as 0000.png, 0001.png and so on."""

    out: Path
    """An .mp4, a .gif, or a folder for the frames."""
    path: Literal[PathKind, "held-out"] = "auto"
    """Around the subject, a spiral, smoothly past the input cameras, or the held-out views."""
    cameras: Path | None = None
    """Instead of a path, a transforms JSON in the scene's own frame. Its images need not exist."""
    length: int | None = None
    """Frames in an orbit, a spiral or an input path; by default 120 or more."""
    frames: str = ":"
    """A:B renders only the frames from A to before B, under their own numbers. A renders one."""
    size: tuple[int, int] | None = None
    """Width and height; by default the JSON's, or else the training photos'."""
    save_cameras: Path | None = None
    """Also write the path's cameras to this JSON. With --frames, the job with frame 0 does."""
    view_dependence: tuple[int, int] | None = None
    """Instead, draw the colour of this pixel of the first frame from every direction, as a .png."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace the video, or delete the frames, that are already at --out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cameras and self.path != "auto":
            raise NerfError("--cameras takes the place of --path. Give only one.")
        if self.length is not None and (self.cameras or self.path == "held-out"):
            raise NerfError("--length is for a path that is made up. Use --frames A:B instead.")
        if self.scene and self.path != "held-out":
            raise NerfError("--scene is only for --path held-out. Add that, or leave it out.")
        for setting in fields(FilmSettings) if self.view_dependence else ():
            if getattr(self, setting.name) != setting.default:
                raise NerfError(
                    f"{flag(setting.name)} has no effect on --view-dependence. Leave it out."
                )


def main(arguments: Sequence[str] | None = None) -> None:
    with clean_exit():
        render(parse(Options, "render", arguments))


def render(options: Options) -> None:
    frames = _slice(options.frames)
    cameras_file = None if frames.start else options.save_cameras  # one writer among many jobs
    if cameras_file:
        check_file(cameras_file, [".json"], options.overwrite)
    elif options.save_cameras:
        say(f"Leaving {options.save_cameras} to the job that renders frame 0.")
    # Imported late, so that --help and mistakes in the options need not wait for Taichi.
    from taichi_nerf import api
    from taichi_nerf.outputs.film import choose_frames
    from taichi_nerf.outputs.view_dependence import FORMATS as FIGURES

    if options.view_dependence:
        check_file(options.out, FIGURES, options.overwrite)
    with options.open() as model:
        cameras = _cameras(options, model)
        numbers = choose_frames(len(cameras), frames)
        if options.view_dependence:
            figure = api.view_dependence(model, cameras[numbers[0]], options.view_dependence)
            figure.save(options.out, options.overwrite)
            say(f"Saved the figure in {options.out}.")
        else:
            amount = f"{len(numbers)} {ngettext('frame', 'frames', len(numbers))}"
            say(f"Rendering {amount} on {api.use_device()}, after compiling kernels.")
            written = api.write_film(
                model, cameras, options.out, options, frames=frames, overwrite=options.overwrite
            )
            say(f"Saved {amount} in {', '.join(map(str, written))}.")
        if cameras_file:
            api.write_cameras(cameras_file, cameras)


def _cameras(options: Options, model: "Model") -> "list[Camera]":
    from taichi_nerf import api

    if options.cameras:
        cameras = api.load_cameras(options.cameras, model)
    elif options.path == "held-out":
        cameras = [view.camera for view in options.held_out(model)]
    else:
        cameras = api.camera_path(model, options.path, options.length)
    try:
        return [camera.reframed(*options.size) for camera in cameras] if options.size else cameras
    except NerfError as error:
        raise NerfError(f"--size: {error}.") from None


def _slice(frames: str) -> slice:
    if not re.fullmatch(r"\d{1,9}|\d{0,9}:\d{0,9}", frames):
        raise NerfError(f"--frames is '{frames}'; give A:B, such as 0:30, or one number.")
    if ":" not in frames:
        return slice(int(frames), int(frames) + 1)
    return slice(*(int(end) if end else None for end in frames.split(":")))


if __name__ == "__main__":
    main()
