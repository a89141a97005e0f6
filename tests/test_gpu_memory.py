"""A card with little free memory gets smaller settings."""

import math
from dataclasses import replace

import pytest

from taichi_nerf.capture.framing import frame
from taichi_nerf.capture.sizing import MOST_PIXELS
from taichi_nerf.devices.trial import striped_ball
from taichi_nerf.errors import NerfError
from taichi_nerf.methods import memory
from taichi_nerf.methods.classic import PaperSettings
from taichi_nerf.methods.defaults import resolve
from taichi_nerf.methods.fast import FastSettings
from taichi_nerf.methods.pipelines import pipeline_for
from taichi_nerf.methods.scene import Scene
from taichi_nerf.rays.photos import Photos
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.storage import Tree
from taichi_nerf.training.adam import LeanAdam

pytestmark = pytest.mark.once

LARGE = FastSettings(batch=2**17, table_bits=20)
PLACED = {"bounds": (-1, -1, -1, 1, 1, 1), "strata": 64, "finest": 700}


@pytest.fixture
def free(monkeypatch):
    return lambda megabytes: monkeypatch.setattr(backend, "free_bytes", lambda: megabytes * 1e6)


@pytest.mark.parametrize(
    ("megabytes", "batch", "table_bits"),
    [(math.inf, 2**17, 20), (800, 2**17, 20), (650, 2**17, 19), (420, 2**16, 18), (240, 2**13, 15)],
)
def test_the_batch_and_the_table_shrink_only_as_far_as_they_must(
    free, capsys, megabytes, batch, table_bits
):
    free(megabytes)
    fitted = memory.fit(LARGE, FastSettings())
    assert (fitted.batch, fitted.table_bits) == (batch, table_bits)
    assert (f"--table-bits {table_bits}" in capsys.readouterr().err) == (fitted != LARGE)


def test_what_the_user_gave_stays_or_is_refused(free):
    free(490)
    assert memory.fit(LARGE, FastSettings(batch=2**17)) == replace(LARGE, table_bits=16)
    with pytest.raises(NerfError, match="490 MB are free.*--table-bits"):
        memory.fit(LARGE, FastSettings(table_bits=20))


def test_defaults_and_photos_follow_the_free_memory(free):
    capture = striped_ball(8, 32)
    scene = FastSettings(**PLACED), Photos(capture.train), frame(capture), None, 1000
    assert (resolve(*scene).table_bits, memory.room_for_photos()) == (20, MOST_PIXELS)
    free(300)
    assert (resolve(*scene).table_bits, memory.room_for_photos()) == (17, 30e6)


def test_the_classic_method_takes_its_rays_in_more_parts(free, storage):
    free(100)
    pipeline = pipeline_for(storage, Scene(storage, PaperSettings(**PLACED)))
    assert (pipeline.parts, pipeline.rays.capacity) == (128, 8)


def test_the_estimate_covers_the_fields_that_grow(monkeypatch, storage):
    sizes, declare = [], Tree.field

    def field(tree, dtype, *shape, vector=0, grad=False):
        sizes.append(4 * math.prod(shape) * max(vector, 1) * (1 + grad))
        return declare(tree, dtype, *shape, vector=vector, grad=grad)

    monkeypatch.setattr(Tree, "field", field)
    settings = FastSettings(batch=2**16, table_bits=17, stop_transmittance=0.03, **PLACED)
    scene = Scene(storage, settings)
    pipeline_for(storage, scene)
    LeanAdam(storage, scene.encoding_parameters(), 0.9)
    assert sum(sizes) == pytest.approx(memory.bytes_needed(settings) - memory.OTHER_BYTES, rel=0.1)
