"""Find the loops of a function in its bytecode, and the locals that are live at each loop head.

`private_api.cpython_bytecode` decodes the opcodes and checks the interpreter version. The
instruction sequences that this module matches are covered by the same check.
"""

import inspect
import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ...private_api.cpython_bytecode import DecodedBytecode, Instruction, Operation, decode_bytecode

# The head of the loop that a function forms by tail recursion. No instruction has this offset.
FUNCTION_ENTRY = -1

_SUSPENDABLE_FLAGS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# These can read any local, which defeats liveness analysis.
_DYNAMIC_ACCESS_NAMES = frozenset({"locals", "eval", "exec"})
_CALL_OPERATIONS = (Operation.CALL_POSITIONAL, Operation.CALL_GENERAL)
_LOAD_OPERATIONS = (
    Operation.LOAD_CONSTANT,
    Operation.LOAD_LOCAL,
    Operation.LOAD_CELL,
    Operation.LOAD_GLOBAL,
)


class Operand(NamedTuple):
    """A constant or a variable, followed by any number of attribute lookups.

    Attributes:
        operation: How the first value is loaded.
        argument: The constant, or the name of the variable.
        attributes: The attribute names, in lookup order.
    """

    operation: Operation
    argument: Any
    attributes: tuple[str, ...] = ()

    def evaluate(self, frame: FrameType) -> object:
        """Return the current value in `frame`, or None if it is undefined."""
        if self.operation is Operation.LOAD_CONSTANT:
            value = self.argument
        elif self.operation is Operation.LOAD_GLOBAL:
            value = frame.f_globals.get(self.argument)
        else:
            value = frame.f_locals.get(self.argument)
        for attribute in self.attributes:
            value = getattr(value, attribute, None)
        return value


class RetryCounter(NamedTuple):
    """A local that is read only to increment it by 1 and to compare it with `bound`."""

    name: str
    bound: Operand


class Loop(NamedTuple):
    """A loop whose state may be described by named locals.

    Attributes:
        head: Offset of the first instruction of an iteration, or `FUNCTION_ENTRY`.
        end: Offset of the last jump back to `head`.
        live_locals: The locals that may be read after `head` before they are assigned.
        iterable_call: For a `for` loop, the offset of the call that creates the iterable.
        reads_item: For a `for` loop, whether the loop variable is read.
        counter: For a `while` loop, its retry counter if it has one.
    """

    head: int
    end: int
    live_locals: frozenset[str]
    iterable_call: int | None = None
    reads_item: bool = False
    counter: RetryCounter | None = None


class LoopAnalysis(NamedTuple):
    """The loops of one code object.

    Attributes:
        heads: Head offsets of all `for` and `while` loops, including those absent from `loops`.
        loops: The loops that can be instrumented, by head offset.
        tail_calls: Offsets of the calls whose result is the function's result.
    """

    heads: frozenset[int]
    loops: dict[int, Loop]
    tail_calls: frozenset[int]


@lru_cache(1024)
def analyze_loops(code: CodeType) -> LoopAnalysis:
    """Return the loops of `code`, or none for a generator or code with dynamic access to locals.

    Raises:
        UnsupportedVersionError: The interpreter's bytecode is not supported.
    """
    if code.co_flags & _SUSPENDABLE_FLAGS or not _DYNAMIC_ACCESS_NAMES.isdisjoint(code.co_names):
        return LoopAnalysis(heads=frozenset(), loops={}, tail_calls=frozenset())
    bytecode = decode_bytecode(code)
    instructions = bytecode.instructions
    live_locals = _compute_live_locals(code, bytecode)
    end_by_head_index = {
        bytecode.index_by_offset[instruction.argument]: instruction.offset
        for instruction in instructions
        if instruction.operation is Operation.JUMP_TO_LOOP_HEAD
    }
    comprehensions = list(_find_comprehensions(instructions))
    loops = {FUNCTION_ENTRY: Loop(FUNCTION_ENTRY, len(code.co_code), live_locals[0])}
    for index, end in end_by_head_index.items():
        head = instructions[index].offset
        if instructions[index].operation is not Operation.ADVANCE_ITERATOR:
            counter = _find_retry_counter(instructions, live_locals[index], range(head, end))
            loops[head] = Loop(head, end, live_locals[index], counter=counter)
        elif _is_simple_for_loop(instructions, index, comprehensions):
            item_name = instructions[index + 1].argument
            loops[head] = Loop(
                head,
                end,
                live_locals[index],
                iterable_call=instructions[index - 2].offset,
                reads_item=item_name in live_locals[index + 2],
            )
    heads = frozenset(instructions[index].offset for index in end_by_head_index)
    return LoopAnalysis(heads, loops, frozenset(_find_tail_calls(instructions)))


def _has_operations(instructions: list[Instruction], start: int, *operations: Operation) -> bool:
    """Return whether the instructions from index `start` begin with `operations`."""
    window = instructions[start : start + len(operations)]
    return tuple(instruction.operation for instruction in window) == operations


def _is_simple_for_loop(
    instructions: list[Instruction], head_index: int, comprehensions: list[range]
) -> bool:
    """Return whether the loop is a statement `for name in function(...)` with at most 1 argument.

    `sys.monitoring` reports only the first argument of a call. A comprehension is excluded because
    its partial result is on the value stack, which cannot be inspected.
    """
    call_index = head_index - 2
    return (
        _has_operations(
            instructions,
            call_index,
            Operation.CALL_POSITIONAL,
            Operation.GET_ITERATOR,
            Operation.ADVANCE_ITERATOR,
            Operation.STORE_LOCAL,
        )
        and instructions[call_index].argument <= 1
        and not any(instructions[head_index].offset in offsets for offsets in comprehensions)
    )


def _find_comprehensions(instructions: list[Instruction]) -> Iterator[range]:
    """Yield the offsets that each inlined comprehension spans."""
    has_saved_local = False
    for instruction in instructions:
        has_saved_local |= instruction.operation is Operation.SAVE_LOCAL
        if has_saved_local and instruction.operation is Operation.ADVANCE_ITERATOR:
            has_saved_local = False
            yield range(instruction.offset, instruction.argument)


def _compute_successors(bytecode: DecodedBytecode) -> list[list[int]]:
    """Return the indices that can follow each instruction, including exception handlers."""
    all_successors = []
    for index, instruction in enumerate(bytecode.instructions):
        successors = [index + 1] if instruction.falls_through else []
        if instruction.jump_target is not None:
            successors.append(bytecode.index_by_offset[instruction.jump_target])
        successors += [
            bytecode.index_by_offset[handler.target]
            for handler in bytecode.exception_handlers
            if instruction.offset in handler.offsets
        ]
        all_successors.append(successors)
    return all_successors


def _compute_live_locals(code: CodeType, bytecode: DecodedBytecode) -> list[frozenset[str]]:
    """Return the locals that are live before each instruction, by backward dataflow analysis.

    A cell variable is always live, because another function may read it.
    """
    instructions = bytecode.instructions
    successors = _compute_successors(bytecode)
    cell_names = frozenset(code.co_cellvars + code.co_freevars)
    saved_names = {
        instruction.argument
        for instruction in instructions
        if instruction.operation is Operation.SAVE_LOCAL
    }
    live_locals = [cell_names] * (len(instructions) + 1)
    previous: list[frozenset[str]] = []
    while live_locals != previous:
        previous = live_locals.copy()
        for index, instruction in reversed(list(enumerate(instructions))):
            names = cell_names.union(*(live_locals[successor] for successor in successors[index]))
            if instruction.operation is Operation.LOAD_LOCAL:
                names |= {instruction.argument}
            elif instruction.operation is Operation.STORE_LOCAL:
                # A comprehension ends by storing the outer value of its variable, which stays live.
                may_restore_outer_value = (
                    instruction.argument in saved_names
                    and instructions[index - 1].operation is not Operation.ADVANCE_ITERATOR
                )
                if not may_restore_outer_value:
                    names -= {instruction.argument}
            live_locals[index] = names
    return live_locals


def _find_tail_calls(instructions: list[Instruction]) -> Iterator[int]:
    """Yield the offsets of tail calls.

    If the function always returns None, this includes a final call whose result is discarded.
    """
    always_returns_none = all(
        previous.operation is Operation.LOAD_CONSTANT and previous.argument is None
        for previous, instruction in pairwise(instructions)
        if instruction.operation is Operation.RETURN
    )
    suffixes: list[tuple[Operation, ...]] = [(Operation.RETURN,)]
    if always_returns_none:
        suffixes.append((Operation.POP, Operation.LOAD_CONSTANT, Operation.RETURN))
    for index, instruction in enumerate(instructions):
        if instruction.operation in _CALL_OPERATIONS and any(
            _has_operations(instructions, index + 1, *suffix) for suffix in suffixes
        ):
            yield instruction.offset


def _find_retry_counter(
    instructions: list[Instruction], live_locals: frozenset[str], body_offsets: range
) -> RetryCounter | None:
    """Return a live local that is incremented once in the loop body and has at most one bound."""
    for name in sorted(live_locals):
        loads = [
            index
            for index, instruction in enumerate(instructions)
            if instruction.operation is Operation.LOAD_LOCAL and instruction.argument == name
        ]
        increments = [index for index in loads if _is_increment(instructions, index)]
        if len(increments) != 1 or instructions[increments[0]].offset not in body_offsets:
            continue
        bounds = {_find_bound(instructions, index) for index in loads if index not in increments}
        if not bounds:
            return RetryCounter(name, Operand(Operation.LOAD_CONSTANT, math.inf))
        if len(bounds) == 1 and (bound := bounds.pop()) is not None:
            return RetryCounter(name, bound)
    return None


def _is_increment(instructions: list[Instruction], load_index: int) -> bool:
    """Return whether the load at `load_index` begins `name += 1` or `name = name + 1`."""
    operations = Operation.LOAD_CONSTANT, Operation.ADD, Operation.STORE_LOCAL
    if not _has_operations(instructions, load_index + 1, *operations):
        return False
    load, constant, _, store = instructions[load_index : load_index + 4]
    is_one = type(constant.argument) is int and constant.argument == 1
    return is_one and store.argument == load.argument


def _find_bound(instructions: list[Instruction], load_index: int) -> Operand | None:
    """Return what the local loaded at `load_index` is compared with, or None for another use."""
    first = instructions[load_index + 1]
    if first.operation not in _LOAD_OPERATIONS:
        return None
    attributes = []
    index = load_index + 2
    while instructions[index].operation is Operation.LOAD_ATTRIBUTE:
        attributes.append(instructions[index].argument)
        index += 1
    if instructions[index].operation is not Operation.COMPARE:
        return None
    return Operand(first.operation, first.argument, tuple(attributes))
