"""The state of the current call of an env's `reset` or `step`."""

from collections.abc import Callable, Iterator
from types import FrameType
from typing import NoReturn

from ...introspection.object_graph import SnapshotConstant
from ..exceptions import ExplorationError, ExplorationSignal, NotEnumerableError, RestartSearch

MAX_DRAWS_PER_CALL = 300_000

_PACKAGE_PREFIX = __name__.partition(".")[0] + "."
_RUNNER_MODULE = f"{__package__}.path_enumeration"


class CallStatus(SnapshotConstant):
    """Shared by the path enumerator, the proxies and the symbolic draws.

    Attributes:
        is_enumerating: Whether the path enumerator is running the env.
        remaining_draws: The number of generator calls that the env may still make in this call.
        pending_signal: Raised when the run ends, because the env may catch it with a bare `except`
            or cause it in another thread.
        rewrite_calls: Makes the calls in a frame's code accept symbolic draws, and returns
            whether any call has changed.
    """

    def __init__(self) -> None:
        self.is_enumerating = False
        self.remaining_draws = MAX_DRAWS_PER_CALL
        self.pending_signal: ExplorationSignal | None = None
        self.rewrite_calls: Callable[[FrameType], bool] = lambda frame: False

    def abort_run(self, signal: ExplorationSignal) -> NoReturn:
        """Raise `signal`, now and again when the run ends. An earlier signal takes precedence."""
        self.pending_signal = self.pending_signal or signal
        raise self.pending_signal

    def abort_conversion(self, frame: FrameType, error: ExplorationError) -> NoReturn:
        """Restart if the call in `frame` that needs a number can be rewritten, or raise `error`."""
        self.abort_run(RestartSearch() if self.rewrite_calls(frame) else error)

    def raise_draw_limit_error(self) -> NoReturn:
        """Stop a call that has used all of `remaining_draws`."""
        message = "one call keeps drawing random numbers, so a redraw loop may never end"
        if not self.is_enumerating:
            raise RuntimeError(message)
        self.abort_run(
            NotEnumerableError(
                f"{message}: it made over {MAX_DRAWS_PER_CALL:,} draws. Handle the case in which "
                "the loop can accept no value"
            )
        )


def get_module_name(frame: FrameType) -> str:
    """Return the name of the module whose code `frame` runs."""
    return str(frame.f_globals.get("__name__"))


def is_internal_frame(frame: FrameType) -> bool:
    """Return whether `frame` runs code of this package."""
    return get_module_name(frame).startswith(_PACKAGE_PREFIX)


def iterate_env_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield `frame` and its callers within the current run, except this package's frames."""
    while frame is not None and get_module_name(frame) != _RUNNER_MODULE:
        if not is_internal_frame(frame):
            yield frame
        frame = frame.f_back
