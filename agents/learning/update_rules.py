"""Update rules and action selection of the epsilon-greedy baselines.

The algorithms follow Sutton and Barto (2018), chapters 5, 6 and 8. A learner's methods call these
functions as plain Python, and the compiled training loop inlines the same functions.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdp_gym.utils.type_aliases import Floats, Indices

from ..engine.jit.decorators import shared_function
from ..engine.jit.intrinsics import Index, to_signed

NO_STATE = -1
NO_ACTION = -1
TERMINAL = -1  # The next state of a transition that terminates.

# Entries of `LearnerState.zero_reward_successors` that are not states.
UNVISITED = -1
NO_SUCCESSOR = -2

# Indices into `LearnerState.rates`.
EPSILON = 0
STEP_SIZE = 1

TRANSITION_DTYPE = np.dtype(
    [
        ("state", np.int64),
        ("action", np.int64),
        ("reward", np.float64),
        ("episode_return", np.float64),  # Workspace of REINFORCE.
        ("next_state", np.int64),
        ("terminated", np.bool_),
    ],
    align=True,
)

_MIN_FINITE_VALUE = float(np.finfo(float).min)


class LearnerState(NamedTuple):
    """The tables and hyperparameters of a baseline, in a form that compiled code can update.

    A scalar that compiled code modifies is stored as an array of length 1.

    Attributes:
        q_values: Q value by state and action, or -inf for an unavailable action.
        visit_counts: Number of updates by state and action.
        first_visit_returns: Workspace of the Monte Carlo update, by state and action.
        zero_reward_successors: By state and action, the next state if every observed transition led
            there with reward 0, and otherwise `UNVISITED` or `NO_SUCCESSOR`.
        last_next_state: The state that the latest transition entered.
        pending_action: The action that SARSA has selected for `last_next_state`, or `NO_ACTION`.
        buffer: Transitions that await a batch update, with dtype `TRANSITION_DTYPE`.
        buffer_length: Number of entries of `buffer` in use.
        rates: The current episode's probability of a uniformly random action, and its step size
            for the first update of a state-action pair.
        discount: Discount factor.
        initial_value: The Q value of a pair that has not been updated.
        step_size_decay: The `k` in the step size `step_size * k / (k + n)` after `n` updates.
    """

    q_values: Floats
    visit_counts: Floats
    first_visit_returns: Floats
    zero_reward_successors: Indices
    last_next_state: Indices
    pending_action: Indices
    buffer: NDArray[np.void]
    buffer_length: Indices
    rates: Floats
    discount: float
    initial_value: float
    step_size_decay: float


@shared_function
def update_q_learning(
    learner: LearnerState,
    state: Index,
    action: Index,
    reward: float,
    next_state: Index,
    terminated: bool,
) -> None:
    """Apply the off-policy TD update, which bootstraps from the best action in `next_state`."""
    next_value = 0.0 if terminated else compute_max_q_value(learner, next_state)
    update_q_value(learner, state, action, reward + learner.discount * next_value)


@shared_function
def update_sarsa(
    learner: LearnerState,
    state: Index,
    action: Index,
    reward: float,
    next_state: Index,
    terminated: bool,
    rng: np.random.Generator,
) -> None:
    """Select the next action, and apply the on-policy TD update, which bootstraps from it."""
    next_action = (
        NO_ACTION if terminated else select_epsilon_greedy_action(learner, next_state, rng.random())
    )
    next_value = 0.0 if terminated else learner.q_values[next_state, next_action]
    update_q_value(learner, state, action, reward + learner.discount * next_value)
    learner.last_next_state[0] = next_state
    learner.pending_action[0] = next_action


@shared_function
def update_monte_carlo(
    learner: LearnerState,
    state: Index,
    action: Index,
    reward: float,
    next_state: Index,
    terminated: bool,
) -> None:
    """Buffer the transition, and back up the returns on termination or when the buffer is full."""
    if state != learner.last_next_state[0]:  # A new episode began without `end_episode`.
        back_up_truncated_episode(learner)
    is_buffer_full = append_transition(learner, state, action, reward, next_state, terminated)
    if terminated or is_buffer_full:
        back_up_returns(learner, 0.0 if terminated else compute_max_q_value(learner, next_state))


@shared_function
def back_up_truncated_episode(learner: LearnerState) -> None:
    """Back up the buffered transitions, if any, bootstrapping from the last state."""
    if learner.buffer_length[0]:
        back_up_returns(learner, compute_max_q_value(learner, learner.last_next_state[0]))


@shared_function
def back_up_returns(learner: LearnerState, final_value: float) -> None:
    """Update each buffered pair towards its first-visit return, and empty the buffer.

    With every-visit updates, one long cycle would outweigh many episodes. `final_value` is the
    value of the state after the last buffered transition.
    """
    step_count = learner.buffer_length[0]
    episode_return = final_value
    for step in range(step_count - 1, -1, -1):
        transition = learner.buffer[step]
        episode_return = transition["reward"] + learner.discount * episode_return
        learner.first_visit_returns[transition["state"], transition["action"]] = episode_return
    for step in range(step_count):
        transition = learner.buffer[step]
        state = transition["state"]
        action = transition["action"]
        if not np.isnan(learner.first_visit_returns[state, action]):
            update_q_value(learner, state, action, learner.first_visit_returns[state, action])
            learner.first_visit_returns[state, action] = np.nan  # Skip the later visits.
    learner.buffer_length[0] = 0


@shared_function
def append_transition(
    learner: LearnerState,
    state: Index,
    action: Index,
    reward: float,
    next_state: Index,
    terminated: bool,
) -> bool:
    """Append a transition to the buffer, and return whether the buffer is full."""
    transition = learner.buffer[learner.buffer_length[0]]
    transition["state"] = state
    transition["action"] = action
    transition["reward"] = reward
    transition["next_state"] = next_state
    transition["terminated"] = terminated
    learner.last_next_state[0] = next_state
    learner.buffer_length[0] += 1
    return bool(learner.buffer_length[0] == len(learner.buffer))


@shared_function
def update_zero_reward_successor(
    learner: LearnerState,
    state: Index,
    action: Index,
    reward: float,
    next_state: Index,
    terminated: bool,
) -> None:
    """Update `zero_reward_successors`, which the greedy policy needs only at discount 1."""
    if learner.discount == 1:
        previous = to_signed(learner.zero_reward_successors[state, action])
        successor = to_signed(next_state)
        is_consistent = reward == 0 and not terminated and previous in (UNVISITED, successor)
        learner.zero_reward_successors[state, action] = successor if is_consistent else NO_SUCCESSOR


@shared_function
def update_q_value(learner: LearnerState, state: Index, action: Index, target: float) -> None:
    """Move one Q value towards `target` by the pair's current step size."""
    visit_count = learner.visit_counts[state, action]
    step_size = learner.rates[STEP_SIZE] / (1 + visit_count / learner.step_size_decay)
    learner.visit_counts[state, action] = visit_count + 1
    learner.q_values[state, action] += step_size * (target - learner.q_values[state, action])


@shared_function
def compute_max_q_value(learner: LearnerState, state: Index) -> float:
    """Return the largest Q value in `state`."""
    max_q_value: float = learner.q_values[state, 0]
    for action in range(1, learner.q_values.shape[1]):
        max_q_value = max(max_q_value, learner.q_values[state, action])
    return max_q_value


@shared_function
def select_action(learner: LearnerState, state: Index, rng: np.random.Generator) -> int:
    """Return the action that SARSA has already selected for `state`, or an epsilon-greedy one."""
    action: int = learner.pending_action[0]
    if action != NO_ACTION:
        learner.pending_action[0] = NO_ACTION
        if learner.last_next_state[0] == state:
            return action
    return select_epsilon_greedy_action(learner, state, rng.random())


@shared_function
def select_epsilon_greedy_action(learner: LearnerState, state: Index, uniform: float) -> int:
    """Select uniformly among the available actions or, with probability 1 - epsilon, the best ones.

    `uniform` is a random number in [0, 1), which determines both decisions.
    """
    epsilon = learner.rates[EPSILON]
    is_exploring = uniform < epsilon
    threshold = _MIN_FINITE_VALUE if is_exploring else compute_max_q_value(learner, state)
    candidate_count = 0
    last_candidate = 0
    for action in range(learner.q_values.shape[1]):
        is_candidate = learner.q_values[state, action] >= threshold
        candidate_count = candidate_count + is_candidate
        last_candidate = action if is_candidate else last_candidate
    if candidate_count > 1:
        # Conditional on either branch, the rescaled number is uniform again.
        rescaled = uniform / epsilon if is_exploring else (1 - uniform) / (1 - epsilon)
        skip_count = int(rescaled * candidate_count)
        for action in range(last_candidate):
            skip_count -= learner.q_values[state, action] >= threshold
            if skip_count < 0:
                return action
    return last_candidate
