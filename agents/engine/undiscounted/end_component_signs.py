"""Classify end components by the sign of their gain, the long-run mean reward per step.

Replacing the rewards by advantages, under any values, preserves the gain of every recurrent class.
Under the optimal values for a discount near 1, the advantages approach the gain, so their signs
determine its sign.
"""

from enum import IntEnum

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Mask

from ..core.backup import compute_advantages
from ..core.compensated_arithmetic import shape_rewards
from ..core.options import Options
from ..core.results import OVERFLOW_MESSAGE
from ..core.rounding import ZERO_REWARD_TOLERANCE
from ..core.sparse_mdp import SparseMDP, restrict_choices
from ..core.tuning import GAIN_SIGN_DISCOUNTS
from ..graph.attractor import compute_attractor
from ..graph.components import find_components
from ..graph.end_components import EndComponents, find_end_components
from ..methods.topological import solve_components


class _Rounding(IntEnum):
    """The direction in which rounding errors are resolved, as a sign."""

    UP = 1  # proves that a gain is negative
    DOWN = -1  # proves that a gain is positive


def classify_end_components(mdp: SparseMDP, options: Options) -> tuple[Mask, Mask]:
    """Find the end components whose gain is not negative.

    `mdp` must have no zero-reward end component. The signs of the rewards decide most cases
    without a numerical solve.

    Returns:
        Two masks of choices: those that form recurrent classes of positive gain, and those in end
        components whose total reward may oscillate around a gain of 0.

    Raises:
        OverflowError: A discounted value exceeds the float64 range.
    """
    # If the rewards of each choice have one sign, rounding cannot change the sign of their mean.
    margin = ZERO_REWARD_TOLERANCE * np.abs(mdp.mean_abs_reward) if mdp.rewards_may_cancel else 0.0
    is_nonnegative = mdp.mean_reward >= -margin
    has_positive_gain = np.zeros(len(is_nonnegative), dtype=bool)
    never_terminates = ~mdp.mark_choices_entering(mdp.is_terminal)
    if not (is_nonnegative & never_terminates & (mdp.mean_abs_reward != 0)).any():
        return has_positive_gain, np.zeros_like(has_positive_gain)
    is_positive = mdp.mean_reward > margin
    choice_states = mdp.compute_choice_states()

    nonnegative = find_end_components(mdp, is_nonnegative & never_terminates)
    is_oscillating = nonnegative.is_internal & ~_expand_to_components(mdp, nonnegative, is_positive)
    # Without negative rewards, returning to one positive choice per end component is sufficient.
    goal_choices = np.flatnonzero(nonnegative.is_internal & is_positive)
    _, first_indices = np.unique(nonnegative.label[choice_states[goal_choices]], return_index=True)
    goal_choices = goal_choices[first_indices]
    is_goal = mdp.mark_states_with(mdp.mark_policy_choices(goal_choices))
    reaches_goal, choices = compute_attractor(mdp, is_goal, nonnegative.is_internal)
    choices[choice_states[goal_choices]] = goal_choices
    has_positive_gain[choices[reaches_goal]] = True

    if (is_positive & never_terminates).any():
        maximal = find_end_components(mdp, never_terminates)
        is_decided = _expand_to_components(mdp, maximal, has_positive_gain)
        has_mixed_signs = _expand_to_components(mdp, maximal, is_positive) & ~is_decided
        potential = np.zeros(mdp.num_states)
        may_be_nonnegative, _ = _test_gain_signs(
            mdp, maximal, has_mixed_signs, potential, _Rounding.UP, options
        )
        _, is_proved_positive = _test_gain_signs(
            mdp, maximal, may_be_nonnegative, potential, _Rounding.DOWN, options
        )
        has_positive_gain |= is_proved_positive
        is_oscillating |= may_be_nonnegative & ~_expand_to_components(
            mdp, maximal, is_proved_positive
        )
    return has_positive_gain, is_oscillating


def _expand_to_components(mdp: SparseMDP, end_components: EndComponents, is_marked: Mask) -> Mask:
    """Return the mask of all choices of the end components that contain a marked choice."""
    choice_labels = end_components.label[mdp.compute_choice_states()]
    is_marked_label = np.zeros(2 * len(end_components.label), dtype=bool)
    is_marked_label[choice_labels[is_marked & end_components.is_internal]] = True
    return np.asarray(end_components.is_internal & is_marked_label[choice_labels])


def _test_gain_signs(
    mdp: SparseMDP,
    end_components: EndComponents,
    is_undecided: Mask,
    potential: Floats,
    rounding: _Rounding,
    options: Options,
) -> tuple[Mask, Mask]:
    """Test the end components in `is_undecided` at increasing discounts.

    The computed values are added to `potential`, from which the next solve starts.

    Returns:
        Two masks of choices: those of the end components whose gain was not found negative, and
        those that were found to form end components of positive gain.
    """
    may_be_nonnegative = is_undecided.copy()
    has_positive_gain = np.zeros_like(is_undecided)
    for discount in GAIN_SIGN_DISCOUNTS:
        if not is_undecided.any():
            break
        sub_mdp = restrict_choices(mdp, is_undecided)
        shaped_mdp = shape_rewards(sub_mdp, potential)
        magnitudes = abs(sub_mdp.mean_abs_reward) + shaped_mdp.mean_abs_reward
        sub_mdp = sub_mdp.with_rewards(
            shaped_mdp.mean_reward + rounding * ZERO_REWARD_TOLERANCE * magnitudes
        )
        candidate = solve_components(
            sub_mdp._replace(discount=discount),
            find_components(sub_mdp),
            options.to_auxiliary(),
        )
        if candidate is None:
            raise OverflowError(OVERFLOW_MESSAGE)
        potential += candidate.values
        advantages, rounding_errors = compute_advantages(sub_mdp, candidate.values)
        advantage_bounds = np.zeros(len(is_undecided))
        advantage_bounds[is_undecided] = advantages + rounding.value * rounding_errors
        may_be_nonnegative &= ~is_undecided | _expand_to_components(
            mdp, end_components, ~(advantage_bounds < 0)
        )
        positive = find_end_components(mdp, is_undecided & (advantage_bounds > 0))
        has_positive_gain |= positive.is_internal
        is_decided = _expand_to_components(mdp, end_components, has_positive_gain)
        is_undecided = may_be_nonnegative & ~is_decided
    return may_be_nonnegative, has_positive_gain
