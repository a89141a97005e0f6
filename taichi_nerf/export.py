"""python -m taichi_nerf.export RUN --out FILE"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from taichi_nerf.command import clean_exit, parse, say
from taichi_nerf.errors import NerfError
from taichi_nerf.outputs.destination import check_file
from taichi_nerf.outputs.geometry.settings import SurfaceSettings
from taichi_nerf.outputs.geometry.surface import FORMATS, LEAST_BYTES_PER_VERTEX, describe_box
from taichi_nerf.run_options import CropOptions
from taichi_nerf.validation import flag

if TYPE_CHECKING:
    from taichi_nerf.capture.masks import Mask
    from taichi_nerf.methods.model import Origin


@dataclass(frozen=True, kw_only=True)
class Options(SurfaceSettings, CropOptions):
    """Save a run's coloured mesh, point cloud or cameras, in the scene's frame and units."""

    out: Path
    """A .ply, .obj or .glb file; or a .json file, for the training cameras as refined."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace that file if it exists."""


def main(arguments: Sequence[str] | None = None) -> None:
    with clean_exit():
        options = parse(Options, "export", arguments)
        export = export_cameras if options.out.suffix.lower() == ".json" else export_surface
        export(options)


def export_cameras(options: Options) -> None:
    unused = {"crop", "no_crop", *(setting.name for setting in fields(SurfaceSettings))}
    for setting in fields(options):
        if setting.name in unused and getattr(options, setting.name) != setting.default:
            raise NerfError(
                f"A .json file holds cameras. For {flag(setting.name)}, end --out in .ply."
            )
    check_file(options.out, [".json"], options.overwrite)
    from taichi_nerf import api

    with options.open() as model:
        names, masks = _photos(model.origin, options.out)
        # In the scene's own axes, which then hold for its file of test views too.
        api.write_cameras(options.out, model.cameras, names, masks, model.origin.axes)
    poses = "refined" if model.settings.refine_poses == "on" else "as given"
    say(f"Saved {len(model.origin.cameras)} cameras, their poses {poses}, in {options.out}.")


def _photos(origin: "Origin", out: Path) -> "tuple[Sequence[str], list[Mask | None]]":
    """The names and masks by which `train` finds the same photos again."""
    from taichi_nerf.outputs.reload import reload_capture

    if origin.folder is None:
        return origin.names, []
    try:
        capture = reload_capture(origin)
    except NerfError:
        say(f"{origin.folder} has moved or changed, so any masks that it names are left out.")
        return origin.names, []
    masks = [view.mask for view in capture.train]
    if str(capture.pose_file).lower().endswith(".json"):
        return origin.names, masks
    # COLMAP's and LLFF's names do not say which of the scene's folders holds the photos.
    home, paths = out.resolve().parent, (Path(str(view.source)) for view in capture.train)
    return [(p.relative_to(home) if home in p.parents else p).as_posix() for p in paths], masks


def export_surface(options: Options) -> None:
    vertices = options.point_count if options.points else (options.resolution or 128) ** 2
    least_bytes = vertices * LEAST_BYTES_PER_VERTEX
    check_file(options.out, [*FORMATS, ".json"], options.overwrite, least_bytes)
    # Imported late, so that --help and mistakes in the options need not wait for Taichi.
    from taichi_nerf import api

    with options.open() as model:
        say(f"Finding the surface on {api.use_device()}, after compiling kernels.")
        surface = api.extract_surface(model, options)
    surface.save(options.out, options.overwrite)
    density = f", at a density of {surface.threshold:.4g}" if surface.threshold else ""
    say(f"It covers --crop {describe_box(surface.box)} in cells of {surface.cell:.3g}{density}.")
    if surface.needs_double_precision and options.out.suffix.lower() != ".obj":
        say("So far from the origin, this format's 32-bit numbers lose detail. An .obj keeps it.")
    say(f"Saved {surface} in {options.out}.")


if __name__ == "__main__":
    main()
