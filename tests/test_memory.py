"""Scenes that are trained one after another, as in a notebook, give their memory back.

New fields need new kernels, which take long to compile. So only one test really frees its fields.
"""

import mmap
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from small_scenes import SMALL, ball

from taichi_nerf import api

pytestmark = [pytest.mark.once, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]
MIB = 2**20


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_a_closed_trainer_and_model_free_their_fields():
    settings = replace(SMALL, table_bits=20, batch=2**17, carve=False, bounds=(-1, -1, -1, 1, 1, 1))
    with api.Trainer(ball(), settings) as trainer:
        trainer.step()  # compiled kernels must not hold on to the fields
        while_training = resident_bytes()
    with trainer.model:
        with_the_model = resident_bytes()
    assert while_training - with_the_model > 128 * MIB
    assert with_the_model - resident_bytes() > 250 * MIB  # the table and its gradient


@pytest.mark.usefixtures("recycled_fields")
def test_scenes_trained_in_turn_do_not_add_up():
    views, models, resident = ball().train[::3], [], []
    images = [np.kron(view.read(), np.ones((32, 32, 1), np.uint8)) for view in views]  # 90 MiB
    cameras = [view.camera.resized(1536, 1536) for view in views]
    capture = api.capture_from_arrays(images, cameras, hold_out_every=0)
    settings = replace(SMALL, bounds=(-1, -1, -1, 1, 1, 1), carve=False)
    for seed in range(3):
        with api.train(capture, settings, steps=2, seed=seed) as model:
            models.append(model)  # as a notebook's history would
        resident.append(resident_bytes())
    assert resident[-1] - resident[0] < sum(image.nbytes for image in images)
