"""The public encoding interface, through examples/triplane.py and some faulty encodings."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import taichi as ti
from reference import close
from scipy.ndimage import map_coordinates
from small_scenes import SMALL

from examples.triplane import TriPlane
from taichi_nerf import api, train
from taichi_nerf.own_encoding import load_encoding
from taichi_nerf.runtime.transfer import download, upload

pytestmark = pytest.mark.usefixtures("recycled_fields")
FILE = Path(__file__).parents[1] / "examples" / "triplane.py"


class Coarse(TriPlane):
    """Planes that suit the small photos of the tests."""

    width = 9
    trainable = {"planes": (3, 16, 16, 3)}


@pytest.fixture(scope="module")
def capture(ball_folder):
    return api.load_capture(ball_folder)


@pytest.fixture(scope="module")
def run(capture, tmp_path_factory):
    """A run's folder, its score and a render."""
    folder = tmp_path_factory.mktemp("triplane")
    with api.train(capture, SMALL, steps=100, out=folder, encoding=Coarse) as model:
        frame = model.render(capture.held_out[0].camera)
        return folder, api.evaluate(model, capture.held_out).psnr, frame.colour


def test_the_triplane_interpolates_its_planes_up_to_the_cubes_corners(storage):
    @ti.kernel
    def encode_all(encoding: ti.template(), points: ti.types.ndarray(), out: ti.types.ndarray()):
        for s in range(points.shape[0]):
            encoded = encoding.encode(ti.Vector([points[s, 0], points[s, 1], points[s, 2]]))
            for n in ti.static(range(encoding.width)):
                out[s, n] = encoded[n]

    rng, encoding = np.random.default_rng(0), TriPlane(storage)
    planes = rng.normal(size=encoding.planes.shape)
    upload(encoding.planes, planes)
    points = np.vstack([rng.random((50, 3)), np.zeros(3), np.ones(3)]).astype(np.float32)
    encoded = np.empty((len(points), encoding.width), np.float32)
    encode_all(encoding, points, encoded)
    expected = [
        map_coordinates(planes[plane, ..., n], points.T[axes] * (planes.shape[1] - 1), order=1)
        for plane, axes in enumerate(([0, 1], [1, 2], [2, 0]))
        for n in range(planes.shape[3])
    ]
    close(encoded, np.transpose(expected), 1e-3)


@pytest.mark.once
def test_it_trains_although_its_width_is_no_multiple_of_4(run):
    assert Coarse.width % 4
    assert run[1] > 28
    with np.load(run[0] / "checkpoint.npz") as saved:
        assert np.abs(saved["planes"]).max() > 0.1  # they start below 0.001


@pytest.mark.once
def test_its_run_reopens_when_given_the_class(run, capture):
    with api.open_run(run[0], encoding=Coarse) as model:
        np.testing.assert_array_equal(model.render(capture.held_out[0].camera).colour, run[2])


@pytest.mark.once
def test_its_run_names_the_class_when_not(run):
    with pytest.raises(api.NerfError, match=r"checkpoint\.npz.*FILE\.py:Coarse.*=Coarse"):
        api.open_run(run[0])
    with pytest.raises(api.NerfError, match="is Coarse, not Scaled"):
        api.open_run(run[0], encoding=Scaled)


@pytest.mark.once
def test_the_train_command_resumes_it_from_its_file(run, tmp_path, capsys):
    folder = shutil.copytree(run[0], tmp_path / "run")
    train.main(["--resume", "--steps=140", f"--out={folder}", f"--encoding={__file__}:Coarse"])
    metrics = json.loads((folder / "metrics.json").read_text())
    assert "at step 100" in capsys.readouterr().out
    assert metrics["steps"] == 140
    assert metrics["psnr"] > run[1] - 1


@pytest.mark.once
def test_classic_trains_it_in_both_networks(capture):
    settings = replace(api.SmallSettings(), trunk_layers=1, trunk_width=16, colour_width=16)
    settings = replace(settings, rays=256, occupancy_resolution=32, network_rate=0.01)
    with api.train(capture, settings, steps=500, encoding=Coarse) as model:
        assert api.evaluate(model, capture.held_out).psnr > 25
        planes = model.scene.encoding_parameters()
        assert planes.keys() == {"planes", "coarse_planes"}
        assert all(np.abs(download(field)).max() > 0.02 for field in planes.values())


class Scaled(api.Encoding):
    """Each coordinate times a trainable number, and by hand, the backward pass of that."""

    width = 3
    trainable = {"scale": (3,)}
    fault = None

    @ti.func
    def encode(self, point):
        return ti.Vector([point[axis] * self.scale[axis] for axis in range(3)])

    def backward(self, samples, gradient):
        rows = slice(None if self.fault == "reads stale rows" else samples.count[None])
        points, upstream = samples.position.to_numpy()[rows], download(gradient)[rows, :3]
        addend = np.sum(points * upstream, axis=0) * (1.1 if self.fault == "is too large" else 1)
        if self.fault == "mixes up axes":
            addend = addend[::-1]
        upload(self.scale.grad, addend + download(self.scale.grad) * (self.fault != "overwrites"))


@pytest.mark.parametrize("kind", [TriPlane, Scaled])
def test_the_gradient_check_passes_autodiff_and_a_right_backward_pass(kind):
    assert 0 < api.check_gradient(kind) < 1e-3


def test_the_manuals_encoding_loads_and_passes_the_gradient_check(tmp_path):
    page = (FILE.parents[1] / "docs" / "encodings.md").read_text("utf-8")
    (tmp_path / "waves.py").write_text(page.split("```python")[1].split("```")[0])
    assert 0 < api.check_gradient(load_encoding(f"{tmp_path / 'waves.py'}:Waves")) < 1e-2


@pytest.mark.parametrize(
    "fault", ["is too large", "mixes up axes", "overwrites", "reads stale rows"]
)
def test_the_gradient_check_catches_a_backward_pass_that(fault):
    with pytest.raises(api.NerfError, match=r"Wrong\.scale is \d+% off.*Correct `backward`"):
        api.check_gradient(type("Wrong", (Scaled,), {"fault": fault}))


def test_the_gradient_check_catches_a_loop_that_autodiff_gets_wrong():
    class Looping(api.Encoding):
        width = 1
        trainable = {"factors": (4,)}

        def initial(self, name, rng):
            return np.arange(4.0)

        @ti.func
        def encode(self, point):
            product = 1.0
            for n in range(4):
                product *= ti.exp(-self.factors[n] * point.x)
            return ti.Vector([product])

    with pytest.raises(api.NerfError, match="Make the loops of `encode` static"):
        api.check_gradient(Looping)


@pytest.mark.once
def test_training_refuses_a_wrong_backward_pass_and_leaves_no_run(capture, tmp_path):
    wrong = type("Wrong", (Scaled,), {"fault": "mixes up axes"})
    with pytest.raises(api.NerfError, match="finite differences"):
        api.train(capture, SMALL, steps=1, out=tmp_path / "run", encoding=wrong)
    assert not (tmp_path / "run").exists()


@pytest.mark.once
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"width": 4}, "width is 4, but `encode` returns 3"),
        ({"encode": lambda self, point: point}, "marked with @ti.func"),
        ({"trainable": {"density_0": (3,)}}, "'density_0', which is taken"),
        ({"trainable": {"width": (3,)}}, "'width', which is taken"),
        ({"trainable": {"scale": 3}}, "the shape 3"),
    ],
)
def test_a_mistake_in_the_class_is_named(mistake, message):
    with pytest.raises(api.NerfError, match=message):
        api.check_gradient(type("Wrong", (Scaled,), mistake))


@pytest.mark.once
@pytest.mark.parametrize(
    ("flag", "message"),
    [
        (f"{FILE}", "name the class too"),
        (f"{FILE}:Vec2", "no subclass of api.Encoding named 'Vec2'"),
        ("missing.py:TriPlane", "missing.py is not a Python file"),
    ],
    ids=["no class", "not a class", "no file"],
)
def test_a_mistake_in_the_flag_is_named(flag, message):
    with pytest.raises(api.NerfError, match=message):
        load_encoding(flag)
