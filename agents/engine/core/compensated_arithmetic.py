"""Advantages with twice the precision of float64, from error-free sums and products."""

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ..jit.decorators import inline_function
from ..jit.kernel import kernel
from .rounding import (
    BOUND_SAFETY_FACTOR,
    EPS,
    MAX_SPLIT_MAGNITUDE,
    SPLIT_FACTOR,
    UNDERFLOW_THRESHOLD,
)
from .sparse_mdp import SparseMDP, get_choice_range, get_outcome_range


def shape_rewards(mdp: SparseMDP, values: Floats) -> SparseMDP:
    """Apply potential-based reward shaping, with `values` as the potential.

    Returns:
        The MDP whose rewards are the advantages under `values`. It has the same optimal policies
        as `mdp`, and its values are those of `mdp` minus `values`. Its `mean_abs_reward` is
        enlarged so that the usual rounding bounds also cover the error of the advantages.
    """
    advantages = np.empty(len(mdp.mean_reward))
    magnitudes = np.empty(len(mdp.mean_reward))
    _fill_compensated_advantages(mdp, values, advantages, magnitudes)
    shaped_mdp = mdp.with_rewards(advantages)
    return shaped_mdp.with_fields(mean_abs_reward=magnitudes, rewards_may_cancel=True)


def add_correction(base_values: Floats, correction: Floats, error: Floats) -> tuple[Floats, Floats]:
    """Return `base_values + correction`, and `error` plus the rounding error of that sum."""
    values = base_values + correction
    addition_error = np.minimum(EPS * np.abs(values), np.abs(correction))
    return values, BOUND_SAFETY_FACTOR * (error + addition_error)


@inline_function
def _add_exactly(a: float, b: float) -> tuple[float, float]:
    """Return `a + b` and its exact rounding error (Knuth's TwoSum)."""
    total = a + b
    rounded_b = total - a
    return total, (a - (total - rounded_b)) + (b - rounded_b)


@inline_function
def _split_significand(a: float) -> tuple[float, float]:
    """Return the high and low halves of `a`, whose sum is exactly `a` (Veltkamp)."""
    scaled = SPLIT_FACTOR * a
    high = scaled - (scaled - a)
    return high, a - high


@inline_function
def _multiply_exactly(a: float, b: float) -> tuple[float, float]:
    """Return `a * b` and its exact rounding error (Dekker's TwoProduct), for `|a| <= 1`."""
    product = a * b
    if abs(b) > MAX_SPLIT_MAGNITUDE:  # the caller adds the product to its error scale instead
        return product, 0.0
    a_high, a_low = _split_significand(a)
    b_high, b_low = _split_significand(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@kernel
def _fill_compensated_advantages(
    mdp: SparseMDP, values: Floats, advantages: Floats, magnitudes: Floats
) -> None:
    for state in range(len(values)):
        for choice in get_choice_range(mdp, state):
            total = 0.0
            compensation = 0.0
            error_scale = 0.0  # the remaining error is a small multiple of EPS times this
            for outcome in get_outcome_range(mdp, choice):
                probability = mdp.probability[outcome]
                reward = (
                    mdp.outcome_reward[outcome]
                    if len(mdp.outcome_reward)
                    else mdp.mean_reward[choice]
                )
                next_value, discount_error = _multiply_exactly(
                    mdp.discount, values[mdp.next_state[outcome]]
                )
                difference, difference_error = _add_exactly(next_value, -values[state])
                td_error, reward_error = _add_exactly(difference, reward)
                term, term_error = _multiply_exactly(probability, td_error)
                total, total_error = _add_exactly(total, term)
                compensation += (
                    probability * (discount_error + difference_error + reward_error)
                    + term_error
                    + total_error
                )
                error_scale += probability * (
                    abs(discount_error) + abs(difference_error) + abs(reward_error)
                )
                error_scale += (
                    abs(term_error) + abs(total_error) + abs(term) * mdp.probability_error / EPS
                )
                # The error-free transformations are inexact on underflow and near overflow.
                operand_magnitude = abs(td_error) + (mdp.discount < 1) * abs(next_value)
                error_scale += min(operand_magnitude, UNDERFLOW_THRESHOLD)
                if max(abs(td_error), abs(next_value)) > MAX_SPLIT_MAGNITUDE:
                    error_scale += probability * (abs(td_error) + abs(next_value))
            advantages[choice] = total + compensation
            magnitudes[choice] = abs(total + compensation) + error_scale
