"""What we mend in Taichi 1.7.4, the one release that we allow."""

import ast
import textwrap
from functools import cache
from types import SimpleNamespace
from typing import Any

import taichi as ti
from taichi.lang import kernel_impl
from taichi.lang.ast.ast_transformer_utils import ASTTransformerContext

from taichi_nerf.runtime import clock, launching

_taichis_materialize = kernel_impl.Kernel.materialize


def apply() -> None:
    # An ndarray of scalars is freed when it is dropped, but one of vectors is forgotten.
    ti.VectorNdarray.__del__ = ti.ScalarNdarray.__del__

    # Taichi translates a kernel's Python in every process, even if its cache has the compiled
    # kernel. Most of that time goes into reading a function's source again wherever it is inlined,
    # and into typesetting, for every node of it, the start of an error message.
    kernel_impl.getsourcefile = cache(kernel_impl.getsourcefile)
    kernel_impl.getsourcelines = cache(kernel_impl.getsourcelines)
    kernel_impl.textwrap = SimpleNamespace(fill=cache(textwrap.fill), dedent=cache(textwrap.dedent))
    ASTTransformerContext.get_pos_info = _place_of

    kernel_impl.Kernel.materialize = _materialize
    launching.apply()


def _materialize(kernel: Any, key: Any = None, args: Any = None, arg_features: Any = None) -> None:
    """Compiling is not training, so the clock stands still for it."""
    if key not in kernel.compiled_kernels:
        with clock.stopped():
            _taichis_materialize(kernel, key, args, arg_features)
            program = kernel.runtime.prog  # its launch would compile it, but on the clock
            options = program.config(), program.get_device_caps()
            program.compile_kernel(*options, kernel.compiled_kernels[key])


def _place_of(context: ASTTransformerContext, node: ast.stmt | ast.expr) -> str:
    """Where an error is, as Python's own tracebacks say it."""
    line, name = node.lineno + context.lineno_offset, context.func.func.__name__
    source, indent = context.src[node.lineno - 1], " " * (context.indent + node.col_offset)
    return f'File "{context.file}", line {line}, in {name}:\n{source}\n{indent}^\n'
