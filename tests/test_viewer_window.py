"""The real windows, on a virtual display: real mouse and key events in, screenshots out."""

import json
import shutil
import signal
import time
from functools import partial
from unittest.mock import MagicMock, Mock

import block
import numpy as np
import pytest
from desktop import App, virtual_display
from PIL import Image
from small_scenes import SMALL_FLAGS, write_scene

from taichi_nerf import api, view
from taichi_nerf.outputs.crop import read_crop, write_crop
from taichi_nerf.training.checkpoint import read_checkpoint
from taichi_nerf.training.run_folder import RunFolder
from taichi_nerf.viewer import live, windows

pytestmark = pytest.mark.once

PANEL = 250  # pixels
MIDDLE = (450, 330)


@pytest.fixture(scope="module")
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    with virtual_display() as name:
        yield name


@pytest.fixture(scope="module")
def saved_block(tmp_path_factory):
    scene = write_scene(tmp_path_factory.mktemp("scene"), block.block_capture())
    with block.block_model(api.load_capture(scene), scene) as model:
        api.save_run(model, scene / "run")
    return scene / "run"


@pytest.fixture
def run(saved_block, tmp_path):
    return shutil.copytree(saved_block, tmp_path / "run")


@pytest.fixture
def home(tmp_path):
    """The user's working directory, in which nothing may appear."""
    (tmp_path / "home").mkdir()
    yield tmp_path / "home"
    assert not list((tmp_path / "home").iterdir())


def pixels_of(colour, shot):
    return (np.abs(shot - colour) < 8).all(axis=2)


def silhouette(shot):
    return pixels_of(255 * block.COLOUR, shot)


def middle_of(mask):
    return np.argwhere(mask).mean(axis=0)[::-1] if mask.any() else np.zeros(2)


def alike(shot, other):
    return (silhouette(shot) != silhouette(other)).sum() < 0.02 * silhouette(other).sum()


def moved_to(place):
    return lambda shot: np.abs(middle_of(silhouette(shot)) - place).max() < 20


def from_reset(app, end, holding=None):
    def gesture():
        app.press("r")
        app.drag(MIDDLE, end, holding=holding)

    return gesture


def settled(app):
    """A screenshot of the block once refining no longer changes it."""
    shots = [app.sees(lambda shot: silhouette(shot).sum() > 1000)]

    def unchanged(shot):
        time.sleep(0.3)
        shots.append(shot)
        return len(shots) > 2 and np.array_equal(*(s[:, PANEL:] for s in shots[-2:]))

    return app.sees(unchanged)


def test_ggui_follows_the_mouse_the_keys_and_the_panel(display, run, home):
    flags = "--arch", "cpu", "--size", 900, 660
    with App(display, home, "-m", "taichi_nerf.view", run, *flags) as app:
        app.find_window()
        first = settled(app)
        area, centre = silhouette(first).sum(), middle_of(silhouette(first))
        assert np.abs(centre - MIDDLE).max() < 90 and (first[-20, 20] < 50).all()

        app.sees(moved_to(centre + (100, -30)), from_reset(app, (550, 300), "shift"))
        app.sees(lambda s: 0 < silhouette(s).sum() < area / 2, from_reset(app, (450, 500), "ctrl"))
        app.press("r", "k")
        app.sees(lambda shot: alike(shot, first))
        app.sees(lambda shot: not alike(shot, first), from_reset(app, (600, 330)))
        app.press("k", "r", "c")
        app.sees(lambda shot: pixels_of(block.PHOTO, shot)[100:500, 260:450].all())
        app.press("r")
        app.click(MIDDLE)
        app.sees(lambda shot: pixels_of((44, 160, 44), shot)[-120:, -400:].sum() > 50)  # weights
        app.press("Escape")
        app.sees(lambda shot: alike(shot, first) and (shot[-120:-20, -20] == 255).all())

        app.drag((120, 8), (600, 200))  # the panel comes back, and the camera has not moved
        app.sees(lambda shot: alike(shot, first) and (shot[-20, 20] < 50).all())
        opacity, colour, x_from = (partial(app.click, p) for p in ((16, 180), (16, 111), (85, 466)))
        app.sees(lambda s: (s[50, 800] == 0).all() and (s[330, 450] > 250).all(), opacity)
        app.press("x")
        app.sees(lambda shot: alike(shot, first), colour)
        app.sees(lambda shot: 0 < silhouette(shot).sum() < 0.9 * area, x_from)

        app.xdotool(f"windowsize {app.window} 1200 500")
        app.sees(lambda s: s.shape[1] == 1200 and abs(middle_of(silhouette(s))[0] - 600) < 90)
        app.press("Return")
        app.wait_for((run / "screenshot-1.png").exists)
        app.press("Return", "Escape")
        assert app.exit_status() == 0, app.output

    screenshot = np.asarray(Image.open(run / "screenshot-1.png")).astype(int)
    assert screenshot.shape == (500, 1200, 3) and (screenshot[:, :PANEL] == 255).all()
    assert silhouette(screenshot).any() and (run / "screenshot-2.png").exists()
    assert block.LOW[0] < read_crop(run)[0] < block.HIGH[0]
    assert len(json.loads((run / "path-1.json").read_text())["frames"]) == 61


def test_without_vulkan_the_api_opens_a_plain_window(display, run, home):
    script = f"from taichi_nerf import api; api.view(api.open_run({str(run)!r}), size=(900, 660))"
    hidden = {"VK_DRIVER_FILES": "none.json", "VK_ICD_FILENAMES": "none.json"}
    with App(display, home, "-c", script, **hidden) as app:
        app.find_window()
        app.sees(lambda shot: pixels_of((28, 28, 28), shot)[:400, -300:].mean() > 0.5)  # the keys
        app.press("h")
        centre = middle_of(silhouette(settled(app)))
        app.sees(moved_to(centre + (-100, 30)), from_reset(app, (350, 360), "shift"))
        app.press("b")
        app.sees(lambda shot: (shot[50, 800] == 0).all())
        app.press("Escape")
        assert app.exit_status() == 0 and "ti.GUI" in app.output


def test_without_a_display_the_command_names_render(run, monkeypatch, capsys):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(SystemExit, match="2"):
        view.main([str(run)])
    message = capsys.readouterr().err
    assert "no display" in message and f"taichi_nerf.render {run}" in message


def test_the_command_checks_the_scene_and_compares_with_it(run, ball_folder, monkeypatch, capsys):
    moved = shutil.copytree(read_checkpoint(RunFolder(run).checkpoint).origin.folder, run / "moved")
    monkeypatch.setattr(view, "find_window", Mock())
    monkeypatch.setattr("taichi_nerf.viewer.session.Session", session := Mock())
    view.main([str(run), "--scene", str(moved)])
    assert session.call_args.args[0].capture.folder == moved.resolve()
    with pytest.raises(SystemExit, match="2"):
        view.main([str(run), "--scene", str(ball_folder)])
    assert "not trained on the cameras" in capsys.readouterr().err


def test_a_minimised_window_keeps_its_last_size(monkeypatch):
    window = MagicMock()
    window.get_window_shape.side_effect = (300, 200), (0, 0)
    window.get_cursor_pos.return_value = 0.5, 0.5
    monkeypatch.setattr(windows.ti.ui, "Window", Mock(return_value=window))
    monkeypatch.setattr(windows, "Panel", Mock())
    ggui = windows.GguiWindow("title", Mock(size=(64, 64)))
    assert [ggui.read(0).size for _ in range(2)] == [(300, 200)] * 2
    ggui.close()


@pytest.mark.parametrize(("steps", "crop"), [(0, None), (50, (0, 0, 0, 1, 1, 1))])
def test_a_watched_run_has_the_folders_crop_only_if_it_resumes(tmp_path, monkeypatch, steps, crop):
    write_crop(tmp_path, (0, 0, 0, 1, 1, 1))
    model = Mock(steps=steps, crop=None)
    monkeypatch.setattr(api.Trainer, "__init__", lambda self: setattr(self, "model", model))
    monkeypatch.setattr(live, "find_window", Mock())
    assert live.WatchedTrainer(RunFolder(tmp_path)).model.crop == crop


def test_training_is_watched_paused_saved_and_outlives_its_window(display, ball_folder, home):
    run = RunFolder(home.parent / "run")
    flags = "--out", run.path, "--arch", "cpu", "--steps", 10**6, "--view", *SMALL_FLAGS

    def logged():
        return run.read_log()[-1][0]

    def saved():
        return read_checkpoint(run.checkpoint).steps

    with App(display, home, "-m", "taichi_nerf.train", ball_folder, *flags) as app:
        app.find_window()
        app.sees(lambda shot: np.ptp(shot[260:460, 500:700], axis=2).mean() > 60)  # it has colour
        app.press("space", "n")
        app.wait_for(lambda: saved() == logged() > 1)
        paused_at = logged()
        time.sleep(1)
        assert logged() == paused_at
        app.press("Escape")
        app.wait_for(lambda: logged() > paused_at and not app.windows())
        app.process.send_signal(signal.SIGINT)
        assert app.exit_status() == 130 and saved() == logged()
