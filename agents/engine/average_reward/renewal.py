"""The recurrent classes of a Markov chain, and their gains by the renewal-reward theorem.

A cycle runs from a reference state back to that state, and

    gain = expected reward of a cycle / expected length of a cycle.

If transitions into the reference states terminate, both are total rewards, which `solve_mdp`
certifies.
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..core.options import Options
from ..core.rounding import EPS, GAIN_QUOTIENT_ERROR
from ..core.sparse_mdp import SparseMDP, restrict_choices
from ..graph.components import find_components
from ..graph.reachable import find_reachable_states
from ..linear.occupancy import compute_finite_horizon_occupancy
from ..strategies.dispatch import solve_mdp

# A tolerance that only values computed with iterative refinement meet.
MIN_TOLERANCE = 8 * EPS
# Steps of probability propagation that identify a frequently visited state of each class.
_REFERENCE_SEARCH_STEPS = 50


class RecurrentClasses(NamedTuple):
    """The recurrent classes of a Markov chain.

    Attributes:
        is_recurrent: Whether each state is recurrent.
        labels: The class index of each state, or 0 if the state is not recurrent.
        reference_states: A frequently visited state of each class, so that its cycles are short.
    """

    is_recurrent: Mask
    labels: Indices
    reference_states: Indices

    def mark_reference_states(self) -> Mask:
        """Return `reference_states` as a mask over all states."""
        is_reference = np.zeros(len(self.labels), dtype=bool)
        is_reference[self.reference_states] = True
        return is_reference


def find_recurrent_states(chain: SparseMDP) -> tuple[Mask, Indices]:
    """Return the mask of recurrent states, and each state's strongly connected component."""
    labels = find_components(chain).compute_labels()
    source_labels = labels[chain.compute_outcome_states()]
    is_closed = np.ones(labels.max() + 1, dtype=bool)
    is_closed[0] = False  # the component of the terminal states
    is_closed[source_labels[source_labels != labels[chain.next_state]]] = False
    return is_closed[labels], labels


def find_recurrent_classes(chain: SparseMDP) -> RecurrentClasses:
    """Find the recurrent classes of `chain`, and select a reference state in each."""
    is_recurrent, component_labels = find_recurrent_states(chain)
    visits = compute_finite_horizon_occupancy(
        chain, None, is_recurrent.astype(float), _REFERENCE_SEARCH_STEPS
    )[0]
    recurrent_states = np.flatnonzero(is_recurrent)
    ranking = recurrent_states[np.argsort(-visits[recurrent_states], kind="stable")]
    closed_components, best_ranks = np.unique(component_labels[ranking], return_index=True)
    return RecurrentClasses(
        is_recurrent=is_recurrent,
        labels=np.searchsorted(closed_components, component_labels) * is_recurrent,
        reference_states=ranking[best_ranks],
    )


def restrict_states(mdp: SparseMDP, is_kept: Mask) -> SparseMDP:
    """Return `mdp` with every state outside `is_kept` made terminal."""
    return restrict_choices(mdp, is_kept[mdp.compute_choice_states()])


def restrict_to_reachable(mdp: SparseMDP, start: Floats | Mask) -> SparseMDP:
    """Return `mdp` with the states that the support of `start` cannot reach made terminal."""
    is_reachable = find_reachable_states(mdp, start > 0)
    return mdp if (is_reachable | mdp.is_terminal).all() else restrict_states(mdp, is_reachable)


def redirect_to_sink(mdp: SparseMDP, is_reference: Mask) -> SparseMDP:
    """Make transitions into reference states terminate. Those states keep their own choices."""
    sink = np.uint32(mdp.num_states - 1)
    next_state = np.where(is_reference[mdp.next_state], sink, mdp.next_state)
    return mdp.with_fields(next_state=next_state, may_terminate=True)


def build_cycle_chain(chain: SparseMDP, classes: RecurrentClasses) -> SparseMDP:
    """Return the recurrent part of `chain`, in which an episode from a reference is one cycle."""
    recurrent_chain = restrict_states(chain, classes.is_recurrent)
    return redirect_to_sink(recurrent_chain, classes.mark_reference_states())


def compute_class_gains(
    chain: SparseMDP, classes: RecurrentClasses, options: Options
) -> tuple[Floats, Floats]:
    """Return the gain of each recurrent class, and a bound on the error of each gain."""
    reward_chain = build_cycle_chain(chain, classes)
    length_chain = reward_chain.with_rewards(np.ones(len(reward_chain.mean_reward)))

    def evaluate_cycles(cycle_chain: SparseMDP, tolerance: float) -> tuple[Floats, Floats]:
        result = solve_mdp(cycle_chain, options._replace(tolerance=tolerance))
        states = classes.reference_states
        return result.values[states], result.certificate.error[states]

    for tolerance in (options.tolerance, MIN_TOLERANCE):
        rewards, reward_errors = evaluate_cycles(reward_chain, tolerance)
        lengths, length_errors = evaluate_cycles(length_chain, tolerance)
        gains = rewards / lengths
        min_lengths = np.maximum(lengths - length_errors, 1)
        error_bounds = (reward_errors + np.abs(gains) * length_errors) / min_lengths
        error_bounds += GAIN_QUOTIENT_ERROR * np.abs(gains)
        if (error_bounds <= options.tolerance / 8 * np.abs(gains)).all():
            break
    return gains, error_bounds
