"""Run as a child process: exits with 0 if the back end named as its argument can run a kernel."""

import sys

import taichi as ti

from taichi_nerf.runtime import backend

if __name__ == "__main__":
    backend.start(sys.argv[1], log_level=ti.TRACE)
    ones = ti.ndarray(ti.f32, 4)
    ones.fill(1)
    sys.exit(int(ones.to_numpy().sum() != 4))
