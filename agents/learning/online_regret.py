"""Online regret: the regret of the episodes that an agent runs, including its exploration."""

import math
from typing import Any, SupportsFloat

import gymnasium as gym

from mdp_gym import ModelError
from mdp_gym.envs.space_mapping import make_label
from mdp_gym.envs.state_tracker import StateTracker
from mdp_gym.envs.wrapper_inspection import get_layers, register_monitoring_wrapper
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Env

from ..task import Task, resolve_episodic_task
from .average_gaps import compute_average_gap_table
from .suboptimality_gaps import GapTable, compute_gap_table, get_row_index


def select_discount(discount: float | None, *, average: bool) -> float | None:
    """Return the discount of the recorded sums, which is 1 under the average-reward criterion."""
    if average and discount not in (None, 1):
        raise ValueError(f"average=True excludes a discount, got discount={discount}")
    return 1.0 if average else discount


def compute_regret_table(task: Task, *, average: bool) -> GapTable:
    """Compute the gaps of `task` under the average-reward or the discounted criterion."""
    return compute_average_gap_table(task) if average else compute_gap_table(task)


class RegretTracker:
    """Tracks the model state during an env's episodes, and accumulates their regret.

    Attributes:
        episode_regret: The discounted sum of the regrets of the current episode's steps.
    """

    def __init__(self, task: Task, gap_table: GapTable) -> None:
        mapping = task.nontrivial_mapping
        self.episode_regret = 0.0
        self._gap_table = gap_table
        self._discount = task.discount
        self._space_mapping = mapping
        self._state_tracker = StateTracker(task.model, mapping) if mapping else None
        # An episode that is in progress cannot be in a terminal state, unless it starts there.
        self._is_unexpected = task.model.ends & (task.model.start == 0)
        self._state: int | None = None  # None after the last step or an unavailable action.
        self._t = 0
        self._discount_weight = 1.0

    def start_episode(self, observation: Any, info: dict[str, Any]) -> None:
        """Start an episode from the result of `env.reset`."""
        self.episode_regret = 0.0
        self._t = 0
        self._discount_weight = 1.0
        if self._state_tracker is None:
            state: int | None = int(observation)
        else:
            state = self._state_tracker.find_initial_state(observation, info.get("action_mask"))
        self._state = self._check_state(state, observation)

    def record_step(
        self, action: Any, observation: Any, reward: float, done: bool, info: dict[str, Any]
    ) -> float:
        """Record the result of `env.step(action)`, and return the step's undiscounted regret.

        Q* is unknown for an unavailable action. The observed return from that step on replaces it,
        so the step's regret is V* minus its reward, and each later step's is minus its reward.
        """
        state = self._state
        regret = self._gap_table.gain - reward
        if state is not None:
            action_index = self._get_action_index(action)
            row = get_row_index(self._gap_table, self._t)
            gap = self._gap_table.gaps.item(row, state, action_index)
            if math.isnan(gap):
                regret += self._gap_table.values.item(row, state)
                self._state = None
            elif done:
                regret = gap
                self._state = None
            else:
                regret = gap
                if self._state_tracker is None:
                    next_state: int | None = int(observation)
                else:
                    next_state = self._state_tracker.find_next_state(
                        state, action_index, observation, reward, info.get("action_mask")
                    )
                self._state = self._check_state(next_state, observation)
        self.episode_regret += self._discount_weight * regret
        self._discount_weight *= self._discount
        self._t += 1
        return regret

    def end_episode(self) -> None:
        """Add the optimal value of the current state, if the episode is stopped prematurely."""
        if self._state is not None:
            row = get_row_index(self._gap_table, self._t)
            remaining_value = self._gap_table.values.item(row, self._state)
            self.episode_regret += self._discount_weight * remaining_value

    def _get_action_index(self, action: Any) -> int:
        if self._space_mapping is None:
            return int(action)
        action_index = self._space_mapping.get_action_index(action)
        if action_index is None:
            raise ModelError(f"action {action!r} is not in {self._space_mapping.action_space}")
        return action_index

    def _check_state(self, state: int | None, observation: object) -> int:
        """Return `state`, or raise `ModelError` if the env has diverged from its model."""
        if state is None or self._is_unexpected.item(state):
            raise ModelError(
                f"after {self._t} steps the env returned observation "
                f"{format_label(make_label(observation))}, which its model does not allow. If the "
                "env was modified, or reset with other options or another layout, record the "
                "regret of mdp_gym.explore(env, ...) with those settings"
            )
        return state


@register_monitoring_wrapper
class RecordRegret(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A wrapper that adds the online regret of each step and episode to `info`.

    `info["regret"]` is V*(s) - Q*(s, a) for the step's state and action. At the last step of an
    episode, `info["episode_regret"]` is the discounted sum of those values.

    The constructor solves `env` with all of its wrappers, so apply this one outside `TimeLimit`.

    Args:
        env: A finite Gymnasium env.
        discount: Discount factor in [0, 1]. None uses the model's.
        average: Whether to use the long-run average reward, for a task that never ends. The regret
            of a step is then the gap g* + h*(s) - r(s, a) - E[h*(s')] for the optimal gain g* and
            bias h*, or `inf` if the action lowers the attainable gain. Sums are not discounted.

    Raises:
        ValueError: Both `discount` and `average` are set.
        ModelError: No finite model of `env` can be extracted, or its Q values over all steps would
            exceed the memory limit.
        UndefinedValueError: The optimal value is infinite or undefined.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> env = mdp_agents.RecordRegret(mdp_gym.DiceGameEnv())
        >>> observation, info = env.reset(seed=0)
        >>> *_, info = env.step(mdp_agents.always_quit(observation))
        >>> round(info["episode_regret"], 6)
        2.0
    """

    def __init__(self, env: Env, *, discount: float | None = None, average: bool = False) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, discount=discount, average=average)
        gym.Wrapper.__init__(self, env)
        discount = select_discount(discount, average=average)
        task = resolve_episodic_task(env, discount, masked=True, horizon=None)
        self._tracker = RegretTracker(task, compute_regret_table(task, average=average))
        self._has_autoreset = any(
            isinstance(layer, gym.wrappers.Autoreset) for layer in get_layers(env)
        )
        self._is_running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset the env and the accumulated regret.

        Args:
            seed: Passed to the wrapped env.
            options: Passed to the wrapped env.

        Returns:
            The wrapped env's observation and `info`.

        Raises:
            ModelError: The observation is not an initial observation of the env's model.
        """
        observation, info = self.env.reset(seed=seed, options=options)
        self._tracker.start_episode(observation, info)
        self._is_running = True
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the env and record the regret of `action`.

        Args:
            action: Passed to the wrapped env.

        Returns:
            The wrapped env's result, with `"regret"` added to a copy of `info`, and also
                `"episode_regret"` at the last step of an episode.

        Raises:
            gymnasium.error.ResetNeeded: No episode is in progress, and the env has no `Autoreset`.
            ModelError: The transition is not in the env's model.
        """
        if not (self._is_running or self._has_autoreset):
            raise gym.error.ResetNeeded("no episode is in progress; call reset() before step()")
        observation, reward, terminated, truncated, info = self.env.step(action)
        info = info.copy()  # An env may return the same dictionary at every step.
        if self._is_running:
            done = terminated or truncated
            regret = self._tracker.record_step(action, observation, float(reward), done, info)
            info["regret"] = regret
            if done:
                info["episode_regret"] = self._tracker.episode_regret
                self._is_running = False
        else:  # `Autoreset` has turned this step into a reset.
            self._tracker.start_episode(observation, info)
            info["regret"] = 0.0
            self._is_running = True
        return observation, reward, terminated, truncated, info
