"""Tie-breaking at discount 1: prefer the tied choices that terminate in the fewest expected steps.

That policy is optimal in the MDP that has only the tied choices, each with a reward of -1. A state
is *absorbing* here if the given policy stays in a zero-reward end component from it.
"""

import numpy as np

from mdp_gym.utils.type_aliases import Indices, Mask

from ..core.options import Options
from ..core.sparse_mdp import SparseMDP, map_to_original_choices, restrict_choices
from ..graph.almost_sure import find_almost_sure_choices
from ..graph.components import find_components
from ..methods.topological import solve_components


def minimize_expected_steps(
    mdp: SparseMDP, is_tied: Mask, choices: Indices, is_absorbing: Mask, options: Options
) -> Indices:
    """Return the policy among `is_tied` with the fewest expected steps, or `choices` on failure.

    `is_absorbing` marks the absorbing states of the policy `choices`.
    """
    if mdp.has_uniform_step_cost:
        return choices
    is_eligible = is_tied
    if is_absorbing.any():
        is_almost_sure = find_almost_sure_choices(mdp, mdp.is_terminal, is_tied)
        is_eligible = _mark_eligible_choices(mdp, is_tied, is_almost_sure, is_absorbing)
    step_mdp = restrict_choices(mdp.drop_outcome_rewards(), is_eligible)
    step_mdp = step_mdp.with_rewards(np.full(len(step_mdp.mean_reward), -1.0))
    step_candidate = solve_components(
        step_mdp, find_components(step_mdp), options.to_auxiliary(), is_step_count=True
    )
    if step_candidate is None:
        return choices
    return map_to_original_choices(step_candidate.choices, np.flatnonzero(is_eligible), choices)


def _mark_eligible_choices(
    mdp: SparseMDP, is_tied: Mask, is_almost_sure: Mask, is_absorbing: Mask
) -> Mask:
    """Return the mask of the choices whose steps are counted.

    A state that can terminate with probability 1 keeps only the choices in `is_almost_sure`. For
    the other states, reaching an absorbing state counts as termination.
    """
    needs_absorption = ~(mdp.mark_states_with(is_almost_sure) | is_absorbing)
    return is_almost_sure | (is_tied & needs_absorption.repeat(np.diff(mdp.choice_offsets)))
