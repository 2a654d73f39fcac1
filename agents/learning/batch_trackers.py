"""Trackers of the online regret of all sub-environments of a vector env."""

from collections.abc import Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import iterate

from mdp_gym.utils.type_aliases import Floats, Mask

from ..task import Task
from .online_regret import RegretTracker
from .suboptimality_gaps import GapTable

_MAX_OFFSET = 2**62  # It fits in an int64, and no episode is long enough to count it down.


class BatchTracker(Protocol):
    """The batched counterpart of `RegretTracker`.

    Attributes:
        episode_regrets: The discounted sum of the regrets of each current episode.
    """

    episode_regrets: Floats

    def start_episodes(self, mask: Mask, observations: Any, info: dict[str, Any]) -> None:
        """Start an episode in each sub-environment that `mask` selects."""

    def observe_states(self, observations: Any) -> None:
        """Record the observations on which the next actions are based."""

    def record_steps(
        self,
        is_resetting: Mask | None,
        actions: Any,
        observations: Any,
        rewards: Floats,
        is_done: Mask,
        info: dict[str, Any],
    ) -> Floats:
        """Record a step of the vector env. Return the regrets, which are 0 if `is_resetting`."""


class ArrayTracker:
    """A `BatchTracker` for sub-environments of one model whose observations are its states.

    An unavailable action must raise an error, or terminate with `task.invalid_action_reward`. The
    constructor overwrites the gaps of those actions in `gap_table`, which may be too large to copy.
    """

    def __init__(self, task: Task, gap_table: GapTable, env_count: int) -> None:
        gaps = gap_table.gaps
        gaps.setflags(write=True)
        loss = gap_table.gain - (task.invalid_action_reward or 0.0)
        for row_gaps, row_values in zip(gaps, gap_table.values, strict=True):
            np.copyto(row_gaps, row_values[:, None] + loss, where=np.isnan(row_gaps))
        gaps[:, np.flatnonzero(task.model.ends)] = 0.0
        self.episode_regrets = np.zeros(env_count)
        self._gaps = gaps.ravel()
        self._action_count = gaps.shape[2]
        self._row_size = gaps[0].size
        self._last_row_offset = gaps.size - self._row_size
        # The row of the first step, if there were one for every number of remaining steps.
        self._start_row_offset = min(gap_table.time_limit * self._row_size, _MAX_OFFSET)
        self._discount = task.discount
        self._state_offsets = np.zeros(env_count, dtype=np.int64)
        self._row_offsets = np.zeros(env_count, dtype=np.int64)
        self._discount_weights = np.ones(env_count)

    def start_episodes(self, mask: Mask, observations: Any, info: dict[str, Any]) -> None:
        """Start an episode in each sub-environment that `mask` selects."""
        np.putmask(self.episode_regrets, mask, 0.0)
        if self._last_row_offset:
            np.putmask(self._row_offsets, mask, self._start_row_offset)
        if self._discount < 1:
            np.putmask(self._discount_weights, mask, 1.0)

    def observe_states(self, observations: Any) -> None:
        """Record the observations on which the next actions are based."""
        self._state_offsets = np.asarray(observations, dtype=np.int64) * self._action_count

    def record_steps(
        self,
        is_resetting: Mask | None,
        actions: Any,
        observations: Any,
        rewards: Floats,
        is_done: Mask,
        info: dict[str, Any],
    ) -> Floats:
        """Record a step of the vector env. Return the regrets, which are 0 if `is_resetting`."""
        indices = self._state_offsets
        indices += np.asarray(actions, dtype=np.int64)
        if self._last_row_offset:
            indices += np.minimum(self._row_offsets, self._last_row_offset)
            self._row_offsets -= self._row_size
        # The ignored action of a resetting sub-environment may be out of range.
        regrets: Floats = self._gaps.take(indices, mode="clip")
        if is_resetting is not None:
            np.putmask(regrets, is_resetting, 0.0)
        if self._discount < 1:
            self.episode_regrets += self._discount_weights * regrets
            self._discount_weights *= self._discount
        else:
            self.episode_regrets += regrets
        return regrets


class LoopTracker:
    """A `BatchTracker` with a `RegretTracker` for each sub-environment."""

    def __init__(self, trackers: Sequence[RegretTracker], envs: VectorEnv[Any, Any, Any]) -> None:
        self.episode_regrets = np.zeros(len(trackers))
        self._trackers = trackers
        self._observation_space: gym.Space[Any] = envs.observation_space
        self._action_space: gym.Space[Any] = envs.action_space

    def start_episodes(self, mask: Mask, observations: Any, info: dict[str, Any]) -> None:
        """Start an episode in each sub-environment that `mask` selects."""
        for index, observation in enumerate(iterate(self._observation_space, observations)):
            if mask[index]:
                self._trackers[index].start_episode(observation, _get_mask_info(info, index))

    def observe_states(self, observations: Any) -> None:
        """Do nothing, because each `RegretTracker` follows its own state."""

    def record_steps(
        self,
        is_resetting: Mask | None,
        actions: Any,
        observations: Any,
        rewards: Floats,
        is_done: Mask,
        info: dict[str, Any],
    ) -> Floats:
        """Record a step of the vector env. Return the regrets, which are 0 if `is_resetting`."""
        regrets = np.zeros(len(self._trackers))
        steps = zip(
            self._trackers,
            iterate(self._action_space, actions),
            iterate(self._observation_space, observations),
            strict=True,
        )
        for index, (tracker, action, observation) in enumerate(steps):
            if is_resetting is None or not is_resetting[index]:
                regrets[index] = tracker.record_step(
                    action,
                    observation,
                    float(rewards[index]),
                    is_done[index],
                    _get_mask_info(info, index),
                )
                self.episode_regrets[index] = tracker.episode_regret
        return regrets


def _get_mask_info(info: dict[str, Any], index: int) -> dict[str, Any]:
    """Return the part of a sub-environment's `info` that `RegretTracker` reads."""
    return {"action_mask": info["action_mask"][index]} if "action_mask" in info else {}
