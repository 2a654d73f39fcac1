"""Search the beliefs breadth first, unrolled over time if the dynamics depend on it."""

import math
from array import array
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..model import concatenate_ranges, make_read_only
from ..utils.type_aliases import Floats, Indices, Mask
from ..validation import OutcomeRows
from .beliefs import NO_FORMULA, BeliefTable, Column
from .clocks import MAX_TIME_STEPS, evaluate_at_times
from .exceptions import ExplorationError, UnboundedClockError, UnrollingLimitError
from .reset_check import ResetChecker
from .state.traced_number import Formula
from .transition_enumeration import TERMINAL_SNAPSHOT

# Once a horizon is reached, the search for the complete model continues until the belief count
# has doubled and grown by this many more.
_EXTRA_BELIEFS_AFTER_HORIZON = 5000
# State that outlasts an episode often makes the search infinite, so it is also checked this early.
_BELIEFS_BEFORE_RESET_CHECK = 2000
_MAX_UNROLLED_ROWS_PER_STATE = 400  # Multiplied by `max_states`.


class StateGraph(NamedTuple):
    """The states that a search found, in order of discovery.

    Attributes:
        belief_indices: The belief of each state.
        output_indices: The output that the agent observes on entering each state.
        is_nonterminal: Whether each state has an available action.
        is_at_step_limit: Whether the search's step limit truncates the episode in each state.
        step_counts: The time step of each state, or None if the states have no time.
        start_distribution: The probability of each start state.
        build_rows: Returns the outcomes, given the model's index for each state.
    """

    belief_indices: Indices
    output_indices: Indices
    is_nonterminal: Mask
    is_at_step_limit: Mask
    step_counts: Indices | None
    start_distribution: dict[int, float]
    build_rows: Callable[[Indices], OutcomeRows]


def search_beliefs(
    beliefs: BeliefTable, reset_checker: ResetChecker, time_limit: int | None, horizon: int | None
) -> tuple[StateGraph, int | None]:
    """Expand every reachable belief or, if there are too many, those within a step limit.

    Args:
        beliefs: A table that holds only the start beliefs.
        reset_checker: Checks the states that the search reaches.
        time_limit: The env's own limit on the episode length. It ends a search with a clock.
        horizon: The number of steps that the caller needs. It limits the work that is spent on
            finding the complete model, as `time_limit` does if the state determines the time step.

    Returns:
        The graph, and the number of steps at which it is truncated, or None if it is complete.

    Raises:
        ExplorationError: The env has too many states or raises an exception within the step
            limit, or an episode depends on an earlier one.
    """
    step_limit = min((limit for limit in (time_limit, horizon) if limit is not None), default=None)
    unrolled_search = _UnrolledSearch(beliefs)
    search = unrolled_search if beliefs.enumerator.clock_analyzer else _StationarySearch(beliefs)
    max_beliefs = math.inf
    is_reset_checked = False
    try:
        while not search.is_finished and len(beliefs) <= max_beliefs:
            if search is unrolled_search and search.t == time_limit:
                break
            if search.t == step_limit and (horizon is not None or search.is_layered()):
                max_beliefs = 2 * len(beliefs) + _EXTRA_BELIEFS_AFTER_HORIZON
            if len(beliefs) > _BELIEFS_BEFORE_RESET_CHECK and not is_reset_checked:
                is_reset_checked = True
                reset_checker.check(step_limit, is_final=False)
            search.expand_frontier()
        is_complete = search.is_finished
    except ExplorationError as error:
        is_complete = False
        if step_limit is None:
            raise
        if search.t < step_limit and not isinstance(error, UnboundedClockError):
            raise
    if is_complete:
        reset_checker.check(time_limit, is_final=True)
        return search.build_graph(), None
    assert step_limit is not None
    while unrolled_search.t < step_limit and not unrolled_search.is_finished:
        unrolled_search.expand_frontier(has_step_limit=True)
    reset_checker.check(step_limit, is_final=True)
    return unrolled_search.build_graph(step_limit), step_limit


class _StationarySearch:
    """A search in which each state is a belief. `t` is the depth of the frontier."""

    def __init__(self, beliefs: BeliefTable) -> None:
        self._beliefs = beliefs
        self._layer_sizes: list[int] = []
        self.t = 0

    @property
    def is_finished(self) -> bool:
        return self._beliefs.expanded_count == len(self._beliefs)

    def expand_frontier(self) -> None:
        beliefs = self._beliefs
        frontier = range(beliefs.expanded_count, len(beliefs))
        beliefs.expand_all(frontier, self.t)
        self._layer_sizes.append(len(frontier))
        self.t += 1

    def is_layered(self) -> bool:
        """Return whether no nonterminal belief has been reached at two different time steps."""
        beliefs = self._beliefs
        frontier_size = len(beliefs) - beliefs.expanded_count
        depths = np.repeat(np.arange(self.t + 1), [*self._layer_sizes, frontier_size])
        next_beliefs = beliefs.copy_column(Column.NEXT_BELIEF)
        source_depths = depths.repeat(np.subtract(beliefs.row_stops, beliefs.row_starts))
        revisited = np.unique(next_beliefs[depths[next_beliefs] <= source_depths]).tolist()
        return all(TERMINAL_SNAPSHOT in beliefs.distributions[belief] for belief in revisited)

    def build_graph(self) -> StateGraph:
        beliefs = self._beliefs
        row_counts = np.subtract(beliefs.row_stops, beliefs.row_starts)
        return StateGraph(
            belief_indices=np.arange(len(beliefs)),
            output_indices=np.array(beliefs.output_indices),
            is_nonterminal=row_counts > 0,
            is_at_step_limit=np.zeros(len(beliefs), dtype=bool),
            step_counts=None,
            start_distribution=beliefs.start_distribution,
            build_rows=partial(self._build_rows, row_counts),
        )

    def _build_rows(self, row_counts: Indices, model_indices: Indices) -> OutcomeRows:
        beliefs = self._beliefs
        return OutcomeRows(
            state=model_indices.repeat(row_counts),
            action=beliefs.copy_column(Column.ACTION),
            next_state=model_indices[beliefs.copy_column(Column.NEXT_BELIEF)],
            prob=beliefs.copy_column(Column.PROBABILITY),
            reward=beliefs.copy_column(Column.REWARD),
            measures=beliefs.copy_measures(),
        )


class _Layer(NamedTuple):
    """The beliefs that are reachable at one time step, and the rows that are valid for them."""

    beliefs: Indices  # Sorted, and without the terminal beliefs.
    row_starts: Indices
    row_counts: Indices


class _UnrolledSearch:
    """A search in which each nonterminal state is a (belief, time step) pair.

    A belief is expanded again only when its rows expire, so most layers need no env calls.
    """

    def __init__(self, beliefs: BeliefTable) -> None:
        self._beliefs = beliefs
        self._layers: list[_Layer] = []
        self._frontier: Indices = np.array(sorted(beliefs.start_distribution))
        self._is_terminal: Mask = np.zeros(0, dtype=bool)
        self._row_count = 0
        self._stationary_frontiers: set[bytes] = set()

    @property
    def t(self) -> int:
        return len(self._layers)

    @property
    def is_finished(self) -> bool:
        return not len(self._frontier)

    def is_layered(self) -> bool:
        return True

    def expand_frontier(self, has_step_limit: bool = False) -> None:
        beliefs = self._beliefs
        frontier = self._frontier
        is_expired = _gather_values(beliefs.valid_until, frontier) <= self.t
        beliefs.expand_all(frontier[is_expired].tolist(), self.t)
        row_starts = _gather_values(beliefs.row_starts, frontier)
        row_counts = _gather_values(beliefs.row_stops, frontier) - row_starts
        self._layers.append(_Layer(frontier, row_starts, row_counts))
        rows = concatenate_ranges(row_starts, row_counts)
        successors = np.flatnonzero(np.bincount(beliefs.copy_column(Column.NEXT_BELIEF, rows)))
        self._frontier = successors[~self._update_terminal_mask()[successors]]

        self._row_count += len(rows)
        max_rows = _MAX_UNROLLED_ROWS_PER_STATE * beliefs.enumerator.max_states
        if self._row_count > max_rows or self.t >= MAX_TIME_STEPS:
            raise UnrollingLimitError
        if not has_step_limit:
            self._check_for_cycle(frontier)

    def _check_for_cycle(self, frontier: Indices) -> None:
        """Raise `UnboundedClockError` if a frontier recurs and none of the rows between expire."""
        if np.isfinite(_gather_values(self._beliefs.valid_until, frontier)).any():
            self._stationary_frontiers.clear()
        elif frontier.tobytes() in self._stationary_frontiers:
            raise UnboundedClockError
        else:
            self._stationary_frontiers.add(frontier.tobytes())

    def _update_terminal_mask(self) -> Mask:
        """Extend the mask of terminal beliefs to those added since the last call, and return it."""
        new_beliefs = self._beliefs.distributions[len(self._is_terminal) :]
        if new_beliefs:
            new_flags = [TERMINAL_SNAPSHOT in weights for weights in new_beliefs]
            self._is_terminal = np.append(self._is_terminal, new_flags)
        return self._is_terminal

    def build_graph(self, step_limit: int | None = None) -> StateGraph:
        """Return the graph of the first `step_limit` layers, or of all layers if it is None.

        The states form groups: one for each layer, then the frontier at the step limit, and last
        the terminal beliefs, which all time steps share.
        """
        beliefs = self._beliefs
        layers = self._layers[:step_limit]
        frontier = self._layers[len(layers)].beliefs if len(layers) < self.t else self._frontier
        terminal_beliefs = np.flatnonzero(self._update_terminal_mask())
        groups = [*(layer.beliefs for layer in layers), frontier, terminal_beliefs]
        step_counts = np.repeat(np.arange(len(groups), dtype=np.int32), list(map(len, groups)))
        belief_indices = np.concatenate(groups).astype(np.int32)
        row_counts = np.zeros(len(belief_indices), dtype=np.int64)
        row_counts[step_counts < len(layers)] = np.concatenate(
            [[], *(layer.row_counts for layer in layers)]
        )
        start = beliefs.start_distribution
        return StateGraph(
            belief_indices=belief_indices,
            output_indices=_gather_values(beliefs.output_indices, belief_indices),
            is_nonterminal=row_counts > 0,
            is_at_step_limit=step_counts == len(layers),
            step_counts=step_counts,
            start_distribution={state: start[belief] for state, belief in enumerate(sorted(start))},
            build_rows=partial(self._build_rows, layers, groups, row_counts),
        )

    def _build_rows(
        self,
        layers: list[_Layer],
        groups: list[Indices],
        row_counts: Indices,
        model_indices: Indices,
    ) -> OutcomeRows:
        """Write the rows directly in the model's state order, as there may be too many to sort."""
        beliefs = self._beliefs
        model_row_counts = np.zeros(model_indices.max() + 1, dtype=np.int64)
        model_row_counts[model_indices] = row_counts
        model_row_starts = np.cumsum(model_row_counts) - model_row_counts
        state = np.arange(len(model_row_counts), dtype=np.uint32).repeat(model_row_counts)
        action = np.empty(len(state), dtype=np.uint32)
        next_state = np.empty(len(state), dtype=np.uint32)
        probability = np.empty(len(state))
        reward = np.empty(len(state))
        measures = {name: np.empty(len(state)) for name in beliefs.enumerator.calls.measure_names}

        states_by_group = np.split(model_indices, np.cumsum(list(map(len, groups)))[:-1])
        next_state_by_belief = np.zeros(len(beliefs), dtype=np.uint32)
        next_state_by_belief[groups[-1]] = states_by_group[-1]
        for t, layer in enumerate(layers):
            next_state_by_belief[groups[t + 1]] = states_by_group[t + 1]
            source_rows = concatenate_ranges(layer.row_starts, layer.row_counts)
            shifts = model_row_starts[states_by_group[t]] - layer.row_starts
            target_rows = source_rows + np.repeat(shifts, layer.row_counts)
            action[target_rows] = beliefs.copy_column(Column.ACTION, source_rows)
            next_beliefs = beliefs.copy_column(Column.NEXT_BELIEF, source_rows)
            next_state[target_rows] = next_state_by_belief[next_beliefs]
            probability[target_rows] = beliefs.copy_column(Column.PROBABILITY, source_rows)
            reward[target_rows] = self._compute_rewards(source_rows, t)
            for name, values in beliefs.copy_measures(source_rows).items():
                measures[name][target_rows] = values
        return OutcomeRows(
            state=make_read_only(state),
            action=make_read_only(action),
            next_state=make_read_only(next_state),
            prob=make_read_only(probability),
            reward=make_read_only(reward),
            measures=measures,
        )

    def _compute_rewards(self, rows: Indices, t: int) -> Floats:
        rewards = self._beliefs.copy_column(Column.REWARD, rows)
        formula_indices = self._beliefs.copy_column(Column.FORMULA_INDEX, rows)
        formula_rows = np.flatnonzero(formula_indices != NO_FORMULA)
        unique_indices, inverse = np.unique(formula_indices[formula_rows], return_inverse=True)
        values = [
            evaluate_at_times(self._formulas[index], np.float64(t))
            for index in unique_indices.tolist()
        ]
        rewards[formula_rows] = np.array(values, dtype=float)[inverse]
        return rewards

    @cached_property
    def _formulas(self) -> list[Formula]:
        return list(self._beliefs.formula_indices)


def _gather_values(values: array[Any], indices: Indices) -> NDArray[Any]:
    """Copy `values` at `indices`. The view is temporary, since an exported array cannot grow."""
    return np.asarray(values)[indices]
