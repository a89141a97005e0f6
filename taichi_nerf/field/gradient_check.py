"""Checking an encoding: that it is complete, and its backward pass against finite differences."""

from contextlib import closing

import numpy as np
import taichi as ti

from taichi_nerf.errors import NerfError
from taichi_nerf.field.encoding import Encoding
from taichi_nerf.field.product import store_row
from taichi_nerf.rays.space import Rays
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import download, upload
from taichi_nerf.runtime.types import Array, Static, Vec3
from taichi_nerf.sampling.samples import Samples

POINTS, PROBES = 256, 6
SCATTER = 0.1  # around the first values, at which a product of fields may have no gradient at all
NUDGE = 1e-3  # large enough for float32
TOLERANCE = 0.02


def check_gradient(kind: type[Encoding]) -> float:
    """The largest relative error in the gradients of an encoding's trainable fields.

    Raises `NerfError` if it is more than rounding explains.
    """
    with closing(Storage()) as storage:
        encoding = kind(storage)
        _check_interface(encoding)
        errors = _gradient_errors(storage, encoding) if encoding.parameters else {}
    for name, error in errors.items():
        if not error < TOLERANCE:
            advice = "Correct `backward`, which must add to `.grad` for the first `count` samples."
            if kind.backward is Encoding.backward:
                advice = "Make the loops of `encode` static, with ti.static(range(...))."
            raise NerfError(
                f"The gradient of {kind.__name__}.{name} is {error:.0%} off its finite "
                f"differences. {advice}"
            )
    return max(errors.values(), default=0.0)


def _check_interface(encoding: Encoding) -> None:
    name = type(encoding).__name__
    if not hasattr(encoding.encode, "_is_taichi_function"):
        raise NerfError(f"{name} needs a method `encode(self, point)`, marked with @ti.func.")
    width, returned = getattr(encoding, "width", None), _returned_width(encoding)
    if width != returned:
        raise NerfError(
            f"{name}.width is {width}, but `encode` returns {returned} numbers. Make them agree."
        )


def _gradient_errors(storage: Storage, encoding: Encoding) -> dict[str, float]:
    rng = np.random.default_rng(0)
    # As in training, the buffers hold stale rows past the batch, and the gradients are added to.
    samples = Samples(storage, Rays(storage, 1), 2 * POINTS)
    with storage.tree() as tree:
        upstream = tree.field(ti.f32, samples.capacity, encoding.width)
    samples.count[None] = POINTS
    samples.position.from_numpy(rng.random((samples.capacity, 3), np.float32))
    weights = rng.normal(size=upstream.shape)
    for name, field in encoding.parameters.items():
        upload(field, encoding.initial(name, rng) + rng.normal(0, SCATTER, field.shape))
    for share in (0.25, 0.75):
        upload(upstream, share * weights)
        encoding.backward(samples, upstream)
    return {
        name: _error(encoding, field, samples, weights[:POINTS], rng)
        for name, field in encoding.parameters.items()
    }


def _error(
    encoding: Encoding,
    field: ti.Field,
    samples: Samples,
    upstream: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """How far the gradient is from the slopes that are measured in a few random directions."""

    def response(values: np.ndarray) -> float:
        encoded = np.empty(upstream.shape, np.float32)
        upload(field, values)
        _encode(encoding, samples, encoded)
        return float(np.sum(encoded * upstream))

    values, gradient, pairs = download(field), download(field.grad), []
    for _ in range(PROBES):
        probe = NUDGE * rng.normal(size=values.shape)
        difference = (response(values + probe) - response(values - probe)) / 2
        pairs.append((np.sum(gradient * probe), difference))
    upload(field, values)
    claimed, measured = np.transpose(pairs)
    return float(np.abs(claimed - measured).max() / max(np.abs(measured).max(), 1e-12))


@ti.kernel
def _returned_width(encoding: Static) -> ti.i32:
    return encoding.encode(Vec3(0.5)).n


@ti.kernel
def _encode(encoding: Static, samples: Static, encoded: Array):
    for s in range(samples.count[None]):
        store_row(encoded, s, 0, encoding.encode(samples.position[s]))
