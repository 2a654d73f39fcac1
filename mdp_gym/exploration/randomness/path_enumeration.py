"""Compute the distribution of a function's result by running it once per execution path."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from random import Random
from typing import Any, NamedTuple

from ...introspection.object_graph import are_keys_equal
from ..exceptions import (
    BranchLimitError,
    ExplorationError,
    ExplorationSignal,
    NondeterminismError,
    raise_continuous_draw_error,
)
from .absorbing_chain import compute_expected_visits
from .call_status import MAX_DRAWS_PER_CALL
from .choice_sequence import (
    MIN_WIDE_VALUE_COUNT,
    UNDERFLOW,
    ChoicePrefix,
    ChoiceSequence,
    Distribution,
    UnboundedDistribution,
    UniformLog,
)
from .loop_instrumentation import InstrumentationChanged, LoopHeadState, LoopMonitor

# Maps each result of a run to its probability.
type ResultDistribution = dict[Any, float]
# Returns the iteration from a loop head state, given the probability of reaching that state.
type _IterationLookup = Callable[[LoopHeadState, float], _Iteration]
# A linked list of the choices of each iteration, with the last iteration outermost.
type _History = tuple[_History, ChoicePrefix] | None

_RUNS_PER_PROGRESS_CHECK = 256
# After this many runs, stop if the estimated total exceeds `max_runs` by the factor below.
_MIN_RUNS_FOR_ESTIMATE = 2000
_ESTIMATE_SAFETY_FACTOR = 10
# On a less probable path, `truncate_tails` gives an unbounded draw only its most probable value.
_TAIL_PROBABILITY = 1e-18
_MAX_PREFIX_LENGTH = 100_000
_MAX_LOOP_ITERATIONS = 1_000_000


class _StopRun(ExplorationSignal):
    """Abandon a run whose remainder is irrelevant."""


class _Iteration(NamedTuple):
    """The outcomes of one loop iteration from a given state.

    Attributes:
        transitions: The probability of each next state at the same loop head.
        choices: The choices that lead to each of those states.
        exits: The probability of each result that leaves the loop.
    """

    transitions: dict[LoopHeadState, float]
    choices: dict[LoopHeadState, ChoicePrefix]
    exits: ResultDistribution


class PathEnumerator:
    """Enumerates the execution paths of a function whose draws consume `choices`.

    Args:
        choices: The choice sequence behind the scripted generators.
        loop_monitor: Interrupts runs at the heads of loops that draw.
        max_runs: Maximum number of runs for one distribution.
        report_progress: Called periodically with the estimated fraction of paths completed.

    Attributes:
        total_run_count: The number of runs for all distributions.
        truncated_probability: In the last distribution, the probability of the paths on which
            `truncate_tails` took effect.
        has_underflow: Whether the last distribution omits paths less probable than `UNDERFLOW`.
    """

    def __init__(
        self,
        choices: ChoiceSequence,
        loop_monitor: LoopMonitor,
        max_runs: int,
        report_progress: Callable[[float], None],
    ) -> None:
        self._choices = choices
        choices.max_value_count = max(max_runs, MIN_WIDE_VALUE_COUNT)
        self._loop_monitor = loop_monitor
        self._max_runs = max_runs
        self._report_progress = report_progress
        self.total_run_count = 0

    def compute_distribution(
        self, function: Callable[[], Hashable], truncate_tails: bool = True
    ) -> ResultDistribution:
        """Return the probability of each result of `function`.

        Args:
            function: Must be deterministic, given the values of its draws.
            truncate_tails: Whether an unbounded draw takes only its most probable value on a path
                of negligible probability. Each such draw has hundreds of values, so two of them
                would otherwise need tens of thousands of runs.

        Raises:
            BranchLimitError: `function` has too many execution paths.
            NondeterminismError: `function` made different draws after the same choices.
        """
        self._function = function
        self._truncate_tails = truncate_tails
        self._run_count = 0
        self.truncated_probability = 0.0
        self.has_underflow = False
        try:
            result = self._run_prefix(())
            if not self._choices.new_distributions and type(result) is not LoopHeadState:
                return {result: 1.0}
            self._completed_fraction = 0.0
            return self._enumerate_subtree((), result, 1.0)
        except InstrumentationChanged:
            return self.compute_distribution(function, truncate_tails)
        except BranchLimitError:
            with suppress(InstrumentationChanged):
                self._check_termination(self._choices.prefix)
            raise

    def check_symbolic_draws(self, function: Callable[[], Hashable], failure: Hashable) -> None:
        """Raise `NotEnumerableError` if `function` returns `failure` only with symbolic draws.

        Code that requires a real float, such as `Decimal`, rejects a `SymbolicUniform` with an
        ordinary exception. To distinguish that from a bug in the env, repeat a failing run with
        each uniform draw replaced by a float from the same interval.
        """
        choices = self._choices

        def run_until_failure() -> Hashable:
            choices.uniform_log = UniformLog()
            if (result := function()) == failure:
                raise _StopRun
            return result

        try:
            self.compute_distribution(run_until_failure)
        except _StopRun:
            log = choices.uniform_log
            if log and log.intervals and self._replay_with_floats(function, log) != failure:
                raise_continuous_draw_error()
        finally:
            choices.uniform_log = None

    def _replay_with_floats(self, function: Callable[[], Hashable], log: UniformLog) -> Hashable:
        """Repeat the last run with floats. Return its result, or None if it makes more draws."""

        def iterate_midpoints() -> Iterator[float]:
            yield from ((low + high) / 2 for low, high in log.intervals)
            raise _StopRun

        log.replay_values = iterate_midpoints()
        self._function = function
        prefix = tuple(
            choice
            for position, choice in enumerate(self._choices.get_all_choices())
            if position not in log.comparison_positions
        )
        try:
            return self._run_prefix(prefix)
        except _StopRun, InstrumentationChanged:
            return None

    def _run_prefix(self, prefix: ChoicePrefix) -> Hashable:
        """Return the function's result, or the first loop head state after `prefix`."""
        self.total_run_count += 1
        self._run_count += 1
        if not self._run_count % _RUNS_PER_PROGRESS_CHECK:
            self._check_progress()
            if self._run_count.bit_count() == 1:
                self._check_termination(prefix)
        return self._call_function(prefix)

    def _check_termination(self, prefix: ChoicePrefix) -> None:
        """Continue `prefix` at random, so that an endless loop exceeds `MAX_DRAWS_PER_CALL`.

        Enumeration cannot prove a loop endless if each iteration reaches a new state.
        """
        # An assignment skips iterations, after which the loop could reach an impossible state.
        real_prefix = takewhile(lambda choice: type(choice) is int or not choice, prefix)
        self._choices.sampler = Random(self._run_count)
        try:
            self._call_function(tuple(real_prefix))
        finally:
            self._choices.sampler = None

    def _call_function(self, prefix: ChoicePrefix) -> Hashable:
        choices = self._choices
        loop_monitor = self._loop_monitor
        choices.prefix = prefix
        choices.position = 0
        choices.new_distributions = []
        loop_monitor.runner_code = _RUNNER_CODE
        status = choices.status
        status.is_enumerating = True
        status.remaining_draws = MAX_DRAWS_PER_CALL
        try:
            result = self._function()
        except LoopHeadState as state:
            result = state.with_traceback(None)
        finally:
            loop_monitor.runner_code = None
            if loop_monitor.instrumented_loops:
                loop_monitor.clear_run_state()
            status.is_enumerating = False
            signal = status.pending_signal
            status.pending_signal = None
        if signal is not None:
            raise signal
        if choices.position < len(prefix):
            raise NondeterminismError
        return result

    def _check_progress(self) -> None:
        self._report_progress(self._completed_fraction)
        allowed_runs = _ESTIMATE_SAFETY_FACTOR * self._completed_fraction * self._max_runs
        if self._run_count > min(max(_MIN_RUNS_FOR_ESTIMATE, allowed_runs), self._max_runs):
            raise BranchLimitError

    def _enumerate_subtree(
        self, prefix: ChoicePrefix, result: Hashable, subtree_fraction: float
    ) -> ResultDistribution:
        """Enumerate all continuations of `prefix`, depth first.

        Args:
            prefix: The prefix of the most recent run.
            result: The result of that run.
            subtree_fraction: The fraction of all runs that this subtree would contain if sibling
                subtrees were of equal size (Knuth, 1975).

        Returns:
            The distribution of results and of head states of enclosing loops, given `prefix`.
        """
        results: ResultDistribution = {}
        pending_branches: list[Iterator[tuple[ChoicePrefix, float, float]]] = []
        probability = 1.0
        fraction = subtree_fraction
        while True:
            for distribution in self._choices.new_distributions:
                if type(distribution) is UnboundedDistribution:
                    self.has_underflow = True
                    if self._truncate_tails and probability < _TAIL_PROBABILITY:
                        self.truncated_probability += probability
                        prefix += (0,)
                        continue
                value_count = distribution if isinstance(distribution, int) else len(distribution)
                if value_count > self._max_runs:
                    raise BranchLimitError
                fraction /= value_count
                siblings = self._iterate_siblings(prefix, distribution, probability, fraction)
                pending_branches.append(siblings)
                prefix += (0,)
                probability *= 1 / value_count if isinstance(distribution, int) else distribution[0]
            progress = max(fraction, subtree_fraction * probability)
            if type(result) is LoopHeadState and result.entry_position == len(prefix):
                _accumulate_distribution(results, self._solve_loop(result, progress), probability)
            else:
                results[result] = results.get(result, 0.0) + probability
                self._completed_fraction += progress
            while pending_branches:
                if branch := next(pending_branches[-1], None):
                    break
                pending_branches.pop()
            else:
                return results
            prefix, probability, fraction = branch
            result = self._run_prefix(prefix)

    def _iterate_siblings(
        self, prefix: ChoicePrefix, distribution: Distribution, probability: float, fraction: float
    ) -> Iterator[tuple[ChoicePrefix, float, float]]:
        """Yield the prefix, the probability and `fraction` for each choice of a draw except 0."""
        value_count = distribution if isinstance(distribution, int) else len(distribution)
        for choice in range(1, value_count):
            if isinstance(distribution, int):
                branch_probability = probability / distribution
            else:
                branch_probability = probability * distribution[choice]
            if branch_probability > UNDERFLOW:
                yield (*prefix, choice), branch_probability, fraction
            else:
                self.has_underflow = True

    def _solve_loop(self, entry: LoopHeadState, fraction: float) -> ResultDistribution:
        """Return the distribution of results, given that a run enters a loop in state `entry`."""
        cache: dict[LoopHeadState, _Iteration] = {}

        def get_iteration(state: LoopHeadState, probability: float) -> _Iteration:
            if state not in cache:
                if are_keys_equal(state.fingerprint, entry.fingerprint):
                    # Only immutable locals differ, so assign them and skip the earlier iterations.
                    prefix = (*entry.prefix, state.immutable_locals)
                else:
                    prefix = (*state.prefix, ())
                cache[state] = self._enumerate_iteration(prefix, entry, fraction * probability)
            return cache[state]

        if entry.invariant_iterations == math.inf:
            return self._solve_unbounded_loop(entry, get_iteration)
        return self._solve_bounded_loop(entry, get_iteration, fraction)

    def _enumerate_iteration(
        self, prefix: ChoicePrefix, entry: LoopHeadState, fraction: float
    ) -> _Iteration:
        """Enumerate the iteration that follows `prefix`, in the loop that `entry` entered."""
        if len(prefix) > _MAX_PREFIX_LENGTH:
            raise BranchLimitError
        results = self._enumerate_subtree(prefix, self._run_prefix(prefix), fraction)
        next_states = [
            result
            for result in results
            if type(result) is LoopHeadState and result.entry_position == entry.entry_position
        ]
        transitions = {state: results.pop(state) for state in next_states}
        choices = {state: state.prefix[len(prefix) :] for state in next_states}
        return _Iteration(transitions, choices, exits=results)

    def _solve_unbounded_loop(
        self, entry: LoopHeadState, get_iteration: _IterationLookup
    ) -> ResultDistribution:
        """Solve a loop that does not depend on its iteration count, as an absorbing chain."""
        iterations: dict[LoopHeadState, _Iteration] = {}
        frontier = [(entry, 1.0)]
        while frontier:
            for state, path_probability in frontier:  # also visits the appended items
                if state not in iterations and path_probability > UNDERFLOW:
                    iteration = iterations[state] = get_iteration(state, path_probability)
                    frontier += [
                        (next_state, path_probability * probability)
                        for next_state, probability in iteration.transitions.items()
                    ]
            transitions: dict[LoopHeadState, dict[LoopHeadState, float]] = {}
            exit_probabilities = {}
            boundary_edges = []
            for state, iteration in iterations.items():
                transitions[state] = {}
                exit_probabilities[state] = sum(iteration.exits.values())
                for next_state, probability in iteration.transitions.items():
                    if next_state in iterations:
                        transitions[state][next_state] = probability
                    else:
                        exit_probabilities[state] += probability
                        boundary_edges.append((state, next_state, probability))
            solution = compute_expected_visits({entry: 1.0}, transitions, exit_probabilities)
            if solution is None:
                raise ExplorationError(
                    f"the loop {entry.location} can redraw forever, because in a reachable state "
                    "no draw ends it. Handle the case in which the loop can accept no value"
                )
            visits = solution
            self.has_underflow |= bool(boundary_edges)
            # The sum over all paths to a state can exceed UNDERFLOW although no single path does.
            frontier = [
                (next_state, flow)
                for state, next_state, probability in boundary_edges
                if (flow := visits[state] * probability) > UNDERFLOW
            ]
        return _mix_distributions((visits[state], iterations[state].exits) for state in iterations)

    def _solve_bounded_loop(
        self, entry: LoopHeadState, get_iteration: _IterationLookup, fraction: float
    ) -> ResultDistribution:
        """Solve a loop that depends on its iteration count, by propagating its distribution.

        The first `entry.invariant_iterations` iterations share cached results. Each later one is
        enumerated by replaying all the iterations before it.
        """
        cached_visits: defaultdict[LoopHeadState, float] = defaultdict(float)
        replayed_exits: list[tuple[float, ResultDistribution]] = []
        distribution = {entry: 1.0}
        histories: dict[LoopHeadState, _History] = {entry: None}
        iteration_count = 0
        while distribution:
            next_distribution: defaultdict[LoopHeadState, float] = defaultdict(float)
            next_histories: dict[LoopHeadState, _History] = {}
            for state, state_probability in distribution.items():
                if iteration_count + 1 <= entry.invariant_iterations:
                    iteration = get_iteration(state, state_probability)
                    cached_visits[state] += state_probability
                else:
                    prefix = _build_replay_prefix(entry, histories[state])
                    state_fraction = fraction * state_probability
                    iteration = self._enumerate_iteration(prefix, entry, state_fraction)
                    replayed_exits.append((state_probability, iteration.exits))
                for next_state, probability in iteration.transitions.items():
                    next_distribution[next_state] += state_probability * probability
                    next_histories[next_state] = histories[state], iteration.choices[next_state]
            distribution = {
                state: probability
                for state, probability in next_distribution.items()
                if probability > UNDERFLOW
            }
            self.has_underflow |= len(distribution) < len(next_distribution)
            histories = next_histories
            iteration_count += 1
            if iteration_count > _MAX_LOOP_ITERATIONS:
                raise BranchLimitError
        cached_exits = [
            (visits, get_iteration(state, visits).exits) for state, visits in cached_visits.items()
        ]
        return _mix_distributions(cached_exits + replayed_exits)


_RUNNER_CODE = PathEnumerator._call_function.__code__


def _build_replay_prefix(entry: LoopHeadState, history: _History) -> ChoicePrefix:
    """Return the prefix that replays the iterations in `history` and passes the next loop head."""
    iterations = []
    while history:
        history, iteration_choices = history
        iterations.append(iteration_choices)
    # An empty tuple passes a loop head without assigning any local.
    choices = [choice for iteration in reversed(iterations) for choice in ((), *iteration)]
    return *entry.prefix, *choices, ()


def _accumulate_distribution(
    total: ResultDistribution, component: ResultDistribution, weight: float
) -> None:
    for result, probability in component.items():
        total[result] = total.get(result, 0.0) + weight * probability


def _mix_distributions(
    components: Iterable[tuple[float, ResultDistribution]],
) -> ResultDistribution:
    mixture: ResultDistribution = {}
    for weight, component in components:
        _accumulate_distribution(mixture, component, weight)
    return mixture
