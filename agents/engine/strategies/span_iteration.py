"""Span iteration with the contraction bound, for a discounted MDP with one dominant component."""

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..certify.contraction import certify_discounted
from ..core.algorithm import Algorithm
from ..core.options import Options
from ..core.parallel import SweepExecutor
from ..core.results import OVERFLOW_MESSAGE, SolverResult
from ..core.rounding import TIE_TOLERANCE
from ..core.sparse_mdp import SparseMDP, build_policy_chain
from ..core.tuning import (
    FAST_CONVERGENCE_DISCOUNT,
    MIN_RELATIVE_SPAN,
    MIN_SPAN_ITERATION_OUTCOMES,
    MIXED_SIGN_SCALE_FRACTION,
)
from ..graph.components import Components, find_components
from ..methods.span_iteration import SpanIteration
from ..methods.topological import solve_components


def solve_by_span_iteration(
    mdp: SparseMDP, components: Components | None, options: Options
) -> SolverResult | None:
    """Solve `mdp` by span iteration. `components` may be None if `mdp` never terminates.

    Returns:
        The certified result. None if the strategy does not apply, converges too slowly, or misses
        `options.tolerance`.

    Raises:
        OverflowError: The value of a policy exceeds the float64 range.
    """
    if not _is_applicable(mdp, components, options):
        return None
    nonterminal_states = np.flatnonzero(~mdp.is_terminal) if mdp.may_terminate else slice(-1)

    def compute_rounding_span(values: Floats, mean_change: float) -> float:
        return float(MIN_RELATIVE_SPAN * np.abs(values).max())

    def compute_tolerated_span(values: Floats, mean_change: float) -> float:
        values = values[nonterminal_states]
        max_value = values.max()
        min_value = values.min()
        max_scale = max(max_value, -min_value)
        if min_value >= 0 or max_value <= 0:
            min_scale = max(min_value, -max_value)
        else:
            min_scale = MIXED_SIGN_SCALE_FRACTION * max_scale
        tolerated_span = options.tolerance * min_scale * (1 - mdp.discount)
        return float(max(tolerated_span, MIN_RELATIVE_SPAN * max_scale))

    def evaluate_policy(choices: Indices) -> Floats:
        chain = build_policy_chain(mdp.drop_outcome_rewards(), choices)
        candidate = solve_components(chain, find_components(chain), options.to_auxiliary())
        if candidate is None:
            raise OverflowError(OVERFLOW_MESSAGE)
        return candidate.values

    evaluator = evaluate_policy if mdp.has_many_choices else None
    with SweepExecutor(mdp) as executor:
        solver = SpanIteration(mdp, executor, options.report)
        # The second target is needed only to distinguish ties from near ties.
        for compute_target_span in (compute_tolerated_span, compute_rounding_span):
            if not solver.converge(compute_target_span, evaluator):
                return None
            certificate, min_gap = certify_discounted(
                mdp, solver.values, solver.choices, options.tolerance, executor
            )
            if not certificate.is_certified:
                return None
            tie_margin = TIE_TOLERANCE * np.abs(solver.values).max()
            may_have_ties = bool(min_gap <= 2 * certificate.error.max() + tie_margin)
            if not (may_have_ties and options.break_ties):
                break
    return SolverResult(
        values=solver.values,
        choices=solver.choices,
        certificate=certificate,
        distances=np.array(solver.distances),
        methods=(Algorithm.MODIFIED_POLICY_ITERATION, Algorithm.MACQUEEN_EXTRAPOLATION),
        has_unresolved_ties=may_have_ties,
    )


def _is_applicable(mdp: SparseMDP, components: Components | None, options: Options) -> bool:
    """Return whether span iteration is allowed, and likely to be faster than decomposition."""
    if options.method or mdp.discount == 1 or len(mdp.next_state) < MIN_SPAN_ITERATION_OUTCOMES:
        return False
    if components is None:
        return True
    # Termination rules out extrapolation, so the sweeps must be efficient for another reason.
    is_stochastic = len(mdp.next_state) > len(mdp.mean_reward)
    converges_quickly = mdp.discount <= FAST_CONVERGENCE_DISCOUNT and is_stochastic
    has_dominant_component = 2 * components.max_state_count > mdp.num_states
    return has_dominant_component and (mdp.has_many_choices or converges_quickly)
