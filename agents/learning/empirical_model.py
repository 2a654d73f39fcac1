"""The maximum-likelihood model of observed transitions, and its optimal Q values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdp_gym import Model, from_arrays
from mdp_gym.utils.type_aliases import Floats, Indices

from ..planning.planners import solve
from .update_rules import TERMINAL, LearnerState

# An empirical model can have infinite values where the true model does not, so it is never solved
# without discounting.
_MAX_DISCOUNT = 1 - 1e-6


class TransitionCounts(NamedTuple):
    """Parallel arrays with one entry for each distinct `(state, action, next_state)`.

    Attributes:
        states: The source state.
        actions: The action.
        next_states: The next state, or `TERMINAL`.
        counts: The number of observations.
        reward_sums: The sum of the observed rewards.
    """

    states: Indices
    actions: Indices
    next_states: Indices
    counts: Floats
    reward_sums: Floats

    @classmethod
    def create_empty(cls) -> TransitionCounts:
        """Return the counts of no transitions."""
        no_indices = np.zeros(0, dtype=np.int64)
        return cls(
            states=no_indices,
            actions=no_indices,
            next_states=no_indices,
            counts=np.zeros(0),
            reward_sums=np.zeros(0),
        )

    def with_transitions(self, transitions: NDArray[np.void]) -> TransitionCounts:
        """Return these counts plus `transitions`, an array with dtype `TRANSITION_DTYPE`."""
        new_next_states = np.where(transitions["terminated"], TERMINAL, transitions["next_state"])
        states = np.append(self.states, transitions["state"])
        actions = np.append(self.actions, transitions["action"])
        next_states = np.append(self.next_states, new_next_states)
        coordinates = (states, actions, next_states - TERMINAL)  # All are nonnegative.
        shape = tuple(int(axis.max(initial=0)) + 1 for axis in coordinates)
        keys = np.ravel_multi_index(coordinates, shape)
        _, first_indices, group_indices = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(group_indices, np.append(self.counts, np.ones(len(transitions))))
        reward_sums = np.bincount(group_indices, np.append(self.reward_sums, transitions["reward"]))
        return TransitionCounts(
            states=states[first_indices],
            actions=actions[first_indices],
            next_states=next_states[first_indices],
            counts=counts.astype(float),
            reward_sums=reward_sums.astype(float),
        )

    def build_model(self, learner: LearnerState) -> Model:
        """Return the model of the learner's available pairs, with one extra terminal state.

        A pair that has not been observed terminates with the learner's initial value as its reward.
        """
        action_mask = learner.q_values > -np.inf
        state_count, action_count = action_mask.shape
        terminal_state = state_count
        is_available = action_mask.ravel()
        pairs = self.states * action_count + self.actions
        pair_counts = np.bincount(pairs, self.counts, action_mask.size)
        unvisited_pairs = np.flatnonzero((pair_counts == 0) & is_available)
        unvisited_count = len(unvisited_pairs)
        is_kept = is_available[pairs]
        states, actions = np.divmod(np.append(pairs[is_kept], unvisited_pairs), action_count)
        next_states = np.where(self.next_states == TERMINAL, terminal_state, self.next_states)
        probabilities = self.counts / pair_counts[pairs]
        mean_rewards = self.reward_sums / self.counts
        return from_arrays(
            state=states,
            action=actions,
            next_state=np.append(next_states[is_kept], np.full(unvisited_count, terminal_state)),
            prob=np.append(probabilities[is_kept], np.ones(unvisited_count)),
            reward=np.append(
                mean_rewards[is_kept], np.full(unvisited_count, learner.initial_value)
            ),
            start=0,
            ends=[terminal_state],
            discount=learner.discount,
        )

    def compute_q_table(self, learner: LearnerState) -> Floats:
        """Return the optimal Q values of the model, with -inf for an unavailable action."""
        model = self.build_model(learner._replace(discount=min(learner.discount, _MAX_DISCOUNT)))
        q_values = np.full(learner.q_values.shape, -np.inf)
        q_values[:, : model.num_actions] = solve(model).q_values[:-1]
        return q_values
