"""A tabular policy for an empirical model, which takes and returns the values that were logged."""

from copy import deepcopy
from functools import cached_property
from typing import Any, override

import numpy as np

from mdp_gym.axes import LoggedLabels
from mdp_gym.envs.space_mapping import make_label
from mdp_gym.utils.text_formatting import format_label

from .base import UndefinedActionError
from .tabular import TabularPolicy


class LoggedPolicy(TabularPolicy):
    """A table over the states of a model from `from_experience`, queried by logged observation."""

    @override
    def __call__(self, observation: Any, t: int | None = None) -> Any:
        if isinstance(observation, np.ndarray) and self._has_array_observations:
            return self.select_action(observation, t, self._rng)  # It is not a batch.
        return super().__call__(observation, t)

    @override
    def select_action(
        self, observation: Any, t: int | None, rng: np.random.Generator | None
    ) -> Any:
        index = super().select_action(observation, t, rng)
        assert self.labels is not None
        actions = self.labels.actions
        if not isinstance(actions, LoggedLabels):
            return index
        action = actions.values.get(index, index)  # A terminal state may hold a placeholder.
        return action if type(action) is int else deepcopy(action)

    @override
    def _resolve_state(self, observation: Any, t: int | None) -> int:
        if self._row_by_observation is None:
            return super()._resolve_state(observation, t)
        key = observation if type(observation) is int else make_label(observation)
        if key not in self._row_by_observation:
            raise UndefinedActionError(
                f"the policy has no action for observation {format_label(key)}, which does not "
                "occur in the logged transitions. Collect more, or define a default with "
                "labelled_policy(..., default=)"
            )
        return self._row_by_observation[key]

    @cached_property
    def _row_by_observation(self) -> dict[object, int] | None:
        """The row of each logged observation, or None if the states were logged as labels."""
        assert self.labels is not None
        states = self.labels.states
        if not isinstance(states, LoggedLabels):
            return None
        return {make_label(value): row for row, value in states.values.items()}

    @cached_property
    def _has_array_observations(self) -> bool:
        return any(isinstance(key, tuple) for key in self._row_by_observation or ())
