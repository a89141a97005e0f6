"""The commands, as a user runs them."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from small_scenes import SMALL, SMALL_FLAGS

from taichi_nerf import api, evaluate, render, train
from taichi_nerf.capture.images import on_white
from taichi_nerf.outputs import report
from taichi_nerf.outputs.metrics import psnr
from taichi_nerf.training import loop
from taichi_nerf.training.checkpoint import read_checkpoint
from taichi_nerf.training.run_folder import RunFolder
from taichi_nerf.validation import flag

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("recycled_fields")]
ROOT = Path(__file__).parents[1]


def call(command, *arguments):
    command.main([str(argument) for argument in arguments])


def spawn(*arguments, **options):
    command = [sys.executable, "-m", "taichi_nerf", *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, text=True, stdout=subprocess.PIPE, **options)


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def trained(ball_folder, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "my run"
    call(
        train,
        ball_folder,
        "--out",
        run,
        "--steps",
        150,
        "--seed",
        4,
        "--scored-views",
        2,
        *SMALL_FLAGS,
    )
    return run


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def test_train_fills_the_run_folder(trained):
    metrics = read(trained / "metrics.json")
    assert metrics["psnr"] > 28 and metrics["ssim"] > 0.95
    assert (metrics["steps"], metrics["arch"], metrics["size"]) == (150, "cpu", [48, 48])
    assert 0 < metrics["train_seconds"] < metrics["wall_seconds"]
    assert [view["name"] for view in metrics["views"]] == ["test/r_0", "test/r_2"]
    assert None not in [read(trained / "settings.json")[f.name] for f in fields(api.FastSettings)]
    rendered, truth, _ = np.hsplit(np.asarray(Image.open(trained / "preview.png")) / 255, 3)
    assert psnr(rendered, truth) == pytest.approx(metrics["views"][0]["psnr"], abs=0.1)
    assert np.asarray(Image.open(trained / "curve.png")).std() > 10


def test_config_replays_a_run_into_a_new_default_folder(
    trained, ball_folder, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    taken = tmp_path / "runs" / ball_folder.name
    taken.mkdir(parents=True)
    call(train, "--config", trained / "settings.json", "--scored-views", 2)
    replay = taken.with_name(taken.name + "-2")
    assert read(replay / "metrics.json")["views"] == read(trained / "metrics.json")["views"]
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("Training for 150 steps on cpu")
    assert all(part in lines[-1] for part in ("PSNR", replay.name, "taichi_nerf.render"))
    resumed = train.read_options([str(ball_folder), "--resume", "--seconds", "9", "--huber", "1"])
    assert (resumed.out.resolve(), resumed.seed, resumed.steps) == (replay, 4, None)
    assert (resumed.settings.huber, resumed.settings.table_bits) == (1, 14)


@pytest.mark.parametrize(
    "given", ["garden", "garden/sparse", "garden/colmap/sparse/1", "garden/a.json"]
)
def test_runs_that_start_together_get_folders_of_their_own(tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    Path("garden/colmap/sparse/1").mkdir(parents=True)
    Path("garden/a.json").touch()
    paths = [RunFolder.new_for(Path(given)).path for _ in range(2)]
    assert paths == [Path("runs/garden"), Path("runs/garden-2")]


def test_a_run_is_saved_as_it_goes(ball_folder, tmp_path, monkeypatch):
    def note(progress):
        reported.append(progress.steps)
        if len(reported) > 1:
            saved.append(read_checkpoint(tmp_path / "checkpoint.npz").steps)

    reported, saved = [], []
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", -1)
    api.train(api.load_capture(ball_folder), SMALL, steps=50, out=tmp_path, callback=note).close()
    assert saved == reported[:-1] and len(saved) > 2


def test_config_does_not_carry_derived_settings_to_another_scene(trained):
    flags = [str(ROOT / "scenes/lego"), "--config", str(trained / "settings.json")]
    settings = train.read_options([*flags, "--strata", "99"]).settings
    assert (settings.bounds, settings.finest, settings.strata, settings.batch) == (
        None,
        None,
        99,
        4096,
    )


def test_config_derives_again_what_a_flag_outdates(trained, tmp_path):
    def settings(*flags):
        return train.read_options(["--config", str(trained / "settings.json"), *flags]).settings

    assert settings("--sampler", "hierarchical").stop_transmittance is None
    assert settings("--kind", "unbounded").bounds is None is not settings("--kind", "object").bounds
    assert settings("--seconds", "900").finest is None is not settings().finest
    from_arrays = read(trained / "settings.json") | {"scene": None}
    (tmp_path / "arrays.json").write_text(json.dumps(from_arrays))
    other = train.read_options(
        [str(ROOT / "scenes/lego"), "--config", str(tmp_path / "arrays.json")]
    )
    assert other.settings.bounds is None
    (tmp_path / "mine.json").write_text('{"preset": "paper", "rays": 64}')
    chosen = train.read_options(["--config", str(tmp_path / "mine.json")]).settings
    assert chosen == api.PaperSettings(rays=64)


def test_classic_trains_resumes_and_renders_through_the_commands(ball_folder, tmp_path, capsys):
    tiny = "--trunk-layers", 1, "--colour-width", 64, "--rays", 128, "--octaves", 4
    call(train, ball_folder, "--method", "classic", "--out", tmp_path, "--steps", 100, *tiny)
    assert "classic method (small preset)" in capsys.readouterr().out
    before = read(tmp_path / "metrics.json")["psnr"]
    call(train, "--resume", "--out", tmp_path, "--steps", 400)
    assert read(tmp_path / "metrics.json")["psnr"] > max(before, 25)
    with pytest.raises(SystemExit):
        call(train, "--resume", "--out", tmp_path, "--method", "fast")
    assert "was trained by the classic method" in capsys.readouterr().err
    call(render, tmp_path, "--path", "held-out", "--out", tmp_path / "frames", "--depth")
    assert np.load(tmp_path / "frames/0000_depth.npy")[24, 24] == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize(
    ("seconds_per_frame", "expected"), [(1, None), (25, [(48, 48)] * 2), (500, [(16, 16)])]
)
def test_a_slow_model_is_scored_on_what_time_allows(
    ball_folder, monkeypatch, seconds_per_frame, expected
):
    ticks = itertools.count(step=seconds_per_frame)
    monkeypatch.setattr(report, "time", SimpleNamespace(perf_counter=lambda: next(ticks)))
    model = SimpleNamespace(settings=api.PaperSettings(), train_seconds=9, render=lambda _: None)
    views = report.affordable_views(model, api.load_capture(ball_folder).held_out)
    assert (views and [view.camera.size for view in views]) == expected


def test_resume_extends_a_finished_run(run, trained):
    call(train, "--resume", "--out", run, "--steps", 400, "--scored-views", 2)
    before, after = read(trained / "metrics.json"), read(run / "metrics.json")
    assert after["steps"] == 400
    assert after["psnr"] > before["psnr"]
    assert after["train_seconds"] > before["train_seconds"]
    assert after["wall_seconds"] > before["train_seconds"] + after["train_seconds"]


def test_evaluate_scores_every_view_and_keeps_the_training_figures(run, trained):
    call(evaluate, run)
    before, after = read(trained / "metrics.json"), read(run / "metrics.json")
    assert len(after["views"]) == 4
    assert after["views"][::2] == before["views"]
    assert after["wall_seconds"] == before["wall_seconds"]


def test_render_writes_frames_and_depth_for_cameras_without_images(trained, ball_folder, tmp_path):
    cameras = shutil.copy(ball_folder / "transforms_test.json", tmp_path)
    call(render, trained, "--cameras", cameras, "--out", tmp_path / "a", "--depth")
    for number, view in enumerate(api.load_capture(ball_folder).held_out):
        frame = np.asarray(Image.open(tmp_path / "a" / f"{number:04d}.png"))
        depth = np.load(tmp_path / "a" / f"{number:04d}_depth.npy")
        assert psnr(frame / 255, on_white(view.read())) > 26
        assert (depth.dtype, depth[0, 0]) == (np.float32, 0)
        assert depth[24, 24] == pytest.approx(3, abs=0.2)
    call(render, trained, "--cameras", cameras, "--out", tmp_path / "b", "--size", 70, 48)
    wide = np.asarray(Image.open(tmp_path / "b" / "0003.png"))
    assert psnr(wide[:, 11:59] / 255, frame / 255) > 45


def test_bad_input_gets_one_message_and_status_2_and_loses_nothing(
    run, ball_folder, tmp_path, capsys
):
    cut, new = shutil.copytree(ball_folder, tmp_path / "cut"), tmp_path / "new"
    (cut / "train/r_5.png").write_bytes((cut / "train/r_5.png").read_bytes()[:200])
    (tmp_path / "typo.json").write_text('{"bacth": 4096}')
    (tmp_path / "log.csv").write_text("mine")
    (tmp_path / "0000.png").write_text("mine")
    cameras = "--cameras", ball_folder / "transforms_test.json"
    before = {path: path.read_bytes() for path in run.iterdir()}
    for message, *command in [
        ("nowhere does not exist", train, tmp_path / "nowhere", "--out", new),
        ("r_5.png: cannot read", train, cut, "--out", new),
        ("r_5.png: cannot read", train, cut, "--out", run, "--overwrite"),
        ("already holds a run", train, ball_folder, "--out", run),
        ("--levels 8, which cannot change", train, "--out", run, "--resume", "--levels", 4),
        ("--masks auto, which cannot change", train, "--out", run, "--resume", "--masks", "off"),
        ("other cameras", train, "--out", run, "--resume", "--downscale", 2),
        ("either --seconds or --steps", train, ball_folder, "--seconds", 1, "--steps", 1),
        ("--batch is 3", train, ball_folder, "--batch", 3),
        ("no setting 'bacth'", train, ball_folder, "--config", tmp_path / "typo.json"),
        ("is a file", train, ball_folder, "--out", tmp_path / "typo.json"),
        ("already holds a run (log.csv)", train, ball_folder, "--out", tmp_path, "--resume"),
        ("no checkpoint to resume", train, "--out", new, "--resume"),
        ("not trained on the cameras", evaluate, run, "--scene", ROOT / "scenes/lego"),
        ("Cannot write", train, ball_folder, "--out", tmp_path / "typo.json" / "run"),
        ("checkpoint.npz does not exist", evaluate, new),
        ("absent.json", render, run, "--cameras", tmp_path / "absent.json", "--out", new),
        ("already holds 0000.png", render, run, *cameras, "--out", tmp_path),
        ("--size", render, run, *cameras, "--out", new, "--size", 0, 9),
    ]:
        with pytest.raises(SystemExit) as stopped:
            call(*command)
        (line,) = capsys.readouterr().err.splitlines()
        assert (stopped.value.code, message in line) == (2, True), line
    assert {path: path.read_bytes() for path in run.iterdir()} == before
    assert not new.exists()


def test_an_unavailable_back_end_gets_status_2(ball_folder, tmp_path):
    absent = "cuda" if sys.platform == "darwin" else "metal"
    child = spawn("train", ball_folder, "--out", tmp_path, "--arch", absent, stderr=subprocess.PIPE)
    (line,) = child.communicate()[1].splitlines()
    assert (child.returncode, f"{absent} back end is not available" in line) == (2, True)


def test_every_setting_is_a_flag():
    shown = spawn("train", "--help", env=os.environ | {"COLUMNS": "200"}).communicate()[0]
    assert [f.name for f in fields(api.FastSettings) if flag(f.name) not in shown] == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these to one process")
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_the_latest_step_and_says_how_to_go_on(
    ball_folder, tmp_path, capsys, number, status
):
    def heed_ctrl_c():  # a background job ignores it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    run, flags = RunFolder(tmp_path), ("--out", tmp_path, "--seconds", 120, "--arch", "cpu")
    with spawn("train", ball_folder, *flags, *SMALL_FLAGS, preexec_fn=heed_ctrl_c) as child:
        try:
            while len(run.read_log()) < 3 and child.poll() is None:
                time.sleep(0.05)
            with pytest.raises(SystemExit):
                call(train, ball_folder, "--out", tmp_path, "--overwrite")
        finally:
            child.send_signal(number)
        last_line = child.communicate()[0].splitlines()[-1]
    assert "Another process is training" in capsys.readouterr().err
    assert child.returncode == status
    steps = read_checkpoint(run.checkpoint).steps
    assert steps == run.read_log()[-1][0] > 16
    assert f"Step {steps:,} is saved" in last_line and f"--resume --out {tmp_path}" in last_line


@pytest.mark.skipif(sys.platform != "linux", reason="it writes to /dev/full")
def test_a_full_disk_keeps_the_last_checkpoint_and_says_so(run, capsys):
    before = (run / "checkpoint.npz").read_bytes()
    (run / "checkpoint.npz.partial").symlink_to("/dev/full")
    with pytest.raises(SystemExit) as stopped:
        call(train, "--resume", "--out", run, "--steps", 160)
    said = capsys.readouterr()
    assert stopped.value.code == 2
    assert "checkpoint.npz: No space left on device. Make room" in said.err.splitlines()[-1]
    assert "Step 150 is saved" in said.out.splitlines()[-1]
    assert (run / "checkpoint.npz").read_bytes() == before
    assert not list(run.glob("*.partial"))
