"""python -m taichi_nerf.check SCENE"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from taichi_nerf.capture.camera import Camera
from taichi_nerf.capture.choices import KIND_NAMES, Axes, Kind, MaskUse
from taichi_nerf.capture.framing import frame
from taichi_nerf.capture.limits import check_trained_sizes
from taichi_nerf.capture.paths import scene_name
from taichi_nerf.capture.record import BYTES_PER_PIXEL, Capture
from taichi_nerf.command import clean_exit, parse, say
from taichi_nerf.errors import NerfError
from taichi_nerf.files import writing
from taichi_nerf.training.run_folder import RUNS


@dataclass(frozen=True)
class Options:
    """Say what a scene holds and what may be wrong with it, and draw its cameras."""

    scene: tyro.conf.Positional[Path]
    """The scene's folder, or one of its files of poses."""
    out: Path | None = None
    """The drawing, a PNG. By default runs/SCENE-cameras.png."""
    downscale: float | None = None
    """Divides the size that the cameras declare. By default, as little as memory allows."""
    masks: MaskUse = "auto"
    """Whether what masks remove is ignored or is empty space."""
    axes: Axes = "opengl"
    """The camera axes of a JSON's poses: right, up, back; or OpenCV's right, down, forward."""
    kind: Kind | None = None
    """The kind of capture. By default, the one that the photos and poses suggest."""


def main(arguments: Sequence[str] | None = None) -> None:
    with clean_exit():
        check(parse(Options, "check", arguments))


def check(options: Options) -> None:
    if options.out and options.out.suffix.lower() != ".png":
        raise NerfError(f"--out is {options.out}; give a file name that ends in .png.")
    # Imported late, so that --help and mistakes in the options need not wait for them.
    from taichi_nerf.capture.folder import load_capture
    from taichi_nerf.capture.suspects import find_suspects

    capture = load_capture(options.scene, options.downscale, masks=options.masks, axes=options.axes)
    _report(capture)
    check_trained_sizes(view.camera.size for view in capture.train)
    for suspect in find_suspects(capture) or ["nothing"]:
        _row("Suspect", suspect)
    try:
        framing = frame(capture, kind=options.kind)
    except NerfError:  # impossible poses are the ones most worth seeing
        first = capture.train[0].camera
        _draw(options, capture, first.pose[:3, 1].tolist(), first.position.tolist())
        raise
    _row("Capture", KIND_NAMES[framing.kind])
    _row("Centre", f"{_vector(framing.centre)}, and up is {_vector(framing.up)}")
    _draw(options, capture, framing.up, framing.centre)


def _report(capture: Capture) -> None:
    points = "none" if capture.points is None else f"{len(capture.points):,}"
    megabytes = BYTES_PER_PIXEL * capture.pixels / 1e6
    _row("Format", f"{capture.format}, from {capture.pose_file}")
    _row("Training", f"{capture}; {len(capture.held_out)} more are held out")
    _row("Lens", _describe_lenses([view.camera for view in capture.train]))
    _row("Points", points)
    _row("Memory", f"{megabytes:,.1f} MB of photos, at --downscale {capture.downscale:g}")
    for note in capture.notes:
        _row("Note", note)


def _describe_lenses(cameras: Sequence[Camera]) -> str:
    kinds = {
        "fisheye" if c.fisheye else "distorted" if any(c.radial + c.tangential) else "pinhole"
        for c in cameras
    }
    focal = _span((camera.focal[0] for camera in cameras), ".0f")
    angle = _span((camera.field_of_view for camera in cameras), ".0f")
    text = f"{' and '.join(sorted(kinds))}, focal {focal} pixels, {angle} degrees wide"
    if any(k1 := [camera.radial[0] for camera in cameras]):
        text += f", k1 {_span(k1, '.2g')}"
    return text


def _draw(options: Options, capture: Capture, up: Sequence[float], centre: Sequence[float]) -> None:
    from taichi_nerf.outputs.camera_plot import write_camera_plot

    path = options.out or RUNS / f"{scene_name(options.scene)}-cameras.png"
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_camera_plot(path, capture, up, centre, f"{capture.format}: {capture}")
    _row("Drawing", str(path))


def _row(label: str, text: str) -> None:
    say(f"{label:10}{text}")


def _span(values: Iterable[float], style: str) -> str:
    ordered = sorted(values)
    low, high = format(ordered[0], style), format(ordered[-1], style)
    return low if low == high else f"{low} to {high}"


def _vector(values: Iterable[float]) -> str:
    return f"({', '.join(f'{value:.3f}' for value in values)})"


if __name__ == "__main__":
    main()
