"""Bounds on the optimal gain of each end component, from solves at discounts that approach 1.

For any values, no gain exceeds the largest advantage, and the gain of a policy is at least its
smallest advantage (Odoni, 1969). With discounted values, the two bounds converge as the discount
approaches 1. Each solve uses the rewards shaped by the previous values, so accuracy accumulates as
in iterative refinement. A discounted value cannot overflow, even in a set of states whose expected
exit time is 10^400 steps.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.compensated_arithmetic import shape_rewards
from ..core.options import Options
from ..core.results import SolverStatus
from ..core.rounding import EPS, MEAN_REWARD_EXTRA_TERMS
from ..core.sparse_mdp import SparseMDP
from ..graph.components import find_components
from ..methods.topological import solve_components

_NEAR_UNIT_DISCOUNT = 0.99999
# The last discount repeats, because each solve refines the previous one.
_DISCOUNT_SCHEDULE = (_NEAR_UNIT_DISCOUNT, 1 - 1e-9, *[1 - 1e-12] * 4)


class GainBounds(NamedTuple):
    """A policy and gain bounds. Each array is per state; the bounds are constant per component.

    Attributes:
        choices: The policy.
        lower: A lower bound on the gain of that policy.
        upper: An upper bound on the gain of every policy.
    """

    choices: Indices
    lower: Floats
    upper: Floats


def iterate_gain_bounds(mdp: SparseMDP, labels: Indices, options: Options) -> Iterator[GainBounds]:
    """Yield bounds for each discount of the schedule, until a solve fails to converge.

    `labels` holds the end component of each state. No choice of `mdp` may leave its component.
    """
    components = find_components(mdp)
    choice_states = mdp.compute_choice_states()
    choice_labels = labels[choice_states]
    is_terminal = mdp.is_terminal
    reward_errors = compute_reward_errors(mdp)
    gain_offset = np.zeros(len(mdp.mean_reward))  # keeps the discounted values small
    choices = None
    for discount in _DISCOUNT_SCHEDULE:
        discounted_mdp = mdp.with_rewards(mdp.mean_reward - gain_offset)._replace(discount=discount)
        candidate = solve_components(discounted_mdp, components, options, initial_choices=choices)
        if candidate is None:
            return

        choices = candidate.choices
        mdp = shape_rewards(mdp, candidate.values)  # its mean rewards are the advantages
        reward_errors += compute_reward_errors(mdp)
        policy_choices = choices[~is_terminal]
        upper = compute_component_maxima(mdp.mean_reward + reward_errors, choice_labels, labels)
        lower = -compute_component_maxima(
            (reward_errors - mdp.mean_reward)[policy_choices], choice_labels[policy_choices], labels
        )
        yield GainBounds(
            choices=choices,
            lower=np.where(is_terminal, 0.0, lower),
            upper=np.where(is_terminal, 0.0, upper),
        )
        if candidate.status > SolverStatus.CONVERGED:
            return
        gain_offset = upper[choice_states]


def compute_high_discount_policy(mdp: SparseMDP, options: Options) -> Indices:
    """Return an optimal policy for a discount near 1, or the first choices if the solve fails."""
    discounted_mdp = mdp._replace(discount=_NEAR_UNIT_DISCOUNT)
    components = find_components(mdp)
    candidate = solve_components(discounted_mdp, components, options)
    return mdp.get_first_choices() if candidate is None else candidate.choices


def compute_reward_errors(mdp: SparseMDP) -> Floats:
    """Return a bound on the rounding error of each choice's mean reward."""
    term_counts = np.diff(mdp.outcome_offsets) + MEAN_REWARD_EXTRA_TERMS
    return np.asarray(term_counts * EPS * np.abs(mdp.mean_abs_reward))


def compute_component_maxima(
    values: Floats, value_labels: Indices, state_labels: Indices
) -> Floats:
    """Return, per state, the maximum of the `values` with that state's label, or -inf if none."""
    maxima = np.full(state_labels.max() + 1, -np.inf)
    np.maximum.at(maxima, value_labels, values)
    return maxima[state_labels]
