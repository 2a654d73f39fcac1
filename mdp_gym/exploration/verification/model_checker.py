"""Track an env's real transitions through a model, and raise where the two disagree."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...envs.action_masks import decode_action_mask
from ...envs.space_mapping import SpaceMapping, make_label, make_observation_key
from ...model import Model, Outcome
from ...utils.text_formatting import format_label
from ..call_results import CallResult, parse_measures, parse_reward
from ..exceptions import ModelMismatchError

# A bound on the probability that a correct model fails `check_frequencies`.
_FALSE_POSITIVE_RATE = 1e-6
_RELATIVE_TOLERANCE = 1e-6  # For rewards and measures, which an env may round to float32.
_MAX_FORMATTED_LENGTH = 200

type Choice = tuple[int, int] | None  # (state, action), or None for a reset.


class _OutcomeKey(NamedTuple):
    next_state: int
    reward: float
    is_done: bool


# The probability of each outcome of a choice, grouped by the index of its observation.
type _OutcomesByObservation = dict[Hashable, dict[_OutcomeKey, float]]


class ModelChecker:
    """Checks that each result is possible under `model`, and that the frequencies are plausible.

    Args:
        model: The model to check.
        space_mapping: None if observations and actions are the model's indices.
        action_masks: The env's `action_masks` method, if the model is restricted by it.
    """

    def __init__(
        self,
        model: Model,
        space_mapping: SpaceMapping | None,
        action_masks: Callable[[], ArrayLike] | None = None,
    ) -> None:
        self.model = model
        self.space_mapping = space_mapping
        self._observation_indices = (
            space_mapping.observation_indices if space_mapping else np.arange(model.num_states)
        )
        self._action_masks = action_masks
        self._outcome_counts: defaultdict[Choice, Counter[_OutcomeKey]] = defaultdict(Counter)
        self._outcome_cache: dict[Choice, _OutcomesByObservation] = {}

    def check_transition(
        self, choice: Choice, result: CallResult, is_last_step: bool, is_biased: bool
    ) -> int:
        """Return the model state that `result` leads to.

        Args:
            choice: The call that was made.
            result: What the call returned.
            is_last_step: Whether the step limit is reached, so any outcome may be truncated.
            is_biased: Whether the draws were biased, so the result must not count as a sample.

        Raises:
            ModelMismatchError: `result` has probability 0 in the model.
        """
        reward = parse_reward(result.reward)
        observation_index = (
            self.space_mapping.get_observation_index(result.observation)
            if self.space_mapping
            else make_observation_key(result.observation)
        )
        truncated = None if is_last_step else bool(result.truncated)
        matches = [
            outcome
            for outcome in self._get_outcomes(choice).get(observation_index, ())
            if math.isclose(outcome.reward, reward, rel_tol=_RELATIVE_TOLERANCE, abs_tol=1e-14)
            and self._matches_flags_and_masks(outcome, result, truncated)
        ]
        if not matches:
            description = self._format_result(
                choice, make_label(result.observation), reward, bool(result.terminated)
            )
            suffix = " with truncated=True" if truncated else ""
            raise ModelMismatchError(
                f"{description}{suffix}, but the model assigns it probability 0"
            )
        outcome = min(matches, key=lambda match: abs(match.reward - reward))
        if choice and self.model.measures:
            self._check_measures(choice, outcome.next_state, result)
        if not (is_biased or is_last_step):
            self._outcome_counts[choice][outcome] += 1
        return outcome.next_state

    def check_frequencies(self) -> None:
        """Raise `ModelMismatchError` if the count of any outcome is implausible.

        Each count is tested with the two-sided Chernoff bound for a binomial distribution, and a
        union bound covers all of the tests.
        """
        tests = [
            (choice, outcome, probability)
            for choice in self._outcome_counts
            for probabilities in self._outcome_cache[choice].values()
            for outcome, probability in probabilities.items()
        ]
        totals = {choice: counts.total() for choice, counts in self._outcome_counts.items()}
        for choice, outcome, probability in tests:
            count = self._outcome_counts[choice][outcome]
            total = totals[choice]
            exponent = _compute_divergence_term(count, total, probability)
            exponent += _compute_divergence_term(total - count, total, 1 - probability)
            if exponent > math.log(2 * len(tests) / _FALSE_POSITIVE_RATE):
                label = self.model.states[outcome.next_state]
                description = self._format_result(choice, label, outcome.reward, outcome.is_done)
                raise ModelMismatchError(
                    f"{description} in {count} of {total} samples, but the model assigns it "
                    f"probability {probability:.6g}"
                )

    def format_call(self, choice: Choice) -> str:
        """Describe the call of `choice`, as the subject of an error message."""
        if choice is None:
            return "reset"
        state, action = choice
        state_label = format_label(repr(self.model.states[state]))
        return f"state {state_label}, action {self.model.actions[action]!r}: step"

    def _format_result(
        self, choice: Choice, label: Hashable, reward: float, terminated: bool
    ) -> str:
        values = format_label((label, reward, terminated), _MAX_FORMATTED_LENGTH)
        return f"{self.format_call(choice)} returned (observation, reward, terminated) = {values}"

    def _check_measures(self, choice: tuple[int, int], next_state: int, result: CallResult) -> None:
        model = self.model
        state, action = choice
        choice_index = model.choice_offsets[state] + model.available(state).index(action)
        outcomes = slice(*model.outcome_offsets[choice_index : choice_index + 2].tolist())
        is_match = model.next_state[outcomes] == next_state
        values = parse_measures(result.info, model.measures)
        for column, value in zip(model.measures.values(), values, strict=True):
            is_match &= np.abs(column[outcomes] - value) <= _RELATIVE_TOLERANCE * abs(value)
        if not is_match.any():
            measures = dict(zip(model.measures, values, strict=True))
            raise ModelMismatchError(
                f"{self.format_call(choice)} returned the measures "
                f"{format_label(measures, _MAX_FORMATTED_LENGTH)}, which are not in the model"
            )

    def _get_outcomes(self, choice: Choice) -> _OutcomesByObservation:
        if choice not in self._outcome_cache:
            groups: _OutcomesByObservation = {}
            for outcome in self.model.outcomes(*choice) if choice else self._list_start_outcomes():
                key = _OutcomeKey(outcome.next_observation, outcome.reward, outcome.terminated)
                probabilities = groups.setdefault(
                    self._observation_indices.item(key.next_state), {}
                )
                probabilities[key] = probabilities.get(key, 0.0) + outcome.prob
            self._outcome_cache[choice] = groups
        return self._outcome_cache[choice]

    def _list_start_outcomes(self) -> list[Outcome]:
        start = self.model.start
        return [
            Outcome(prob=start[state], next_observation=state, reward=0.0, terminated=False)
            for state in np.flatnonzero(start).tolist()
        ]

    def _matches_flags_and_masks(
        self, outcome: _OutcomeKey, result: CallResult, truncated: bool | None
    ) -> bool:
        """Return whether `outcome` is consistent with `result`. None matches any truncation."""
        terminated = bool(result.terminated)
        mapping = self.space_mapping
        if not mapping:
            return outcome.is_done == terminated
        state = outcome.next_state
        is_truncating = mapping.is_truncating[state]
        # A state with no available action is terminal in the model, but not in the env.
        available_actions = None
        if self._action_masks and not terminated:
            is_available = decode_action_mask(mapping.action_space, self._action_masks())
            available_actions = np.flatnonzero(is_available).tolist()
        has_no_action = available_actions == []
        if (outcome.is_done and not is_truncating and not has_no_action) != terminated:
            return False
        if not terminated and truncated not in (None, is_truncating):
            return False
        mask = mapping.action_masks[mapping.mask_indices[state]]
        if mask is not None and not np.array_equal(result.info.get("action_mask", ()), mask):
            return False
        return outcome.is_done or available_actions in (None, self.model.available(state))


def _compute_divergence_term(count: int, total: int, probability: float) -> float:
    """Return one term of `total` times the KL divergence of the frequencies from the model."""
    return count * math.log(count / total / max(probability, 1e-300)) if count else 0.0
