import gc
import itertools
import mmap
import re
import sys
import weakref
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import taichi as ti
from reference import fill

from taichi_nerf.errors import NerfError
from taichi_nerf.runtime import backend, clock, launching
from taichi_nerf.runtime import storage as storage_module
from taichi_nerf.runtime.prefix_sum import PrefixSum
from taichi_nerf.runtime.random import step_keys, uniform
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import clear, download, to_device, upload
from taichi_nerf.runtime.types import Array, Static, Vec4


@ti.kernel
def draw(key: ti.u32, out: ti.types.ndarray()):
    for index in range(out.shape[0]):
        out[index] = uniform(key, index)


def test_random_numbers_are_the_pcg_hash_on_every_device():
    key, numbers = step_keys(3, 7, 1)[0], np.empty(20000, np.float32)
    draw(key, numbers)
    state = (np.arange(20000, dtype=np.uint32) + np.uint32(key)) * np.uint32(747796405)
    state += np.uint32(2891336453)
    word = ((state >> ((state >> 28) + 4)) ^ state) * np.uint32(277803737)
    np.testing.assert_array_equal(numbers, (((word >> 22) ^ word) >> 8) / 2**24)
    assert np.abs(np.histogram(numbers, 10, (0, 1))[0] - 2000).max() < 170


def test_prefix_sums_match_cumsum_for_any_count(storage):
    sums = PrefixSum(storage, 1000)
    with storage.tree() as tree:
        values = tree.field(ti.i32, 1000)

    @ti.kernel
    def scan(count: ti.i32):
        sums.scan(values, count)

    for count in (0, 1, 31, 32, 517, 1000):
        numbers = np.random.default_rng(count).integers(0, 99, 1000)
        fill(values, numbers)
        scan(count)
        assert sums.before.to_numpy()[: count + 1].tolist() == [0, *np.cumsum(numbers[:count])]


def test_fields_made_after_others_were_freed_are_zero_and_separate():
    for rows in (5, 5, 300, 5):
        storage = Storage()
        with storage.tree() as tree:
            one, other = (tree.field(ti.f32, rows, 4, grad=True) for _ in range(2))
        one.fill(1)
        one.grad.fill(2)
        assert [f.to_numpy().sum() for f in (one, other, other.grad)] == [4 * rows, 0, 0]
        other.grad.fill(3)
        storage.close()


@pytest.mark.once
def test_kept_fields_return_to_their_roles_in_whatever_order_they_were_released(monkeypatch):
    monkeypatch.setattr(storage_module, "FREEING_ARCHS", ())
    monkeypatch.setattr(storage_module, "_spare_fields", defaultdict(list))

    def roles(closing_order):
        owners, fields = [Storage(), Storage(), Storage()], []
        for owner in owners:
            with owner.tree() as tree:
                fields += [tree.field(ti.f32, 3), tree.field(ti.f32, 3)]
        for index in closing_order:
            owners[index].close()
        return list(map(id, fields))

    assert roles([0, 1, 2]) == roles([1, 2, 0]) == roles([2, 1, 0])


def test_a_mistake_in_a_kernel_is_shown_with_its_place():
    @ti.kernel
    def mistaken() -> ti.i32:
        return 1 + undefined  # noqa: F821

    with pytest.raises(ti.TaichiNameError) as raised:
        mistaken()
    place, source, caret = str(raised.value).strip().splitlines()[:3]
    line = int(re.search(r'test_runtime.py", line (\d+), in mistaken', place)[1])
    assert source == Path(__file__).read_text("utf-8").splitlines()[line - 1]
    assert caret.index("^") == source.index("undefined")


@pytest.mark.filterwarnings("ignore:.*Calling non-taichi function")
def test_the_clock_runs_with_kernels_but_not_with_their_compiling(monkeypatch):
    ticks = [0.0]
    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: ticks[0]))
    monkeypatch.setattr(clock, "_seconds_stopped", 0.0)

    def pass_a_second():
        ticks[0] += 1
        return 7

    @ti.kernel
    def slow_to_compile() -> ti.i32:
        return pass_a_second()

    program = type(ti.lang.impl.get_runtime().prog)
    compile_kernel, compiled = program.compile_kernel, []

    def compile_slowly(*arguments):
        if not compiled:
            compiled.append(pass_a_second())
        return compile_kernel(*arguments)

    monkeypatch.setattr(program, "compile_kernel", compile_slowly)
    assert slow_to_compile() == pass_a_second()
    assert (ticks[0], clock.now()) == (3, 1)


def test_fields_too_large_for_one_vulkan_launch_are_copied_and_cleared(storage):
    with storage.tree() as tree:
        field = tree.field(ti.f32, 2**20 + 1, 8)
    values = np.random.default_rng(0).random(field.shape, np.float32)
    upload(field, values)
    np.testing.assert_array_equal(download(field), values)
    clear(field)
    assert not download(field).any()


@pytest.mark.once
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_dropped_arrays_of_vectors_give_their_memory_back():
    def resident_pages():
        return int(Path("/proc/self/statm").read_text().split()[1])

    vectors = np.ones((2**20, 4), np.float32)
    before = resident_pages()
    for _ in range(30):
        to_device(vectors, Vec4)
    assert (resident_pages() - before) * mmap.PAGESIZE < 10 * vectors.nbytes


def test_later_launches_pass_on_what_taichis_own_do_and_keep_nothing_alive(monkeypatch):
    @ti.data_oriented
    class Scale:
        def __init__(self, factor):
            self.factor = factor

    @ti.kernel
    def mix(a: ti.f32, scale: Static, b: ti.u32, vector: Vec4, c: ti.i32, out: Array, d: Static):
        out[0] = a * scale.factor + ti.f32(b >> 28) + vector.dot(Vec4(1, 2, 3, 4)) - c + d

    mix._primal.launcher = launching.Launcher(mix._primal)
    long_ways = Mock(wraps=launching._taichis_call)
    monkeypatch.setattr(launching, "_taichis_call", long_ways)
    scales, rng = [Scale(2), Scale(-3)], np.random.default_rng(0)
    cases = list(itertools.product(range(2), (ti.f32, ti.i32), (0, 100)))
    for index, dtype, d in 3 * cases:
        a, c, *vector = rng.integers(-9, 9, 6)
        out = ti.ndarray(dtype, 1)
        mix(np.float32(a), scales[index], 2**32 - 1, vector, c, out, d)
        assert out[0] == a * scales[index].factor + 15 + np.dot(vector, (1, 2, 3, 4)) - c + d
    assert sum(call.args[0] is mix._primal for call in long_ways.call_args_list) == len(cases)
    long_ways.reset_mock()
    last = weakref.ref(scales.pop())
    gc.collect()
    assert last() is None


def test_the_back_end_cannot_change_under_living_models(arch):
    with pytest.raises(NerfError, match="new Python process"):
        backend.start("vulkan" if arch == "cpu" else "cpu")
