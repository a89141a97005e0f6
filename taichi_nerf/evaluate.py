"""python -m taichi_nerf.evaluate RUN"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tyro

from taichi_nerf.command import clean_exit, parse, say
from taichi_nerf.devices.choice import Arch
from taichi_nerf.errors import NerfError
from taichi_nerf.files import read_json
from taichi_nerf.training.run_folder import RunFolder


@dataclass(frozen=True)
class Options:
    """Score a run on all the held-out views of its scene, and rewrite its metrics.json."""

    run: tyro.conf.Positional[Path]
    """The run's folder."""
    scene: Path | None = None
    """The scene's folder, if it has moved since training."""
    arch: Arch = "auto"
    """The back end."""


def main(arguments: Sequence[str] | None = None) -> None:
    with clean_exit():
        evaluate(parse(Options, "evaluate", arguments))


def evaluate(options: Options) -> None:
    # Imported late, so that --help and mistakes in the options need not wait for Taichi.
    from taichi_nerf import api
    from taichi_nerf.outputs.report import score_run, write_metrics

    run = RunFolder(options.run)
    with api.open_run(run.path, options.arch) as model:
        scene = options.scene or model.origin.folder
        if scene is None or not (options.scene or scene.exists()):
            where = f"is no longer at {scene}" if scene else "was given as arrays"
            raise NerfError(f"The scene of {run.path} {where}. Give its folder as --scene.")
        capture = api.load_capture(
            scene, model.origin.downscale, masks=model.origin.masks, axes=model.origin.axes
        )
        if model.origin.folder and not model.origin.is_of(capture):
            raise NerfError(
                f"{run.path} was not trained on the cameras of {scene}. "
                "Give its own scene as --scene."
            )
        arch = api.use_device()
        say(f"Scoring {len(capture.held_out)} views on {arch}, after compiling kernels.")
        scores = score_run(run, model, capture.held_out)

        wall_seconds = model.wall_seconds  # an interrupted run has no metrics yet
        with suppress(NerfError, KeyError):
            earlier = read_json(run.metrics)
            wall_seconds, arch = earlier["wall_seconds"], earlier["arch"]
        write_metrics(run, model, scores, wall_seconds, arch)
    say(f"{scores}. Saved in {run.metrics}.")


if __name__ == "__main__":
    main()
