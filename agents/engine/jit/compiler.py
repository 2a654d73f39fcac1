"""Compile kernels with numba. This module is imported lazily, since importing numba is slow."""

from collections.abc import Callable, Sequence
from functools import cache

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable, typeof_impl
lazy from numba.core.base import BaseContext
lazy from numba.core.typing import Signature

from . import intrinsics, numba_internals
from .decorators import JitFunction

_JIT_OPTIONS = {
    "error_model": "numpy",  # omits the checks for division by zero
    "nogil": True,
    "fastmath": False,  # keeps compiled and interpreted results bit-identical
} | numba_internals.KERNEL_OPTIONS


def create_dispatcher[Function: Callable[..., object]](function: Function) -> Function:
    """Return a dispatcher that compiles `function` on first call, and caches it on disk."""
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)
    dispatcher: Function = numba.njit(**_JIT_OPTIONS)(function)
    numba_internals.load_registries(dispatcher)
    numba_internals.enable_disk_cache(dispatcher, function)
    return dispatcher


def is_cached_on_disk(function: Callable[..., object]) -> bool:
    """Return whether the disk cache holds compiled code for `function`."""
    return numba_internals.has_cache_entry(function)


@cache
def _get_callee_dispatcher(callee: JitFunction) -> object:
    options = _JIT_OPTIONS | numba_internals.CALLEE_OPTIONS
    return numba.njit(**options, forceinline=callee.is_inlined)(callee.func)


def _disable_loop_unrolling(
    context: BaseContext, builder: ir.IRBuilder, *unused: object
) -> ir.Value:
    builder.function.attributes.add("optsize")
    return context.get_dummy_value()


def _register_cast(function: Callable[..., int], result_type: types.Integer) -> None:
    """Compile calls of `function(number)` as casts to `result_type`."""

    def lower_call(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        _disable_loop_unrolling(context, builder)
        return context.cast(builder, args[0], signature.args[0], result_type)

    type_callable(function)(lambda context: lambda number: result_type)
    lower_builtin(function, types.Any)(lower_call)


def _register_element_operation(
    function: Callable[..., object], emit: Callable[[ir.IRBuilder, ir.Value], ir.Value]
) -> None:
    """Compile calls of `function(array, index)` with `emit(builder, element_address)`."""

    def lower_call(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        array_type, index_type = signature.args
        data = context.make_array(array_type)(context, builder, args[0]).data
        offset = context.cast(builder, args[1], index_type, types.intp)
        return emit(builder, builder.gep(data, [offset]))

    type_callable(function)(lambda context: lambda array, index: types.int64)
    lower_builtin(function, types.Array, types.Integer)(lower_call)


def _emit_prefetch(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    pointer_type = ir.IntType(8).as_pointer()
    flag_type = ir.IntType(32)
    function_type = ir.FunctionType(ir.VoidType(), [pointer_type, flag_type, flag_type, flag_type])
    prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer_type], function_type)
    read_access = flag_type(0)
    max_locality = flag_type(3)
    data_cache = flag_type(1)
    pointer = builder.bitcast(address, pointer_type)
    builder.call(prefetch, [pointer, read_access, max_locality, data_cache])
    return ir.IntType(64)(0)


def _emit_atomic_load(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.load_atomic(address, "acquire", align=8)


def _emit_atomic_increment(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.atomic_rmw("add", address, ir.IntType(64)(1), "acq_rel")


typeof_impl.register(JitFunction)(
    lambda callee, context: numba.typeof(_get_callee_dispatcher(callee))
)
type_callable(intrinsics.disable_loop_unrolling)(lambda context: lambda: types.none)
lower_builtin(intrinsics.disable_loop_unrolling)(_disable_loop_unrolling)
_register_cast(intrinsics.to_signed, types.int64)
_register_cast(intrinsics.to_unsigned, types.uint64)
_register_element_operation(intrinsics.prefetch_element, _emit_prefetch)
_register_element_operation(intrinsics.load_atomic, _emit_atomic_load)
_register_element_operation(intrinsics.increment_atomic, _emit_atomic_increment)
