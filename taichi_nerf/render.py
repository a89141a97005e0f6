"""python -m taichi_nerf.render RUN --cameras FILE --out FOLDER"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from taichi_nerf.command import clean_exit, parse, say
from taichi_nerf.devices.choice import Arch
from taichi_nerf.errors import NerfError


@dataclass(frozen=True)
class Options:
    """Render a run from the cameras of a transforms JSON, as 0000.png, 0001.png and so on."""

    run: tyro.conf.Positional[Path]
    """The run's folder."""
    cameras: Path
    """A transforms JSON in the scene's own frame. Its images need not exist."""
    out: Path
    """The folder for the frames."""
    depth: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also write 0000_depth.npy: float32, in the scene's units, along the view axis."""
    size: tuple[int, int] | None = None
    """Width and height; by default the JSON's, or else the training photos'."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Delete the frames that are already in --out."""
    arch: Arch = "auto"
    """The back end."""


def main(arguments: Sequence[str] | None = None) -> None:
    with clean_exit():
        render(parse(Options, "render", arguments))


def render(options: Options) -> None:
    # Imported late, so that --help and mistakes in the options need not wait for Taichi.
    from taichi_nerf import api
    from taichi_nerf.capture.transforms import read_cameras
    from taichi_nerf.outputs.frames import prepare_folder, write_frames

    with api.open_run(options.run, options.arch) as model:
        like = model.origin.cameras[0]
        cameras = read_cameras(options.cameras, like, model.origin.full_size)
        if options.size:
            try:
                cameras = [camera.reframed(*options.size) for camera in cameras]
            except NerfError as error:
                raise NerfError(f"--size: {error}.") from None
        prepare_folder(options.out, options.overwrite)
        say(f"Rendering {len(cameras)} frames on {api.use_device()}, after compiling kernels.")
        write_frames(options.out, model, cameras, options.depth)
    say(f"Saved {len(cameras)} frames in {options.out}.")


if __name__ == "__main__":
    main()
