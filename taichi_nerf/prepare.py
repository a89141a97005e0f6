"""python -m taichi_nerf.prepare PHOTOS|VIDEO --out SCENE"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tyro

from taichi_nerf.capture.paths import absolute, looks_posed
from taichi_nerf.command import clean_exit, command_line, parse, say
from taichi_nerf.errors import NerfError
from taichi_nerf.preparation.footage import find_footage, is_video, sign_of_poses
from taichi_nerf.preparation.pipeline import prepare_in
from taichi_nerf.preparation.scene_folder import SceneFolder, latest_settings
from taichi_nerf.preparation.settings import PrepareSettings
from taichi_nerf.training.run_folder import RUNS, RunFolder


@dataclass(frozen=True)
class Options:
    """Estimate camera poses for photos or a video, and write a scene to train on."""

    source: tyro.conf.Positional[Path]
    """A folder of photos, a video, or a folder of videos. It is never changed."""
    out: Path | None = None
    """The scene's folder; by default one under runs/scenes/, where `train` looks for it."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace a scene in --out that is of other pictures or options, or has lost some files."""
    settings: PrepareSettings = field(default_factory=PrepareSettings)


def main(arguments: Sequence[str] | None = None) -> None:
    with clean_exit():
        scene = prepare(parse(Options, "prepare", arguments))
        say(f"Next: {command_line('train', scene)}")


def prepare(options: Options) -> Path:
    footage = find_footage(absolute(options.source))
    if options.out:
        scene = SceneFolder(absolute(options.out), footage, options.settings)
    else:
        scene = SceneFolder.default(absolute(RUNS / "scenes"), footage, options.settings)
    return _make(scene, options.overwrite)


def _make(scene: SceneFolder, overwrite: bool = False) -> Path:
    try:
        prepared = prepare_in(scene, overwrite, say)
    except KeyboardInterrupt:
        say("Stopped. The same command goes on from the last finished stage.")
        raise
    for line in (f"{prepared}.", *prepared.notes):
        say(line)
    return prepared.scene


def with_poses(
    arguments: Sequence[str], scene: Path | None, run: Path | None, resume: bool
) -> list[str]:
    """The arguments of `train`, with a video or bare photos replaced by the scene made of them."""
    from taichi_nerf.capture.sources import lacks_poses  # slow, for --help

    words = list(arguments)
    if not (scene and (is_video(scene) or lacks_poses(scene))):
        return words
    source, before = absolute(scene), ["", *words]
    places = [
        place
        for place, word in enumerate(words)
        if absolute(word) == source and before[place] not in ("--out", "--config")
    ]
    if not places:  # the scene is a stored run's
        return words
    if sign := sign_of_poses(footage := find_footage(source)):
        raise NerfError(
            f"{source} has no poses that can be read, but {sign} seems meant to hold some. "
            "Mend that, or give the folder of a single scene. To estimate new poses instead: "
            f"{command_line('prepare', scene)}"
        )
    if source.is_dir() and looks_posed(source.parent):
        say(f"{source.parent} has poses already. To train on those, give that folder.")
    # A flag's value may be spelt like the folder, as in: train object --kind object
    place = min(places, key=lambda place: before[place].startswith("-"))
    home = absolute(run).parent if run else absolute(RUNS)
    named = [RunFolder(run)] if run else []
    runs = named + RunFolder.all_in(home) if resume else []
    scenes, trained = home / "scenes", [earlier.scene for earlier in runs if earlier.scene]
    folder = SceneFolder.default(scenes, footage, latest_settings(scenes, footage, trained))
    words[place] = str(_make(folder))
    return words


if __name__ == "__main__":
    main()
