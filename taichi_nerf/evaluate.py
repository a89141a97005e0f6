"""python -m taichi_nerf.evaluate RUN"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tyro

from taichi_nerf.command import clean_exit, parse, say
from taichi_nerf.errors import NerfError
from taichi_nerf.files import read_json
from taichi_nerf.outputs.destination import check_file
from taichi_nerf.run_options import SceneOptions
from taichi_nerf.training.run_folder import RunFolder


@dataclass(frozen=True, kw_only=True)
class Options(SceneOptions):
    """Score a run on all the held-out views of its scene, and rewrite its metrics.json."""

    pairs: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also write render/0000.png and truth/0000.png, from which other tools can compute LPIPS."""
    errors: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also write error/0000.png, which is bright where a render is wrong."""
    out: Path | None = None
    """The folder for those pictures; by default RUN/evaluation."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Delete the pictures that are already there."""

    def __post_init__(self) -> None:
        if self.out and not (self.pairs or self.errors):
            raise NerfError("--out is a folder for pictures. Add --pairs or --errors.")


def main(arguments: Sequence[str] | None = None) -> None:
    with clean_exit():
        evaluate(parse(Options, "evaluate", arguments))


def evaluate(options: Options) -> None:
    # Imported late, so that --help and mistakes in the options need not wait for Taichi.
    from taichi_nerf import api
    from taichi_nerf.outputs.report import score_run, write_metrics

    run = RunFolder(options.run)
    folder, pictures = options.out or run.path / "evaluation", None
    with options.open() as model:
        views = options.held_out(model)
        check_file(run.metrics, [".json"], overwrite=True)
        if options.pairs or options.errors:
            pictures = api.Comparisons(folder, options.pairs, options.errors, options.overwrite)
        arch = api.use_device()
        say(f"Scoring {len(views)} views on {arch}, after compiling kernels.")
        scores = score_run(run, model, views, pictures)

        wall_seconds = model.wall_seconds  # an interrupted run has no metrics yet
        with suppress(NerfError, KeyError):
            earlier = read_json(run.metrics)
            wall_seconds, arch = earlier["wall_seconds"], earlier["arch"]
        write_metrics(run, model, scores, wall_seconds, arch)
    say(f"{scores}. Saved in {run.metrics}{f' and {folder}' if pictures else ''}.")


if __name__ == "__main__":
    main()
