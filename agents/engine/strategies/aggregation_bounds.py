"""Certify values at discount 1 by an upper and a lower bound from two easier problems.

Where zero-reward transitions connect many states of equal value, some tied policy takes 10^20
steps, and error weights fail. Inductive bounds cover that only if no internal choice has a reward.
Merging such a class of states into one can only increase the optimal values, which gives an upper
bound. The values of any one policy are a lower bound.
"""

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from mdp_gym.model import expand_offsets
from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.algorithm import Algorithm
from ..core.results import Certificate, Solver, SolverResult
from ..core.sparse_mdp import SparseMDP, build_policy_chain, find_representatives, merge_states
from ..core.tuning import MERGE_TOLERANCE_FRACTION


def certify_by_aggregation(
    mdp: SparseMDP, result: SolverResult, tolerance: float, solve: Solver
) -> SolverResult:
    """Return a result with a tighter bound if aggregation gives one, and otherwise `result`.

    `solve` is called on the aggregated MDP and on the Markov chain of `result.choices`.
    """
    if mdp.is_chain or not np.isfinite(result.values).all():
        return result
    scale = result.certificate.scale
    max_differences = MERGE_TOLERANCE_FRACTION * tolerance * scale
    representatives = find_representatives(
        _label_equal_value_classes(mdp, result.values, max_differences)
    )
    if (representatives == np.arange(len(representatives))).all():
        return result
    upper = solve(_aggregate_states(mdp, representatives))
    lower = solve(build_policy_chain(mdp, result.choices))
    upper_bounds = (upper.values + upper.certificate.error)[representatives]
    error = np.maximum(upper_bounds - lower.values, lower.certificate.error)
    bounded_result = result._replace(
        values=lower.values,
        certificate=Certificate.from_error_bounds(error, scale, tolerance),
        methods=(*result.methods, Algorithm.AGGREGATION_BOUNDS),
    )
    return bounded_result if bounded_result.has_tighter_bound(result) else result


def _label_equal_value_classes(mdp: SparseMDP, values: Floats, max_differences: Floats) -> Indices:
    """Label the sets of states connected by zero-reward transitions between nearly equal values."""
    outcome_choices = expand_offsets(mdp.outcome_offsets)
    sources = mdp.compute_choice_states()[outcome_choices]
    targets = mdp.next_state
    has_equal_value = np.abs(values[targets] - values[sources]) <= max_differences[sources]
    has_zero_reward = mdp.mean_abs_reward[outcome_choices] == 0
    is_edge = has_equal_value & has_zero_reward & ~mdp.is_terminal[targets]
    graph = coo_array(
        (np.ones(is_edge.sum()), (sources[is_edge], targets[is_edge])), (len(values), len(values))
    )
    return connected_components(graph, directed=False)[1]


def _aggregate_states(mdp: SparseMDP, representatives: Indices) -> SparseMDP:
    """Merge each class into its representative, dropping zero-reward choices within a class."""
    choice_states = mdp.compute_choice_states()
    sources = choice_states[expand_offsets(mdp.outcome_offsets)]
    leaves_class = representatives[mdp.next_state] != representatives[sources]
    may_leave_class = np.logical_or.reduceat(leaves_class, mdp.outcome_offsets[:-1])
    kept_choices = np.flatnonzero(may_leave_class | (mdp.mean_abs_reward != 0))
    # Merging can create new end components, about which nothing is known.
    mdp = mdp._replace(improper_policies_diverge=False)
    return merge_states(mdp, representatives, kept_choices, choice_states[kept_choices])[0]
