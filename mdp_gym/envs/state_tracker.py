"""Inference of the model state of a running env from its observations, rewards and masks."""

from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike

from ..model import Model
from .space_mapping import SpaceMapping


class StateTracker:
    """Identifies the state of an explored model that matches what the original env returned.

    Args:
        model: The model that `explore` extracted from the env.
        space_mapping: The mapping between the env's spaces and the indices of `model`.
    """

    def __init__(self, model: Model, space_mapping: SpaceMapping) -> None:
        self._model = model
        self._space_mapping = space_mapping
        self._start_states_by_observation: dict[int | None, list[int]] = {}
        for state in np.flatnonzero(model.start).tolist():
            observation_index = space_mapping.observation_indices.item(state)
            self._start_states_by_observation.setdefault(observation_index, []).append(state)

    def find_initial_state(self, observation: object, mask: ArrayLike | None = None) -> int | None:
        """Find the start state that matches the result of `reset`.

        Args:
            observation: The observation that `reset` returned.
            mask: `info["action_mask"]`, which may be all that distinguishes two states.

        Returns:
            The matching nonterminal state, or None unless exactly one matches.
        """
        observation_index = self._space_mapping.get_observation_index(observation)
        candidates = self._start_states_by_observation.get(observation_index, [])
        return self._select_state(candidates, mask)

    def find_next_state(
        self,
        state: int,
        action: int,
        observation: object,
        reward: float,
        mask: ArrayLike | None = None,
    ) -> int | None:
        """Find the successor of `state` that matches the result of `step`.

        Args:
            state: The model state before the step.
            action: Index of the action, which must be available in `state`.
            observation: The observation that `step` returned.
            reward: The reward that `step` returned.
            mask: `info["action_mask"]`, which may be all that distinguishes two states.

        Returns:
            The matching nonterminal state, or None unless exactly one matches.
        """
        model = self._model
        choice_start = model.choice_offsets.item(state)
        choice_stop = model.choice_offsets.item(state + 1)
        choice = choice_start + action  # correct if all actions are available, as is common
        if choice >= choice_stop or model.choice_action.item(choice) != action:
            choice = bisect_left(model.choice_action.data, action, choice_start, choice_stop)
        outcomes = slice(model.outcome_offsets.item(choice), model.outcome_offsets.item(choice + 1))
        next_states = model.next_state[outcomes]
        next_observations = self._space_mapping.observation_indices.take(next_states).tolist()
        observation_index = self._space_mapping.get_observation_index(observation)
        if next_observations.count(observation_index) == 1:
            next_state = next_states.item(next_observations.index(observation_index))
            return self._select_state([next_state], mask)
        candidates = {
            next_state
            for next_state, next_observation, outcome_reward in zip(
                next_states.tolist(),
                next_observations,
                model.reward[outcomes].tolist(),
                strict=True,
            )
            if next_observation == observation_index and outcome_reward == reward
        }
        return self._select_state(list(candidates), mask)

    def _select_state(self, candidates: list[int], mask: ArrayLike | None) -> int | None:
        """Return the only nonterminal candidate, comparing `mask` if there are several."""
        matches = [state for state in candidates if not self._model.ends.item(state)]
        if len(matches) > 1:
            get_action_mask = self._space_mapping.get_action_mask
            observed_mask = np.asarray(mask)
            matches = [
                state for state in matches if np.array_equal(get_action_mask(state), observed_mask)
            ]
        return matches[0] if len(matches) == 1 else None
