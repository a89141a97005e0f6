"""A run that is killed, at whatever moment, opens, resumes, and ends as if it had not been.

A trainer takes seconds to start, and Taichi's threads do not survive a fork. So this process
computes the steps, and each victim is a fork that does all the rest: it claims the run, restarts
its records, logs and saves, over and over. Nothing else in a trainer's life touches the disk.
"""

import multiprocessing
import signal
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from small_scenes import SMALL

from taichi_nerf import api, train
from taichi_nerf.training import adam, corrector
from taichi_nerf.training.checkpoint import read_checkpoint
from taichi_nerf.training.loop import run_training, taking_over
from taichi_nerf.training.run_folder import RunFolder

pytestmark = [
    pytest.mark.once,
    pytest.mark.usefixtures("recycled_fields"),
    pytest.mark.skipif(sys.platform != "linux", reason="only there is it safe to fork"),
    pytest.mark.filterwarnings("ignore:.*use of fork"),
]
KILLS, STEPS = 20, 140


def record_until_killed(trainer, run, progress, arrays, has_saved):
    trainer.advance, trainer._snapshot = lambda: progress, lambda: arrays
    while True:
        with taking_over(run, resume=True, overwrite=False):
            run_training(trainer, run, lambda _: True)
        has_saved.set()


def kill_at_random(trainer, run, progress, arrays, rng):
    """Returns whether that was in the middle of a save. Half of the kills aim at the first one."""
    forks, partial = multiprocessing.get_context("fork"), run.path / "checkpoint.npz.partial"
    if aimed := rng.random() < 0.5:
        partial.unlink(missing_ok=True)
    has_saved = forks.Event()
    task = trainer, run, progress, arrays, has_saved
    victim = forks.Process(target=record_until_killed, args=task, daemon=True)
    victim.start()
    while victim.is_alive() and not (partial.exists() if aimed else has_saved.is_set()):
        time.sleep(0.0005)
    time.sleep(rng.uniform(0, 0.003 if aimed else 0.1))
    victim.kill()
    victim.join()
    assert victim.exitcode == -signal.SIGKILL
    return aimed and partial.exists()


def test_a_run_survives_twenty_kills_and_ends_exactly_as_without(
    ball_folder, tmp_path, monkeypatch
):
    # So that this small run has all that a large one carries from step to step.
    monkeypatch.setattr(adam, "SMALL_TABLE", 0)
    monkeypatch.setattr(corrector, "TRIAL_RAYS", 700)
    monkeypatch.chdir(tmp_path)
    settings = replace(SMALL, refine_poses="on", fit_exposure="on")
    capture, run = api.load_capture(ball_folder), RunFolder("runs/killed")
    rng, reports, kills_while_saving = np.random.default_rng(0), [], 0

    with api.Trainer(capture, settings, api.Budget(steps=STEPS)) as trainer, trainer.model:
        with run.claimed():
            run_training(trainer, run, lambda progress: reports.append(progress) or True)
        snapshots = {1: trainer._snapshot()}
        for _ in range(KILLS):
            for _ in range(5):
                trainer.step()
            steps = trainer.model.steps
            snapshots[steps] = trainer._snapshot()
            progress = replace(reports[0], steps=steps)
            kills_while_saving += kill_at_random(trainer, run, progress, snapshots[steps], rng)

            assert train.read_options([str(ball_folder), "--resume"]).out == run.path
            assert run.read_log()[0][0] == 1
            survivor = snapshots[read_checkpoint(run.checkpoint).steps]
            with np.load(run.checkpoint) as stored:
                np.testing.assert_equal(dict(stored), survivor)
        while not trainer.done:
            trainer.step()
        unbroken = trainer.model.scene.state()

    assert kills_while_saving
    assert survivor["gradient_grid"].size and survivor["pose_verdict"].size
    with api.train(capture, out=run.path, resume=True) as resumed:
        np.testing.assert_equal(resumed.scene.state(), unbroken)
    with np.load(run.checkpoint) as finished:
        assert "gradient_grid" not in finished
