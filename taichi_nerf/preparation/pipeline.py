"""Making a scene from photos or a video, unless that has been done."""

from collections.abc import Callable
from pathlib import Path

from taichi_nerf.capture.paths import absolute
from taichi_nerf.errors import INSTALLING_PREPARE, NerfError
from taichi_nerf.preparation.footage import find_footage
from taichi_nerf.preparation.report import Prepared
from taichi_nerf.preparation.scene_folder import SceneFolder
from taichi_nerf.preparation.settings import PrepareSettings

EXTRA = ("pycolmap", "pillow_heif")


def prepare(
    source: str | Path,
    out: str | Path,
    settings: PrepareSettings | None = None,
    *,
    overwrite: bool = False,
    say: Callable[[str], None] = lambda _: None,
) -> Prepared:
    """Estimate poses for a folder of photos or a video, and write a COLMAP scene to `out`.

    Finished stages, and a finished scene, are kept for as long as the input and settings stay the
    same. `overwrite` lets a scene of other input be replaced. `say` is told what is happening.
    """
    footage, settings = find_footage(absolute(source)), settings or PrepareSettings()
    return prepare_in(SceneFolder(absolute(out), footage, settings), overwrite, say)


def prepare_in(scene: SceneFolder, overwrite: bool, say: Callable[[str], None]) -> Prepared:
    footage, deleted = scene.footage, scene.deleted_files()
    if (prepared := scene.finished()) and not (deleted and overwrite):
        say(f"{scene.path} was already prepared from {footage.path}.")
        if deleted:
            say(f"It has since lost {len(deleted)} of its files. `prepare --overwrite` remakes it.")
        return prepared
    try:
        from taichi_nerf.preparation.stages import run_stages
    except ModuleNotFoundError as error:
        if error.name not in EXTRA:
            raise
        raise NerfError(
            f"{footage.path} has no poses, and estimating them needs {error.name}. "
            + INSTALLING_PREPARE
        ) from None
    with scene.claimed(overwrite):
        say(f"Estimating poses for {footage.path}, into {scene.path}.")
        if kept := scene.finished_stages():
            say(f"Keeping the {', '.join(kept)} of an earlier run.")
        return run_stages(scene)
