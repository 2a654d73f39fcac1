"""Compute for how many time steps the outcomes of a `step` that reads a clock stay the same."""

import math
from bisect import bisect_right
from typing import Any

import numpy as np

from ..utils.type_aliases import Floats
from .state.counters import CounterTracker
from .state.traced_number import Formula, evaluate_formula

MAX_TIME_STEPS = 100_000  # The longest episode over which a clock is unrolled.


class ClockAnalyzer:
    """Finds the time steps at which the env's comparisons of its clocks change their result."""

    def __init__(self, counters: CounterTracker) -> None:
        self._counters = counters
        self._change_times: dict[Formula, list[int]] = {}

    def compute_valid_until(self, t: int) -> float:
        """Return the first time step after `t` at which the latest calls may behave differently.

        The result is infinite if they behave the same at every later time step.
        """
        usage = self._counters.usage
        if usage.concretized:
            return t + 1
        for clock in self._counters.clocks:
            if clock.increment is None or not clock.is_traceable:
                return t + 1
        valid_until = math.inf
        for comparison in usage.comparisons:
            valid_until = min(valid_until, self._find_next_change(comparison, t))
        return valid_until

    def _find_next_change(self, comparison: Formula, t: int) -> float:
        if comparison not in self._change_times:
            results = evaluate_at_times(comparison, np.arange(MAX_TIME_STEPS + 1.0))
            has_changed = results[1:] != results[:-1]
            self._change_times[comparison] = (np.flatnonzero(has_changed) + 1).tolist()
        change_times = self._change_times[comparison]
        index = bisect_right(change_times, t)
        return change_times[index] if index < len(change_times) else math.inf


def evaluate_at_times(formula: Formula, times: Floats | np.float64) -> Any:
    """Evaluate a formula of the clocks at `times`. The result has the shape of `times`."""
    return evaluate_formula(formula, lambda clock: clock.compute_clock_value(times))
