"""Run a kernel as Python, with the option to interrupt the call and roll back its effects."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from types import CodeType
from typing import cast

import numpy as np

_JUMP_EVENT = sys.monitoring.events.JUMP  # occurs in every loop iteration
# The other ids are reserved for debuggers, coverage tools, profilers and optimizers.
_UNRESERVED_TOOL_IDS = (4, 3)


class Interrupted(Exception):  # noqa: N818 (control flow)
    """The interpreted call was stopped, and its arguments were restored."""


class _ThreadState(threading.local):
    should_stop: Callable[[], bool] | None = None


class _JumpMonitor:
    """Subscribes to the jumps of registered code, with a tool id that it acquires on first use."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._code_objects: list[CodeType] = []
        self._tool_id: int | None = None

    def register(self, code: CodeType) -> None:
        with self._lock:
            self._code_objects.append(code)
            if self._tool_id is not None:
                sys.monitoring.set_local_events(self._tool_id, code, _JUMP_EVENT)

    def enable(self) -> bool:
        with self._lock:
            if self._tool_id is None and (tool_id := _acquire_tool_id()) is not None:
                sys.monitoring.register_callback(tool_id, _JUMP_EVENT, _handle_jump)
                for code in self._code_objects:
                    sys.monitoring.set_local_events(tool_id, code, _JUMP_EVENT)
                self._tool_id = tool_id
            return self._tool_id is not None


_thread_state = _ThreadState()
_jump_monitor = _JumpMonitor()


def make_interruptible(function: Callable[..., object]) -> None:
    """Allow `interpret_function` to stop inside the loops of `function`."""
    _jump_monitor.register(function.__code__)


def enable_interruption() -> bool:
    """Acquire a `sys.monitoring` tool id unless one is held, and return whether that succeeded."""
    return _jump_monitor.enable()


def interpret_function[Result](
    function: Callable[..., Result],
    args: tuple[object, ...],
    kwargs: Mapping[str, object],
    should_stop: Callable[[], bool],
) -> Result:
    """Call `function`, and poll `should_stop` in every iteration of an interruptible loop.

    The polling requires a successful call of `enable_interruption`.

    Raises:
        Interrupted: `should_stop` returned True. The arrays and random generators among the
            arguments have their initial state again.
    """
    leaves = list(_flatten_tuples((*args, *kwargs.values())))
    array_backups = [
        (leaf, leaf.copy())
        for leaf in leaves
        if isinstance(leaf, np.ndarray) and leaf.flags.writeable
    ]
    generator_backups = [
        (leaf.bit_generator, leaf.bit_generator.state)
        for leaf in leaves
        if isinstance(leaf, np.random.Generator)
    ]
    _thread_state.should_stop = should_stop
    try:
        with np.errstate(all="ignore"):  # compiled code issues no floating-point warnings
            return cast(Result, _to_python_scalars(function(*args, **kwargs)))
    except Interrupted:
        for array, backup in array_backups:
            array[...] = backup
        for bit_generator, state in generator_backups:
            bit_generator.state = state
        raise
    finally:
        _thread_state.should_stop = None


def count_array_bytes(values: Iterable[object]) -> int:
    """Return the total size of the arrays in `values`, including those in nested tuples."""
    return sum(leaf.nbytes for leaf in _flatten_tuples(values) if isinstance(leaf, np.ndarray))


def _flatten_tuples(values: Iterable[object]) -> Iterator[object]:
    for value in values:
        if isinstance(value, tuple):
            yield from _flatten_tuples(value)
        else:
            yield value


def _to_python_scalars(result: object) -> object:
    """Convert numpy scalars to Python scalars, which is what a compiled kernel returns."""
    if isinstance(result, tuple):
        return tuple(map(_to_python_scalars, result))
    return result.item() if isinstance(result, np.generic) else result


def _acquire_tool_id() -> int | None:
    for tool_id in _UNRESERVED_TOOL_IDS:
        with suppress(ValueError):  # another tool holds this id
            sys.monitoring.use_tool_id(tool_id, "mdp-gym")
            return tool_id
    return None


def _handle_jump(code: CodeType, source_offset: int, destination_offset: int) -> None:
    should_stop = _thread_state.should_stop
    if should_stop and should_stop():
        raise Interrupted
