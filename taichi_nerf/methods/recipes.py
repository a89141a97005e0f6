"""The methods and their presets, by name."""

from taichi_nerf.errors import NerfError
from taichi_nerf.methods.classic import PaperSettings, SmallSettings
from taichi_nerf.methods.fast import FastSettings
from taichi_nerf.methods.settings import Settings

RECIPES = FastSettings, SmallSettings, PaperSettings


def recipe(method: object, preset: object) -> type[Settings]:
    for kind in RECIPES:
        if (kind.method, kind.preset) == (method, preset):
            return kind
    raise NerfError(
        f"There is no method {method!r} with the preset {preset!r}. "
        "The methods are 'fast', which has no presets, and 'classic', with 'small' and 'paper'."
    )
