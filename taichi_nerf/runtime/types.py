"""Names for the types that kernels take, so that both Taichi and mypy can read them."""

from typing import TYPE_CHECKING, Any

import taichi as ti

if TYPE_CHECKING:
    from dataclasses import dataclass as struct
else:
    struct = ti.dataclass

Static: Any = ti.template()  # a field, a shared array, an object or a constant: fixed when compiled
Patch: Any = ti.template()  # a vector or matrix in registers, of a size fixed when compiled

Vec2: Any = ti.types.vector(2, ti.f32)
Vec3: Any = ti.types.vector(3, ti.f32)
Vec4: Any = ti.types.vector(4, ti.f32)
IVec2: Any = ti.types.vector(2, ti.i32)
IVec3: Any = ti.types.vector(3, ti.i32)
Mat3: Any = ti.types.matrix(3, 3, ti.f32)

# Arrays whose length is known only at run time: a Taichi ndarray or a NumPy array.
Array: Any = ti.types.ndarray()
Vec3Array: Any = ti.types.ndarray(Vec3, ndim=1)
