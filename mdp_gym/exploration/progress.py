"""Report the progress of a search: on a progress bar, or else in the log once it is slow."""

import logging
import time

from ..utils.progress import ProgressCallback

_MIN_LOG_INTERVAL_SECONDS = 5.0  # Also the delay before the first message.
_logger = logging.getLogger("mdp_gym")


class ProgressReporter:
    """Passes progress to `callback` or, if that is None, logs estimates of the remaining time."""

    def __init__(self, env_name: str, max_states: int, callback: ProgressCallback | None) -> None:
        self._env_name = env_name
        self._max_states = max_states
        self._callback = callback
        self._start_time = time.perf_counter()
        self._next_log_seconds = _MIN_LOG_INTERVAL_SECONDS
        self._expanded_count = 0
        self._discovered_count = 0

    def report_states(self, expanded_count: int, discovered_count: int) -> None:
        """Report that `expanded_count` of the `discovered_count` known states are expanded."""
        self._expanded_count = expanded_count
        self._discovered_count = discovered_count
        if self._callback:
            self._callback(expanded_count, discovered_count, 0)
        self.report_call_progress(0.0)

    def report_call_progress(self, fraction: float) -> None:
        """Report that `fraction` of the execution paths of the current env call are enumerated."""
        elapsed_seconds = time.perf_counter() - self._start_time
        if self._callback or elapsed_seconds < self._next_log_seconds:
            return
        interval = max(_MIN_LOG_INTERVAL_SECONDS, elapsed_seconds / 2)
        self._next_log_seconds = elapsed_seconds + interval
        estimate = self._format_estimate(elapsed_seconds, fraction)
        _logger.warning("exploring %s: %s. Press Ctrl-C to stop.", self._env_name, estimate)

    def _format_estimate(self, elapsed_seconds: float, fraction: float) -> str:
        seconds_per_state = elapsed_seconds / max(self._expanded_count + fraction, 1e-3)
        if not self._discovered_count:  # Still in `reset`, which counts as one state.
            remaining = _format_duration(seconds_per_state - elapsed_seconds)
            return f"enumerating the remaining start states will take about {remaining}"
        minimum = seconds_per_state * (self._discovered_count - self._expanded_count)
        maximum = seconds_per_state * (self._max_states - self._expanded_count)
        return (
            f"expanded {self._expanded_count:,} of {self._discovered_count:,} discovered states. "
            f"The rest will take about {_format_duration(minimum)}, or "
            f"{_format_duration(maximum)} if the search reaches max_states={self._max_states:,}"
        )


def _format_duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
