"""Solution 8. The warp's number chooses the tile, and the thread's lane a pixel in it."""

import taichi as ti

from taichi_nerf.runtime.types import IVec2


@ti.func
def answer(thread: ti.i32, width: ti.i32) -> IVec2:
    warp, lane, across = thread // 32, thread % 32, width // 8
    return IVec2(warp // across * 4 + lane // 8, warp % across * 8 + lane % 8)
