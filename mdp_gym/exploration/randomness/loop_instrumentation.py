"""Interrupt a run at the head of a loop that draws random numbers, and capture its state.

Rejection sampling has infinitely many execution paths. At the loop head, however, the remainder of
the call depends only on the live locals and the env's state. The iterations therefore form a Markov
chain over those, which `path_enumeration` solves.
"""

import itertools
import math
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from threading import get_ident
from types import CodeType, FrameType
from typing import Any

from ... import exploration
from ...introspection.object_graph import is_immutable
from ...private_api.cpython_bytecode import check_bytecode_support
from ...private_api.cpython_internals import get_frame
from ...private_api.version_checks import UnsupportedVersionError
from ..exceptions import (
    ExplorationSignal,
    NondeterminismError,
    NotEnumerableError,
)
from .bytecode_analysis import FUNCTION_ENTRY, Loop, RetryCounter, analyze_loops
from .call_tracing import acquire_tool_id
from .choice_sequence import ChoicePrefix, ChoiceSequence, LocalAssignments

_EVENTS = sys.monitoring.events


@dataclass(unsafe_hash=True)
class LoopHeadState(ExplorationSignal):
    """Raised when a run reaches a loop head after its prefix. Equal states have equal futures.

    Attributes:
        entry_position: The length of the choice sequence when the run entered this loop.
        immutable_locals: The live locals whose values are immutable.
        fingerprint: A key for all other state.
        prefix: The choices that lead to this state.
        invariant_iterations: How many iterations behave independently of the iteration count.
        location: The function and the line of the loop, for error messages.
    """

    entry_position: int
    immutable_locals: LocalAssignments
    fingerprint: Hashable
    prefix: ChoicePrefix = field(compare=False)
    invariant_iterations: float = field(compare=False)
    location: str = field(compare=False)


class InstrumentationChanged(ExplorationSignal):
    """The set of instrumented loops has changed, which invalidates all recorded prefixes."""


@dataclass
class _LoopExecution:
    """One execution of a loop, from entry to exit.

    Attributes:
        entry_position: See `LoopHeadState`.
        entry_objects: The mutable values of the live locals on entry. The caller may share them.
        invariant_iterations: See `LoopHeadState`.
        iteration: The number of completed iterations.
        counter_range: The retry counter's value on entry and its bound, if both are numbers.
    """

    entry_position: int
    entry_objects: list[object]
    invariant_iterations: float = math.inf
    iteration: int = 0
    counter_range: tuple[int, object] | None = None


class LoopMonitor:
    """Instruments the loops that contain random draws, using `sys.monitoring`.

    Args:
        choices: The choice sequence that the env's draws consume.
        compute_fingerprint: Returns a key for the env's state and the given values of locals.

    Attributes:
        instrumented_loops: The loops of each code object, by head offset.
        runner_code: During a run, the code of the function that calls the env; otherwise None.
    """

    def __init__(
        self, choices: ChoiceSequence, compute_fingerprint: Callable[[list[Any]], Hashable]
    ) -> None:
        self.instrumented_loops: dict[CodeType, dict[int, Loop]] = {}
        self.runner_code: CodeType | None = None
        self._choices = choices
        self._compute_fingerprint = compute_fingerprint
        self._thread_id = get_ident()
        self._executions: dict[FrameType, dict[int, _LoopExecution]] = {}
        # The length of each `range` or `itertools.count`, by the frame and offset of its call.
        self._iterable_lengths: dict[tuple[FrameType, int], float] = {}
        self._analyzed_call_sites: set[tuple[CodeType, int]] = set()

    @contextmanager
    def install(self) -> Iterator[None]:
        """Register the monitoring callbacks, and remove all instrumentation on exit."""
        with acquire_tool_id() as tool_id:
            self._tool_id = tool_id
            sys.monitoring.register_callback(tool_id, _EVENTS.INSTRUCTION, self._handle_instruction)
            sys.monitoring.register_callback(tool_id, _EVENTS.CALL, self._handle_call)
            sys.monitoring.register_callback(tool_id, _EVENTS.PY_START, self._handle_function_start)
            self._choices.on_repeated_draw = self._instrument_enclosing_loops
            yield

    def clear_run_state(self) -> None:
        """Release the frames of the last run."""
        self._executions.clear()
        self._iterable_lengths.clear()

    def _instrument_enclosing_loops(self) -> None:
        """Instrument the loops around the current draw, in every frame of the env's code."""
        frame: Any = get_frame(1)
        has_new_loops = False
        callee_code = None
        while frame.f_code is not self.runner_code:
            code = frame.f_code
            if not frame.f_globals.get("__name__", "").startswith(exploration.__name__):
                is_recursive = callee_code is code and _is_at_tail_call(frame)
                if is_recursive or (code, frame.f_lasti) not in self._analyzed_call_sites:
                    self._analyzed_call_sites.add((code, frame.f_lasti))
                    has_new_loops |= self._instrument_call_site(code, frame.f_lasti, is_recursive)
            callee_code = code
            frame = frame.f_back
        if has_new_loops:
            raise InstrumentationChanged

    def _instrument_call_site(self, code: CodeType, offset: int, is_recursive: bool) -> bool:
        """Instrument the loops of `code` that contain `offset`, and return whether any is new."""
        try:
            check_bytecode_support()
        except UnsupportedVersionError as error:
            # The env's frames are on the stack, and could catch an ordinary exception.
            raise NotEnumerableError(str(error)) from error
        new_loops = {
            head: loop
            for head, loop in analyze_loops(code).loops.items()
            if (is_recursive if head == FUNCTION_ENTRY else head <= offset <= loop.end)
            and head not in self.instrumented_loops.get(code, ())
        }
        if new_loops:
            self.instrumented_loops.setdefault(code, {}).update(new_loops)
            events = _EVENTS.INSTRUCTION | _EVENTS.CALL | _EVENTS.PY_START
            sys.monitoring.set_local_events(self._tool_id, code, events)
        return bool(new_loops)

    def _is_in_run(self) -> bool:
        return self.runner_code is not None and get_ident() == self._thread_id

    def _handle_call(self, code: CodeType, offset: int, function: object, argument: Any) -> object:
        """Record the length of a `for` loop's iterable, if it is a `range` or a `count`."""
        if all(loop.iterable_call != offset for loop in analyze_loops(code).loops.values()):
            return sys.monitoring.DISABLE
        if self._is_in_run():
            call_site = get_frame(1), offset
            self._iterable_lengths.pop(call_site, None)
            if function is range:
                self._iterable_lengths[call_site] = len(range(argument))
            elif function is itertools.count:
                self._iterable_lengths[call_site] = math.inf
        return None

    def _handle_function_start(self, code: CodeType, offset: int) -> None:
        """Treat a tail-recursive call as the next iteration of the caller's loop."""
        if self._is_in_run() and (loop := self.instrumented_loops[code].get(FUNCTION_ENTRY)):
            frame = get_frame(1)
            caller = get_frame(2)
            executions = self._executions[frame] = {}
            if caller.f_code is code and _is_at_tail_call(caller) and caller in self._executions:
                executions[FUNCTION_ENTRY] = self._executions[caller][FUNCTION_ENTRY]
            self._begin_iteration(frame, loop, executions)

    def _handle_instruction(self, code: CodeType, offset: int) -> object:
        if offset not in analyze_loops(code).heads:
            return sys.monitoring.DISABLE
        if self._is_in_run():
            frame = get_frame(1)
            executions = self._executions.setdefault(frame, {})
            # Loops at later offsets have exited, so their next iteration starts a new execution.
            for inner_head in [head for head in executions if head > offset]:
                del executions[inner_head]
            loop = self.instrumented_loops[code].get(offset)
            if loop and (
                loop.iterable_call is None or (frame, loop.iterable_call) in self._iterable_lengths
            ):
                self._begin_iteration(frame, loop, executions)
        return None

    def _begin_iteration(
        self, frame: FrameType, loop: Loop, executions: dict[int, _LoopExecution]
    ) -> None:
        """Apply the prefix's assignments to the locals, or raise `LoopHeadState` after its end."""
        choices = self._choices
        if execution := executions.get(loop.head):
            execution.iteration += 1
        else:
            execution = executions[loop.head] = self._enter_loop(frame, loop)
        if loop.counter and not _is_counting_iterations(frame, loop.counter, execution):
            # Treat the counter as an ordinary local.
            self.instrumented_loops[frame.f_code][loop.head] = loop._replace(counter=None)
            raise InstrumentationChanged
        if choices.position >= len(choices.prefix):
            if choices.sampler is not None:
                return
            raise self._capture_state(frame, loop, execution)
        assignments = choices.prefix[choices.position]
        choices.position += 1
        if type(assignments) is not tuple:
            raise NondeterminismError
        for name, value in assignments:
            frame.f_locals[name] = value

    def _enter_loop(self, frame: FrameType, loop: Loop) -> _LoopExecution:
        live_values = _get_live_locals(frame, loop).values()
        entry_objects = [value for value in live_values if not is_immutable(value)]
        execution = _LoopExecution(self._choices.position, entry_objects)
        if loop.iterable_call is not None:
            length = self._iterable_lengths[frame, loop.iterable_call]
            execution.invariant_iterations = 0 if loop.reads_item else length
        elif loop.counter:
            initial_count = frame.f_locals.get(loop.counter.name)
            bound = loop.counter.bound.evaluate(frame)
            if type(initial_count) is int and is_immutable(bound) and isinstance(bound, Real):
                execution.counter_range = initial_count, bound
                # The margin allows for an increment that precedes the comparison.
                execution.invariant_iterations = max(float(bound) - initial_count - 2, 0)
        return execution

    def _capture_state(
        self, frame: FrameType, loop: Loop, execution: _LoopExecution
    ) -> LoopHeadState:
        live_locals = _get_live_locals(frame, loop)
        immutable = {name: value for name, value in live_locals.items() if is_immutable(value)}
        mutable_values = [value for name, value in live_locals.items() if name not in immutable]
        objects_key = self._compute_fingerprint(mutable_values + execution.entry_objects)
        return LoopHeadState(
            entry_position=execution.entry_position,
            immutable_locals=tuple(immutable.items()),
            fingerprint=(tuple(live_locals), tuple(immutable), objects_key),
            prefix=self._choices.get_all_choices(),
            invariant_iterations=execution.invariant_iterations,
            location=f"at line {frame.f_lineno} of {frame.f_code.co_name}",
        )


def _is_at_tail_call(frame: FrameType) -> bool:
    return frame.f_lasti in analyze_loops(frame.f_code).tail_calls


def _is_counting_iterations(
    frame: FrameType, counter: RetryCounter, execution: _LoopExecution
) -> bool:
    """Return whether `counter` has increased by 1 per iteration, and its bound is unchanged."""
    if execution.counter_range is None:
        return False
    count: Any = frame.f_locals.get(counter.name)
    return execution.counter_range == (count - execution.iteration, counter.bound.evaluate(frame))


def _get_live_locals(frame: FrameType, loop: Loop) -> dict[str, object]:
    """Return the locals that are live at the head of `loop`, except its retry counter."""
    names = loop.live_locals - {loop.counter.name} if loop.counter else loop.live_locals
    return {name: value for name, value in frame.f_locals.items() if name in names}
