"""Rewrite CPython bytecode so that selected calls go to another function.

Only the instruction that loads the callee changes, so other uses of the same name, such as
`dtype=float` and `type(x) is float`, keep their meaning. Each replacement fits in the instruction
and its inline caches, so jumps, the exception table and the line table remain valid.
"""

import dis
from collections.abc import Callable, Container
from functools import partial
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any

from .cpython_bytecode import check_bytecode_support
from .cpython_internals import get_frame

# Maps a callee to the function to call in its place.
type CalleeSubstitution = Callable[[Any], Any]

_CODE_UNIT_BYTES = 2
_CALL_CACHE_UNITS = 3


def redirect_calls(
    code: CodeType,
    global_names: Container[str],
    attribute_names: Container[str],
    substitute: CalleeSubstitution,
) -> CodeType:
    """Return `code` with `f(...)` changed to `substitute(f)(...)`, or `code` if no call matches.

    Args:
        code: The code to rewrite. The functions that it defines are not changed.
        global_names: Selects the calls of the form `name(...)`.
        attribute_names: Selects the calls of the form `owner.name(...)`.
        substitute: Receives the current callee at each call.

    Raises:
        UnsupportedVersionError: The interpreter's bytecode is not supported.
    """
    check_bytecode_support()
    bytecode = bytearray(code.co_code)
    constants = list(code.co_consts)
    for load, following in pairwise(dis.get_instructions(code)):
        pushes_null = bool((load.arg or 0) & 1)
        if load.opname == "LOAD_GLOBAL" and load.argval in global_names and pushes_null:
            constants.append(partial(_call_global, substitute, load.argval))
            replacement = _encode_instruction("LOAD_CONST", len(constants) - 1)
        elif (
            load.opname == "LOAD_ATTR"
            and load.argval in attribute_names
            and (pushes_null or following.opname == "PUSH_NULL")
        ):
            constants.append(partial(_load_attribute, substitute, load.argval))
            # The owner is on the stack, and becomes the `self` argument of the constant.
            replacement = (
                _encode_instruction("LOAD_CONST", len(constants) - 1)
                + _encode_instruction("SWAP", 2)
                + _encode_instruction("CALL")
                + _encode_instruction("CACHE") * _CALL_CACHE_UNITS
            )
        else:
            continue
        if pushes_null:
            replacement += _encode_instruction("PUSH_NULL")
        padding_units = (load.end_offset - load.start_offset - len(replacement)) // _CODE_UNIT_BYTES
        padding = _encode_instruction("NOP") * padding_units
        bytecode[load.start_offset : load.end_offset] = replacement + padding
    if len(constants) == len(code.co_consts):
        return code
    return code.replace(
        co_code=bytes(bytecode), co_consts=tuple(constants), co_stacksize=code.co_stacksize + 1
    )


def get_global_value(frame: FrameType, name: str) -> Any:
    """Return the global or builtin `name` of `frame`, or None if it is undefined."""
    return frame.f_globals.get(name, frame.f_builtins.get(name))


def _encode_instruction(opname: str, argument: int = 0) -> bytes:
    high_bits, low_byte = divmod(argument, 256)
    prefix = _encode_instruction("EXTENDED_ARG", high_bits) if high_bits else b""
    return prefix + bytes([dis.opmap[opname], low_byte])


def _call_global(substitute: CalleeSubstitution, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return substitute(get_global_value(get_frame(1), name))(*args, **kwargs)


def _load_attribute(substitute: CalleeSubstitution, name: str, owner: object) -> Any:
    return substitute(getattr(owner, name))
