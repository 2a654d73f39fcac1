"""A model's transitions in a form that samples a batch of steps without branching."""

import numpy as np

from ..model import Model
from ..utils.sampling import build_categorical_distribution
from ..utils.type_aliases import Floats, Indices

# Entries of `VectorTables.first_outcomes` and `VectorTables.next_state`. Both are tested by sign.
_NO_OUTCOME = -1
_CURRENT_STATE = -1
# Up to this many outcomes per choice, a linear search takes fewer array operations than bisection.
_MAX_LINEAR_SEARCH_LENGTH = 4


class VectorTables:
    """The arrays of a model, extended by outcomes for the cases that it does not cover.

    The appended outcomes are, in order: autoreset, with one for each start state; any action in a
    terminal state; and an unavailable action. The last two terminate.

    Args:
        model: The model to sample.
        invalid_action_reward: Reward of an unavailable action, or None if that is an error.

    Attributes:
        start: The start distribution.
        first_outcomes: The first outcome of each row and action, negative if the action is an
            error. Each state has a row, and the last row is the autoreset.
        reset_offset: The flat index at which that last row starts.
        has_error_actions: Whether `first_outcomes` has a negative entry.
        next_state: Next state of each outcome, negative if the state does not change.
        reward: Reward of each outcome.
        terminated: Whether each outcome terminates the episode.
        measures: For each measure, its value in each outcome.
    """

    def __init__(self, model: Model, invalid_action_reward: float | None) -> None:
        self.start = build_categorical_distribution(model.start)
        start_count = len(self.start.support)
        reset_outcome = len(model.prob)
        terminal_outcome = reset_outcome + start_count
        invalid_outcome = _NO_OUTCOME if invalid_action_reward is None else terminal_outcome + 1

        offsets = model.outcome_offsets.astype(np.int64)
        first_outcomes = model.tabulate_choice_values(offsets[:-1], invalid_outcome)
        first_outcomes[model.ends] = terminal_outcome
        self.first_outcomes = np.vstack([first_outcomes, np.full(model.num_actions, reset_outcome)])
        self.reset_offset = first_outcomes.size
        self.has_error_actions = bool(first_outcomes.min() < 0)

        outcome_counts = np.diff(offsets)
        self._max_outcome_count = int(outcome_counts.max(initial=1))
        if self._max_outcome_count > _MAX_LINEAR_SEARCH_LENGTH:
            # The last outcome of the choice that contains each outcome.
            self._last_outcomes = np.concatenate(
                [
                    np.repeat(model.outcome_offsets[1:] - 1, outcome_counts),
                    np.arange(reset_outcome, terminal_outcome + 2, dtype=np.uint32),
                ]
            )

        # A cumulative probability of 1 stops the search at a choice's first outcome.
        self._cumulative_probabilities = np.r_[
            model.cumulative_probabilities, np.ones(start_count + 2)
        ]
        self.next_state = np.r_[
            model.next_state, self.start.support, _CURRENT_STATE, _CURRENT_STATE
        ]
        self.reward = np.r_[model.reward, np.zeros(start_count + 1), invalid_action_reward or 0]
        self.terminated = np.r_[model.terminated, np.zeros(start_count, dtype=bool), True, True]
        self.measures = {
            name: np.r_[column, np.zeros(start_count + 2)]
            for name, column in model.measures.items()
        }

    def sample_start_indices(self, uniforms: Floats) -> Indices:
        """Return the index in `start.support` that each of `uniforms` selects."""
        return self.start.cumulative_probabilities.searchsorted(uniforms, "right")

    def advance_outcomes(self, outcomes: Indices, uniforms: Floats) -> None:
        """Advance `outcomes` in place, from each choice's first to the one that `uniforms` selects.

        All choices are searched at once, without branching. An autoreset stays at its first
        outcome, to which the caller adds `sample_start_indices`: including the start distribution
        in this search could increase the depth of every step.
        """
        linear_step_count = self._max_outcome_count - 1
        if self._max_outcome_count > _MAX_LINEAR_SEARCH_LENGTH:
            last_outcomes = self._last_outcomes.take(outcomes)
            for bit in range(linear_step_count.bit_length() - 1, 0, -1):
                probes = np.minimum(outcomes + (2**bit - 1), last_outcomes)
                outcomes += (self._cumulative_probabilities.take(probes) <= uniforms) << bit
            linear_step_count = 1
        for _ in range(linear_step_count):
            outcomes += self._cumulative_probabilities.take(outcomes) <= uniforms
