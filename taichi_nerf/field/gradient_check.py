"""Checking an encoding's backward pass against finite differences."""

import numpy as np
import taichi as ti

from taichi_nerf.errors import NerfError
from taichi_nerf.field.encoding import Encoding
from taichi_nerf.rays.space import Rays
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import download, upload
from taichi_nerf.runtime.types import Array, Static
from taichi_nerf.sampling.samples import Samples

POINTS, PROBES = 256, 4
NUDGE = 1e-3  # large enough for float32
TOLERANCE = 0.02


def check_gradient(kind: type[Encoding]) -> float:
    """The largest relative error in the gradients of an encoding's trainable fields.

    Raises `NerfError` if it is more than rounding explains.
    """
    storage, rng = Storage(), np.random.default_rng(0)
    try:
        encoding = kind(storage)
        samples = Samples(storage, Rays(storage, 1), POINTS)
        with storage.tree() as tree:
            upstream = tree.field(ti.f32, POINTS, encoding.width)
        samples.count[None] = POINTS
        samples.position.from_numpy(rng.random((POINTS, 3), np.float32))
        upload(upstream, rng.normal(size=upstream.shape))
        for field in encoding.parameters.values():
            upload(field, rng.normal(0, 0.5, field.shape))
        if encoding.parameters:
            encoding.backward(samples, upstream)
        errors = {
            name: _error(encoding, field, samples, download(upstream), rng)
            for name, field in encoding.parameters.items()
        }
    finally:
        storage.close()
    for name, error in errors.items():
        if not error < TOLERANCE:
            raise NerfError(
                f"The gradient of {kind.__name__}.{name} is {error:.0%} off its finite "
                "differences. Correct its `backward`; or, if autodiff supplies that, make the "
                "loops of `encode` static with ti.static(range(...))."
            )
    return max(errors.values(), default=0.0)


def _error(
    encoding: Encoding,
    field: ti.Field,
    samples: Samples,
    upstream: np.ndarray,
    rng: np.random.Generator,
) -> float:
    def response(values: np.ndarray) -> float:
        encoded = np.empty(upstream.shape, np.float32)
        upload(field, values)
        _encode(encoding, samples, encoded)
        return float(np.sum(encoded * upstream, dtype=float))

    values, gradient, pairs = download(field), download(field.grad), []
    for _ in range(PROBES):
        probe = NUDGE * rng.normal(size=values.shape)
        difference = (response(values + probe) - response(values - probe)) / 2
        pairs.append((np.sum(gradient * probe), difference))
    upload(field, values)
    claimed, measured = np.transpose(pairs)
    return float(np.abs(claimed - measured).max() / max(np.abs(measured).max(), 1e-12))


@ti.kernel
def _encode(encoding: Static, samples: Static, encoded: Array):
    for s in range(samples.count[None]):
        features = encoding.encode(samples.position[s])
        for column in ti.static(range(encoding.width)):
            encoded[s, column] = features[column]
