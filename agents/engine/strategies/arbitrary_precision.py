"""Solve and certify an MDP whose expected time to termination is too long for float64 values.

The argument is that of `certify.residual`, in exact arithmetic. If every advantage is negative, the
values are an upper bound for every policy. The chosen policy falls short of them by at most its
largest loss per step times its expected steps.
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ..core.algorithm import Algorithm
from ..core.fixed_point import FixedPointMDP, from_fixed_point
from ..core.options import Options
from ..core.results import OVERFLOW_MESSAGE, Certificate, SolverResult
from ..core.rounding import BOUND_SAFETY_FACTOR, EPS, FIXED_POINT_ADVANTAGE_ERROR
from ..core.sparse_mdp import NO_CHOICE, SparseMDP, build_policy_chain
from ..core.tuning import MAX_ARBITRARY_PRECISION_OUTCOMES
from ..graph.components import Components, compute_reachable_scale
from ..linear.fixed_point_solve import solve_fixed_point
from ..methods.fixed_point_policy_iteration import (
    FixedPointSolution,
    run_fixed_point_policy_iteration,
)

# A regularized policy runs for about 1e307 steps. A value above this multiple of the largest reward
# shows that it collects rewards throughout, so that its true value overflows.
_MAX_REGULARIZED_VALUE_RATIO = 1e290
# Fractional bits of a step count beyond its own magnitude. One unit, summed over all steps, is then
# far below one step.
_STEP_COUNT_GUARD_BITS = 10


def solve_in_arbitrary_precision(
    mdp: SparseMDP, components: Components, initial_result: SolverResult | None, options: Options
) -> SolverResult | None:
    """Solve `mdp` in fixed-point arithmetic, starting from the policy of `initial_result`.

    Returns:
        The new result, or `initial_result` if that has the tighter bound or `mdp` is too large.

    Raises:
        OverflowError: A value exceeds the float64 range.
    """
    if len(mdp.next_state) > MAX_ARBITRARY_PRECISION_OUTCOMES:
        return initial_result
    choices = initial_result.choices if initial_result else mdp.get_first_choices()
    solution = run_fixed_point_policy_iteration(mdp, components, choices, options)
    if solution is None:
        return initial_result
    values = _convert_values(mdp, solution)
    error = compute_fixed_point_error_bound(mdp, solution) + EPS * np.abs(values)
    # Report 0 where the value is within its error bound of 0, since the bonus may be all of it.
    may_be_zero = np.abs(values) <= error
    values = np.where(may_be_zero, 0 * values, values)
    error = np.where(may_be_zero, 2 * error, error)
    scale = compute_reachable_scale(mdp, components, values)
    result = SolverResult(
        values=values,
        choices=solution.choices,
        certificate=Certificate.from_error_bounds(error, scale, options.tolerance),
        distances=initial_result.distances if initial_result else np.zeros(1),
        methods=(Algorithm.ARBITRARY_PRECISION,),
    )
    if initial_result and not result.has_tighter_bound(initial_result):
        return initial_result
    return result


def _convert_values(mdp: SparseMDP, solution: FixedPointSolution) -> Floats:
    """Return the values of `solution` as float64, or raise `OverflowError`."""
    try:
        values = from_fixed_point(solution.fixed_point.values, solution.fixed_point.bits)
    except OverflowError:
        raise OverflowError(OVERFLOW_MESSAGE) from None
    max_regularized_value = _MAX_REGULARIZED_VALUE_RATIO * float(np.abs(mdp.mean_reward).max())
    if solution.is_regularized and np.abs(values).max() > max_regularized_value:
        raise OverflowError(OVERFLOW_MESSAGE)
    return values


def compute_fixed_point_error_bound(mdp: SparseMDP, solution: FixedPointSolution) -> Floats:
    """Return an error bound for each value of `solution`, or infinity if none can be proved."""
    values = solution.fixed_point.values
    bits = solution.fixed_point.bits
    factorization = solution.factorization
    is_nonterminal = solution.choices != NO_CHOICE
    policy_choices = solution.choices[is_nonterminal]
    fixed_point_mdp = FixedPointMDP(mdp, bits)
    advantages = fixed_point_mdp.compute_advantages(values)
    infinite_bound = np.full(mdp.num_states, np.inf)
    if (
        solution.is_regularized
        or (values[~is_nonterminal] != 0).any()
        or (advantages + FIXED_POINT_ADVANTAGE_ERROR >= 0).any()
    ):
        return infinite_bound

    # Under a reward of 1 per step, values whose residuals are at most 1/4 are at least half of the
    # expected steps.
    chain = build_policy_chain(mdp, solution.choices)
    step_bits = (
        int(np.frexp(factorization.compute_max_expected_steps())[1]) + _STEP_COUNT_GUARD_BITS
    )
    step_counts = solve_fixed_point(
        chain.with_rewards(np.ones(len(chain.mean_reward))),
        factorization,
        np.zeros(mdp.num_states, dtype=object),
        step_bits,
        step_reward=0,
        max_residual=1 << (step_bits - 2),
    )
    if step_counts is None or (step_counts < 0).any():
        return infinite_bound
    max_step_loss = FIXED_POINT_ADVANTAGE_ERROR - advantages[policy_choices].min()
    error = from_fixed_point(2 * step_counts * max_step_loss, bits + step_bits)

    if mdp.probability_error:  # nonzero only for the chain of a stochastic policy
        td_errors = from_fixed_point(fixed_point_mdp.compute_td_errors(values), bits)
        mean_abs_td_errors = np.add.reduceat(
            mdp.probability * np.abs(td_errors), mdp.outcome_offsets[:-1]
        )
        sensitivities = np.zeros(mdp.num_states)
        sensitivities[is_nonterminal] = mean_abs_td_errors[policy_choices]
        error += 2 * mdp.probability_error * factorization.solve(sensitivities)
    return error * BOUND_SAFETY_FACTOR
