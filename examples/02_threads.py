"""Lesson 2. Threads and blocks. Its page is docs/course/02_threads.md."""

import course
import numpy as np
import taichi as ti
from matplotlib.figure import Figure
from taichi.lang.simt.block import SharedArray, sync

from taichi_nerf.runtime.prefix_sum import PrefixSum
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Static

SIDE = 1024
COUNT = SIDE * SIDE  # numbers to work on
BINS = 16  # they are below this
ROUNDS = 32  # of counting them; a shorter race can end before a CPU's second core wakes
BLOCK = 128  # threads to a block


@ti.kernel
def copy_by_rows(source: Static, target: Static):
    for thread in range(COUNT):
        target[thread] = source[thread]  # neighbouring threads, neighbouring addresses


@ti.kernel
def copy_by_columns(source: Static, target: Static):
    for thread in range(COUNT):
        n = thread % SIDE * SIDE + thread // SIDE  # neighbouring threads, a whole row apart
        target[n] = source[n]


@ti.kernel
def count_racing(values: Static, counts: Static, rounds: ti.i32):
    for _, n in ti.ndrange(rounds, COUNT):
        counts[values[n]] = counts[values[n]] + 1  # another thread may write after this one reads


@ti.kernel
def count_atomically(values: Static, counts: Static, rounds: ti.i32):
    for _, n in ti.ndrange(rounds, COUNT):
        counts[values[n]] += 1  # on a field, += is ti.atomic_add


@ti.kernel
def sum_atomically(values: Static, total: Static):
    total[0] = 0
    for n in values:
        total[0] += values[n]  # right, but all the threads queue at one address


@ti.kernel
def sum_in_registers(values: Static, total: Static):
    total[0] = 0
    for thread in range(COUNT // 64):
        own = 0
        for turn in range(64):  # an inner loop is serial
            own += values[turn * (COUNT // 64) + thread]
        total[0] += own


@ti.kernel
def sum_in_blocks(values: Static, total: Static):
    total[0] = 0
    ti.loop_config(block_dim=BLOCK)
    for n in range(COUNT):
        sums, thread = SharedArray(BLOCK, ti.i32), n % BLOCK  # one array for the whole block
        sums[thread] = values[n]
        for half in ti.static((64, 32, 16, 8, 4, 2, 1)):
            sync()  # wait until every thread of the block has written
            if thread < half:
                sums[thread] = sums[thread] + sums[thread + half]
        if thread == 0:
            total[0] += sums[0]


@ti.kernel
def add_from_behind(source: Static, target: Static, reach: ti.i32):
    for n in source:
        target[n] = source[n] + (source[ti.max(n - reach, 0)] if n >= reach else 0)


def scan_by_doubling(values: ti.Field, sums: ti.Field, spare: ti.Field) -> ti.Field:
    """Running totals. After each pass, an element holds the sum of twice as many values."""
    copy_by_rows(values, sums)
    for power in range((COUNT - 1).bit_length()):
        add_from_behind(sums, spare, 2**power)  # in place, this would be a race
        sums, spare = spare, sums
    return sums


@ti.kernel
def scan_by_runs(prefix_sum: Static, values: Static):
    prefix_sum.scan(values, COUNT)  # taichi_nerf's own


def lesson() -> Figure:
    numbers = np.random.default_rng(0).binomial(BINS - 1, 0.5, COUNT)
    values, times = course.field_of(numbers), {}
    first, second, total = (ti.field(ti.i32, size) for size in (COUNT, COUNT, 1))

    for copy, target in ((copy_by_rows, first), (copy_by_columns, second)):
        copy(values, target)
        course.check(f"{copy.__name__} copies", target.to_numpy(), numbers, 0)
        times[copy.__name__] = course.seconds(copy, values, target)

    raced, counts = ti.field(ti.i32, BINS), ti.field(ti.i32, BINS)
    count_racing(values, raced, ROUNDS)
    count_atomically(values, counts, ROUNDS)
    histogram = ROUNDS * np.bincount(numbers)
    print(f"count_racing lost {histogram.sum() - raced.to_numpy().sum():,} of {histogram.sum():,}")
    course.check("count_atomically loses none", counts.to_numpy(), histogram, 0)

    gpu_only = [sum_in_blocks] if course.on_gpu("sum_in_blocks") else []
    for add_up in (sum_atomically, sum_in_registers, *gpu_only):
        add_up(values, total)
        course.check(f"{add_up.__name__} is NumPy's sum", total[0], numbers.sum(), 0)
        times[add_up.__name__] = course.seconds(add_up, values, total)

    prefix_sum, expected = PrefixSum(Storage(), COUNT), numbers.cumsum()
    scan_by_runs(prefix_sum, values)
    doubled = scan_by_doubling(values, first, second)
    course.check("scan_by_doubling is NumPy's cumsum", doubled.to_numpy(), expected, 0)
    course.check("scan_by_runs is too", prefix_sum.before.to_numpy()[1:], expected, 0)
    times["scan_by_doubling"] = course.seconds(scan_by_doubling, values, first, second)
    times["scan_by_runs"] = course.seconds(scan_by_runs, prefix_sum, values)

    if course.device() in ("cpu", "cuda"):
        ti.profiler.clear_kernel_profiler_info()
        scan_by_doubling(values, first, second)
        scan_by_runs(prefix_sum, values)
        ti.profiler.print_kernel_profiler_info()
    else:
        print("skipped: the kernel profiler. It needs --arch cpu or cuda.")

    figure, axes = course.panels(2)
    axes[0].bar(range(BINS), counts.to_numpy(), label="count_atomically")
    axes[0].bar(range(BINS), raced.to_numpy(), width=0.4, label="count_racing")
    axes[0].set(title="a histogram, twice", xlabel="value", xticks=range(0, BINS, 3))
    axes[0].legend(loc="upper left", fontsize="small")
    milliseconds = {name: 1e3 * time for name, time in times.items()}
    course.report(axes[1], f"milliseconds on {course.device()}", milliseconds)
    return figure


if __name__ == "__main__":
    course.run(lesson, profile=True)
