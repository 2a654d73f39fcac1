"""The Bellman backup of one choice, as a Q value and as an advantage.

Both forms are tested against the reference definition in `mdp_agents.bellman`.
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ..jit.decorators import inline_function
from ..jit.intrinsics import Index, to_signed, to_unsigned
from ..jit.kernel import kernel
from .rounding import ADVANTAGE_EXTRA_TERMS, EPS, UNDERFLOW_ERROR
from .sparse_mdp import SparseMDP, Transitions, get_choice_range, get_outcome_range


@inline_function
def compute_q_value(
    mdp: Transitions, choice: Index, values: Floats, discount: float
) -> tuple[float, float]:
    """Compute `mean_reward + discount * sum(probability * next value)` for `choice`.

    Returns:
        The Q value, and the same sum over absolute values, which scales its rounding error.
    """
    outcome_range = get_outcome_range(mdp, choice)
    probability = mdp.probability
    next_state = mdp.next_state
    one = to_unsigned(1)
    total = probability[outcome_range.start] * values[next_state[outcome_range.start]]
    magnitude = abs(total)
    outcome = outcome_range.start + one
    while outcome + one < outcome_range.stop:  # pairs halve the chain of dependent additions
        first_term = probability[outcome] * values[next_state[outcome]]
        second_term = probability[outcome + one] * values[next_state[outcome + one]]
        total = total + (first_term + second_term)
        magnitude = magnitude + (abs(first_term) + abs(second_term))
        outcome += one + one
    if outcome < outcome_range.stop:
        last_term = probability[outcome] * values[next_state[outcome]]
        total = total + last_term
        magnitude = magnitude + abs(last_term)
    reward = mdp.mean_reward[choice]
    return reward + discount * total, abs(reward) + discount * magnitude


@inline_function
def compute_advantage(
    mdp: SparseMDP, choice: Index, values: Floats, baseline: float
) -> tuple[float, float]:
    """Compute the Q value of `choice` minus `baseline`, and a bound on its rounding error.

    The computation uses the difference form

        mean_reward + discount * sum(probability * (value - baseline)) - (1 - discount) * baseline.

    Its error scales with the differences between adjacent values instead of with the values, and
    the probabilities need not sum to exactly 1.
    """
    total = 0.0
    magnitude = 0.0
    operand_magnitude = abs(mdp.mean_abs_reward[choice]) + (mdp.discount < 1) * abs(baseline)
    for outcome in get_outcome_range(mdp, choice):
        difference = values[mdp.next_state[outcome]] - baseline
        term = mdp.probability[outcome] * difference
        total = total + term
        magnitude = magnitude + abs(term)
        operand_magnitude = operand_magnitude + abs(difference)
    decay = (1 - mdp.discount) * baseline
    rounding_error = compute_relative_rounding_error(mdp, choice) * (
        abs(mdp.mean_abs_reward[choice]) + magnitude + abs(decay)
    )
    # Underflow is impossible only if every operand is exactly 0.
    rounding_error += min(float(operand_magnitude), UNDERFLOW_ERROR)
    return float(mdp.mean_reward[choice] + mdp.discount * total - decay), float(rounding_error)


@inline_function
def compute_relative_rounding_error(mdp: SparseMDP, choice: Index) -> float:
    """Bound the error of a sum over the outcomes of `choice`, relative to its terms' magnitude."""
    outcome_range = get_outcome_range(mdp, choice)
    term_count = to_signed(outcome_range.stop - outcome_range.start) + ADVANTAGE_EXTRA_TERMS
    return term_count * EPS + 2 * mdp.probability_error


@inline_function
def has_negative_reward(mdp: SparseMDP, choice: Index) -> bool:
    """Return whether the mean reward of `choice` is negative by more than its rounding error."""
    rounding_error = compute_relative_rounding_error(mdp, choice) * abs(mdp.mean_abs_reward[choice])
    return bool(mdp.mean_reward[choice] < -rounding_error)


def compute_advantages(mdp: SparseMDP, values: Floats) -> tuple[Floats, Floats]:
    """Compute the advantage of every choice under `values`, and bounds on the rounding errors."""
    advantages = np.empty(len(mdp.mean_reward))
    rounding_errors = np.empty(len(mdp.mean_reward))
    _fill_advantages(mdp, values, advantages, rounding_errors)
    return advantages, rounding_errors


@kernel
def _fill_advantages(
    mdp: SparseMDP, values: Floats, advantages: Floats, rounding_errors: Floats
) -> None:
    for state in range(len(values)):
        for choice in get_choice_range(mdp, state):
            advantages[choice], rounding_errors[choice] = compute_advantage(
                mdp, choice, values, values[state]
            )
