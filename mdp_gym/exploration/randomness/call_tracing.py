"""Helpers for `sys.monitoring`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType

from ...private_api.cpython_internals import get_frame
from ..exceptions import ExplorationError
from .call_status import is_internal_frame

# In order of preference. Ids 3 and 4 are unassigned; 5 and 2 are for optimizers and profilers.
_TOOL_IDS = (4, 3, 5, 2)


@contextmanager
def acquire_tool_id() -> Iterator[int]:
    """Yield a free `sys.monitoring` tool id, and remove its events and callbacks on exit."""
    free_ids = [tool_id for tool_id in _TOOL_IDS if sys.monitoring.get_tool(tool_id) is None]
    if not free_ids:
        raise ExplorationError(
            f"the sys.monitoring tool ids {sorted(_TOOL_IDS)} are all in use. Stop one of the "
            "tools that use them"
        )
    sys.monitoring.use_tool_id(free_ids[0], "mdp_gym")
    try:
        yield free_ids[0]
    finally:
        sys.monitoring.free_tool_id(free_ids[0])


@contextmanager
def trace_calls(handle_call: Callable[[FrameType, object, object], None]) -> Iterator[None]:
    """Report the caller, the callee and the first argument of each call outside this package.

    This applies to all threads, and makes Python code several times slower.
    """

    def handle_event(code: CodeType, offset: int, function: object, argument: object) -> object:
        if is_internal_frame(frame := get_frame(1)):
            return sys.monitoring.DISABLE
        handle_call(frame, function, argument)
        return None

    with acquire_tool_id() as tool_id:
        sys.monitoring.register_callback(tool_id, sys.monitoring.events.CALL, handle_event)
        sys.monitoring.set_events(tool_id, sys.monitoring.events.CALL)
        yield
