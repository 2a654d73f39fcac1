"""Modified policy iteration by synchronous sweeps, with MacQueen's extrapolation.

    v <- max over choices of Q;    then several times, v <- Q(policy).

In a rapidly mixing MDP, the remaining error is nearly the same in every state, so the span of the
changes (their maximum minus their minimum) shrinks quickly. A constant shift then removes the rest.
The sweeps need no graph search, and their result does not depend on the thread count.

MacQueen (1966, 1967); Puterman (1994), Markov Decision Processes, sections 6.6 and 6.7.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.progress import ProgressCallback
from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.parallel import SweepExecutor
from ..core.rounding import UNDERFLOW_THRESHOLD
from ..core.sparse_mdp import NO_CHOICE, SparseMDP
from ..core.tuning import (
    DENSE_SPAN_FORCING_TERM,
    EARLY_SPAN_ITERATIONS,
    FIXED_EVALUATION_SWEEPS,
    MAX_EARLY_CONTRACTION_RATE,
    MAX_LATE_CONTRACTION_RATE,
    MAX_SPAN_ITERATIONS,
    MAX_SWEEPS_PER_EVALUATION,
    MIN_SPAN_REDUCTION,
    SPAN_FORCING_TERM,
    TARGET_SPAN_FRACTION,
)
from ..jit.kernel import Kernel
from .synchronous_sweeps import allocate_policy_rows, run_evaluation_sweeps, run_improvement_sweep

# Maps the values and their mean change in the last sweep to the span at which to stop.
type SpanTarget = Callable[[Floats, float], float]
# Maps a policy to its values.
type PolicyEvaluator = Callable[[Indices], Floats]


class _SweepChanges(NamedTuple):
    """The extreme changes of the values in one sweep, and the largest due to a new choice."""

    max_increase: float
    max_decrease: float
    max_improvement: float

    @property
    def span(self) -> float:
        return self.max_increase + self.max_decrease


class SpanIteration:
    """The state of a span iteration, which can be resumed with a smaller target.

    Attributes:
        values: The current value of each state.
        choices: The current policy, as one choice index per state.
        distances: The largest change of a value in each iteration so far.
    """

    def __init__(
        self, mdp: SparseMDP, executor: SweepExecutor, report: ProgressCallback | None
    ) -> None:
        self._mdp = mdp
        self._executor = executor
        self._report = report
        self.values, self._next_values = np.zeros((2, mdp.num_states))
        self.choices = np.full(mdp.num_states, NO_CHOICE)
        self.distances: list[float] = []
        self._policy_rows = allocate_policy_rows(mdp)
        # For action elimination. With short rows, the test costs more than the backups it saves.
        self._advantage_bounds = np.full(len(mdp.mean_reward) if mdp.has_dense_rows else 0, np.inf)
        self._cumulative_span = 0.0

    def converge(
        self, compute_target_span: SpanTarget, evaluate_policy: PolicyEvaluator | None
    ) -> bool:
        """Iterate until the span of an improvement sweep reaches its target.

        Args:
            compute_target_span: Called after each improvement sweep except the first.
            evaluate_policy: Called where evaluation sweeps converge slowly. Pass it for an MDP with
                many choices. With None, slow sweeps end the iteration.

        Returns:
            Whether the target was reached.
        """
        mdp = self._mdp
        target_span = 0.0
        while (iteration := len(self.distances)) < MAX_SPAN_ITERATIONS:
            if self._report:
                self._report(0, mdp.num_states, iteration)
            previous_values = self.values.copy()
            changes = self._improve_policy()
            if iteration > 0:
                mean_change = (changes.max_increase - changes.max_decrease) / 2
                target_span = compute_target_span(self.values, mean_change)
            has_converged = iteration > 0 and changes.span <= target_span
            if has_converged:
                self._extrapolate(changes)
            elif evaluate_policy:
                self._evaluate_with_fallback(changes.span, evaluate_policy)
            elif not self._evaluate_by_sweeps(changes, target_span):
                return False
            self._record_iteration(previous_values)
            if has_converged:
                return True
        return False

    def _record_iteration(self, previous_values: Floats) -> None:
        """Update `distances` and the cumulative span with the change since `previous_values`."""
        differences = self.values - previous_values
        if not self._mdp.may_terminate:
            differences = differences[:-1]  # the sink is unreachable
        max_difference = differences.max()
        min_difference = differences.min()
        self.distances.append(max(max_difference, -min_difference))
        self._cumulative_span += max_difference - min_difference

    def _improve_policy(self) -> _SweepChanges:
        return self._run_sweeps(
            1,
            run_improvement_sweep,
            self._mdp,
            self.choices,
            self._advantage_bounds,
            self._cumulative_span,
            self._policy_rows,
        )

    def _evaluate_with_fallback(
        self, initial_span: float, evaluate_policy: PolicyEvaluator
    ) -> None:
        """Run a fixed number of sweeps, then call `evaluate_policy` if they converged slowly."""
        changes = self._run_sweeps(
            FIXED_EVALUATION_SWEEPS, run_evaluation_sweeps, self._policy_rows
        )
        self._extrapolate(changes)
        is_early = len(self.distances) < EARLY_SPAN_ITERATIONS
        if not is_early and changes.span > MIN_SPAN_REDUCTION * initial_span:
            self.values = evaluate_policy(self.choices)

    def _evaluate_by_sweeps(self, improvement: _SweepChanges, target_span: float) -> bool:
        """Evaluate the policy after `improvement`. Return False if the span shrinks too slowly."""
        iteration = len(self.distances)
        has_dense_rows = self._mdp.has_dense_rows
        is_expensive = has_dense_rows and iteration > EARLY_SPAN_ITERATIONS
        forcing_term = DENSE_SPAN_FORCING_TERM if is_expensive else SPAN_FORCING_TERM
        sufficient_span = max(
            forcing_term * min(improvement.span, improvement.max_improvement),
            TARGET_SPAN_FRACTION * target_span,
        )
        is_early = iteration < EARLY_SPAN_ITERATIONS
        max_rate = MAX_EARLY_CONTRACTION_RATE if is_early else MAX_LATE_CONTRACTION_RATE
        sweep_count = 0
        batch_size = 1 if has_dense_rows else 3
        while sweep_count < MAX_SWEEPS_PER_EVALUATION:
            changes = self._run_sweeps(batch_size, run_evaluation_sweeps, self._policy_rows)
            sweep_count += batch_size
            if changes.span <= sufficient_span or not improvement.span:
                self._extrapolate(changes)
                return True
            rate = (changes.span / improvement.span) ** (1 / sweep_count)
            if not rate < 1 or (sweep_count > 2 and rate > max_rate):
                break
            remaining_ratio = max(sufficient_span, UNDERFLOW_THRESHOLD) / changes.span
            remaining_sweeps = math.log(remaining_ratio) / math.log(max(rate, UNDERFLOW_THRESHOLD))
            batch_size = int(min(remaining_sweeps, sweep_count)) + 1
        return False

    def _run_sweeps(
        self, sweep_count: int, kernel: Kernel[..., None], mdp: SparseMDP, *arguments: object
    ) -> _SweepChanges:
        """Run `sweep_count` sweeps of `kernel`, and return the changes in the last one."""
        results = self._executor.run_sweeps(
            sweep_count, kernel, mdp, *arguments, self.values, self._next_values
        )
        if sweep_count % 2:
            self.values, self._next_values = self._next_values, self.values
        return _SweepChanges._make(results[-1].tolist())

    def _extrapolate(self, changes: _SweepChanges) -> None:
        """Add the geometric series of future changes, which is valid only without termination."""
        if self._mdp.may_terminate:
            return
        discount = self._mdp.discount
        values = self.values[:-1]
        if discount < 1:
            values += discount / (1 - discount) * (changes.max_increase - changes.max_decrease) / 2
        else:
            values -= values[0]  # the series diverges, and only differences matter
