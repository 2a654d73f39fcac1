"""The base class of the built-in learners.

They use only observed transitions and action masks, never the env's dynamics.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mdp_gym import MDPEnv
from mdp_gym.envs.env import get_env_discount
from mdp_gym.envs.explored import get_index_labels
from mdp_gym.envs.space_mapping import enumerate_actions, make_label, make_observation_key
from mdp_gym.envs.wrapper_inspection import find_action_masks_method
from mdp_gym.introspection.sb3_adapter import to_single_env
from mdp_gym.model import make_read_only
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_finite, check_fraction, check_size
from mdp_gym.utils.type_aliases import Env, Floats, Mask

from ..policies.adapters import PolicyLike
from ..policies.tabular import TableLabels, TabularPolicy
from ..task import has_custom_action_masks
from . import update_rules
from .greedy_policy import GreedyPredictor, compute_greedy_actions, get_table_row, read_action_mask
from .schedules import Schedule, Schedules, check_schedule
from .update_rules import NO_ACTION, NO_STATE, TRANSITION_DTYPE, UNVISITED, LearnerState

_INITIAL_ROW_COUNT = 64  # Rows of the Q table if observations are not indices. It grows on demand.


class Baseline(ABC):
    """Base class of the built-in learners, which by default take epsilon-greedy actions.

    The subclasses document the constructor's arguments.
    """

    _DEFAULT_EPSILON: ClassVar[float] = 0.2
    _STEP_SIZE_DECAY: ClassVar[float] = 15.0
    _BUFFER_SIZE: ClassVar[int] = 0

    def __init__(
        self,
        env: Env,
        seed: int | None = None,
        *,
        epsilon: Schedule | None = None,
        step_size: Schedule | None = None,
        initial_value: float = 0.0,
        discount: float | None = None,
    ) -> None:
        env = to_single_env(env)
        self._state_labels, self._action_labels = get_index_labels(env)
        self._action_space = env.action_space
        self._actions = enumerate_actions(env.action_space)
        self._index_by_action = {
            make_label(action): index for index, action in enumerate(self._actions)
        }
        self._row_by_key: dict[Hashable, int] = {}  # Used if observations are not indices.
        row_count = len(self._state_labels) if self._state_labels else _INITIAL_ROW_COUNT
        shape = (row_count, len(self._actions))
        check_size("state-action pairs", math.prod(shape), MAX_TABLE_CELLS)
        # The spawn key makes this stream independent of an env that has the same seed.
        self.rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0,)))
        self._has_explicit_discount = discount is not None
        if discount is None:
            discount = get_env_discount(env)
        else:
            discount = check_fraction("discount", discount)
        initial_value = check_finite("initial_value", initial_value)
        self._schedules = Schedules(
            check_schedule("epsilon", self._DEFAULT_EPSILON if epsilon is None else epsilon),
            check_schedule("step_size", 1.0 if step_size is None else step_size),
        )
        self._episode_count = 0  # The number of episodes that have begun.
        self._is_episode_running = False
        self.learner_state = LearnerState(
            q_values=np.full(shape, initial_value),
            visit_counts=np.zeros(shape),
            first_visit_returns=np.zeros(shape),
            zero_reward_successors=np.full(shape, UNVISITED, dtype=np.int32),
            last_next_state=np.array([NO_STATE], dtype=np.int64),
            pending_action=np.array([NO_ACTION], dtype=np.int64),
            buffer=np.zeros(self._BUFFER_SIZE, dtype=TRANSITION_DTYPE),
            buffer_length=np.zeros(1, dtype=np.int64),
            rates=self._schedules.tabulate_rates(range(1))[0],
            discount=discount,
            initial_value=initial_value,
            step_size_decay=self._STEP_SIZE_DECAY if step_size is None else math.inf,
        )
        self._get_env_action_mask = find_action_masks_method(env)
        base_env = env.unwrapped
        if (
            isinstance(base_env, MDPEnv)
            and self._state_labels is base_env.model.states
            and not has_custom_action_masks(env)
        ):
            self.set_action_masks(base_env.model.action_mask)

    @property
    def q_table(self) -> Floats:
        """A read-only copy of the Q values, with a row per observation.

        An unavailable action has the value -inf.
        """
        return make_read_only(self._compute_q_table())

    @property
    def policy(self) -> PolicyLike:
        """The greedy policy.

        Ties are broken in favor of the lowest action index, except that at discount 1 the policy
        leaves zero-reward cycles whose Q values are positive.
        """
        q_values = self._compute_q_table()
        successors = self.learner_state.zero_reward_successors[: len(q_values)]
        actions = compute_greedy_actions(q_values, successors)
        if not self._is_tabular:
            # Rank the selected action first. The other Q values apply if a mask excludes it.
            q_values[np.arange(len(q_values)), actions] = math.inf
            row_by_key = self._row_by_key.copy() if self._state_labels is None else None
            get_q_values = partial(get_table_row, q_values, row_by_key)
            return GreedyPredictor(get_q_values, self._action_space, self._actions)
        return TabularPolicy(actions, labels=self._table_labels)

    def get_action(self, observation: Any) -> Any:
        """Select the action to take during training, which may be exploratory.

        Args:
            observation: The env's current observation.

        Returns:
            An available action in the env's action space.
        """
        if not self._is_episode_running:
            self._start_episode()
        state = self._resolve_state(observation, is_current=True)
        return self._actions[self._select_action(state)]

    def incorporate_feedback(
        self, observation: Any, action: Any, reward: float, next_observation: Any, terminated: bool
    ) -> None:
        """Learn from one transition, unless `action` is unavailable.

        Args:
            observation: The observation before the step.
            action: The action that was taken.
            reward: The reward of the step.
            next_observation: The observation after the step.
            terminated: Whether the step terminated the episode. It is False on truncation.

        Raises:
            ModelError: `reward` is not finite.
        """
        if not self._is_episode_running:
            self._start_episode()
        state = self._resolve_state(observation, is_current=False)
        next_state = self._resolve_state(next_observation, is_current=not terminated)
        action_index = self._index_by_action[action if type(action) is int else make_label(action)]
        if self.learner_state.q_values[state, action_index] > -math.inf:
            reward = check_finite("reward", float(reward))
            update_rules.update_zero_reward_successor(
                self.learner_state, state, action_index, reward, next_state, terminated
            )
            self._update(state, action_index, reward, next_state, bool(terminated))
        self._is_episode_running = not terminated

    def end_episode(self) -> None:
        """Finish the current episode. A custom training loop should call this after each one."""
        self._finish_episode()
        self._is_episode_running = False

    def advance_schedules(self, episode_count: int) -> Floats:
        """Count the next episodes as begun, for a training loop that applies their rates itself.

        Args:
            episode_count: The number of episodes.

        Returns:
            `LearnerState.rates` for each of those episodes, or one row that applies to all.
        """
        episodes = range(self._episode_count, self._episode_count + episode_count)
        self._episode_count = episodes.stop
        return self._schedules.tabulate_rates(episodes)

    def run_deferred_updates(self) -> None:  # noqa: B027
        """Perform the updates that compiled code cannot, such as allocating or solving a model."""

    def set_action_masks(self, action_masks: Mask) -> None:
        """Set the available actions of all states, and stop querying the env for them.

        Args:
            action_masks: Availability by state and action. A row with no available action is
                ignored.
        """
        is_unavailable = ~action_masks & action_masks.any(axis=1, keepdims=True)
        self.learner_state.q_values[is_unavailable] = -math.inf
        self._get_env_action_mask = None

    def set_objective(self, discount: float, *, is_average: bool) -> None:
        """Set the criterion by which the policy will be scored.

        Args:
            discount: Discount factor in [0, 1], unless one was passed to the constructor.
            is_average: Whether it is the average reward, for which a time limit is irrelevant.
        """
        if not self._has_explicit_discount:
            self.learner_state = self.learner_state._replace(discount=discount)

    @property
    def _is_tabular(self) -> bool:
        """Whether observations are indices, and the action masks are known in advance."""
        return self._state_labels is not None and not self._get_env_action_mask

    @property
    def _row_count(self) -> int:
        """The number of rows of the Q table that are in use."""
        return len(self._state_labels or self._row_by_key)

    @property
    def _action_mask(self) -> Mask:
        """The actions that are not known to be unavailable, for each allocated row."""
        return self.learner_state.q_values > -math.inf

    @property
    def _table_labels(self) -> TableLabels:
        return TableLabels(states=self._state_labels, actions=self._action_labels)

    @abstractmethod
    def _update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        """Apply the update rule to one transition, given by row and action indices."""

    def _select_action(self, state: int) -> int:
        """Return the index of the action to take in the row `state`."""
        return update_rules.select_action(self.learner_state, state, self.rng)

    def _compute_q_table(self) -> Floats:
        """Return the Q values of the rows in use, in a new array."""
        return self.learner_state.q_values[: self._row_count].copy()

    def _start_episode(self) -> None:
        self._is_episode_running = True
        self.learner_state.rates[:] = self.advance_schedules(1)[0]

    def _finish_episode(self) -> None:  # noqa: B027
        """Apply the updates that await the end of an episode."""

    def _resolve_state(self, observation: Any, *, is_current: bool) -> int:
        """Return the row of `observation`, allocating one if it is new.

        If `is_current` is set, the env is in that state, so its action mask is applied to the row.
        """
        if self._state_labels is not None:
            row = int(observation)
        else:
            key = make_observation_key(observation)
            row_count = len(self._row_by_key)
            row = self._row_by_key.setdefault(key, row_count)
            if row == row_count:
                self._add_row(row, observation)
        if is_current and self._get_env_action_mask:
            action_mask = read_action_mask(self._action_space, self._get_env_action_mask())
            if action_mask.any():
                q_values = self.learner_state.q_values[row]
                initial_value = self.learner_state.initial_value
                unmasked_values = np.where(q_values > -math.inf, q_values, initial_value)
                q_values[:] = np.where(action_mask, unmasked_values, -math.inf)
        return row

    def _add_row(self, row: int, observation: Any) -> None:
        """Prepare `row` for a new observation, doubling the size of each table if it is full."""
        current = self.learner_state
        if row < len(current.q_values):
            return
        check_size("state-action pairs", 2 * current.q_values.size, MAX_TABLE_CELLS)
        self.learner_state = current._replace(
            q_values=_extend_rows(current.q_values, current.initial_value),
            visit_counts=_extend_rows(current.visit_counts, 0.0),
            first_visit_returns=_extend_rows(current.first_visit_returns, 0.0),
            zero_reward_successors=_extend_rows(current.zero_reward_successors, UNVISITED),
        )


def _extend_rows[Scalar: np.generic](table: NDArray[Scalar], fill_value: float) -> NDArray[Scalar]:
    """Return `table` followed by as many rows of `fill_value`."""
    return np.vstack([table, np.full_like(table, fill_value)])
