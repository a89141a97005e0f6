"""Run as a child process: given a back end and a batch size, trains briefly and reports."""

import json
import sys

import numpy as np

from taichi_nerf.capture.arrays import capture_from_arrays
from taichi_nerf.capture.record import Capture
from taichi_nerf.methods.fast import FastSettings
from taichi_nerf.outputs.metrics import score_view
from taichi_nerf.runtime import backend
from taichi_nerf.training.budget import Budget
from taichi_nerf.training.trainer import Trainer

STEPS = 96
DISTANCE = 4.0


def striped_ball(views: int = 32, size: int = 96) -> Capture:
    """Photos of a unit ball, from a spiral of cameras around it."""
    focal = 1.5 * size
    across = (np.arange(size) + 0.5 - size / 2) / focal
    local = np.dstack([*np.meshgrid(across, -across), -np.ones((size, size))])
    local /= np.linalg.norm(local, axis=2, keepdims=True)
    images, poses = [], []
    for view, height in enumerate(np.linspace(-0.9, 0.9, views)):
        right = np.array([-np.sin(2.4 * view), np.cos(2.4 * view), 0])
        back = np.cross(right, (0, 0, np.sqrt(1 - height**2))) + (0, 0, height)
        poses.append(np.column_stack([right, np.cross(back, right), back, DISTANCE * back]))
        rays = local @ poses[-1][:, :3].T
        nearest = -DISTANCE * rays @ back
        gap = 1 - DISTANCE**2 + nearest**2
        surface = DISTANCE * back + (nearest - np.sqrt(gap.clip(0)))[..., None] * rays
        images.append(np.dstack([0.5 + 0.4 * np.sin(6 * surface), gap > 0]))
    return capture_from_arrays(images, poses, focal)


def trial(batch: int) -> tuple[float, float]:
    """The PSNR of the held-out views, and the seconds that the steps took."""
    capture = striped_ball()
    with Trainer(capture, FastSettings(batch=batch), Budget(steps=STEPS)) as trainer, trainer.model:
        first = last = trainer.advance()
        while not trainer.done:
            last = trainer.advance()
        psnr = np.mean([score_view(trainer.model, view).psnr for view in capture.held_out])
    return float(psnr), last.seconds - first.seconds


if __name__ == "__main__":
    backend.start(sys.argv[1])
    print("\ntrial:", json.dumps(trial(int(sys.argv[2]))))
