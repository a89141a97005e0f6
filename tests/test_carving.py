"""Carving and skipping must erase nothing."""

from dataclasses import replace

import numpy as np
import pytest
import small_scenes

from taichi_nerf import api
from taichi_nerf.capture.framing import frame
from taichi_nerf.rays.photos import Photos
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.sampling.bounds import find_bounds
from taichi_nerf.sampling.hull import carve

pytestmark = pytest.mark.usefixtures("recycled_fields")
SCENES = [small_scenes.wires, small_scenes.fog, small_scenes.overflowing, small_scenes.bad_mask]


@pytest.mark.parametrize(("scene", "widest"), list(zip(SCENES, (2.5, 5, 5.5, 1.7), strict=True)))
def test_the_bounds_hold_the_subject_and_little_else(scene, widest):
    capture, subject = scene()
    (low, high), agree = find_bounds(Photos(capture.train), frame(capture).box)
    assert agree
    assert ((low < subject) & (subject < high)).all()
    assert (high - low).max() < widest


def test_wrong_poses_in_an_eighth_of_the_photos_carve_nothing_real():
    capture, subject = small_scenes.wrong_poses()
    photos = Photos(capture.train)
    box, agree = find_bounds(photos, frame(capture).box)
    low, high = box
    assert not agree
    assert ((low < subject) & (subject < high)).all()
    space = SceneSpace.around(box)
    spared = carve(photos, space, 128)
    assert spared[tuple((space.from_input(subject) * 128).astype(int).T)].all()
    assert spared.mean() < 0.4


@pytest.mark.once
@pytest.mark.parametrize("scene", SCENES)
def test_a_carved_run_keeps_the_subject_and_scores_like_an_uncarved_one(scene):
    capture, subject = scene()
    settings = api.FastSettings(batch=4096, table_bits=14, occupancy_resolution=64)
    plain = replace(settings, carve=False, skip_empty=False)

    def score_of(chosen, seed):
        with api.train(capture, chosen, steps=500, seed=seed) as model:
            assert np.mean(model.query(subject, (0, 0, 1))[0] > 0) > 0.96
            return api.evaluate(model, capture.held_out).psnr

    # Seeds differ by up to 1.5 dB on a bad mask, which runs learn by heart, each in its own way.
    # At equal steps, the wires lose 0.6 dB on average.
    slack = 1.1 if scene in (small_scenes.wires, small_scenes.bad_mask) else 0.3
    score, uncarved = (np.mean([score_of(s, seed) for seed in (0, 1)]) for s in (settings, plain))
    print(f"{scene.__name__}: carved {score:.2f} dB, uncarved {uncarved:.2f} dB")
    assert score > uncarved - slack > 24
