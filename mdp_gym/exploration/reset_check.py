"""Check that an episode does not depend on the episodes before it.

`reset` is enumerated from each reached value of the variables that it reads or leaves unchanged.
A different start distribution is harmless if no policy can distinguish it from the first, as when
`step` overwrites a stale value before it reads it. A bisimulation on beliefs decides that.
"""

import math
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from itertools import count

from .beliefs import BeliefTable, ObservableOutcomes
from .exceptions import CrossEpisodeStateError, StateLimitError
from .progress import ProgressReporter
from .state.sandbox import Snapshot
from .transition_enumeration import Transition, TransitionDistribution, TransitionEnumerator

# The unit of the limits on env calls is half of the calls of the search, plus this number.
_MIN_CALLS_PER_UNIT = 5000
# After this many units, `reset` is enumerated only if one sampled path differs from the first.
_MAX_ENUMERATION_UNITS = 1.5
# After this many, it is enumerated only if that path gives a start that the first `reset` cannot.
_MAX_SAMPLING_UNITS = 2
_MAX_EARLY_CHECK_UNITS = 1
_MAX_FINAL_CHECK_UNITS = 4
_MAX_BATCH_COUNT = 1000  # A chain of episodes that each depend on the last needs one for each.
_MIN_BATCH_SIZE = 8
_SAMPLE_SEED_COUNT = 8
_PROBABILITY_TOLERANCE = 1e-10

type _BeliefPair = tuple[int, int]


class _NotBisimilarError(Exception):
    """An agent can distinguish two start distributions."""


class ResetChecker:
    """Compares the episodes that follow each reached state with the first episode.

    Args:
        enumerator: Records the states in which an episode can stop.
        start: The distribution of the first `reset`.
        use_seed: Returns a context in which draws come from real generators with the given seed.
        progress: Receives the progress of each comparison.
    """

    def __init__(
        self,
        enumerator: TransitionEnumerator,
        start: TransitionDistribution,
        use_seed: Callable[[int], AbstractContextManager[None]],
        progress: ProgressReporter,
    ) -> None:
        self._enumerator = enumerator
        self._start = start
        self._use_seed = use_seed
        self._progress = progress
        self._checked_count = 0
        self._own_call_count = 0
        self._start_samples: dict[int, Transition | None] = {}
        self._differing_starts: list[TransitionDistribution] = []
        self._suspect: Snapshot | None = None

    def check(self, max_steps: int | None, is_final: bool) -> None:
        """Raise `CrossEpisodeStateError` if the first `max_steps` steps of an episode can differ.

        Args:
            max_steps: The number of steps for which the model must hold, or None for all.
            is_final: Whether to raise the error also if the comparison exceeds its limits. An
                unfinished search cannot tell how large those limits need to be.
        """
        enumerator = self._enumerator
        if self._checked_count == len(enumerator.carried_states):
            return
        self._initial_call_count = enumerator.call_count
        self._calls_per_unit = (
            enumerator.call_count - self._own_call_count
        ) / 2 + _MIN_CALLS_PER_UNIT
        self._max_units = _MAX_FINAL_CHECK_UNITS if is_final else _MAX_EARLY_CHECK_UNITS
        with enumerator.sandbox.detect_reads_by_reset():
            try:
                self._check_consecutive_episodes(max_steps)
                return
            except StateLimitError:
                if not is_final:
                    return
            except _NotBisimilarError:
                pass
            finally:
                self._own_call_count += enumerator.call_count - self._initial_call_count
        raise CrossEpisodeStateError(self._describe_cause())

    def _check_consecutive_episodes(self, max_steps: int | None) -> None:
        """Repeat until the episodes from the differing starts reach no new carried state."""
        states = self._enumerator.carried_states
        for _ in range(_MAX_BATCH_COUNT):
            # Small batches find a difference early, and large ones share the first start's beliefs.
            state_count = min(len(states), 2 * self._checked_count + _MIN_BATCH_SIZE)
            starts: dict[Hashable, TransitionDistribution] = {}
            for index in range(self._checked_count, state_count):
                start = self._enumerate_start(states[index], index % _SAMPLE_SEED_COUNT)
                if not _are_close(start, self._start):
                    self._suspect = states[index]
                    self._differing_starts = [*self._differing_starts[-1:], start]
                    starts[frozenset(start.items())] = start
                    self._check_call_count()
            if starts:
                self._compare_episodes(list(starts.values()), max_steps)
            self._checked_count = state_count
            if state_count == len(states):
                return
        raise StateLimitError

    def _enumerate_start(self, previous: Snapshot, seed: int) -> TransitionDistribution:
        """Return the distribution of `reset` after `previous`.

        The cost is the product of two counts, of carried states and of execution paths. Past
        a limit, one sampled path therefore decides whether to enumerate the others.
        """
        if self._count_used_units() > _MAX_ENUMERATION_UNITS and len(self._start) > 1:
            if seed not in self._start_samples:
                self._start_samples[seed] = self._sample_start(None, seed)
            sample = self._sample_start(previous, seed)
            is_over_limit = self._count_used_units() > _MAX_SAMPLING_UNITS
            if sample == self._start_samples[seed] or (is_over_limit and sample in self._start):
                return self._start
        return self._enumerator.enumerate_reset(previous)

    def _sample_start(self, previous: Snapshot | None, seed: int) -> Transition | None:
        with self._use_seed(seed):
            return self._enumerator.sample_reset(previous)

    def _compare_episodes(
        self, starts: list[TransitionDistribution], max_steps: int | None
    ) -> None:
        """Raise `_NotBisimilarError` unless each of `starts` is bisimilar to the first start."""
        # A new table is needed because rows that depend on a clock are valid only forward in time.
        beliefs = BeliefTable(self._enumerator, self._progress, self._start)
        expected = beliefs.list_start_outcomes(self._start)
        pairs: set[_BeliefPair] = set()
        for start in starts:
            pairs |= _match_successors(expected, beliefs.list_start_outcomes(start))
        successors_by_rows: dict[Hashable, set[_BeliefPair]] = {}
        for t in count():
            if not pairs or t == max_steps:
                return
            next_pairs: set[_BeliefPair] = set()
            for pair in pairs:
                for belief in pair:
                    if beliefs.valid_until[belief] <= t:
                        beliefs.expand(belief, t)
                        self._check_call_count()
                rows = pair, *(beliefs.row_starts[belief] for belief in pair)
                if rows not in successors_by_rows:
                    successors_by_rows[rows] = _match_successors(*map(beliefs.list_outcomes, pair))
                elif not self._enumerator.clock_analyzer:
                    continue
                next_pairs |= successors_by_rows[rows]
            pairs = next_pairs

    def _count_used_units(self) -> float:
        return (self._enumerator.call_count - self._initial_call_count) / self._calls_per_unit

    def _check_call_count(self) -> None:
        if self._count_used_units() > self._max_units:
            raise StateLimitError

    def _describe_cause(self) -> str:
        """Describe the carried variable that changed most in the start, or else before `reset`."""
        enumerator = self._enumerator
        sandbox = enumerator.sandbox

        def count_new_values(old: list[Snapshot], new: list[Snapshot]) -> list[int]:
            old_keys = sandbox.collect_value_keys(old)
            new_keys = sandbox.collect_value_keys(new)
            return [len(new_keys[key] - old_keys[key]) for key in sandbox.carried_variables]

        def list_snapshots(*starts: TransitionDistribution) -> list[Snapshot]:
            return [enumerator.snapshots[index] for start in starts for _, _, index in start]

        scores = zip(
            count_new_values(list_snapshots(self._start), list_snapshots(*self._differing_starts)),
            count_new_values(
                [sandbox.initial_snapshot], [self._suspect or sandbox.initial_snapshot]
            ),
            strict=True,
        )
        score_by_variable = dict(zip(sandbox.carried_variables, scores, strict=True))
        if not score_by_variable:
            return " or ".join(variable.describe() for variable in sandbox.variables.values())
        return max(score_by_variable, key=score_by_variable.__getitem__).describe()


def _are_close[K](first: dict[K, float], second: dict[K, float]) -> bool:
    return first.keys() == second.keys() and all(
        math.isclose(first[key], second[key], rel_tol=_PROBABILITY_TOLERANCE) for key in first
    )


def _match_successors(first: ObservableOutcomes, second: ObservableOutcomes) -> set[_BeliefPair]:
    """Return the pairs of distinct beliefs that follow the same observable outcome.

    Raises:
        _NotBisimilarError: The distributions of the observable outcomes differ.
    """
    if not _are_close(first.probabilities, second.probabilities):
        raise _NotBisimilarError
    pairs = ((belief, second.next_beliefs[key]) for key, belief in first.next_beliefs.items())
    return {(left, right) for left, right in pairs if left != right}
