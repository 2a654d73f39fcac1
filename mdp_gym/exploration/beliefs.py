"""Build the belief states of an env, and the transitions between them.

A belief is a distribution over snapshots, conditioned on the observations and rewards so far
(Astrom 1965). With snapshots as states, the optimal policy could use hidden state. With
observations as states, it could not use the history.
"""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from enum import IntEnum
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..utils.type_aliases import Floats, Indices
from .exceptions import BeliefLimitError, StateLimitError
from .progress import ProgressReporter
from .state.counters import promote_sources_to_state
from .state.traced_number import Formula
from .transition_enumeration import (
    TERMINAL_SNAPSHOT,
    Reward,
    TransitionDistribution,
    TransitionEnumerator,
    add_weighted_distribution,
)


class Column(IntEnum):
    """The position of each field in a row of the outcome table."""

    ACTION = 0
    NEXT_BELIEF = 1
    PROBABILITY = 2
    REWARD = 3
    FORMULA_INDEX = 4


NO_FORMULA = -1  # The formula index of a reward that does not depend on a clock.

_COLUMN_COUNT = len(Column)
_BELIEFS_PER_PROGRESS_REPORT = 16
# Approximate memory use, in the units of `TransitionEnumerator.reserve_memory`.
_CACHED_TRANSITION_SIZE = 15
_BELIEF_ENTRY_SIZE = 10

type _Belief = dict[int, float]  # The probability of each snapshot index.
type _Outcome = tuple[float, Reward, int]  # (probability, reward, next belief index)


class ObservableOutcomes(NamedTuple):
    """The outcomes of a belief or of `reset`, keyed by everything in them but the next belief."""

    probabilities: dict[Hashable, float]
    next_beliefs: dict[Hashable, int]


class BeliefTable:
    """The beliefs discovered so far, and a table of the outcomes of those that are expanded.

    The outcomes of a belief are a contiguous range of rows. If the env has a clock, they are valid
    up to some time step, and the belief is then expanded again into a new range.

    Attributes:
        distributions: For each belief, the probability of each snapshot.
        output_indices: For each belief, the output that the agent observed last.
        row_starts: For each belief, the first row of its latest expansion.
        row_stops: For each belief, the row after the last of that expansion.
        valid_until: For each belief, the time step at which its rows expire; 0 if it has none.
        formula_indices: The index of each reward formula.
        expanded_count: The number of beliefs that have been expanded at least once.
        start_distribution: The probability of each belief after `reset`.
    """

    def __init__(
        self,
        enumerator: TransitionEnumerator,
        progress: ProgressReporter,
        start: TransitionDistribution,
    ) -> None:
        self.enumerator = enumerator
        self.distributions: list[_Belief] = []
        self.output_indices = array("q")
        self.row_starts = array("q")
        self.row_stops = array("q")
        self.valid_until = array("d")
        self.formula_indices: dict[Formula, int] = {}
        self.expanded_count = 0
        self._progress = progress
        # Both tables are stored flat, in row-major order.
        self._outcome_cells = array("d")
        self._measure_cells = array("d")
        self._belief_indices: dict[Hashable, int] = {}
        self._belief_count_by_support: Counter[Hashable] = Counter()
        self._step_cache: dict[tuple[int, int], tuple[TransitionDistribution, float]] = {}
        start_outcomes = self._compute_posteriors(start)
        self.start_distribution = {belief: probability for probability, _, belief in start_outcomes}

    def __len__(self) -> int:
        return len(self.output_indices)

    def expand_all(self, beliefs: Sequence[int], t: int) -> None:
        """Expand each of `beliefs` at time step `t`, within the enumerator's `work_limit`."""
        enumerator = self.enumerator
        pair_count = 0
        cached_snapshots: set[int] = set()
        for belief in beliefs:
            support = self.distributions[belief].keys()
            snapshot_count = int(TERMINAL_SNAPSHOT not in support)
            if len(support) > 1:  # Mixtures share the transitions of their snapshots.
                snapshot_count = len(support - cached_snapshots)
                cached_snapshots.update(support)
            pair_count += snapshot_count * len(enumerator.get_actions(self.output_indices[belief]))
        enumerator.work_limit.begin_frontier(pair_count, enumerator.call_count)
        for belief in beliefs:
            self.expand(belief, t)

    def expand(self, belief: int, t: int) -> None:
        """Append the outcomes of every action in `belief` at time step `t`."""
        if not self.valid_until[belief]:
            if self.expanded_count % _BELIEFS_PER_PROGRESS_REPORT == 0:
                self._progress.report_states(self.expanded_count, len(self))
            self.expanded_count += 1
        enumerator = self.enumerator
        output_index = self.output_indices[belief]
        weights = self.distributions[belief]
        snapshot_index = next(iter(weights))
        actions = (
            () if snapshot_index == TERMINAL_SNAPSHOT else enumerator.get_actions(output_index)
        )
        compute_posteriors = (
            self._compute_posteriors_with_measures
            if enumerator.calls.measure_names
            else self._compute_posteriors
        )
        valid_until = math.inf
        cells: list[float] = []
        for action in actions:
            if len(weights) == 1:
                transitions, expiry = enumerator.enumerate_step(
                    output_index, snapshot_index, action, t
                )
            else:
                transitions, expiry = self._mix_transitions(output_index, weights, action, t)
            if expiry < valid_until:
                valid_until = expiry
            for probability, reward, next_belief in compute_posteriors(transitions):
                if type(reward) is float:
                    cells += action, next_belief, probability, reward, NO_FORMULA
                else:
                    index = self.formula_indices.setdefault(reward, len(self.formula_indices))
                    cells += action, next_belief, probability, 0.0, index
        self.row_starts[belief] = len(self._outcome_cells) // _COLUMN_COUNT
        self._outcome_cells.fromlist(cells)
        self.row_stops[belief] = len(self._outcome_cells) // _COLUMN_COUNT
        self.valid_until[belief] = valid_until
        enumerator.reserve_memory(len(cells) // 2)

    def list_start_outcomes(self, start: TransitionDistribution) -> ObservableOutcomes:
        """Return the outcomes of a `reset` with the distribution `start`, and add their beliefs."""
        outcomes = ObservableOutcomes({}, {})
        for probability, _, belief in self._compute_posteriors(start):
            outcomes.probabilities[self.output_indices[belief]] = probability
            outcomes.next_beliefs[self.output_indices[belief]] = belief
        return outcomes

    def list_outcomes(self, belief: int) -> ObservableOutcomes:
        """Return the outcomes of all actions in the latest expansion of `belief`."""
        outcomes = ObservableOutcomes({}, {})
        measure_count = len(self.enumerator.calls.measure_names)
        for row in range(self.row_starts[belief], self.row_stops[belief]):
            cells = self._outcome_cells[row * _COLUMN_COUNT : (row + 1) * _COLUMN_COUNT]
            action, next_belief, probability, *reward = cells
            measures = self._measure_cells[row * measure_count : (row + 1) * measure_count]
            key = action, self.output_indices[int(next_belief)], *reward, *measures
            outcomes.probabilities[key] = probability
            outcomes.next_beliefs[key] = int(next_belief)
        return outcomes

    def copy_column(self, column: Column, rows: Indices | EllipsisType = ...) -> NDArray[Any]:
        """Return a copy of `column` at `rows`. A view would prevent the table from growing."""
        dtype = np.float64 if column in (Column.PROBABILITY, Column.REWARD) else np.int32
        return np.asarray(self._outcome_cells)[column::_COLUMN_COUNT][rows].astype(dtype)

    def copy_measures(self, rows: Indices | EllipsisType = ...) -> dict[str, Floats]:
        """Return a copy of each measure at `rows`, by name."""
        names = self.enumerator.calls.measure_names
        return {
            name: np.asarray(self._measure_cells)[index :: len(names)][rows].copy()
            for index, name in enumerate(names)
        }

    def _mix_transitions(
        self, output_index: int, weights: _Belief, action: int, t: int
    ) -> tuple[TransitionDistribution, float]:
        """Return the mixture of `enumerate_step` over the snapshots in `weights`.

        The mixture is empty if `action` is unavailable in any of them.
        """
        mixture: TransitionDistribution = {}
        valid_until = math.inf
        is_available = True
        for snapshot_index, weight in weights.items():
            transitions, expiry = self._step_cache.get((snapshot_index, action), ({}, 0))
            if expiry <= t:
                transitions, expiry = self.enumerator.enumerate_step(
                    output_index, snapshot_index, action, t
                )
                self._step_cache[snapshot_index, action] = transitions, expiry
                self.enumerator.reserve_memory(_CACHED_TRANSITION_SIZE * len(transitions))
            valid_until = min(valid_until, expiry)
            is_available &= bool(transitions)
            add_weighted_distribution(mixture, transitions, weight)
        return mixture if is_available else {}, valid_until

    def _compute_posteriors(self, transitions: TransitionDistribution) -> list[_Outcome]:
        """Apply Bayes' rule, to get one outcome for each (output, reward) that can be observed."""
        if len(transitions) == 1 or len({key[0] for key in transitions}) == len(transitions):
            # Each output identifies its snapshot, so every posterior is a point mass.
            belief_indices = self._belief_indices
            return [
                (
                    probability,
                    reward,
                    belief_indices.get((output_index, snapshot_index))
                    or self._intern_belief(output_index, {snapshot_index: 1.0}),
                )
                for (output_index, reward, snapshot_index), probability in transitions.items()
                if probability > 0
            ]
        groups: dict[tuple[int, Reward], dict[int, float]] = {}
        for (output_index, reward, snapshot_index), probability in transitions.items():
            if probability > 0:
                groups.setdefault((output_index, reward), {})[snapshot_index] = probability
        outcomes = []
        for (output_index, reward), joint in groups.items():
            depends_on_clock = type(reward) is not float and TERMINAL_SNAPSHOT not in joint
            if depends_on_clock and sum(other == output_index for other, _ in groups) > 1:
                # Two reward formulas may coincide at some time steps and differ at others, so
                # the posterior would depend on the time.
                promote_sources_to_state(reward)
            total = sum(joint.values())
            posterior = {index: joint[index] / total for index in sorted(joint)}
            outcomes.append((total, reward, self._intern_belief(output_index, posterior)))
        return outcomes

    def _compute_posteriors_with_measures(
        self, transitions: TransitionDistribution
    ) -> list[_Outcome]:
        """Like `_compute_posteriors`, and record the measures of each outcome.

        The agent does not observe measures, so transitions that differ only in their measures get
        separate outcomes with the same next belief.
        """
        observable: defaultdict[tuple[int, Reward, int], float] = defaultdict(float)
        # For each observable (output, reward), the probability of each output with measures.
        variants: defaultdict[tuple[int, Reward], dict[int, float]] = defaultdict(dict)
        for (output_index, reward, snapshot_index), probability in transitions.items():
            stripped_index = self.enumerator.strip_measures(output_index)
            observable[stripped_index, reward, snapshot_index] += probability
            probabilities = variants[stripped_index, reward]
            probabilities[output_index] = probabilities.get(output_index, 0.0) + probability
        outcomes = []
        for _, reward, next_belief in self._compute_posteriors(observable):
            probabilities = variants[self.output_indices[next_belief], reward]
            for output_index, probability in probabilities.items():
                outcomes.append((probability, reward, next_belief))
                self._measure_cells.extend(self.enumerator.outputs[output_index].measures)
        return outcomes

    def _intern_belief(self, output_index: int, weights: _Belief) -> int:
        """Return the index of a belief, after adding it if it is new."""
        support_key = output_index, *weights
        key: Hashable = support_key
        if len(weights) > 1:
            # Two histories that give the same belief can differ in rounding error.
            key = support_key, *(f"{weight:.10e}" for weight in weights.values())
        belief_count = len(self.output_indices)
        index = self._belief_indices.setdefault(key, belief_count)
        if index < belief_count:
            return index
        max_states = self.enumerator.max_states
        if len(weights) > 1:
            self.enumerator.reserve_memory(_BELIEF_ENTRY_SIZE * len(weights))
            # Many beliefs with one support indicate an infinite belief space, so stop early.
            max_beliefs_per_support = max(max_states // 100, 100)
            self._belief_count_by_support[support_key] += 1
            is_over_limit = self._belief_count_by_support[support_key] > max_beliefs_per_support
            if is_over_limit or index >= max_states:
                raise BeliefLimitError(list(weights))
        if index >= max_states:
            raise StateLimitError
        self.distributions.append(weights)
        self.output_indices.append(output_index)
        self.row_starts.append(0)
        self.row_stops.append(0)
        self.valid_until.append(0)
        return index
