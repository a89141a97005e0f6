"""python -m taichi_nerf.train SCENE"""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

import tyro

from taichi_nerf.command import clean_exit, command_line, parse, say
from taichi_nerf.devices.choice import Arch
from taichi_nerf.errors import NerfError
from taichi_nerf.files import read_json
from taichi_nerf.methods.settings import FastSettings, check_number
from taichi_nerf.training.budget import Budget
from taichi_nerf.training.run_folder import RunFolder


@dataclass(frozen=True)
class Options:
    """Turn posed photos into a radiance field, score the held-out views and save a run."""

    scene: tyro.conf.Positional[Path | None] = None
    """The scene's folder. --config and --resume know it already."""
    out: Path | None = None
    """The run's folder; by default a new one under runs/."""
    seconds: float | None = None
    """Train for this long in all. With no budget, the photos and the device decide."""
    steps: int | None = None
    """Train for this many steps in all."""
    method: Literal["fast"] = "fast"
    """How the scene is represented and sampled."""
    downscale: float = 1
    """Divide the photos' width and height by this."""
    seed: int = 0
    """Decides the first weights and every random draw."""
    arch: Arch = "auto"
    """The back end. auto takes a GPU that has proved right, and quicker than the CPU."""
    resume: tyro.conf.FlagCreatePairsOff[bool] = False
    """Continue the run where it stopped, or extend it to a larger budget."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace the run that is in --out."""
    config: Path | None = None
    """A run's settings.json, to replay. Flags override it."""
    scored_views: int = 25
    """Score at most this many held-out views; `evaluate` scores them all."""
    settings: FastSettings = field(default_factory=FastSettings)


def main(arguments: Sequence[str] | None = None) -> None:
    with clean_exit():
        train(read_options(arguments))


def read_options(arguments: Sequence[str] | None) -> Options:
    """The flags, over the --config file, over what the run that is resumed was trained with."""
    given = parse(Options, "train", arguments)
    configured = _from_file(given.config, Options()) if given.config else Options()
    out, scene = given.out, given.scene or configured.scene
    if out is None and scene:
        out = RunFolder.default(scene, given.resume).path
    defaults = Options()
    if given.resume and out and RunFolder(out).checkpoint.exists():
        defaults = _from_checkpoint(RunFolder(out).checkpoint)
    elif given.resume and out and not scene:
        raise NerfError(f"{out} has no checkpoint to resume. Check --out, or also give a scene.")
    if given.config:
        unconfigured, defaults = defaults, _from_file(given.config, defaults)
        wanted = parse(Options, "train", arguments, defaults)
        stale = {name: getattr(unconfigured.settings, name) for name in _stale(configured, wanted)}
        defaults = replace(defaults, settings=replace(defaults.settings, **stale))
    if Budget.given(given.seconds, given.steps):
        defaults = replace(defaults, seconds=None, steps=None)
    return replace(parse(Options, "train", arguments, defaults), out=out)


def _stale(configured: Options, wanted: Options) -> tuple[str, ...]:
    """The settings in a run's file that were derived from other photos than those now wanted."""
    if configured.scene is None or wanted.scene is None:
        return ()
    if configured.scene.resolve() != wanted.scene.resolve():
        return ("bounds", "finest", "strata")
    return ("finest", "strata") if configured.downscale != wanted.downscale else ()


def _from_checkpoint(path: Path) -> Options:
    from taichi_nerf.training.checkpoint import read_checkpoint

    stored = read_checkpoint(path)
    origin = stored.origin
    return Options(
        origin.folder, downscale=origin.downscale, seed=stored.seed, settings=stored.settings
    )


def _from_file(path: Path, defaults: Options) -> Options:
    values = read_json(RunFolder(path).settings if path.is_dir() else path)
    names = {setting.name for setting in fields(FastSettings)}
    known = names | {"scene", "method", "downscale", "seed", "seconds", "steps"}
    try:
        if unknown := sorted(values.keys() - known):
            raise NerfError(f"there is no setting '{unknown[0]}'. `train --help` lists them.")
        if values.get("method", "fast") != "fast":
            raise NerfError(f"the method is {values['method']!r}, but only 'fast' exists.")
        budget = Budget.given(values.get("seconds"), values.get("steps"))
        own: dict[str, Any] = asdict(budget) if budget else {}
        return replace(
            defaults,
            scene=Path(str(values["scene"])) if values.get("scene") else defaults.scene,
            downscale=check_number(
                "downscale", values.get("downscale", defaults.downscale), 1, 1e4
            ),
            seed=check_number("seed", values.get("seed", defaults.seed), 0, 2**63, 1),
            settings=replace(defaults.settings, **{n: values[n] for n in names & values.keys()}),
            **own,
        )
    except NerfError as error:
        raise NerfError(f"{path}: {error}") from None


def train(options: Options) -> None:
    started = time.monotonic()
    if options.scene is None or options.out is None:
        raise NerfError(f"Give a scene's folder, as in: {command_line('train', 'scenes/lego')}")
    check_number("scored_views", options.scored_views, 1, 2**31, 1)
    # Imported late, so that --help and mistakes in the options need not wait for Taichi.
    from taichi_nerf import api
    from taichi_nerf.capture.folder import held_out_file
    from taichi_nerf.capture.record import check_readable, spread
    from taichi_nerf.outputs.progress import TrainingBar
    from taichi_nerf.training.checkpoint import read_checkpoint
    from taichi_nerf.training.loop import run_training
    from taichi_nerf.training.trainer import choose_budget

    capture = api.load_capture(options.scene, options.downscale)
    scored = spread(capture.held_out, options.scored_views)
    run = RunFolder(options.out)
    with ExitStack() as cleanup:
        resuming = cleanup.enter_context(run.claimed(options.resume, options.overwrite))
        resume = read_checkpoint(run.checkpoint) if resuming else None
        arch = api.use_device(options.arch)
        budget = choose_budget(Budget.given(options.seconds, options.steps), capture, resume)
        say(f"Training for {budget} on {arch}, from {capture}.")
        for note in capture.notes:
            say(note)
        if resume:
            say(f"Resuming {run.path} at step {resume.steps:,}, {resume.train_seconds:.0f} s in.")
        elif options.resume:
            say(f"{run.path} has no checkpoint to resume, so training starts afresh.")

        say("Loading photos and compiling kernels. Compiling is slow only the first time.")
        check_readable(scored)
        trainer = cleanup.enter_context(
            api.Trainer(capture, options.settings, budget, options.seed, resume)
        )
        if trainer.done:
            say("That budget is already spent. A larger --seconds or --steps extends the run.")
        try:
            with TrainingBar(budget) as bar:
                run_training(trainer, run, bar.show)
        except KeyboardInterrupt:
            if bar.has_started:
                again = command_line("train", "--resume", "--out", run.path)
                say(f"Stopped and saved. To go on: {again}")
            raise

        from taichi_nerf.outputs.report import score_run, write_metrics  # Matplotlib is slow too

        scores = score_run(run, trainer.model, scored)
        wall_seconds = time.monotonic() - started + (resume.wall_seconds if resume else 0)
        write_metrics(run, trainer.model, scores, wall_seconds, arch)

    cameras = held_out_file(options.scene)
    following = command_line("render", run.path, "--cameras", cameras, "--out", run.path / "frames")
    say(f"{scores}. Saved in {run.path}. Next: {following}")


if __name__ == "__main__":
    main()
