"""Find the infinite and undefined values by graph analysis, and solve for the finite ones."""

import numpy as np

from mdp_gym.utils.type_aliases import Indices, Mask

from ..core.options import Options
from ..core.results import Solver, SolverResult
from ..core.sparse_mdp import NO_CHOICE, SparseMDP, map_to_original_choices, restrict_choices
from ..graph.almost_sure import find_almost_sure_choices
from ..graph.attractor import compute_attractor
from .end_component_signs import classify_end_components


def solve_with_infinite_values(
    mdp: SparseMDP, solve_finite: Solver, options: Options
) -> SolverResult:
    """Solve an undiscounted MDP that has no zero-reward end component.

    `solve_finite` is called on the part of `mdp` with finite values, in which every improper policy
    has the value -inf. The other states get +inf, -inf, or NaN if their value is undefined.
    """
    is_positive_gain_choice, is_oscillating_choice = classify_end_components(mdp, options)
    all_choices = np.ones(len(mdp.mean_reward), dtype=bool)
    if not (is_positive_gain_choice.any() or is_oscillating_choice.any()):
        can_terminate, _ = compute_attractor(mdp, mdp.is_terminal, all_choices)
        if can_terminate.all():
            no_choices = np.full(mdp.num_states, NO_CHOICE)
            return _solve_restricted(mdp, all_choices, no_choices, solve_finite)

    has_positive_gain = mdp.mark_states_with(is_positive_gain_choice)
    is_oscillating = mdp.mark_states_with(is_oscillating_choice)
    is_goal = mdp.is_terminal | has_positive_gain
    is_almost_sure = find_almost_sure_choices(mdp, is_goal, all_choices)
    reaches_goal, goal_choices = compute_attractor(mdp, is_goal, is_almost_sure)
    is_positive_infinite, gain_choices = compute_attractor(mdp, has_positive_gain, is_almost_sure)
    may_diverge, _ = compute_attractor(mdp, has_positive_gain | is_oscillating, all_choices)
    is_undefined = may_diverge & ~is_positive_infinite
    is_finite = reaches_goal & ~is_positive_infinite & ~is_undefined

    # Any choice is optimal at a value of -inf. Each later policy overrides the earlier ones.
    choice_states = mdp.compute_choice_states()
    choices = mdp.get_first_choices()
    for preferred_choices in (goal_choices, gain_choices):
        choices = np.where(preferred_choices == NO_CHOICE, choices, preferred_choices)
    choices[choice_states[is_positive_gain_choice]] = np.flatnonzero(is_positive_gain_choice)
    is_allowed = is_almost_sure & is_finite[choice_states]
    result = _solve_restricted(mdp, is_allowed, choices, solve_finite)
    values = np.select(
        [is_finite, is_positive_infinite, is_undefined], [result.values, np.inf, np.nan], -np.inf
    )
    return result._replace(
        values=values, is_oscillating=is_oscillating, has_positive_gain=has_positive_gain
    )


def _solve_restricted(
    mdp: SparseMDP, is_allowed: Mask, default_choices: Indices, solve_finite: Solver
) -> SolverResult:
    """Solve `mdp` over the choices in `is_allowed`. States with none get `default_choices`."""
    is_kept = _remove_dominated_choices(mdp, is_allowed)
    if is_kept.all():
        return solve_finite(mdp._replace(improper_policies_diverge=True))
    result = solve_finite(restrict_choices(mdp, is_kept)._replace(improper_policies_diverge=True))
    choices = map_to_original_choices(result.choices, np.flatnonzero(is_kept), default_choices)
    return result._replace(choices=choices)


def _remove_dominated_choices(mdp: SparseMDP, is_allowed: Mask) -> Mask:
    """Return `is_allowed` without the choices that a probability-1 analysis shows to be redundant.

    If no nonterminating outcome has a positive reward, no return exceeds the largest terminal
    reward. A state that can attain it with probability 1 keeps only the choices that do so.
    """
    rewards = mdp.outcome_reward
    terminates = mdp.is_terminal[mdp.next_state]
    if not (len(rewards) and terminates.any()) or rewards[~terminates].max(initial=0) > 0:
        return is_allowed
    is_best_outcome = np.where(terminates, rewards == rewards[terminates].max(), rewards == 0)
    has_only_best_outcomes = np.logical_and.reduceat(is_best_outcome, mdp.outcome_offsets[:-1])
    is_dominant = find_almost_sure_choices(
        mdp, mdp.is_terminal, is_allowed & has_only_best_outcomes
    )
    has_dominant_choice = mdp.mark_states_with(is_dominant)
    return is_dominant | (is_allowed & ~has_dominant_choice[mdp.compute_choice_states()])
