"""A policy for a discretized env that acts on the continuous env's observations."""

from typing import Any, override

import numpy as np

from mdp_gym.discretization.grid_mapping import GridMapping
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Floats, Indices

from .base import ActionSelector
from .observation_policy import ObservationPolicy


class InterpolatedPolicy(ObservationPolicy):
    """A table over grid points that is interpolated between them.

    A stochastic policy mixes the distributions of the surrounding points. A deterministic one
    selects among their actions by the interpolated Q values or, without those, by total weight.

    Attributes:
        q_values: The policy's own `(S, A)` Q values, if they are known and stationary.
    """

    space_mapping: GridMapping
    q_values: Floats | None = None

    @override
    def __call__(self, observation: Any, t: int | None = None) -> Any:
        if np.shape(observation)[1:] == self.space_mapping.observation_space.shape:  # a batch
            return np.array([self.select_action(row, t, self._rng) for row in observation])
        return self.select_action(observation, t, self._rng)

    @override
    def select_action(
        self, observation: Any, t: int | None, rng: np.random.Generator | None
    ) -> Any:
        states, weights = self._interpolate_observation(observation)
        if self.rules.is_stochastic:
            assert rng is not None
            state = int(rng.choice(states, p=weights))
            return self._to_env_action(self.rules.select_action(t, state, rng))
        actions = self.rules.array[self.rules.get_step_index(t), states]
        scores = np.bincount(actions, weights)[actions]
        if self.q_values is not None:
            q_values = self.q_values[np.ix_(states, actions)]
            if np.isfinite(q_values).all():
                scores = weights @ q_values
        return self._to_env_action(int(actions[scores.argmax()]))

    @override
    def make_tracking_selector(self, rng: np.random.Generator) -> ActionSelector:
        return lambda observation, t, reward: self.select_action(observation, t, rng)

    @override
    def _resolve_state(self, observation: Any, t: int | None) -> int:
        states, weights = self._interpolate_observation(observation)
        return int(states[weights.argmax()])

    def _interpolate_observation(self, observation: object) -> tuple[Indices, Floats]:
        corners = self.space_mapping.interpolate_observation(observation)
        if corners is None:
            shape = self.space_mapping.observation_space.shape
            raise ValueError(
                f"observation must be a finite array of shape {shape}, "
                f"got {format_label(repr(observation))}"
            )
        return corners
