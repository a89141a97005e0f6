"""python -m taichi_nerf.view RUN"""

from collections.abc import Sequence
from dataclasses import dataclass

from taichi_nerf.command import clean_exit, command_line, parse, say
from taichi_nerf.errors import NerfError
from taichi_nerf.run_options import SceneOptions
from taichi_nerf.training.run_folder import RunFolder
from taichi_nerf.viewer.display import DEFAULT_SIZE, NO_DISPLAY, check_size, find_window


@dataclass(frozen=True)
class Options(SceneOptions):
    """Fly through a trained scene in a window. H lists the keys."""

    size: tuple[int, int] = DEFAULT_SIZE
    """The window's width and height at first."""


def main(arguments: Sequence[str] | None = None) -> None:
    with clean_exit():
        view(parse(Options, "view", arguments))


def view(options: Options) -> None:
    check_size(options.size)
    trial, run = find_window(), RunFolder(options.run).path
    with options.open() as model:
        # Imported late, so that --help and mistakes in the options need not wait for Taichi.
        from taichi_nerf import api
        from taichi_nerf.outputs.reload import reload_capture
        from taichi_nerf.viewer.controller import Controller
        from taichi_nerf.viewer.session import Session

        capture = reload_capture(model.origin, options.scene) if options.scene else None
        if (kind := trial.result()) is None:
            own = ("--encoding", options.encoding) if options.encoding else ()
            instead = command_line("render", run, "--out", run / "video.mp4", *own)
            raise NerfError(f"{NO_DISPLAY} To see the scene without one: {instead}")
        say(f"Viewing {run} on {api.use_device()}, after compiling kernels. H lists the keys.")
        Session(Controller(model, options.size, run, capture), kind).run()


if __name__ == "__main__":
    main()
