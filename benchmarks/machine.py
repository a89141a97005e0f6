"""How quick this machine is, so that times from different machines can be compared."""

import os
import subprocess
import sys

REFERENCE_GFLOPS = 180  # the two cores for which the targets are set

MATMUL = """
import timeit, numpy
a = numpy.ones((2048, 2048), numpy.float32)
print(2e-9 * 2048**3 / min(timeit.repeat(lambda: a @ a, number=1, repeat=20)))
"""


def matmul_gflops() -> float:
    """NumPy's float32 rate, without any setting that holds OpenBLAS to an older processor."""
    free = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    return float(subprocess.check_output([sys.executable, "-c", MATMUL], env=free))
