"""Our COLMAP readers and the ray kernel's lenses, against pycolmap."""

import numpy as np
import pycolmap
import pytest
from scene_files import HEIGHT, WIDTH, assert_clean, in_order, write_colmap, write_photos

from taichi_nerf.capture.folder import load_capture
from taichi_nerf.capture.lenses import MODELS
from taichi_nerf.errors import NerfError
from taichi_nerf.rays.lens import pack_cameras
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.tracing.frame import camera_rays

VALUES = {"f": 52, "fx": 50, "fy": 55, "cx": 29.3, "cy": 26.1, "p1": 0.01, "p2": -0.02}
VALUES |= {"k": -0.1, "k1": -0.1, "k2": 0.04, "k3": 0.02, "k4": -0.01, "w": WIDTH, "h": HEIGHT}


def lens_of(model):
    """Parameters in the order that pycolmap itself gives, so that our table is put to the test."""
    info = pycolmap.Camera(model=model.name).params_info
    return (
        model.name,
        WIDTH,
        HEIGHT,
        [VALUES.get(key, 0.5) for key in info.replace(",", " ").split()],
    )


@pytest.fixture
def scene(tmp_path):
    write_photos(tmp_path / "images")
    return tmp_path


@pytest.mark.parametrize("text", [False, True], ids=["binary", "text"])
def test_rays_of_every_supported_lens_match_pycolmap(scene, text):
    lenses = [lens_of(model) for model in MODELS if model.supported]
    folder = write_colmap(scene, text, lens=lambda number: lenses[number % len(lenses)])
    model, space = pycolmap.Reconstruction(str(folder)), SceneSpace((1.0, -2.0, 0.5), 3.0)
    pixels = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))).reshape(-1, 2) + 0.5
    origins, directions = np.empty((2, len(pixels), 3), np.float32)
    for view in in_order(load_capture(scene)):
        camera_rays(pack_cameras([view.camera], space), 0, origins, directions)
        image = model.find_image_with_name(view.name)
        seen = image.camera.img_from_cam(
            image.cam_from_world() * space.to_input(origins + directions)
        )
        np.testing.assert_allclose(seen, pixels, atol=2e-3, err_msg=str(image.camera.model))


@pytest.mark.once
@pytest.mark.parametrize("model", [m for m in MODELS if not m.supported], ids=lambda m: m.name)
def test_other_lenses_are_refused_by_name(scene, model):
    write_colmap(scene, lens=lambda number: lens_of(model))
    with pytest.raises(NerfError, match=f"lens model {model.name} is not supported"):
        load_capture(scene)


@pytest.mark.once
@pytest.mark.parametrize(
    "change",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n\n", b"\n"),
        lambda text: text.replace(b" ", b"\t").rstrip(),
        lambda text: text.replace(b" 64 48 ", b" 64.0 48.0 "),
    ],
    ids=["Windows", "no empty keypoint lines", "tabs and no last newline", "sizes as floats"],
)
def test_text_models_as_scripts_and_editors_save_them(scene, change):
    for path in write_colmap(scene, text=True).iterdir():
        path.write_bytes(change(path.read_bytes()))
    assert_clean(load_capture(scene))


@pytest.mark.once
@pytest.mark.parametrize("name", ["cameras.txt", "images.txt"])
def test_an_empty_file_is_named(scene, name):
    (write_colmap(scene, text=True) / name).write_bytes(b"")
    with pytest.raises(NerfError, match=f"{name} holds no records"):
        load_capture(scene)
