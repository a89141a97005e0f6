"""The options of `train`: flags, over a --config file, over what a resumed run was trained with."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from taichi_nerf.capture.choices import Axes, MaskUse
from taichi_nerf.command import parse
from taichi_nerf.devices.choice import Arch, use_device
from taichi_nerf.errors import NerfError
from taichi_nerf.files import read_json
from taichi_nerf.methods.recipes import recipe
from taichi_nerf.methods.settings import Settings
from taichi_nerf.training.budget import Budget
from taichi_nerf.training.run_folder import RunFolder
from taichi_nerf.validation import check_choice, check_number

Values = dict[str, Any]  # options and settings by name, side by side as in settings.json

SETTINGS = {setting.name for setting in fields(Settings)}
STORED_OPTIONS = {
    "scene",
    "method",
    "preset",
    "downscale",
    "masks",
    "axes",
    "seed",
    "seconds",
    "steps",
}
# What a run has derived, and must derive again if one of these options changes.
SIZED = {"finest", "strata", "table_bits"}
FRAMED = SIZED | {
    "kind",
    "bounds",
    "fog",
    "distortion",
    "grid_decay",
    "empty_density",
    "reach",
    "refine_poses",
    "fit_exposure",
}
FOLLOWS_FROM = {
    "scene": FRAMED | {"downscale", "masks", "axes"},
    "masks": FRAMED,
    "axes": FRAMED,
    "kind": FRAMED,
    "bounds": SIZED,
    "downscale": SIZED,
    "seconds": {"finest", "table_bits"},
    "steps": {"finest", "table_bits"},
    "sampler": {"stop_transmittance"},
}


@dataclass(frozen=True)
class Options:
    """Turn photos or a video into a radiance field, score the held-out views and save a run.

    The settings' defaults are shown for --method fast; docs/classic.md has those of classic.
    """

    scene: tyro.conf.Positional[Path | None] = None
    """The scene's folder, or one of its files of poses. --config and --resume know it already."""
    out: Path | None = None
    """The run's folder; by default a new one under runs/."""
    seconds: float | None = None
    """Train for this long in all. With no budget, the photos and the device decide."""
    steps: int | None = None
    """Train for this many steps in all."""
    method: Literal["fast", "classic"] | None = None
    """fast, the default, or the original NeRF."""
    preset: Literal["small", "paper"] | None = None
    """The size of classic: by default small on a CPU, and the paper's on a GPU."""
    downscale: float | None = None
    """Divide the cameras' width and height by this. By default, to suit the device and budget."""
    masks: MaskUse = "auto"
    """What the scene's masks say of the pixels that they leave out."""
    axes: Axes = "opengl"
    """Whether a JSON's cameras have x, y, z right, up, back, or right, down, forward."""
    seed: int = 0
    """Decides the first weights and every random draw."""
    arch: Arch = "auto"
    """The back end. auto takes a GPU that has proved right, and quicker than the CPU."""
    resume: tyro.conf.FlagCreatePairsOff[bool] = False
    """Continue the run where it stopped, or extend it to a larger budget."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace the run that is in --out."""
    view: tyro.conf.FlagCreatePairsOff[bool] = False
    """Watch the scene appear in a window. Closing it does not stop the training."""
    config: Path | None = None
    """A run's settings.json, to replay. Flags override it."""
    scored_views: int | None = None
    """Score at most this many held-out views: by default 25, or fewer if frames are slow."""
    settings: Settings = field(default_factory=Settings)
    own_encoding: Annotated[str | None, tyro.conf.Suppress] = None


def read_options(arguments: Sequence[str] | None) -> Options:
    """The flags are parsed twice: to find where the defaults come from, and then over those."""
    given = parse(Options, "train", arguments)
    configured = _still_valid(_from_file(given.config), given) if given.config else {}
    out, scene = given.out, given.scene or configured.get("scene")
    if out is None and scene and given.resume and (latest := RunFolder.latest_of(scene)):
        out = latest.path
    stored: Values = {}
    if given.resume and out and RunFolder(out).checkpoint.exists():
        stored = _from_checkpoint(RunFolder(out).checkpoint)
    elif given.resume and out and not scene:
        raise NerfError(f"{out} has no checkpoint to resume. Check --out, or also give a scene.")

    values = stored | configured
    if Budget.given(given.seconds, given.steps):
        values |= {"seconds": None, "steps": None}
    kind = _recipe(given, values)
    if given.config and (values.get("method", kind.method), values.get("preset", kind.preset)) != (
        kind.method,
        kind.preset,
    ):
        raise NerfError(f"{given.config} holds the settings of another --method or --preset.")
    settings = Settings(
        **asdict(kind()) | {name: values[name] for name in SETTINGS & values.keys()}
    )
    defaults = Options(
        settings=settings, **{name: values[name] for name in STORED_OPTIONS & values.keys()}
    )
    options = parse(Options, "train", arguments, defaults)
    own = given.settings.encoding if ".py" in given.settings.encoding else None
    return replace(options, out=out, settings=kind(**asdict(options.settings)), own_encoding=own)


def _recipe(given: Options, values: Values) -> type[Settings]:
    stored = values.get("method", "classic" if values.get("preset") else "fast")
    method = given.method or ("classic" if given.preset else stored)
    preset = given.preset or (values.get("preset") if method == stored else None)
    if method == "classic" and preset is None:
        preset = "small" if use_device(given.arch) == "cpu" else "paper"
    return recipe(method, preset)


def _still_valid(values: Values, given: Options) -> Values:
    """A run's file, without what was derived from something that a flag now changes."""
    if "scene" not in values:  # not a run's file, but the user's own
        return values
    flags, unset = vars(given) | vars(given.settings), vars(Options()) | vars(Settings())
    flags["scene"] = given.scene and given.scene.resolve()
    before = values | {
        "scene": values["scene"] and values["scene"].resolve(),
        "bounds": tuple(values.get("bounds", ())),
    }
    changed = [name for name in FOLLOWS_FROM if flags[name] not in (unset[name], before.get(name))]
    stale = set().union(*(FOLLOWS_FROM[name] for name in changed))
    return {name: value for name, value in values.items() if name not in stale}


def _from_checkpoint(path: Path) -> Values:
    from taichi_nerf.training.checkpoint import read_checkpoint

    stored = read_checkpoint(path)
    return stored.origin.options() | stored.settings.as_json() | {"seed": stored.seed}


def _from_file(path: Path) -> Values:
    document = read_json(RunFolder(path).settings if path.is_dir() else path)
    values = {name: value for name, value in document.items() if value is not None}
    try:
        if unknown := sorted(values.keys() - SETTINGS - STORED_OPTIONS):
            raise NerfError(f"there is no setting '{unknown[0]}'. `train --help` lists them.")
        for name in ("method", "preset", "masks", "axes"):
            if name in values:
                check_choice(name, values[name], Options.__annotations__[name])
        if budget := Budget.given(values.get("seconds"), values.get("steps")):
            values |= asdict(budget)
        for name, *limits in (("downscale", 1, 1e4), ("seed", 0, 2**63, 1)):
            if name in values:
                values[name] = check_number(name, values[name], *limits)
        Settings(**{name: values[name] for name in SETTINGS & values.keys()})
    except NerfError as error:
        raise NerfError(f"{path}: {error}") from None
    if "scene" in document:  # null, in the file of a run that was trained from arrays
        values["scene"] = _scene_path(path, document["scene"])
    return values


def _scene_path(file: Path, value: object) -> Path | None:
    if value is None:
        return None
    if not isinstance(value, str) or "\0" in value:
        raise NerfError(f"{file}: 'scene' is {value!r}; it must be the path of a scene.")
    return Path(value)
