"""Exercise 8. Give each warp a tile of pixels, 8 wide and 4 high, instead of a piece of a row.

Check your answer with `python examples/08_atomics.py --exercise`.
"""

import course
import numpy as np
import taichi as ti

from taichi_nerf.runtime.types import IVec2, Static

WIDTH, HEIGHT, WARP = 96, 40, 32


@ti.func
def answer(thread: ti.i32, width: ti.i32) -> IVec2:
    """A thread's row and column. Threads 0 to 31 are the first warp; tiles fit the image."""
    return IVec2(thread // width, thread % width)  # Replace this line.


def check_answer(pixel_of: Static) -> None:
    @ti.kernel
    def assign(pixels: Static):
        for thread in pixels:
            pixels[thread] = pixel_of(thread, WIDTH)

    field = ti.field(IVec2, WIDTH * HEIGHT)
    assign(field)
    pixels = field.to_numpy()
    everyone = set(map(tuple, pixels.tolist())) == set(np.ndindex(HEIGHT, WIDTH))
    course.require("each pixel has one thread", everyone)
    extents = np.ptp(pixels.reshape(-1, WARP, 2), axis=1) + 1
    course.require("each warp has 4 rows of 8 columns", (extents == (4, 8)).all())
