"""Tie-breaking below discount 1: prefer the tied choices that are optimal at a higher discount.

Far from a goal, all Q values are equal in float64, and a greedy policy may never reach the goal.
Subtracting the reward that is common to all steps restores the differences, because values near 0
keep their relative precision. Where those values underflow, a discount nearer 1 restores them.

Blackwell (1962), Discrete dynamic programming.
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..core.options import Options
from ..core.results import SolverStatus
from ..core.rounding import UNDERFLOW_TOLERANCE
from ..core.sparse_mdp import SparseMDP, compute_offsets, map_to_original_choices, restrict_choices
from ..core.tuning import CONSTANT_VALUE_TOLERANCE, HORIZON_MULTIPLIER, MAX_BLACKWELL_DISCOUNT
from ..graph.components import find_components
from ..graph.reachable import find_reachable_states
from ..methods.topological import solve_components


def break_ties_by_blackwell(
    mdp: SparseMDP, is_tied: Mask, choices: Indices, values: Floats, options: Options
) -> Indices:
    """Return a policy among the choices in `is_tied`, given the optimal `choices` and `values`."""
    mdp = mdp.drop_outcome_rewards()
    original_choices = np.arange(len(is_tied))
    has_shifted_rewards = False
    has_raised_discount = False
    while mdp.discount < MAX_BLACKWELL_DISCOUNT:
        # Only the states with a tie, and the states reachable from them, need to be solved.
        has_tie = np.diff(compute_offsets(is_tied)[mdp.choice_offsets]) > 1
        is_reachable = find_reachable_states(mdp, has_tie, is_tied)
        is_kept = is_tied & is_reachable[mdp.compute_choice_states()]
        mdp = restrict_choices(mdp, is_kept)
        original_choices = original_choices[is_kept]
        constant_rewards = _find_constant_rewards(mdp, has_tie, values)
        if constant_rewards.any() and not has_shifted_rewards:
            mdp = _subtract_reward(mdp, _compute_mode(constant_rewards[constant_rewards != 0]))
            has_shifted_rewards = True
        elif len(constant_rewards) or not (has_shifted_rewards or has_raised_discount):
            mdp = mdp._replace(discount=1 - (1 - mdp.discount) / HORIZON_MULTIPLIER)
            has_raised_discount = True
        else:
            break
        candidate = solve_components(mdp, find_components(mdp), Options(report=options.report))
        if candidate is None or candidate.status > SolverStatus.CONVERGED:
            break
        choices = map_to_original_choices(candidate.choices, original_choices, choices)
        is_tied = candidate.is_tied
        values = candidate.values
        if not candidate.has_ties:
            break
    return choices


def _find_constant_rewards(mdp: SparseMDP, has_tie: Mask, values: Floats) -> Floats:
    """Return each reward `r` of a state in `has_tie` whose value is `r / (1 - discount)`."""
    choice_states = mdp.compute_choice_states()
    constant_values = mdp.mean_reward / (1 - mdp.discount)
    max_differences = CONSTANT_VALUE_TOLERANCE * abs(constant_values) + UNDERFLOW_TOLERANCE
    is_constant = abs(values[choice_states] - constant_values) <= max_differences
    return mdp.mean_reward[has_tie[choice_states] & is_constant]


def _compute_mode(samples: Floats) -> float:
    distinct_samples, counts = np.unique(samples, return_counts=True)
    return float(distinct_samples[counts.argmax()])


def _subtract_reward(mdp: SparseMDP, reward: float) -> SparseMDP:
    """Return an MDP in which every nonterminal value is lower by `reward / (1 - discount)`.

    Terminal values stay 0, so a transition to a terminal state bears their part of the shift.
    """
    termination_probabilities = np.add.reduceat(
        mdp.probability * mdp.is_terminal[mdp.next_state], mdp.outcome_offsets[:-1]
    )
    terminal_shift = reward * mdp.discount / (1 - mdp.discount)
    return mdp.with_rewards(mdp.mean_reward - reward - terminal_shift * termination_probabilities)
