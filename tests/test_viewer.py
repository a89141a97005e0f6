"""The viewer without a window: its controller, its frames and its kernels."""

import math
from dataclasses import replace

import block
import numpy as np
import pytest
import taichi as ti
from block import CENTRE, COLOUR, DENSITY, HIGH, LOW, SIDE
from matplotlib import colormaps
from reference import pixel_rays
from scipy.ndimage import zoom

from taichi_nerf import api
from taichi_nerf.capture.transforms import read_cameras
from taichi_nerf.methods.model import FINE_STRIDE
from taichi_nerf.outputs.crop import read_crop
from taichi_nerf.runtime.transfer import to_device
from taichi_nerf.runtime.types import Vec4
from taichi_nerf.viewer import outlines
from taichi_nerf.viewer.controller import Controller
from taichi_nerf.viewer.frames import OFFSETS, Frames, Look
from taichi_nerf.viewer.navigation import Input
from taichi_nerf.viewer.overlays import Overlays
from taichi_nerf.viewer.painting import as_image, draw_lines, enlarge
from taichi_nerf.viewer.rig import opening_rig

SIZE, MIDDLE = (96, 64), (48, 32)


@pytest.fixture(scope="module")
def capture():
    return block.block_capture()


@pytest.fixture(scope="module")
def model(capture):
    with block.block_model(capture) as made:
        yield made


@pytest.fixture
def controller(model, tmp_path):
    model.crop = None
    return Controller(model, SIZE, tmp_path)


def press(controller, *keys):
    for key in keys:
        controller.update(Input(SIZE, cursor=MIDDLE, pressed=(key,)))


def drag(controller, end, *keys, button="LMB", on_panel=False):
    held = {button, *keys}
    controller.update(Input(SIZE, 0, MIDDLE, held, (button,), on_panel=on_panel))
    controller.update(Input(SIZE, 0, end, held))
    controller.update(Input(SIZE, 0, end))


def pixel_of(point, camera):
    x, y, z = (point - camera.position) @ camera.pose[:3, :3]
    return camera.centre + np.array([x, -y]) / -z * camera.focal


def finished(model, camera, look):
    frames = Frames(model, camera, look)
    frames.refine(math.inf)
    assert frames.finished and frames.resolution == camera.size
    return as_image(frames.paint())[..., :3] / 255


# The controller


def test_it_opens_upright_on_the_subject_and_resets_to_that(controller):
    first = controller.camera
    assert pixel_of(CENTRE, first) == pytest.approx(MIDDLE)
    assert first.pose[1, 0] == pytest.approx(0, abs=0.02) and first.pose[1, 1] > 0.8
    assert first.position[1] > HIGH[1]
    drag(controller, (70, 10))
    assert not controller.camera.is_close_to(first)
    press(controller, "r")
    assert controller.camera.is_close_to(first)


@pytest.mark.parametrize("mirror", [1, -1])
def test_orbiting_carries_the_near_side_with_the_mouse(controller, monkeypatch, mirror):
    model = controller.model
    cameras = [replace(c, pose=c.pose * (mirror, 1, 1, 1)) for c in model.origin.cameras]
    monkeypatch.setattr(model, "origin", replace(model.origin, cameras=tuple(cameras)))
    controller.rig = opening_rig(model, SIZE)
    before = controller.camera
    assert np.linalg.det(before.pose) == pytest.approx(mirror)
    drag(controller, (54, 36))
    after = controller.camera
    assert (pixel_of(CENTRE - 10 * before.forward, after) > np.add(MIDDLE, 2)).all()
    assert pixel_of(CENTRE, after) == pytest.approx(MIDDLE)
    assert math.dist(after.position, CENTRE) == pytest.approx(math.dist(before.position, CENTRE))


def test_orbiting_stops_short_of_turning_over(controller):
    drag(controller, (48, 500))
    assert controller.camera.pose[:3, 1] @ controller.model.origin.up > 0


@pytest.mark.parametrize(("keys", "button"), [(["Shift"], "LMB"), ([], "MMB")])
def test_panning_keeps_the_pivot_under_the_pointer(controller, keys, button):
    drag(controller, (70, 12), *keys, button=button)
    assert pixel_of(CENTRE, controller.camera) == pytest.approx((70, 12))


def test_zooming_approaches_the_pivot_and_never_passes_it(controller):
    forward, away = controller.camera.forward, []
    for end in (48, 20), (48, -5000):
        drag(controller, end, "Control")
        away.append((CENTRE - controller.camera.position) @ forward)
    assert 40 > away[0] > away[1] > 0


@pytest.mark.parametrize(("keys", "button"), [(["Alt"], "LMB"), ([], "RMB")])
def test_looking_around_turns_on_the_spot(controller, keys, button):
    before = controller.camera
    drag(controller, (56, 32), *keys, button=button)
    assert controller.camera.position == pytest.approx(before.position)
    assert controller.camera.forward @ before.pose[:3, 0] > 0.1


@pytest.mark.parametrize("rate", [4, 30, 144])
def test_a_second_of_flight_is_as_long_at_any_frame_rate(controller, rate):
    camera, up = controller.camera, controller.model.origin.up
    ways = {"w": camera.forward, "d": camera.pose[:3, 0], "e": up}
    press(controller, "Up")
    for key, way in ways.items():
        for sign, held in (1, key), (0, {"w": "s", "d": "a", "e": "q"}[key]):
            for _ in range(rate):
                controller.update(Input(SIZE, 1 / rate, held={held}))
            assert controller.rig.position == pytest.approx(camera.position + sign * 18 * way)


def test_the_panels_drags_and_an_idle_mouse_leave_the_view_alone(controller):
    rig = controller.rig
    drag(controller, (70, 10), on_panel=True)
    drag(controller, MIDDLE, on_panel=True)
    controller.update(Input(SIZE, 1, (5, 5), {"Shift"}))
    assert controller.rig is rig and controller.probe is None


def test_an_input_camera_is_shown_whole_with_its_own_lens_and_roll(controller):
    roll = np.array([(0, -1, 0, 0), (1, 0, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)])
    pose = controller.model.origin.cameras[3].pose @ roll
    wide = api.Camera(pose, (48, 16), (50, 55), (20, 9), radial=(0.1, 0, 0, 0))
    shown = controller.rig.at(wide, CENTRE, SIZE).camera(SIZE)
    assert shown.is_close_to(replace(wide, size=SIZE, focal=(100, 110), centre=(40, 34)))


def test_the_arrows_step_through_the_input_cameras(controller):
    cameras = controller.model.origin.cameras
    controller.go_to_input(0)
    press(controller, "Left")
    assert controller.camera.pose == pytest.approx(cameras[-1].pose)
    press(controller, "Right", "Right")
    assert controller.camera.pose == pytest.approx(cameras[1].pose)
    drag(controller, (52, 32), "Shift")
    assert controller.input_camera is None


def test_comparing_shows_half_the_photo_then_all_of_it(controller, capture):
    controller.capture, overlays = capture, Overlays(controller)
    for columns in (range(16, 48), range(16, 80), range(0)):
        press(controller, "c")
        screen = np.zeros(SIZE, np.uint32)
        overlays.paste_photo(screen)
        is_photo = (as_image(screen)[..., :3] == block.PHOTO).all(axis=(0, 2))
        assert np.flatnonzero(is_photo).tolist() == list(columns)


def test_photos_that_are_gone_cost_only_a_notice(controller, monkeypatch, tmp_path):
    origin = replace(controller.model.origin, folder=tmp_path / "moved")
    monkeypatch.setattr(controller.model, "origin", origin)
    press(controller, "c")
    assert "moved" in controller.notice and controller.comparison == "render"


def test_a_click_gives_the_rays_density_transmittance_and_weights(controller):
    drag(controller, MIDDLE)
    probe, camera = controller.probe, controller.camera
    enters, _ = block.chords(camera.position, pixel_rays(camera)[32, 48])
    assert 0 <= probe.t[0] - enters < SIDE / 128
    assert probe.density == pytest.approx(DENSITY, rel=1e-3)
    assert probe.transmittance == pytest.approx(np.exp(-DENSITY * (probe.t - probe.t[0])), abs=1e-3)
    assert probe.weight.sum() == pytest.approx(1, abs=0.011)
    assert probe.plot.std() > 10
    press(controller, "Escape")
    assert controller.probe is None and not controller.wants_to_close


def test_a_ray_that_meets_nothing_has_an_empty_plot(controller):
    controller.update(Input(SIZE, cursor=(0, 0), pressed=("LMB",)))
    assert len(controller.probe.t) == 0 and controller.probe.plot.std() > 10


def test_focusing_puts_the_pivot_on_the_surface(controller):
    position = controller.rig.position
    press(controller, "f")
    assert 0 < np.minimum(controller.rig.pivot - LOW, HIGH - controller.rig.pivot).min() < 0.6
    assert controller.rig.position == pytest.approx(position)


def test_a_path_is_previewed_and_saved_without_overwriting(controller, tmp_path):
    keys = []
    for _ in range(3):
        drag(controller, (60, 30))
        press(controller, "k")
        keys.append(controller.camera)
    press(controller, "BackSpace", "p")
    assert controller.camera.is_close_to(keys[0])
    for _ in range(25):
        controller.update(Input(SIZE, 0.1))
    assert controller.camera.is_close_to(keys[1]) and not controller.keyframes.playing

    (tmp_path / "path-1.json").write_text("mine")
    controller.finish()
    controller.finish()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["path-1.json", "path-2.json"]
    assert (tmp_path / "path-1.json").read_text() == "mine"
    saved = read_cameras(tmp_path / "path-2.json", keys[0], SIZE)
    assert len(saved) == 61 and saved[0].is_close_to(keys[0]) and saved[-1].is_close_to(keys[1])


def test_the_crop_box_is_kept_with_the_run(controller, tmp_path):
    press(controller, "x")
    assert read_crop(tmp_path) == controller.model.settings.bounds
    press(controller, "x")
    assert read_crop(tmp_path) is None


def test_a_folder_that_refuses_files_costs_only_a_notice(controller, tmp_path):
    controller.run = tmp_path / "gone"
    press(controller, "k", "j")
    assert "Cannot write" in controller.notice and controller.keyframes.unsaved


# Frames


def test_a_finished_picture_is_the_mean_of_its_passes(controller):
    camera, model = controller.camera, controller.model
    passes = [model.render(replace(camera, centre=camera.centre - o)).colour for o in OFFSETS]
    assert np.abs(np.mean(passes, axis=0) - passes[0]).max() > 0.1
    assert np.abs(finished(model, camera, Look()) - np.mean(passes, axis=0)).max() < 0.01


@pytest.mark.parametrize(
    "mode",
    ["colour", "depth", pytest.param("normals", marks=pytest.mark.once), "opacity", "samples"],
)
def test_each_view_shows_what_the_block_is_made_of(controller, mode):
    pose = np.column_stack([np.eye(3), (*CENTRE[:2], HIGH[2] + 30)])
    camera, background = api.Camera.pinhole(pose, *SIZE, 80), (0.2, 0.4, 0.6)
    picture = finished(controller.model, camera, Look(mode, background, None, (15, 60)))
    samples = math.ceil(math.log(100) / (DENSITY * SIDE * FINE_STRIDE / 128))
    hit, missed = {
        "colour": (COLOUR, background),
        "depth": (colormaps["viridis"](0.49)[:3], background),
        "normals": ((0.5, 0.5, 1), background),
        "opacity": ((1, 1, 1), (0, 0, 0)),
        "samples": colormaps["inferno"]([math.log(1 + samples, 256), 0])[:, :3],
    }[mode]
    assert picture[36, 48] == pytest.approx(hit, abs=0.03)
    assert picture[0, 0] == pytest.approx(missed, abs=0.01)


def test_frames_obey_the_crop_box(controller):
    camera, low = controller.camera, np.array([CENTRE[0], *LOW[1:]])
    picture = finished(controller.model, camera, Look("opacity", crop=(*low, *HIGH)))
    _, inside = block.chords(camera.position, pixel_rays(camera.resized(384, 256)), low)
    expected = (1 - np.exp(-DENSITY * inside)).reshape(64, 4, 96, 4).mean(axis=(1, 3))
    assert np.abs(picture[..., 0] - expected).sum() < 0.03 * expected.sum()


def slow_down(model, monkeypatch, seconds_per_ray, seconds_per_launch=0):
    """Give the frames a clock that only tracing advances, and return it."""
    trace, clock = model.trace, [0.0]

    def slow_trace(origins, *rest, **options):
        clock[0] += seconds_per_launch + seconds_per_ray * origins.shape[0]
        return trace(origins, *rest, **options)

    monkeypatch.setattr(model, "trace", slow_trace)
    monkeypatch.setattr("taichi_nerf.viewer.frames.perf_counter", lambda: clock[0])
    return clock


def test_slow_launches_are_made_few_and_large(controller, monkeypatch):
    clock = slow_down(controller.model, monkeypatch, 1e-6, seconds_per_launch=0.2)
    finished(controller.model, controller.camera, Look())
    assert clock[0] < 20 * 0.2


@pytest.mark.once
@pytest.mark.parametrize("seconds_per_ray", [4e-6, 1e-3])
def test_slow_models_get_fewer_rays_and_still_finish(controller, monkeypatch, seconds_per_ray):
    model, camera = controller.model, controller.camera.resized(150, 100)
    sharp = finished(model, camera, Look())
    clock = slow_down(model, monkeypatch, seconds_per_ray)
    frames, longest = Frames(model, camera, Look()), 0.033 if seconds_per_ray < 1e-5 else 0.15
    assert longest / 2 < math.prod(frames.resolution) * seconds_per_ray <= longest
    while not frames.passes:
        before = clock[0]
        frames.refine()
        assert clock[0] - before < 0.05
        if round(before, 1) % 1 == 0:  # no part of a pass in progress is left blank
            assert np.abs(as_image(frames.paint())[..., :3] / 255 - sharp).mean() < 0.06
    assert frames.resolution == camera.size


def test_a_model_in_training_is_painted_anew(controller):
    frames = Frames(controller.model, controller.camera, Look())
    frames.refine(math.inf)
    occupancy = controller.model.scene.occupancy
    life = occupancy.life.to_numpy()
    occupancy.restore(0 * life)
    complete = frames.follow(math.inf, math.inf)
    occupancy.restore(life)
    assert complete and (as_image(frames.paint()) == 255).all() and not frames.finished


def test_enlarging_is_bilinear_and_keeps_to_its_rows():
    layer = np.random.default_rng(0).random((7, 5, 4), np.float32)
    screen = ti.ndarray(ti.u32, (30, 75))
    enlarge(to_device(layer, Vec4), screen, 3, 70)
    image = as_image(screen.to_numpy())
    expected = zoom(layer[..., :3], (30 / 7, 15, 1), order=1, mode="nearest", grid_mode=True)
    assert np.abs(image[3:70, :, :3] - 255 * expected.swapaxes(0, 1)[3:70]).max() < 0.51
    assert (image[3:70, :, 3] == 255).all() and not image[:3].any() and not image[70:].any()


def test_lines_are_clipped_to_the_view_and_dotted_behind_surfaces():
    camera = api.Camera.pinhole(np.eye(4), 60, 40, 20)
    across, behind = [(-1e4, 0.95, -2), (1e4, 0.95, -2)], [(-1, 0, 1), (1, 0, 1)]
    through = [(-0.01, -0.5, 5), (-0.01, -0.5, -2)]
    lines = np.concatenate([outlines.polyline(p, (1, 0, 0)) for p in (across, behind, through)])
    layer, screen = np.zeros((6, 4, 4), np.float32), ti.ndarray(ti.u32, (60, 40))
    layer[3:, :, 3] = 1.5
    draw_lines(outlines.project(lines, camera, 1), to_device(layer, Vec4), screen)
    red = as_image(screen.to_numpy())[..., 0] == 255
    assert red[10, :30].all() and 3 <= red[10, 30:].sum() <= 7
    assert red[25:, 29].all() and red.sum() == red[10].sum() + 15
