"""Reading a model's capture again, for the photos that the model does not keep."""

from pathlib import Path

from taichi_nerf.capture.folder import load_capture
from taichi_nerf.capture.record import Capture
from taichi_nerf.errors import NerfError
from taichi_nerf.methods.model import Origin


def reload_capture(origin: Origin, scene: Path | None = None, same_cameras: bool = True) -> Capture:
    """From `scene`, or else from where it was during training."""
    folder = scene or origin.folder
    if folder is None:
        raise NerfError(
            "The run's scene was given as arrays. "
            "Give its folder as --scene, or in Python its `capture`."
        )
    if not (scene or folder.exists()):
        raise NerfError(f"The run's scene is no longer at {folder}. Give its folder as --scene.")
    capture = load_capture(folder, origin.downscale, masks=origin.masks, axes=origin.axes)
    if same_cameras and not origin.is_of(capture):
        raise NerfError(
            f"The run was not trained on the cameras of {folder}. Give its own scene as --scene."
        )
    return capture
