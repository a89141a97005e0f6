"""What training starts from: its budget, and a new model or a checkpoint that may go on."""

from dataclasses import replace

from taichi_nerf.capture.framing import frame, frustum
from taichi_nerf.capture.record import Capture
from taichi_nerf.errors import NerfError
from taichi_nerf.field.encoding import Encoding
from taichi_nerf.methods.defaults import default_seconds, resolve, seconds_for
from taichi_nerf.methods.model import Model, Origin
from taichi_nerf.methods.settings import FIXED, Settings
from taichi_nerf.rays.photos import Photos
from taichi_nerf.runtime import clock
from taichi_nerf.training.budget import Budget
from taichi_nerf.training.checkpoint import Checkpoint
from taichi_nerf.validation import flag


def choose_budget(
    budget: Budget | None, capture: Capture, settings: Settings | None, resume: Checkpoint | None
) -> Budget:
    if chosen := budget or (resume.budget if resume else None):
        return chosen
    if settings and settings.decay_steps:  # a schedule of its own, such as the paper's
        return Budget(steps=settings.decay_steps)
    return Budget(default_seconds(capture))


def new_model(
    capture: Capture,
    photos: Photos,
    settings: Settings,
    encoding: type[Encoding] | None,
    seed: int,
    budget: Budget,
) -> Model:
    started = clock.now()
    framing = frame(capture, photos.backdrop, settings.kind)
    cameras = [view.camera for view in capture.train]
    origin = Origin(
        cameras=tuple(cameras),
        background=tuple(photos.backdrop.colour.tolist()),
        folder=capture.folder,
        downscale=capture.downscale,
        full_size=capture.full_size or cameras[0].size,
        frustum=frustum(cameras, framing.nearest) if framing.kind == "forward" else None,
        masks=capture.masks,
        axes=capture.axes,
        names=tuple(view.name for view in capture.train),
        orientations=tuple(view.orientation for view in capture.train),
        alpha_counts=photos.backdrop.alpha_counts,
    )
    length = budget.seconds or seconds_for(budget.steps or 0)
    settings = resolve(settings, photos, framing, origin.frustum, length)
    seconds = clock.now() - started
    model = Model(settings, origin, encoding)
    started = clock.now()
    model.scene.start(photos, framing.clearance, seed)
    model.train_seconds = seconds + clock.now() - started
    return model


def continued(checkpoint: Checkpoint, capture: Capture, wanted: Settings | None) -> Checkpoint:
    """The checkpoint with the `wanted` settings, once it is clear that they can continue it."""
    stored = checkpoint.settings
    if wanted and type(wanted) is not type(stored):
        raise NerfError(
            f"{checkpoint.path} was trained by {stored}, and cannot go on by {wanted}. "
            "Leave out --method and --preset, or train into another --out."
        )
    if not checkpoint.origin.is_of(capture):
        raise NerfError(
            f"{checkpoint.path} was trained on other cameras or another image size. "
            "Resume it with the same scene and --downscale, or train into another --out."
        )
    if capture.masks != checkpoint.origin.masks:
        raise _unchangeable(checkpoint, "masks", checkpoint.origin.masks)
    given = {name: value for name, value in vars(wanted or stored).items() if value is not None}
    for name in FIXED:
        if name in given and given[name] != getattr(stored, name):
            raise _unchangeable(checkpoint, name, getattr(stored, name))
    origin = replace(checkpoint.origin, folder=capture.folder)  # the scene may have moved
    return replace(checkpoint, origin=origin, settings=replace(stored, **given))


def _unchangeable(checkpoint: Checkpoint, name: str, value: object) -> NerfError:
    return NerfError(
        f"{checkpoint.path} has {flag(name)} {value}, which cannot change when a run resumes. "
        "Leave it out, or train into another --out."
    )
