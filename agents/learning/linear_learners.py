"""Baselines that are linear in the features of an observation."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, override

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array
lazy from scipy.special import softmax

from mdp_gym.envs.space_mapping import is_index_space
from mdp_gym.introspection.sb3_adapter import to_single_env
from mdp_gym.model import make_read_only
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.type_aliases import Env, Floats

from ..policies.adapters import PolicyLike
from ..policies.tabular import TabularPolicy
from . import linear_kernels
from .baseline import Baseline
from .features import (
    FeatureEncoder,
    Features,
    build_feature_matrix,
    create_feature_encoder,
)
from .greedy_policy import GreedyPredictor, get_table_row
from .schedules import Schedule

# Continuous observations never repeat, so the cache of their features is cleared at this size.
_MAX_CACHED_ROWS = 10_000


class LinearBaseline(Baseline):
    """Base class of the learners with one weight for each feature and action."""

    _IS_POLICY_GRADIENT: ClassVar[bool] = False

    def __init__(
        self,
        env: Env,
        seed: int | None = None,
        *,
        features: Features | None = None,
        epsilon: Schedule | None = None,
        step_size: Schedule | None = None,
        initial_value: float = 0.0,
        discount: float | None = None,
    ) -> None:
        super().__init__(
            env,
            seed,
            epsilon=epsilon,
            step_size=step_size,
            initial_value=initial_value,
            discount=discount,
        )
        env = to_single_env(env)
        self.linear_state = linear_kernels.create_linear_state(
            0, len(self._actions), is_policy_gradient=self._IS_POLICY_GRADIENT
        )
        self._encoder: FeatureEncoder | None = None  # Used if observations are not indices.
        if self._state_labels is None:
            self._encoder = create_feature_encoder(env.observation_space, features)
            self._reserve_weights(self._encoder.feature_count)
            return
        matrix = build_feature_matrix(env, features, self._state_labels)
        self._reserve_weights(matrix.shape[1])
        self.linear_state = self.linear_state._replace(
            feature_offsets=matrix.indptr.astype(np.int64),
            feature_indices=matrix.indices.astype(np.int64),
            feature_values=matrix.data,
        )

    @property
    def weights(self) -> Floats:
        """A read-only copy of the weights, with a row per feature and a column per action."""
        feature_count = self._encoder.feature_count if self._encoder else None
        return make_read_only(self.linear_state.weights[:feature_count, :-1].copy())

    @property
    @override
    def policy(self) -> PolicyLike:
        """The greedy policy. Ties are broken in favor of the lowest action index."""
        if self._encoder is None:
            return super().policy
        return GreedyPredictor(self._make_row_function(), self._action_space, self._actions)

    @override
    def get_action(self, observation: Any) -> Any:
        """Select the action to take during training.

        Args:
            observation: The env's current observation.

        Returns:
            An available action in the env's action space.
        """
        if len(self._row_by_key) > _MAX_CACHED_ROWS and not self.learner_state.buffer_length[0]:
            self._row_by_key.clear()
            self.learner_state.q_values[:] = 0.0
        return super().get_action(observation)

    @override
    def _select_action(self, state: int) -> int:
        return linear_kernels.run_action_selection(
            self.linear_state, self.learner_state, state, self.rng.random()
        )

    @override
    def _update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        linear_kernels.run_weight_update(
            self.linear_state, self.learner_state, state, action, reward, next_state, terminated
        )

    @override
    def _compute_q_table(self) -> Floats:
        linear = self.linear_state
        row_count = self._row_count
        offsets = linear.feature_offsets[: row_count + 1]
        matrix = csr_array(
            (linear.feature_values[: offsets[-1]], linear.feature_indices[: offsets[-1]], offsets),
            shape=(row_count, len(linear.weights)),
        )
        q_values = self.learner_state.initial_value + matrix @ linear.weights[:, :-1]
        return np.where(self._action_mask[:row_count], q_values, -math.inf)

    @override
    def _add_row(self, row: int, observation: Any) -> None:
        super()._add_row(row, observation)
        assert self._encoder
        vector = self._encoder(observation)
        self._reserve_weights(self._encoder.feature_count)
        linear = self.linear_state
        start = linear.feature_offsets[row]
        stop = start + len(vector.indices)
        if row + 2 > len(linear.feature_offsets) or stop > len(linear.feature_values):
            linear = self.linear_state = linear._replace(
                feature_offsets=_reserve_rows(linear.feature_offsets, row + 2),
                feature_indices=_reserve_rows(linear.feature_indices, stop),
                feature_values=_reserve_rows(linear.feature_values, stop),
            )
        linear.feature_offsets[row + 1] = stop
        linear.feature_indices[start:stop] = vector.indices
        linear.feature_values[start:stop] = vector.values

    def _make_row_function(self) -> Callable[[Any], Floats]:
        """Return a function from an observation to its row of `q_table`, at the current weights."""
        if self._encoder is None:
            return partial(get_table_row, self._compute_q_table(), None)
        return partial(_compute_row, self._encoder, self.weights)

    def _reserve_weights(self, feature_count: int) -> None:
        linear = self.linear_state
        if feature_count > len(linear.weights):
            self.linear_state = linear._replace(
                weights=_reserve_rows(linear.weights, feature_count),
                update_counts=_reserve_rows(linear.update_counts, feature_count),
            )


class LinearQLearning(LinearBaseline):
    """Semi-gradient Q-learning, with `Q(s, a) = initial_value + features(s) @ weights[:, a]`.

    It may diverge, as on Baird's counterexample. An update whose error exceeds 1e100 is skipped.

    Args:
        env: The env to learn. Its action space must be finite.
        seed: Seed of the learner's random generator.
        features: An `(S, K)` array or sparse matrix with a row per observation index, or a function
            from an observation to `K` numbers. None uses the env's `features` attribute if it has
            one, tile coding for a floating-point `Box`, and otherwise one-hot features.
        epsilon: Probability of a uniformly random action, or a function from the 0-based episode to
            that probability. None uses 0.2.
        step_size: A step size in [0, 1], or a function from the 0-based episode to one. None uses
            `15 / (15 + n)` over the squared norm of the features, where `n` is their mean number of
            updates.
        initial_value: The Q value of every pair before training.
        discount: Discount factor in [0, 1]. None uses the one that `learning_curve` scores with or,
            outside `learning_curve`, the env's.

    Raises:
        ModelError: An argument is invalid, or the weights would exceed the memory limit.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> features = [[1, 2], [0, 0]]
        >>> env = mdp_gym.DiceGameEnv()
        >>> learner = mdp_agents.LinearQLearning(env, seed=0, features=features, step_size=0.1)
        >>> learner.incorporate_feedback(0, 0, 10.0, 1, terminated=True)
        >>> learner.weights[:, 0].tolist()
        [1.0, 2.0]
    """


class Reinforce(LinearBaseline):
    """REINFORCE with a learned state-value baseline, for a softmax policy with linear logits.

    It takes one gradient step after each episode, and after every 10,000 steps of a longer one.
    `q_table` holds the logits.

    Args:
        env: The env to learn. Its action space must be finite.
        seed: Seed of the learner's random generator.
        features: As for `LinearQLearning`.
        step_size: A step size in [0, 1], or a function from the 0-based episode to one. None adapts
            it to the scales of the features and of the recent advantages.
        discount: Discount factor in [0, 1]. None uses the one that `learning_curve` scores with or,
            outside `learning_curve`, the env's.

    Raises:
        ModelError: An argument is invalid, or the weights would exceed the memory limit.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> learner = mdp_agents.Reinforce(mdp_gym.DiceGameEnv(), seed=0, step_size=0.1)
        >>> learner.incorporate_feedback(0, 0, 10.0, 1, terminated=True)
        >>> learner.policy.table[0].round(3).tolist()
        [0.731, 0.269]
    """

    _IS_POLICY_GRADIENT = True
    _BUFFER_SIZE = 10_000

    def __init__(
        self,
        env: Env,
        seed: int | None = None,
        *,
        features: Features | None = None,
        step_size: Schedule | None = None,
        discount: float | None = None,
    ) -> None:
        super().__init__(env, seed, features=features, step_size=step_size, discount=discount)

    @property
    @override
    def policy(self) -> PolicyLike:
        """The softmax policy, which is the one that REINFORCE optimizes.

        Only a `Discrete` action space from 0 has a form for probabilities. With any other, this is
        the most probable action.
        """
        if not is_index_space(self._action_space):
            return super().policy
        if self._is_tabular:
            return TabularPolicy(softmax(self.q_table, axis=1), labels=self._table_labels)
        return _SoftmaxPredictor(self._make_row_function(), self._action_space, self._actions)

    @override
    def _finish_episode(self) -> None:
        linear_kernels.run_policy_gradient(self.linear_state, self.learner_state)


class _SoftmaxPredictor(GreedyPredictor):
    """Returns the probability of each action, in place of the best one."""

    @override
    def _select_output(self, values: Floats) -> Any:
        return softmax(values)


def _compute_row(encoder: FeatureEncoder, weights: Floats, observation: Any) -> Floats:
    """Return the linear function's value for each action. A new feature has weight 0."""
    vector = encoder(observation)
    is_known = vector.indices < len(weights)
    return np.asarray(vector.values[is_known] @ weights[vector.indices[is_known]])


def _reserve_rows[Scalar: np.generic](array: NDArray[Scalar], row_count: int) -> NDArray[Scalar]:
    """Return `array` if it has `row_count` rows, or else a geometrically enlarged copy."""
    if row_count <= len(array):
        return array
    shape = (max(row_count, 2 * len(array)), *array.shape[1:])
    check_size("features or weights", math.prod(shape), MAX_TABLE_CELLS // 2)
    padded = np.zeros(shape, dtype=array.dtype)
    padded[: len(array)] = array
    return padded
