"""python -m taichi_nerf.train SCENE"""

import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack

from taichi_nerf.command import clean_exit, command_line, say
from taichi_nerf.devices.choice import foresee
from taichi_nerf.errors import NerfError
from taichi_nerf.methods.settings import check_number
from taichi_nerf.own_encoding import load_encoding
from taichi_nerf.prepare import with_poses
from taichi_nerf.train_options import Options, read_options
from taichi_nerf.training.budget import Budget
from taichi_nerf.training.run_folder import RunFolder

SCORED_VIEWS = 25
KINDS = {
    "object": "an object on a plain backdrop",
    "forward": "forward-facing",
    "unbounded": "unbounded",
}


def main(arguments: Sequence[str] | None = None) -> None:
    with clean_exit():
        words = list(sys.argv[1:] if arguments is None else arguments)
        options = read_options(words)
        posed = with_poses(words, options.scene, options.out)
        train(options if posed == words else read_options(posed))


def train(options: Options) -> None:
    started = time.monotonic()
    if options.scene is None or options.out is None:
        raise NerfError(f"Give a scene's folder, as in: {command_line('train', 'scenes/lego')}")
    most_scored = SCORED_VIEWS if options.scored_views is None else options.scored_views
    check_number("scored_views", most_scored, 1, 2**31, 1)
    foresee(options.arch)
    # Imported late, so that --help and mistakes in the options need not wait for Taichi.
    from taichi_nerf import api
    from taichi_nerf.capture.record import check_readable, spread
    from taichi_nerf.methods.defaults import useful_pixels
    from taichi_nerf.outputs.progress import TrainingBar
    from taichi_nerf.training.checkpoint import read_checkpoint
    from taichi_nerf.training.loop import run_training
    from taichi_nerf.training.trainer import choose_budget

    arch, encoding = api.use_device(options.arch), load_encoding(options.own_encoding)
    capture = api.load_capture(
        options.scene,
        options.downscale,
        most_per_photo=useful_pixels(options.seconds),
        masks=options.masks,
        axes=options.axes,
    )
    scored = spread(capture.held_out, most_scored)
    run = RunFolder(options.out)
    with ExitStack() as cleanup:
        resuming = cleanup.enter_context(run.claimed(options.resume, options.overwrite))
        resume = read_checkpoint(run.checkpoint) if resuming else None
        given = Budget.given(options.seconds, options.steps)
        budget = choose_budget(given, capture, options.settings, resume)
        say(f"Training for {budget} on {arch}, by {options.settings}, from {capture}.")
        for note in capture.notes:
            say(note)
        if resume:
            say(f"Resuming {run.path} at step {resume.steps:,}, {resume.train_seconds:.0f} s in.")
        elif options.resume:
            say(f"{run.path} has no checkpoint to resume, so training starts afresh.")

        say("Loading photos and compiling kernels. Compiling is slow only the first time.")
        check_readable(scored)
        task, watched = (capture, options.settings, budget, options.seed, resume, encoding), None
        if options.view:
            from taichi_nerf.viewer.live import WatchedTrainer

            watched = WatchedTrainer(run, *task)
        trainer = cleanup.enter_context(watched or api.Trainer(*task))
        say(f"The scene is {KINDS[str(trainer.model.settings.kind)]}.")
        if trainer.model.settings.refine_poses == "on" and options.settings.refine_poses is None:
            say("Its silhouettes disagree with each other, so the poses will be refined.")
        if trainer.done:
            say("That budget is already spent. A larger --seconds or --steps extends the run.")
        own = ("--encoding", options.own_encoding) if options.own_encoding else ()
        try:
            with TrainingBar(budget) as bar:
                run_training(trainer, run, bar.show)
        except KeyboardInterrupt:
            if bar.has_started:
                again = command_line("train", "--resume", "--out", run.path, *own)
                say(f"Stopped and saved. To go on: {again}")
            raise

        # Matplotlib is slow to import too.
        from taichi_nerf.outputs.report import affordable_views, score_run, write_metrics

        if options.scored_views is None and (fewer := affordable_views(trainer.model, scored)):
            scored = fewer
            say("This model renders slowly, so only a sample is scored. `evaluate` scores it all.")
        scores = score_run(run, trainer.model, scored)
        wall_seconds = time.monotonic() - started + (resume.wall_seconds if resume else 0)
        write_metrics(run, trainer.model, scores, wall_seconds, arch)

    following = command_line("render", run.path, "--out", run.path / "video.mp4", *own)
    say(f"{scores}. Saved in {run.path}. Next: {following}")
    with trainer.model:  # a program that calls `main` gets the memory back
        if watched:
            watched.show_result()


if __name__ == "__main__":
    main()
