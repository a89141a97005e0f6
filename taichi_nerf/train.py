"""python -m taichi_nerf.train SCENE"""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from taichi_nerf.capture.choices import KIND_NAMES
from taichi_nerf.command import clean_exit, command_line, say
from taichi_nerf.devices.choice import foresee, use_device
from taichi_nerf.errors import NerfError
from taichi_nerf.own_encoding import load_encoding
from taichi_nerf.prepare import with_poses
from taichi_nerf.train_options import Options, read_options
from taichi_nerf.training.budget import Budget
from taichi_nerf.training.run_folder import RunFolder, check_intent
from taichi_nerf.training.signals import exit_on_sigterm
from taichi_nerf.validation import check_number

if TYPE_CHECKING:
    from taichi_nerf.api import Capture, Model, Scores, Trainer, View
    from taichi_nerf.training.checkpoint import Checkpoint

SCORED_VIEWS = 25


def main(arguments: Sequence[str] | None = None) -> None:
    with clean_exit(), exit_on_sigterm():
        started, words = time.monotonic(), list(sys.argv[1:] if arguments is None else arguments)
        options = read_options(words)
        posed = with_poses(words, options.scene, options.out, options.resume)
        train(options if posed == words else read_options(posed), started)


def train(options: Options, started: float) -> None:
    if options.scene is None:
        raise NerfError(f"Give a scene's folder, as in: {command_line('train', 'scenes/lego')}")
    most_scored = SCORED_VIEWS if options.scored_views is None else options.scored_views
    check_number("scored_views", most_scored, 1, 2**31, 1)
    check_intent(options.resume, options.overwrite)
    foresee(options.arch)
    # Imported late, so that --help and mistakes in the options need not wait for Taichi.
    from taichi_nerf.capture.folder import load_capture
    from taichi_nerf.capture.record import check_readable
    from taichi_nerf.capture.thinning import spread
    from taichi_nerf.methods.defaults import useful_pixels
    from taichi_nerf.methods.memory import room_for_photos
    from taichi_nerf.outputs.progress import TrainingBar
    from taichi_nerf.training.loop import run_training, taking_over
    from taichi_nerf.training.starting import choose_budget
    from taichi_nerf.training.trainer import Trainer

    arch, encoding = use_device(options.arch), load_encoding(options.own_encoding)
    capture = load_capture(
        options.scene,
        options.downscale,
        most_pixels=room_for_photos(),
        most_per_photo=useful_pixels(options.seconds),
        masks=options.masks,
        axes=options.axes,
    )
    scored = spread(capture.held_out, most_scored)
    run = RunFolder(options.out) if options.out else RunFolder.new_for(options.scene)
    own = ("--encoding", options.own_encoding) if options.own_encoding else ()
    with ExitStack() as at_the_end:  # a program that calls `main` gets the memory back
        with taking_over(run, options.resume, options.overwrite) as resume:
            given = Budget.given(options.seconds, options.steps)
            budget = choose_budget(given, capture, options.settings, resume)
            say(f"Training for {budget} on {arch}, by {options.settings}, from {capture}.")
            _say_how_it_starts(options, run, capture, resume)
            check_readable(scored)
            task = capture, options.settings, budget, options.seed, resume, encoding
            watched = None
            if options.view:
                from taichi_nerf.viewer.live import WatchedTrainer

                watched = WatchedTrainer(run, *task)
            with watched or Trainer(*task) as trainer, _saying_how_to_go_on(trainer, run, own):
                model = at_the_end.enter_context(trainer.model)
                _say_what_was_found(options, trainer)
                with TrainingBar(budget) as bar:
                    run_training(trainer, run, bar.show)
                started -= resume.wall_seconds if resume else 0
                scores = _score(options, run, model, scored, arch, started)

        following = command_line("render", run.path, "--out", run.path / "video.mp4", *own)
        say(f"{scores}. Saved in {run.path}. Next: {following}")
        if watched:
            watched.show_result()


def _say_how_it_starts(
    options: Options, run: RunFolder, capture: "Capture", resume: "Checkpoint | None"
) -> None:
    for note in capture.notes:
        say(note)
    if resume:
        say(f"Resuming {run.path} at step {resume.steps:,}, {resume.train_seconds:.0f} s in.")
    elif options.resume:
        say(f"{run.path} has no checkpoint to resume, so training starts afresh.")
    say("Loading photos and compiling kernels. Compiling is slow only the first time.")


def _say_what_was_found(options: Options, trainer: "Trainer") -> None:
    settings = trainer.model.settings
    say(f"The scene is {KIND_NAMES[str(settings.kind)]}.")
    if settings.refine_poses == "on" and options.settings.refine_poses is None:
        say("Its silhouettes disagree with each other, so the poses will be refined.")
    if trainer.done:
        say("That budget is already spent. A larger --seconds or --steps extends the run.")


@contextmanager
def _saying_how_to_go_on(trainer: "Trainer", run: RunFolder, own: Sequence[str]) -> Iterator[None]:
    """After a signal, a full disk or any other early end."""
    try:
        yield
    except BaseException:
        if trainer.saved_steps:
            again = command_line("train", "--resume", "--out", run.path, *own)
            say(f"Stopped. Step {trainer.saved_steps:,} is saved. To go on: {again}")
        raise


def _score(
    options: Options,
    run: RunFolder,
    model: "Model",
    views: Sequence["View"],
    arch: str,
    started: float,
) -> "Scores":
    # Matplotlib is slow to import too.
    from taichi_nerf.outputs.report import affordable_views, score_run, write_metrics

    if options.scored_views is None and (fewer := affordable_views(model, views)):
        views = fewer
        say("This model renders slowly, so only a sample is scored. `evaluate` scores it all.")
    scores = score_run(run, model, views)
    write_metrics(run, model, scores, time.monotonic() - started, arch)
    return scores


if __name__ == "__main__":
    main()
