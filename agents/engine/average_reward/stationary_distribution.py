"""The state occupancy, limiting distribution and bias of a Markov chain."""

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ..core.options import DEFAULT_TOLERANCE, Options
from ..core.results import SolverStatus
from ..core.sparse_mdp import SparseMDP
from ..core.tuning import OCCUPANCY_ELIMINATION_MAX_STATES
from ..graph.components import Components, find_components
from ..graph.reachable import find_reachable_states
from ..linear.factorization import factorize_chain, has_small_bandwidth
from ..linear.occupancy import estimate_occupancy
from ..linear.superlu import factorize_banded_chain
from ..methods.topological import solve_components
from ..strategies.dispatch import solve_mdp
from .renewal import (
    RecurrentClasses,
    build_cycle_chain,
    find_recurrent_classes,
    find_recurrent_states,
    redirect_to_sink,
    restrict_states,
    restrict_to_reachable,
)

_VALUES_ONLY = Options(break_ties=False)
_MIN_ESTIMATED_VISITS = 1e-200


def compute_state_occupancy(chain: SparseMDP, start: Floats) -> Floats:
    """Return the expected discounted visits to each state from the distribution `start`.

    At discount 1, a reachable recurrent state has infinitely many visits.
    """
    chain = restrict_to_reachable(chain, start)
    if chain.discount < 1:
        return _compute_finite_occupancy(chain, start)
    is_recurrent, _ = find_recurrent_states(chain)
    transient_visits = _compute_finite_occupancy(restrict_states(chain, ~is_recurrent), start)
    return np.where(is_recurrent, np.inf, transient_visits)


def compute_limiting_distribution(chain: SparseMDP, start: Floats) -> Floats:
    """Return the long-run fraction of steps in each state from the distribution `start`.

    Terminal states get 0, so the fractions sum to the probability of never terminating.
    """
    chain = restrict_to_reachable(chain, start)
    classes = find_recurrent_classes(chain)
    stationary_probabilities = _compute_stationary_distributions(chain, classes)
    if len(classes.reference_states) == 1 and not chain.is_terminal[chain.next_state].any():
        # The transient visits are not needed, and can overflow.
        return stationary_probabilities * start[~chain.is_terminal].sum()
    transient_chain = restrict_states(chain, ~classes.is_recurrent)
    visits = _compute_finite_occupancy(transient_chain, start)
    outcome_flow = visits[transient_chain.compute_outcome_states()] * transient_chain.probability
    inflow = start + np.bincount(transient_chain.next_state, outcome_flow, len(start))
    return _sum_by_class(classes, inflow) * stationary_probabilities


def compute_bias(chain: SparseMDP, gain: Floats) -> Floats:
    """Return the expected total of reward minus `gain`, with mean 0 in each recurrent class."""
    classes = find_recurrent_classes(chain)
    is_reference = classes.mark_reference_states()
    stopped_chain = redirect_to_sink(chain, is_reference)

    def compute_totals_until_reference(rewards: Floats) -> Floats:
        return solve_mdp(stopped_chain.with_rewards(rewards), _VALUES_ONLY).values

    excess_rewards = chain.mean_reward - gain[chain.compute_choice_states()]
    relative_values = compute_totals_until_reference(excess_rewards)
    relative_values[classes.reference_states] = 0
    # Subtract the mean of each class, weighted by the probability of absorption into that class.
    stationary_probabilities = _compute_stationary_distributions(chain, classes)
    class_means = _sum_by_class(classes, stationary_probabilities * relative_values)
    absorption_rewards = np.add.reduceat(
        chain.probability * (class_means * is_reference)[chain.next_state],
        chain.outcome_offsets[:-1],
    )
    return relative_values - compute_totals_until_reference(absorption_rewards)


def _sum_by_class(classes: RecurrentClasses, values: Floats) -> Floats:
    """Return, per state, the sum of `values` over its recurrent class, or 0 if it has none."""
    class_sums = np.bincount(classes.labels, values * classes.is_recurrent)
    return np.where(classes.is_recurrent, class_sums[classes.labels], 0.0)


def _compute_stationary_distributions(chain: SparseMDP, classes: RecurrentClasses) -> Floats:
    """Return the stationary distribution within each class: visits per cycle / cycle length."""
    start = classes.mark_reference_states().astype(float)
    visits = _compute_finite_occupancy(build_cycle_chain(chain, classes), start)
    return visits / np.where(classes.is_recurrent, _sum_by_class(classes, visits), 1.0)


@np.errstate(all="ignore")
def _compute_finite_occupancy(chain: SparseMDP, start: Floats) -> Floats:
    """Return the occupancy of a `chain` that is discounted or terminates with probability 1."""
    components = find_components(chain)
    if components.max_state_count > OCCUPANCY_ELIMINATION_MAX_STATES:
        lu_factors = factorize_banded_chain(chain, components)
        visits = lu_factors.solve_transposed(start) if lu_factors else None
        if visits is None:
            visits = _compute_occupancy_iteratively(chain, components, start)
        if visits is not None:
            return visits
    factorization = factorize_chain(chain, components)
    if factorization is None:
        raise ValueError(
            "cannot compute the occupancy of the policy: its Markov chain mixes too slowly for an "
            f"iterative solver, and a component of {components.max_state_count:,} states cannot "
            "be factorized"
        )
    visits = factorization.solve_transposed(start)
    if not np.isfinite(visits).all():
        raise OverflowError(
            "the occupancy of the policy exceeds the float64 range, because the probability of "
            "leaving some states is too small"
        )
    return visits


def _compute_occupancy_iteratively(
    chain: SparseMDP, components: Components, start: Floats
) -> Floats | None:
    """Return the occupancy, or None if elimination is cheaper or the estimate is inaccurate."""
    # This solve also orders the states of `components` by their distance from the exits.
    step_chain = chain.with_rewards(np.ones(len(chain.mean_reward)))
    step_counts = solve_components(step_chain, components, _VALUES_ONLY, is_step_count=True)
    if step_counts is None or step_counts.status > SolverStatus.CONVERGED:
        return None
    if has_small_bandwidth(chain, components):
        return None
    visits, residuals = estimate_occupancy(chain, components, start)
    # The residual of a state causes an error in each of the expected steps that follow it.
    total_error = residuals @ step_counts.values
    if not total_error <= DEFAULT_TOLERANCE / 10 * visits.sum():
        return None
    # The estimate of a tiny occupancy can be 0, which would mark its state as unreachable.
    is_reachable = find_reachable_states(chain, start > 0) & ~chain.is_terminal
    return np.where(is_reachable, np.maximum(visits, _MIN_ESTIMATED_VISITS), 0.0)
