"""Stop a search as soon as its counts show that it needs too many env calls."""

from .exceptions import WorkLimitError

_MAX_CALLS_PER_STATE = 100  # Multiplied by `max_states`.
_WINDOW_CALLS = 10_000
# One state may have far more execution paths than the others, so one window is not evidence.
_REQUIRED_WINDOW_COUNT = 3


class WorkLimit:
    """Extrapolates the env calls per state-action pair to the rest of the search's frontier.

    Attributes:
        pending_count: The state-action pairs of the frontier that are not yet enumerated.
        window_end: The call count at which `check` is next due.
    """

    def __init__(self, max_states: int) -> None:
        self.pending_count = 0
        self.window_end = 0
        self._max_calls = _MAX_CALLS_PER_STATE * max_states
        self._window_start = 0
        self._window_pending_count = 0
        self._exceeded_window_count = 0

    def begin_frontier(self, pair_count: int, call_count: int) -> None:
        """Start a frontier of `pair_count` state-action pairs, after `call_count` env calls."""
        self.pending_count = pair_count
        self._exceeded_window_count = 0
        self._begin_window(call_count)

    def check(self, call_count: int) -> None:
        """Raise `WorkLimitError` if the estimate has exceeded the limit in consecutive windows."""
        pair_count = self._window_pending_count - self.pending_count
        calls_per_pair = (call_count - self._window_start) / pair_count
        estimate = call_count + calls_per_pair * max(self.pending_count, 0)
        is_exceeded = estimate > self._max_calls
        self._exceeded_window_count = self._exceeded_window_count + 1 if is_exceeded else 0
        if self._exceeded_window_count == _REQUIRED_WINDOW_COUNT:
            raise WorkLimitError(
                f"the random draws of one step have about {calls_per_pair:,.0f} execution paths, "
                f"so the search needs about {estimate:.0e} calls of step, and the limit is "
                f"{self._max_calls:.0e}"
            )
        self._begin_window(call_count)

    def _begin_window(self, call_count: int) -> None:
        self._window_start = call_count
        self._window_pending_count = self.pending_count
        self.window_end = call_count + _WINDOW_CALLS
