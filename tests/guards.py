"""Catching kernels that read or write out of range. Taichi itself checks only on a CPU and CUDA."""

import math
from collections import defaultdict
from contextlib import contextmanager

import pytest
import taichi as ti

from taichi_nerf.runtime import storage
from taichi_nerf.runtime.storage import Tree

PADDING = 256  # numbers that are watched on each side of a field, if it has as many itself
PADDED_PER_TREE = 7
POISON = 0x7FC0DEAD  # NaN as a float, so that a stray read spoils whatever it goes into


class OutOfRange(AssertionError):
    pass


@ti.kernel
def _nothing():
    pass


@contextmanager
def bounds_checks():
    """Kernels first launched in this block test every index. Yields what reports a failure.

    Taichi looks for failures only in its debug mode, in which compiled kernels would also print
    each intended overflow of a hash. So only an empty kernel runs in that mode.
    """
    config = ti.lang.impl.current_cfg()

    def verify():
        config.debug = True
        try:
            _nothing()
        except ti.TaichiAssertionError as error:
            raise OutOfRange(str(error)) from None
        finally:
            config.debug = False

    before, config.check_out_of_bound = config.check_out_of_bound, True
    try:
        yield verify
    finally:
        config.check_out_of_bound = before


def _numbers(field, shape):
    return math.prod(shape) * getattr(field, "n", 1)


@ti.kernel
def _renew(pads: ti.template()) -> ti.i32:
    """Put poison into both ends of each pad. Returns one that did not hold it, or -1."""
    spoilt = -1
    for n in range(-PADDING, PADDING):
        for number in ti.static(range(len(pads))):
            place = n % pads[number].shape[0]
            if pads[number][place] != POISON:
                ti.atomic_max(spoilt, number)
                pads[number][place] = POISON
    return spoilt


@contextmanager
def guard_padding():
    """Fields made in this block lie between pads of poison. Yields what reports a changed pad.

    On Vulkan and Metal, Taichi lays out a tree's fields by size, and keeps the order of equal ones
    only up to 16 in all. So a pad is as large as the field before it, and large trees are split.
    """
    place, allocate, trees, pads = Tree._place, Tree.allocate, [], []

    def add_pad(node, numbers):
        pads.append(ti.field(ti.i32))
        node.dense(ti.i, numbers).place(pads[-1])

    def place_padded(tree, node, field, shape):
        if shape and not pads:
            add_pad(node, min(_numbers(*new) for new in tree._new if new[1]))
        place(tree, node, field, shape)
        if shape:
            add_pad(node, _numbers(field, shape))

    def allocate_poisoned(tree):
        # No kernel can run until all the fields are placed, so clearing and poisoning come last.
        new, reused, known, tree._reused = tree._new, tree._reused, len(trees), []
        for first in range(0, len(new), PADDED_PER_TREE):
            tree._new = new[first : first + PADDED_PER_TREE]
            allocate(tree)
            if pads:
                trees.append(tuple(pads))
                pads.clear()
        tree._new, tree._reused = [], reused
        allocate(tree)
        for padded in trees[known:]:
            _renew(padded)

    def verify():
        if sizes := [tree[n].shape[0] for tree in trees if (n := _renew(tree)) >= 0]:
            raise OutOfRange(f"A kernel wrote beside the fields of {sizes} numbers.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tree, "_place", place_padded)
        patch.setattr(Tree, "allocate", allocate_poisoned)
        patch.setattr(storage, "_spare_fields", defaultdict(list))  # older ones have no pads
        yield verify
