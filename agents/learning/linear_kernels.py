"""Update rules of the linear baselines (Sutton and Barto 2018, chapters 10, 11 and 13).

A row of `LearnerState.q_values` is a cache, which is recomputed from the weights before each use.
Only its record of unavailable actions persists.
"""

import math
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..engine.jit.decorators import inline_function, outlined_function
from ..engine.jit.intrinsics import Index, to_signed
from ..engine.jit.kernel import kernel
from .update_rules import (
    STEP_SIZE,
    LearnerState,
    append_transition,
    compute_max_q_value,
    select_epsilon_greedy_action,
)

# Updates stop beyond this error, so that a diverging run cannot overflow.
_MAX_ERROR = 1e100
_MIN_BASELINE_STEP_SIZE = 0.05  # The baseline must track a policy that keeps changing.
_NORMALIZED_POLICY_STEP = 0.2
_GRADIENT_NORM_WINDOW = 100  # Episodes in the moving mean of the squared gradient norm.


class LinearState(NamedTuple):
    """The features and weights of a linear baseline, in a form that compiled code can update.

    Attributes:
        feature_offsets: The range of entries of each row, as in a CSR matrix.
        feature_indices: The feature of each entry.
        feature_values: The value of each entry.
        weights: Weight by feature and action. A last column holds REINFORCE's state-value baseline.
        update_counts: The number of updates of each weight. An update is divided among the features
            in proportion to their squares.
        gradient_statistics: REINFORCE's number of updates, and its mean squared gradient norm.
        is_policy_gradient: Whether the algorithm is REINFORCE rather than Q-learning.
    """

    feature_offsets: Indices
    feature_indices: Indices
    feature_values: Floats
    weights: Floats
    update_counts: Floats
    gradient_statistics: Floats
    is_policy_gradient: bool


def create_linear_state(
    feature_count: int, action_count: int, *, is_policy_gradient: bool
) -> LinearState:
    """Allocate a `LinearState` with zero weights and no rows."""
    return LinearState(
        feature_offsets=np.zeros(1, dtype=np.int64),
        feature_indices=np.zeros(0, dtype=np.int64),
        feature_values=np.zeros(0),
        weights=np.zeros((feature_count, action_count + 1)),
        update_counts=np.zeros((feature_count, action_count + 1)),
        gradient_statistics=np.zeros(2),
        is_policy_gradient=is_policy_gradient,
    )


@outlined_function
def select_action(linear: LinearState, learner: LearnerState, state: int, uniform: float) -> int:
    """Select an epsilon-greedy or a softmax action, given a random number in [0, 1)."""
    _refresh_row(linear, learner, state)
    if not linear.is_policy_gradient:
        return select_epsilon_greedy_action(learner, state, uniform)
    log_normalizer = _compute_log_normalizer(learner, state)
    selected_action = 0
    for action in range(learner.q_values.shape[1]):
        probability = math.exp(learner.q_values[state, action] - log_normalizer)
        if probability > 0 and uniform >= 0:
            selected_action = action
        uniform -= probability
    return selected_action


@outlined_function
def update_weights(
    linear: LinearState,
    learner: LearnerState,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
) -> None:
    """Apply the semi-gradient Q-learning update, or buffer the transition for REINFORCE."""
    if linear.is_policy_gradient:
        if state != learner.last_next_state[0]:  # A new episode began without `end_episode`.
            apply_policy_gradient(linear, learner)
        if append_transition(learner, state, action, reward, next_state, terminated) or terminated:
            apply_policy_gradient(linear, learner)
        return
    target = reward
    if not terminated:
        _refresh_row(linear, learner, next_state)
        target += learner.discount * compute_max_q_value(learner, next_state)
    error = target - (learner.initial_value + _predict_value(linear, state, action))
    step_size = learner.rates[STEP_SIZE]
    if learner.step_size_decay < np.inf:
        update_count = _count_updates(linear, state, action)
        step_size = _normalize_step(linear, state, 1 / (1 + update_count / learner.step_size_decay))
        _record_update(linear, state, action)
    if abs(error) < _MAX_ERROR:
        _add_features(linear, state, action, step_size * error)


@outlined_function
def apply_policy_gradient(linear: LinearState, learner: LearnerState) -> None:
    """Take one REINFORCE step with the buffered episode, if any, and empty the buffer."""
    step_count = to_signed(learner.buffer_length[0])
    if step_count == 0:
        return
    is_adaptive = learner.step_size_decay < np.inf
    squared_norm = _replace_rewards_by_advantages(linear, learner, step_count, is_adaptive)
    step_size = learner.rates[STEP_SIZE]
    if is_adaptive:
        step_size = _update_policy_step_size(linear, squared_norm)
    action_count = learner.q_values.shape[1]
    discount_weight = 1.0
    for step in range(step_count):
        transition = learner.buffer[step]
        state = transition["state"]
        scale = step_size * discount_weight * transition["reward"]
        if is_adaptive:
            scale = _normalize_step(linear, state, scale)
        # The cached logits are those of the policy that ran the episode.
        log_normalizer = _compute_log_normalizer(learner, state)
        for action in range(action_count):
            probability = math.exp(learner.q_values[state, action] - log_normalizer)
            is_taken = 1.0 if action == transition["action"] else 0.0
            _add_features(linear, state, action, scale * (is_taken - probability))
        discount_weight *= learner.discount
    learner.buffer_length[0] = 0


@kernel
def run_action_selection(
    linear: LinearState, learner: LearnerState, state: int, uniform: float
) -> int:
    """Run `select_action` as a kernel, for callers in Python."""
    return select_action(linear, learner, state, uniform)


@kernel
def run_weight_update(
    linear: LinearState,
    learner: LearnerState,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
) -> None:
    """Run `update_weights` as a kernel, for callers in Python."""
    update_weights(linear, learner, state, action, reward, next_state, terminated)


@kernel
def run_policy_gradient(linear: LinearState, learner: LearnerState) -> None:
    """Run `apply_policy_gradient` as a kernel, for callers in Python."""
    apply_policy_gradient(linear, learner)


@inline_function
def _replace_rewards_by_advantages(
    linear: LinearState, learner: LearnerState, step_count: int, is_adaptive: bool
) -> float:
    """Overwrite each buffered reward with the return minus the baseline, and update the baseline.

    Return the sum of the squared discounted advantages. The baseline is updated in the order of the
    steps, after all advantages are known, since it would otherwise bias them.
    """
    column = learner.q_values.shape[1]
    episode_return = 0.0
    squared_norm = 0.0
    for step in range(step_count - 1, -1, -1):
        transition = learner.buffer[step]
        state = transition["state"]
        _refresh_row(linear, learner, state)
        episode_return = transition["reward"] + learner.discount * episode_return
        advantage = episode_return - _predict_value(linear, state, column)
        if is_adaptive and _count_updates(linear, state, column) == 0:
            advantage = 0.0  # Without a baseline, an offset of the rewards would dominate.
        transition["reward"] = advantage
        transition["episode_return"] = episode_return
        squared_norm = advantage * advantage + learner.discount * learner.discount * squared_norm
    for step in range(step_count):
        transition = learner.buffer[step]
        state = transition["state"]
        step_size = max(1 / (1 + _count_updates(linear, state, column)), _MIN_BASELINE_STEP_SIZE)
        error = transition["episode_return"] - _predict_value(linear, state, column)
        _add_features(linear, state, column, _normalize_step(linear, state, step_size) * error)
        _record_update(linear, state, column)
    return float(squared_norm)


@inline_function
def _update_policy_step_size(linear: LinearState, squared_norm: float) -> float:
    """Return a step size that is inversely proportional to the recent gradient norms."""
    statistics = linear.gradient_statistics
    statistics[0] += 1
    statistics[1] += (squared_norm - statistics[1]) / min(statistics[0], _GRADIENT_NORM_WINDOW)
    return _NORMALIZED_POLICY_STEP / math.sqrt(statistics[1]) if statistics[1] > 0 else 0.0


@inline_function
def _refresh_row(linear: LinearState, learner: LearnerState, state: Index) -> None:
    for action in range(learner.q_values.shape[1]):
        if learner.q_values[state, action] > -np.inf:
            value = learner.initial_value + _predict_value(linear, state, action)
            learner.q_values[state, action] = value


@inline_function
def _compute_log_normalizer(learner: LearnerState, state: Index) -> float:
    """Return the log of the sum of the exponentials of the cached logits."""
    max_logit = compute_max_q_value(learner, state)
    total = 0.0
    for action in range(learner.q_values.shape[1]):
        total += math.exp(learner.q_values[state, action] - max_logit)
    return max_logit + math.log(total)


@inline_function
def _get_entry_range(linear: LinearState, state: Index) -> range:
    return range(linear.feature_offsets[state], linear.feature_offsets[state + 1])


@inline_function
def _predict_value(linear: LinearState, state: Index, column: Index) -> float:
    value = 0.0
    for entry in _get_entry_range(linear, state):
        value += (
            linear.feature_values[entry] * linear.weights[linear.feature_indices[entry], column]
        )
    return value


@inline_function
def _add_features(linear: LinearState, state: Index, column: Index, scale: float) -> None:
    for entry in _get_entry_range(linear, state):
        linear.weights[linear.feature_indices[entry], column] += (
            scale * linear.feature_values[entry]
        )


@inline_function
def _normalize_step(linear: LinearState, state: Index, step: float) -> float:
    """Return the multiple of the state's features that changes its prediction by `step`."""
    squared_norm = 0.0
    for entry in _get_entry_range(linear, state):
        squared_norm += linear.feature_values[entry] * linear.feature_values[entry]
    return step / squared_norm if squared_norm > 0 else 0.0


@inline_function
def _count_updates(linear: LinearState, state: Index, column: Index) -> float:
    """Return the mean update count of the state's features, weighted by their squares."""
    total = 0.0
    for entry in _get_entry_range(linear, state):
        value = linear.feature_values[entry]
        total += value * value * linear.update_counts[linear.feature_indices[entry], column]
    return _normalize_step(linear, state, total)


@inline_function
def _record_update(linear: LinearState, state: Index, column: Index) -> None:
    scale = _normalize_step(linear, state, 1.0)
    for entry in _get_entry_range(linear, state):
        value = linear.feature_values[entry]
        linear.update_counts[linear.feature_indices[entry], column] += scale * value * value
