"""A short way to launch our kernels.

Taichi inspects every argument at every launch. A training step has two dozen launches, and while
Python prepares one, all the cores or a whole GPU stand idle. So after Taichi has launched a kernel
once, later launches only pass its numbers and arrays on.
"""

import weakref
from collections.abc import Callable
from typing import Any

import taichi as ti
from taichi.lang.kernel_impl import Kernel
from taichi.lang.matrix import MatrixType

Setter = Callable[[Any, Any], None]  # puts an argument into a launch context

_taichis_call = Kernel.__call__


def apply() -> None:
    Kernel.__call__ = _call


def _call(kernel: Any, *arguments: Any, **named: Any) -> Any:
    if "launcher" not in vars(kernel):
        is_ours = kernel.func.__module__.startswith("taichi_nerf.")
        kernel.launcher = Launcher(kernel) if is_ours and not kernel.return_type else None
    is_taped = kernel.runtime.target_tape or kernel.runtime.fwd_mode_manager
    if kernel.launcher is None or named or is_taped or kernel.has_print:
        return _taichis_call(kernel, *arguments, **named)
    return kernel.launcher.launch(arguments)


class Launcher:
    def __init__(self, kernel: Any) -> None:
        self._kernel, kinds = kernel, [parameter.annotation for parameter in kernel.arguments]
        self._statics = [n for n, kind in enumerate(kinds) if isinstance(kind, ti.template)]
        self._arrays = [n for n, kind in enumerate(kinds) if isinstance(kind, ti.types.ndarray)]
        passed = [n for n in range(len(kinds)) if n not in self._statics]
        self._setters = [(n, _setter(kinds[n], slot)) for slot, n in enumerate(passed)]
        self._compiled: dict[tuple, tuple[Any, Any]] = {}

    def launch(self, arguments: tuple) -> None:
        arrays = [arguments[n] for n in self._arrays]
        if not all(isinstance(array, ti.Ndarray) for array in arrays):  # NumPy's may need copying
            return _taichis_call(self._kernel, *arguments)
        key = (
            _identity(self._kernel.runtime),  # another `ti.init` makes a new one
            *[_identity(arguments[n]) for n in self._statics],
            *[(array.element_type, len(array.shape)) for array in arrays],
        )
        program = self._kernel.runtime.prog
        if known := self._compiled.get(key):
            definition, code = known
            context = definition.make_launch_context()
            for n, put in self._setters:
                put(context, arguments[n])
            program.launch_kernel(code, context)
        else:
            _taichis_call(self._kernel, *arguments)
            definition = self._kernel.compiled_kernels[self._kernel.ensure_compiled(*arguments)]
            code = program.compile_kernel(program.config(), program.get_device_caps(), definition)
            self._compiled[key] = definition, code


def _identity(static: Any) -> Any:
    """Of an object, a reference that does not keep it alive."""
    return weakref.ref(static) if type(static).__weakrefoffset__ else static


def _setter(kind: Any, slot: int) -> Setter:
    if isinstance(kind, ti.types.ndarray):
        return lambda context, array: context.set_arg_ndarray((slot,), array.arr)
    if isinstance(kind, MatrixType):
        return lambda context, vector: kind.set_kernel_struct_args(vector, context, (slot,))
    method = {ti.f32: "set_arg_float", ti.i32: "set_arg_int", ti.u32: "set_arg_uint"}[kind]
    return lambda context, number: getattr(context, method)((slot,), number)
