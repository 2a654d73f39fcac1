"""Rewrite the functions that pass a symbolic draw to `float`, `math.log` or the like.

`float(u)` cannot return anything but a float, so a symbolic draw cannot survive it. Instead, the
conversion aborts the run, and the calling function gets a copy of its code that calls the versions
in `symbolic_calls`. No name is rebound, and functions that convert no draw are never changed.
"""

import gc
from contextlib import ExitStack
from operator import is_
from types import CodeType, FrameType, FunctionType

from ...private_api.cpython_call_rewriting import get_global_value, redirect_calls
from ...private_api.version_checks import UnsupportedVersionError
from ..exceptions import NotEnumerableError
from .call_status import is_internal_frame
from .symbolic_calls import SymbolicCalls


def rewrite_calls(calls: SymbolicCalls, exit_stack: ExitStack, frame: FrameType) -> bool:
    """Redirect the supported calls in the code of `frame`, until `exit_stack` closes.

    Returns:
        Whether any function has changed.
    """
    if is_internal_frame(frame):
        return False
    old_code = frame.f_code
    global_names = {
        name
        for name in old_code.co_names
        if calls.substitute_callee(value := get_global_value(frame, name)) is not value
    }
    try:
        new_code = redirect_calls(old_code, global_names, calls.names, calls.substitute_callee)
    except UnsupportedVersionError as error:
        # The env's frames are on the stack, and could catch an ordinary exception.
        raise NotEnumerableError(str(error)) from error
    has_changed = False
    for function in gc.get_referrers(frame.f_globals):
        if type(function) is FunctionType:
            code = _replace_code(function.__code__, old_code, new_code)
            if code is not function.__code__:
                exit_stack.callback(setattr, function, "__code__", function.__code__)
                function.__code__ = code
                has_changed = True
    return has_changed


def _replace_code(code: CodeType, old_code: CodeType, new_code: CodeType) -> CodeType:
    """Return `code` with `new_code` in place of `old_code`, which may be a nested function's."""
    if code is old_code:
        return new_code
    constants = tuple(
        _replace_code(value, old_code, new_code) if type(value) is CodeType else value
        for value in code.co_consts
    )
    return code if all(map(is_, constants, code.co_consts)) else code.replace(co_consts=constants)
