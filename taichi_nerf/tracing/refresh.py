"""Keeping the occupancy grid in step with the field as it learns."""

import taichi as ti

from taichi_nerf.runtime.random import derive, uniform
from taichi_nerf.runtime.types import Static, Vec3
from taichi_nerf.sampling.occupancy import CARVED, FULL_LIFE


@ti.kernel
def probe_cells(
    occupancy: Static,
    field: Static,
    key: ti.u32,
    turn: ti.i32,
    turns: ti.i32,
    least: ti.f32,
    routine: ti.f32,
):
    """Test a random point in each cell of every `turns`th brick for a density above `least`.

    A cell that is unlikely to change is tested only with the chance `routine`.
    """
    ti.loop_config(block_dim=128)
    for n in range(occupancy.bricks // turns * 64):
        brick, slot = (n >> 6) * turns + turn, n & 63
        life, own = occupancy.life[brick, slot], derive(key, n)
        in_doubt = life < FULL_LIFE and occupancy.is_near_life(brick)
        if life != CARVED and (in_doubt or uniform(own, 3) < routine):
            inside = Vec3(uniform(own, 0), uniform(own, 1), uniform(own, 2))
            position = (occupancy.cell_of(brick, slot) + inside) / occupancy.resolution
            density = field.density(field.encode_position(position))
            found = density * occupancy.warp.typical_stretch(position) > least
            occupancy.life[brick, slot] = ti.select(found, FULL_LIFE, ti.max(life - 1, 0))


@ti.kernel
def renew_cells(occupancy: Static, samples: Static, least: ti.f32):
    """Training samples are free probes, and they find the thin parts that random points miss."""
    for s in range(samples.count[None]):
        if samples.density[s] * occupancy.warp.typical_stretch(samples.position[s]) > least:
            brick, slot = occupancy.address(occupancy.cell_at(samples.position[s]))
            if occupancy.life[brick, slot] != CARVED:  # rounding can cross a cell's wall
                occupancy.life[brick, slot] = FULL_LIFE
