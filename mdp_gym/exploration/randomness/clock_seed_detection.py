"""Detect a seed that may be taken from the clock.

Such a seed looks constant to a search that takes less than one tick. A clock can be read under any
name, so the first use of each seeding call site restarts the search with all calls traced.
"""

import gc
import sys
import time
from collections.abc import Hashable
from contextlib import ExitStack
from datetime import date
from threading import get_ident
from traceback import walk_stack
from types import BuiltinFunctionType, FrameType

from ...private_api.cpython_bytecode import Operation, decode_bytecode
from ...private_api.cpython_internals import get_frame
from ..exceptions import NotEnumerableError, RestartSearch
from .call_status import CallStatus, get_module_name, iterate_env_frames
from .call_tracing import trace_calls

# These read the clock for logs, timeouts and statistics.
_TRUSTED_PACKAGES = sys.stdlib_module_names | {"gymnasium", "stable_baselines3"}
_DATE_CLOCK_NAMES = frozenset({"now", "utcnow", "today"})


class ClockSeedDetector:
    """Rejects an env that reads the clock and later seeds a generator with a computed value."""

    def __init__(self, status: CallStatus) -> None:
        self._status = status
        self._thread_id = get_ident()
        self._checked_call_sites: set[Hashable] = set()
        self._tracing: ExitStack | None = None
        self._clock_name: str | None = None

    def check_seed(self, seed: object) -> None:
        """Check the concrete `seed` that the env is passing to a generator in the current run."""
        frames = list(iterate_env_frames(get_frame(1)))
        call_site = tuple((id(frame.f_code), frame.f_lasti) for frame in frames)
        if call_site in self._checked_call_sites or any(
            _is_literal_argument(f, seed) for f in frames
        ):
            return
        if self._tracing is None:
            self._tracing = ExitStack()
            self._tracing.enter_context(trace_calls(self._record_clock_read))
            self._status.abort_run(RestartSearch())
        if self._clock_name:
            self._status.abort_run(
                NotEnumerableError(
                    f"it calls {self._clock_name} and then seeds a generator, so its draws may "
                    "depend on the wall clock. Remove the seeding, or seed with a literal"
                )
            )
        self._checked_call_sites.add(call_site)
        self.stop_tracing()

    def stop_tracing(self) -> None:
        """Stop tracing calls, if they are being traced."""
        if self._tracing is not None:
            self._tracing.close()
        self._tracing = self._clock_name = None

    def _record_clock_read(self, frame: FrameType, function: object, argument: object) -> None:
        if (
            type(function) is BuiltinFunctionType
            and _is_clock(function)
            and self._status.is_enumerating
            and get_ident() == self._thread_id
            and get_module_name(frame).partition(".")[0] not in _TRUSTED_PACKAGES
            and not _is_in_gc_callback(frame)
        ):
            self._clock_name = f"{function.__qualname__}()"


def _is_in_gc_callback(frame: FrameType) -> bool:
    """Return whether the garbage collector, and not the env, is the cause of a call."""
    callback_codes = {getattr(callback, "__code__", None) for callback in gc.callbacks}
    return any(caller.f_code in callback_codes for caller, _ in walk_stack(frame))


def _is_clock(function: BuiltinFunctionType) -> bool:
    owner = function.__self__
    if isinstance(owner, type) and issubclass(owner, date):
        return function.__name__ in _DATE_CLOCK_NAMES
    return owner is time and function is not time.sleep


def _is_literal_argument(frame: FrameType, seed: object) -> bool:
    """Return whether the last argument of the call that `frame` is making is the literal `seed`."""
    bytecode = decode_bytecode(frame.f_code)
    call_index = bytecode.index_by_offset[frame.f_lasti]
    # A call with keywords loads their names after the arguments.
    has_keywords = bytecode.instructions[call_index].operation is Operation.CALL_GENERAL
    load = bytecode.instructions[call_index - 1 - has_keywords]
    return load.operation is Operation.LOAD_CONSTANT and load.argument is seed
