"""Decode CPython bytecode into operations that do not depend on the interpreter version.

Opcodes, and the sequences that the compiler emits for a loop, change with every minor release. A
misread loop gives wrong probabilities without any error, so `decode_bytecode` accepts only the
versions in `_SUPPORTED_INTERPRETERS`. To add a version, update the tables below and run the tests
of this module and of `bytecode_analysis`.
"""

import dis
import sys
from collections.abc import Iterator
from enum import Enum, auto
from types import CodeType
from typing import Any, NamedTuple

from .cpython_internals import CPYTHON

_SUPPORTED_INTERPRETERS = {("cpython", 3, 15)}


class Operation(Enum):
    """The effect of an instruction. A comment gives the meaning of `Instruction.argument`."""

    LOAD_CONSTANT = auto()  # the value
    LOAD_LOCAL = auto()  # the name
    STORE_LOCAL = auto()  # the name
    SAVE_LOCAL = auto()  # the name that an inlined comprehension is about to shadow
    LOAD_CELL = auto()  # the name
    LOAD_GLOBAL = auto()  # the name
    LOAD_ATTRIBUTE = auto()  # the name
    ADD = auto()
    COMPARE = auto()
    CALL_POSITIONAL = auto()  # the number of arguments
    CALL_GENERAL = auto()
    GET_ITERATOR = auto()
    ADVANCE_ITERATOR = auto()
    JUMP_TO_LOOP_HEAD = auto()
    POP = auto()
    RETURN = auto()
    OTHER = auto()


class Instruction(NamedTuple):
    """One operation of a code object.

    Attributes:
        offset: Byte offset, as in `frame.f_lasti`. Both halves of a superinstruction share it.
        operation: What the instruction does.
        argument: See `Operation`.
        jump_target: Offset at which execution may continue, or None if this is not a jump.
        falls_through: Whether execution may continue at the next instruction.
    """

    offset: int
    operation: Operation
    argument: Any
    jump_target: int | None = None
    falls_through: bool = True


class ExceptionHandler(NamedTuple):
    """An entry of the exception table: an exception in `offsets` jumps to the offset `target`."""

    offsets: range
    target: int


class DecodedBytecode(NamedTuple):
    """The instructions of a code object.

    Attributes:
        instructions: In order of offset, without padding.
        index_by_offset: Index of the first instruction at or after each offset.
        exception_handlers: The exception table.
    """

    instructions: list[Instruction]
    index_by_offset: dict[int, int]
    exception_handlers: list[ExceptionHandler]


class GlobalNames(NamedTuple):
    """The global variables that a code object loads and stores."""

    loaded: frozenset[str]
    stored: frozenset[str]


_OPERATIONS = {
    "LOAD_CONST": Operation.LOAD_CONSTANT,
    "LOAD_COMMON_CONSTANT": Operation.LOAD_CONSTANT,
    "LOAD_SMALL_INT": Operation.LOAD_CONSTANT,
    "LOAD_FAST": Operation.LOAD_LOCAL,
    "LOAD_FAST_BORROW": Operation.LOAD_LOCAL,
    "LOAD_FAST_CHECK": Operation.LOAD_LOCAL,
    "STORE_FAST": Operation.STORE_LOCAL,
    "LOAD_FAST_AND_CLEAR": Operation.SAVE_LOCAL,
    "LOAD_DEREF": Operation.LOAD_CELL,
    "LOAD_GLOBAL": Operation.LOAD_GLOBAL,
    "LOAD_ATTR": Operation.LOAD_ATTRIBUTE,
    "COMPARE_OP": Operation.COMPARE,
    "CALL": Operation.CALL_POSITIONAL,
    "CALL_KW": Operation.CALL_GENERAL,
    "CALL_FUNCTION_EX": Operation.CALL_GENERAL,
    "GET_ITER": Operation.GET_ITERATOR,
    "FOR_ITER": Operation.ADVANCE_ITERATOR,
    "JUMP_BACKWARD": Operation.JUMP_TO_LOOP_HEAD,
    "POP_TOP": Operation.POP,
    "RETURN_VALUE": Operation.RETURN,
}
_SUPERINSTRUCTIONS = {
    "LOAD_FAST_LOAD_FAST": (Operation.LOAD_LOCAL, Operation.LOAD_LOCAL),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": (Operation.LOAD_LOCAL, Operation.LOAD_LOCAL),
    "STORE_FAST_LOAD_FAST": (Operation.STORE_LOCAL, Operation.LOAD_LOCAL),
    "STORE_FAST_STORE_FAST": (Operation.STORE_LOCAL, Operation.STORE_LOCAL),
}
_PADDING_OPCODES = {"EXTENDED_ARG", "NOP", "NOT_TAKEN"}
_TERMINATOR_OPCODES = {
    "RETURN_VALUE",
    "RAISE_VARARGS",
    "RERAISE",
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
    "JUMP_BACKWARD_NO_INTERRUPT",
}


def check_bytecode_support() -> None:
    """Raise `UnsupportedVersionError` unless the opcode tables describe this interpreter."""
    major, minor, *_ = sys.version_info
    if (sys.implementation.name, major, minor) not in _SUPPORTED_INTERPRETERS:
        raise CPYTHON.make_error("loop analysis cannot decode its bytecode")


def decode_bytecode(code: CodeType) -> DecodedBytecode:
    """Decode `code`, excluding the functions that it defines.

    Raises:
        UnsupportedVersionError: The interpreter's bytecode is not supported.
    """
    check_bytecode_support()
    bytecode = dis.Bytecode(code)
    instructions: list[Instruction] = []
    index_by_offset = {}
    for raw_instruction in bytecode:
        index_by_offset[raw_instruction.offset] = len(instructions)
        instructions += _decode_instruction(raw_instruction)
    exception_handlers = [
        ExceptionHandler(range(entry.start, entry.end), entry.target)
        for entry in CPYTHON.get_attribute(bytecode, "exception_entries")
    ]
    return DecodedBytecode(instructions, index_by_offset, exception_handlers)


def _decode_instruction(raw: dis.Instruction) -> Iterator[Instruction]:
    if raw.opname in _SUPERINSTRUCTIONS:
        for operation, name in zip(_SUPERINSTRUCTIONS[raw.opname], raw.argval, strict=True):
            yield Instruction(raw.offset, operation, name)
    elif raw.opname == "BINARY_OP" and raw.argrepr in ("+", "+="):
        yield Instruction(raw.offset, Operation.ADD, None)
    elif raw.opname not in _PADDING_OPCODES:
        yield Instruction(
            offset=raw.offset,
            operation=_OPERATIONS.get(raw.opname, Operation.OTHER),
            argument=raw.argval,
            jump_target=raw.argval if raw.opcode in dis.hasjump else None,
            falls_through=raw.opname not in _TERMINATOR_OPCODES,
        )


def find_global_names(code: CodeType) -> GlobalNames:
    """Return the globals that `code` uses, excluding those of the functions that it defines.

    This needs only two opcodes and no instruction sequence, so it works on any interpreter that
    has them.

    Raises:
        UnsupportedVersionError: One of the two opcodes does not exist.
    """
    names: dict[str, set[str]] = {"LOAD_GLOBAL": set(), "STORE_GLOBAL": set()}
    if missing_opcodes := names.keys() - dis.opmap.keys():
        raise CPYTHON.make_error(f"it has no opcode {min(missing_opcodes)}")
    for instruction in dis.get_instructions(code):
        if instruction.opname in names:
            names[instruction.opname].add(instruction.argval)
    return GlobalNames(frozenset(names["LOAD_GLOBAL"]), frozenset(names["STORE_GLOBAL"]))
