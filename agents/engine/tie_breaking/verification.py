"""Break the ties of a certified result, and verify that its certificate still holds.

A loss that is below the rounding error of one step can accumulate over many steps, so the new
policy is evaluated before it is accepted.
"""

from contextlib import suppress

import numpy as np

from mdp_gym.model import expand_offsets
from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..core.backup import compute_advantages
from ..core.options import Options
from ..core.results import Solver, SolverResult
from ..core.rounding import TIE_TOLERANCE, UNDERFLOW_TOLERANCE
from ..core.sparse_mdp import SparseMDP, build_policy_chain
from ..core.tuning import MAX_BOUND_INCREASE
from ..graph.end_components import find_end_components
from .blackwell import break_ties_by_blackwell
from .expected_steps import minimize_expected_steps


def break_ties(
    mdp: SparseMDP,
    result: SolverResult,
    options: Options,
    solve: Solver,
) -> SolverResult:
    """Return `result` with the preferred policy among its ties, if that passes verification.

    Args:
        mdp: The solved MDP.
        result: Its values and an optimal policy.
        options: The options of the solve.
        solve: Evaluates the Markov chain of a new policy.
    """
    choice_states = mdp.compute_choice_states()
    is_finite = np.isfinite(result.values)
    values = np.where(is_finite, result.values, 0.0)
    is_usable = is_finite[choice_states] & ~mdp.mark_choices_entering(~is_finite)
    is_chosen = mdp.mark_policy_choices(result.choices)
    # These choices are ties in exact arithmetic, whereas the others may be ties only in float64.
    is_exact_tie = is_chosen
    if mdp.discount == 1:
        is_exact_tie = is_chosen | find_end_components(mdp, mdp.mean_abs_reward == 0).is_internal
    is_any_tie = is_exact_tie | _mark_near_ties(mdp, values, choice_states)
    for is_tied in (is_usable & is_any_tie, is_usable & is_exact_tie):
        if np.count_nonzero(is_tied) == np.count_nonzero(is_usable & is_chosen):
            break
        if mdp.discount < 1:
            choices = break_ties_by_blackwell(mdp, is_tied, result.choices, values, options)
        else:
            recurrent_classes = find_end_components(mdp, is_usable & is_chosen)
            is_absorbing = mdp.mark_states_with(recurrent_classes.is_internal)
            choices = minimize_expected_steps(mdp, is_tied, result.choices, is_absorbing, options)
        with suppress(OverflowError):
            if verified_result := verify_tie_break(mdp, result, choices, options.tolerance, solve):
                return verified_result
    return result


def _mark_near_ties(mdp: SparseMDP, values: Floats, choice_states: Indices) -> Mask:
    """Return the mask of the choices whose advantage under `values` is 0 up to rounding."""
    advantages, rounding_errors = compute_advantages(mdp, values)
    changes_state = mdp.next_state != choice_states[expand_offsets(mdp.outcome_offsets)]
    move_probabilities = np.add.reduceat(mdp.probability * changes_state, mdp.outcome_offsets[:-1])
    # A self-loop repeats the loss, so the margin shrinks with the probability of leaving the state.
    exit_probabilities = 1 - mdp.discount * (1 - move_probabilities)
    margins = TIE_TOLERANCE * exit_probabilities * np.abs(values)[choice_states]
    return np.asarray(advantages + rounding_errors + margins >= 0)


def verify_tie_break(
    mdp: SparseMDP, result: SolverResult, choices: Indices, tolerance: float, solve: Solver
) -> SolverResult | None:
    """Evaluate the policy `choices` with `solve`, and compare its values with `result.values`.

    Returns:
        `result` with that policy and a bound that covers it, or None if its values are too low.
    """
    if (choices == result.choices).all():
        return result
    evaluation = solve(build_policy_chain(mdp, choices))
    error = result.certificate.error
    scale = result.certificate.scale
    loss = np.where(
        np.isfinite(result.values),
        result.values - evaluation.values + evaluation.certificate.error,
        0.0,
    )
    max_loss = np.minimum(
        error + MAX_BOUND_INCREASE * tolerance * scale, np.maximum(tolerance * scale, error)
    )
    if not (loss <= max_loss + UNDERFLOW_TOLERANCE).all():
        return None
    certificate = result.certificate._replace(error=np.maximum(error, loss))
    return result._replace(choices=choices, certificate=certificate)
