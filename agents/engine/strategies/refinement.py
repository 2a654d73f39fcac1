"""Iterative refinement: solve for the error of the values, and certify that correction.

On a slowly mixing chain, the rounding error of the values times the expected steps can exceed the
tolerance. The correction is itself the optimal value of an MDP, whose rewards are the advantages.
If those are computed in twice the float64 precision, the rounding error shrinks by about 1e16.

Higham (2002), Accuracy and Stability of Numerical Algorithms, chapter 12.
"""

import numpy as np

from ..core.algorithm import Algorithm
from ..core.compensated_arithmetic import add_correction, shape_rewards
from ..core.options import Options
from ..core.results import Certificate, SolverResult
from ..core.rounding import CANCELLED_VALUE_TOLERANCE
from ..core.sparse_mdp import SparseMDP
from ..core.tuning import MAX_CORRECTION_ITERATIONS, MAX_CORRECTIONS
from ..graph.components import Components, compute_reachable_scale
from ..methods.topological import bound_components


def refine_result(
    mdp: SparseMDP, components: Components, initial_result: SolverResult, options: Options
) -> SolverResult:
    """Return the result with the tightest bound among `initial_result` and its corrections.

    Every improper policy of `mdp` must have the value -inf.
    """
    best_result = initial_result
    for _ in range(MAX_CORRECTIONS):
        result = _correct_result(mdp, components, best_result, options)
        if result is None or not result.has_tighter_bound(best_result):
            break
        best_result = result
        if best_result.certificate.is_certified:
            break
    return best_result


def _correct_result(
    mdp: SparseMDP, components: Components, result: SolverResult, options: Options
) -> SolverResult | None:
    """Return `result` plus one correction, or None if the corrected values are not finite."""
    correction_options = options.to_auxiliary()._replace(max_iterations=MAX_CORRECTION_ITERATIONS)
    residual_mdp = shape_rewards(mdp, result.values)
    output = bound_components(residual_mdp, components, correction_options, result.choices)
    if output is None:
        return None
    correction, _ = output
    values, error = add_correction(result.values, correction.values, correction.certificate.error)
    if not np.isfinite(values).all():
        return None
    tolerance = options.tolerance
    min_scale = CANCELLED_VALUE_TOLERANCE * float(np.abs(mdp.mean_abs_reward).max()) / tolerance
    scale = np.maximum(compute_reachable_scale(mdp, components, values), min_scale)
    return SolverResult(
        values=values,
        choices=correction.choices,
        certificate=Certificate.from_error_bounds(error, scale, tolerance),
        distances=result.distances,
        methods=(Algorithm.ITERATIVE_REFINEMENT,),
    ).prepend_methods(*result.methods)
