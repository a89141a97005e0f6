"""No kernel goes out of range: with empty rays, cameras in the box, full buffers and odd sizes."""

from dataclasses import replace

import numpy as np
import pytest
import taichi as ti
from guards import OutOfRange
from small_scenes import in_a_room, looking_at, of_balls, orbit, side_by_side

from taichi_nerf import api
from taichi_nerf.runtime.prefix_sum import PrefixSum
from taichi_nerf.training.checkpoint import read_checkpoint

pytestmark = [pytest.mark.guarded, pytest.mark.usefixtures("recycled_fields")]
BALLS = [(0, 0, 0, 0.6)]
# A thin fog everywhere, of which every sample is kept.
ODD = api.FastSettings(
    levels=3,
    table_bits=8,
    coarsest=3,
    finest=37,
    density_width=12,
    colour_width=12,
    colour_layers=1,
    occupancy_resolution=48,
    batch=1027,
    rays=19,
    coarse_samples=5,
    fine_samples=7,
    strata=301,
    first_strata=301,
    fog=0.1,
    carve=False,
    empty_density=0,
    roulette_weight=0,
    stop_transmittance=0,
    refine_poses="on",
    fit_exposure="on",
)


def awkward_capture(kind):
    """One camera is next to the subject, within its box, and another looks past it."""
    cameras = side_by_side(9, 37) if kind == "forward" else orbit(9, 37)
    poses = looking_at((0, 0, 0), (-0.9, 0.1, 0.1)), looking_at((0, 4, 0), (-4, 3.5, 0))
    cameras += [api.Camera.pinhole(pose, 37, 37, 31) for pose in poses]
    cameras = [camera.resized(37 - 2 * (n % 3), 23) for n, camera in enumerate(cameras)]
    return of_balls(BALLS, cameras) if kind == "object" else in_a_room(cameras, BALLS)


def look_in_every_way(model, capture):
    """Returns the most samples that a ray took."""
    for view in capture.train[-3:]:
        for size in ((1, 1), (19, 7)):
            frame = model.render(view.camera.resized(*size), normals=True, depth="onset")
            assert all(np.isfinite(image).all() for image in frame)
    corners = np.reshape(np.meshgrid(*[(-1e6, -1, 0, 1, 1e6)] * 3), (3, -1)).T[:, None]
    axes = np.vstack([np.eye(3), -np.eye(3)])
    assert np.isfinite(model.query(corners, axes)[0]).all()
    rays = model.render_rays(corners, axes, samples=True)
    assert np.isfinite(rays.colour).all()
    return rays.sample_count.max()


@pytest.mark.parametrize("sampler", ["occupancy", "hierarchical"])
@pytest.mark.parametrize("kind", ["object", "forward", "unbounded"])
def test_training_and_rendering_stay_in_range(request, arch, tmp_path, kind, sampler):
    always = (arch, kind, sampler) == ("cpu", "unbounded", "occupancy")
    if not (always or request.config.getoption("--guards")):
        pytest.skip("it takes long to compile, so it needs --guards")
    capture = awkward_capture(kind)
    bounds = None if kind == "forward" else (-1, -1, -1, 1, 1, 1)
    settings = replace(ODD, kind=kind, sampler=sampler, bounds=bounds)
    with api.Trainer(capture, settings, api.Budget(steps=40)) as trainer, trainer.model as model:
        rays, samples = trainer.pipeline.rays, trainer.pipeline.samples
        rays.count[None] = rays.capacity
        first = trainer.advance()
        if sampler == "occupancy":  # more samples were wanted than fit
            assert first.rays < rays.capacity and first.samples > 0.7 * samples.capacity
        assert look_in_every_way(model, capture) >= ODD.coarse_samples + ODD.fine_samples
        while model.steps < 33:
            trainer.advance()
        trainer.save(tmp_path / "checkpoint.npz")
        before = trainer._snapshot()
        trainer._state.restore_the_rest(read_checkpoint(tmp_path / "checkpoint.npz"))
        np.testing.assert_equal(trainer._snapshot(), before)

        model.scene.occupancy.start_from(np.zeros((ODD.occupancy_resolution,) * 3, bool))
        assert trainer.advance().samples == 0
        assert look_in_every_way(model, capture) == 0


@ti.kernel
def write(field: ti.template(), place: ti.i32):
    field[place] = 1


@ti.kernel
def read(field: ti.template(), row: ti.i32) -> ti.f32:
    return field[row, 0]


@pytest.mark.parametrize("place", [-1, 300, 555])
def test_the_guard_notices_a_stray_write(storage, guard, place):
    with storage.tree() as tree:
        fields = [tree.field(ti.f32, 300) for _ in range(19)]
    write(fields[9], 0)
    write(fields[9], 299)
    guard()
    write(fields[9], place)
    with pytest.raises(OutOfRange):
        guard()


def test_a_stray_read_is_noticed_or_gives_nan(storage, guard, arch):
    with storage.tree() as tree:
        field, _ = tree.field(ti.f32, 7, 3), tree.field(ti.f32, 7, 3)
    assert read(field, 6) == 0
    guard()
    stray = read(field, 7)
    if arch in ("vulkan", "metal"):
        assert np.isnan(stray)
    else:
        with pytest.raises(OutOfRange, match=r"\(7, 3\) with indices \(7, 0\)"):
            guard()


def test_the_guard_notices_a_buffer_that_is_one_too_small(storage, guard):
    sums = PrefixSum(storage, 1000)
    with storage.tree() as tree:
        values = tree.field(ti.i32, 1001)

    @ti.kernel
    def scan(count: ti.i32):
        sums.scan(values, count)

    scan(1000)
    guard()
    scan(1001)
    with pytest.raises(OutOfRange):
        guard()
