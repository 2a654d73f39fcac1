"""Decorators for the functions that kernels call.

A decorated function runs as Python when its caller is interpreted, and is compiled together with
its caller otherwise. Floating-point operations are never reordered.
"""

from collections.abc import Callable
from functools import partial
from typing import cast

from . import interpreter


class JitFunction(partial[object]):
    """A callable wrapper for which `compiler` registers a numba type.

    Attributes:
        is_inlined: Whether the compiler copies the function into each caller.
    """

    is_inlined = True


def inline_function[Function: Callable[..., object]](function: Function) -> Function:
    """Make `function` callable from kernels, and inline it into each caller."""
    interpreter.make_interruptible(function)
    return cast(Function, JitFunction(function))


def outlined_function[Function: Callable[..., object]](function: Function) -> Function:
    """Make `function` callable from kernels, without inlining.

    This reduces the compile time for a long function that has several callers.
    """
    interpreter.make_interruptible(function)
    wrapper = JitFunction(function)
    wrapper.is_inlined = False
    return cast(Function, wrapper)


def shared_function[Function: Callable[..., object]](function: Function) -> Function:
    """Make a short `function` callable from both kernels and ordinary code.

    It is inlined and never interrupted, so it adds no monitoring overhead to ordinary code.
    """
    return cast(Function, JitFunction(function))
