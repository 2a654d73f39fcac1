"""The entry point of the engine. Every planner calls `solve_mdp`."""

from contextlib import suppress
from functools import partial

import numpy as np

from ..core.algorithm import Algorithm
from ..core.options import Options
from ..core.results import OVERFLOW_MESSAGE, SolverResult
from ..core.rounding import EPS
from ..core.sparse_mdp import SparseMDP
from ..graph.components import Components, find_components
from ..graph.end_components import find_end_components
from ..methods.topological import bound_components
from ..tie_breaking.blackwell import break_ties_by_blackwell
from ..tie_breaking.verification import break_ties
from ..undiscounted.infinite_values import solve_with_infinite_values
from ..undiscounted.quotient import Quotient
from .aggregation_bounds import certify_by_aggregation
from .arbitrary_precision import solve_in_arbitrary_precision
from .refinement import refine_result
from .span_iteration import solve_by_span_iteration


@np.errstate(all="ignore")  # an overflow shows up in the error bound
def solve_mdp(mdp: SparseMDP, options: Options, *, may_aggregate: bool = True) -> SolverResult:
    """Compute the optimal values and an optimal policy of `mdp`, with error bounds.

    One pass over the components is normally all that runs. Span iteration takes its place if a
    discounted MDP is essentially one rapidly mixing component. `may_aggregate` is False only in
    the solves that state aggregation starts, to end the recursion.

    Returns:
        The result with the tightest bound. `certificate.is_certified` is False if that bound does
        not meet `options.tolerance`.

    Raises:
        OverflowError: A finite value exceeds the float64 range.
    """
    components = find_components(mdp) if mdp.may_terminate or mdp.discount == 1 else None
    result = solve_by_span_iteration(mdp, components, options)
    if result is None:
        components = components or find_components(mdp)
        result = _solve_in_one_pass(mdp, components, options)
        if not (result and result.certificate.is_certified):
            solve = _solve_with_end_components if mdp.discount == 1 else _tighten_bound
            result = solve(mdp, components, result, options, may_aggregate)
    if options.break_ties and result.has_unresolved_ties and not result.reached_max_iterations:
        return break_ties(mdp, result, options, partial(solve_mdp, options=options.to_auxiliary()))
    return result


def _solve_in_one_pass(
    mdp: SparseMDP, components: Components, options: Options
) -> SolverResult | None:
    """Return the result of the pass, or None after an overflow or an improper policy."""
    output = bound_components(mdp, components, options)
    if output is None:
        return None
    result, candidate = output
    # The exact rule starts from the default policy, so it cannot take more steps than that.
    if (options.fewest_steps and mdp.discount == 1) or not result.certificate.is_certified:
        return result._replace(has_unresolved_ties=True)
    if mdp.discount < 1 and candidate.has_ties:
        choices = break_ties_by_blackwell(
            mdp, candidate.is_tied, candidate.choices, candidate.values, options
        )
        return result._replace(choices=choices, has_unresolved_ties=False)
    return result


def _solve_with_end_components(
    mdp: SparseMDP,
    components: Components,
    initial_result: SolverResult | None,
    options: Options,
    may_aggregate: bool,
) -> SolverResult:
    """Remove the end components that affect the values at discount 1, and solve what remains."""

    def solve_finite(finite_mdp: SparseMDP) -> SolverResult:
        if initial_result and finite_mdp.next_state is mdp.next_state:  # no choice was removed
            return _tighten_bound(finite_mdp, components, initial_result, options, may_aggregate)
        finite_components = find_components(finite_mdp)
        result = _solve_in_one_pass(
            finite_mdp, finite_components, options._replace(break_ties=False)
        )
        return _tighten_bound(finite_mdp, finite_components, result, options, may_aggregate)

    zero_reward = find_end_components(mdp, mdp.mean_abs_reward == 0)
    if zero_reward.is_internal.any():
        quotient = Quotient(mdp, zero_reward)
        quotient_result = solve_with_infinite_values(quotient.mdp, solve_finite, options)
        result = quotient.lift_result(quotient_result)
    else:
        result = solve_with_infinite_values(mdp, solve_finite, options)
    result = result._replace(has_unresolved_ties=True)
    return result.prepend_methods(Algorithm.END_COMPONENT_ANALYSIS)


def _tighten_bound(
    mdp: SparseMDP,
    components: Components,
    result: SolverResult | None,
    options: Options,
    may_aggregate: bool,
) -> SolverResult:
    """Apply refinement, aggregation and arbitrary precision, until the tolerance is met.

    `mdp` must be discounted, or all of its improper policies must have the value -inf.
    """
    if result and result.reached_max_iterations:
        return _bound_unconverged_result(mdp, result, options)
    if result and not result.certificate.is_certified:
        result = refine_result(mdp, components, result, options)
    if result and not result.certificate.is_certified and may_aggregate and mdp.discount == 1:
        solve = partial(solve_mdp, options=options.to_auxiliary(), may_aggregate=False)
        with suppress(OverflowError):
            result = certify_by_aggregation(mdp, result, options.tolerance, solve)
    if not (result and result.certificate.is_certified):
        result = solve_in_arbitrary_precision(mdp, components, result, options)
    if result is None or np.isinf(result.values).any():
        raise OverflowError(OVERFLOW_MESSAGE)
    return result


def _bound_unconverged_result(
    mdp: SparseMDP, result: SolverResult, options: Options
) -> SolverResult:
    """Give a finite bound to a result that `options.max_iterations` stopped early.

    Far from the optimum, the only such bound may be the distance to a converged result.
    """
    if np.isfinite(result.certificate.error).all():
        return result
    optimum = solve_mdp(mdp, options.to_auxiliary())
    error = (np.abs(result.values - optimum.values) + optimum.certificate.error) * (1 + 2 * EPS)
    return result._replace(certificate=result.certificate._replace(error=error))
