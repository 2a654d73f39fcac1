"""The optimal gain of each end component, by vanishing discount or else by Dinkelbach's method.

Subtract an offset g from every reward. If no cycle through a reference state then has a positive
expected reward, and no other recurrent class has a positive gain, no policy has a gain above g.
That test is a total-reward problem. If it fails, its optimal policy has a higher gain, and the test
is repeated with that gain.

Dinkelbach (1967), Management Science 13(7); Bertsekas (1998), SIAM J. Control Optim. 36(2).
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..core.options import Options
from ..core.rounding import BOUND_SAFETY_FACTOR, EPS, SHIFTED_REWARD_EXTRA_TERMS
from ..core.sparse_mdp import SparseMDP, build_policy_chain
from ..core.tuning import OCCUPANCY_ELIMINATION_MAX_STATES
from ..graph.attractor import compute_attractor
from ..graph.reachable import find_reachable_states
from ..strategies.dispatch import solve_mdp
from .renewal import MIN_TOLERANCE, compute_class_gains, find_recurrent_classes, redirect_to_sink
from .vanishing_discount import compute_component_maxima, compute_reward_errors, iterate_gain_bounds

# The distance of the offset above the policy's gain, relative to the reward scale. At 512 * EPS it
# exceeds the rounding of the shifted rewards, so that the policy's own cycles pass the test.
_RELATIVE_MARGIN = 2.0**-43
_MARGIN_GROWTH = 16
# A safeguard only: the method is a Newton iteration, and converges in a few steps.
_MAX_DINKELBACH_ITERATIONS = 100


class ComponentGains(NamedTuple):
    """A policy and its gain. Each array is per state; all but `choices` are constant per component.

    Attributes:
        choices: The policy.
        gain: The gain of the policy.
        error_bound: A bound on the error of `gain`.
        reference_state: A recurrent state of the policy, at which cycles begin and end.
        upper_bound: An upper bound on the gain of every policy.
    """

    choices: Indices
    gain: Floats
    error_bound: Floats
    reference_state: Indices
    upper_bound: Floats


def compute_optimal_gains(mdp: SparseMDP, labels: Indices, options: Options) -> ComponentGains:
    """Compute the optimal gain and an optimal policy of each end component.

    `labels` holds the end component of each state. No choice of `mdp` may leave its component.
    """
    is_chain = mdp.is_chain
    # The cycles of a large chain can be so long that certifying them costs more than these bounds.
    if is_chain and mdp.num_states <= OCCUPANCY_ELIMINATION_MAX_STATES:
        return _evaluate_policy_gains(mdp, labels, mdp.get_first_choices(), options)
    bounds = None
    for bounds in iterate_gain_bounds(mdp, labels, options):
        if _is_within_tolerance(bounds.lower, bounds.upper, options.tolerance):
            gain = (bounds.lower + bounds.upper) / 2
            half_width = np.maximum(gain - bounds.lower, bounds.upper - gain)
            return ComponentGains(
                choices=bounds.choices,
                gain=gain,
                error_bound=half_width * BOUND_SAFETY_FACTOR,
                reference_state=np.zeros_like(labels),
                upper_bound=bounds.upper,
            )
    choices = bounds.choices if bounds else mdp.get_first_choices()
    best = _evaluate_policy_gains(mdp, labels, choices, options)
    if is_chain:
        return best
    lower_bound = best.gain - best.error_bound
    if bounds and _is_within_tolerance(lower_bound, bounds.upper, options.tolerance):
        return best._replace(upper_bound=bounds.upper)
    best = _improve_by_dinkelbach(mdp, labels, best, options)
    # A gain is an average of rewards. Only this bound can certify a gain of 0, for which a
    # relative tolerance allows no error.
    return best._replace(upper_bound=np.minimum(best.upper_bound, _bound_max_reward(mdp, labels)))


def _is_within_tolerance(lower_bound: Floats, upper_bound: Floats, tolerance: float) -> bool:
    return bool((upper_bound - lower_bound <= tolerance / 4 * np.abs(upper_bound)).all())


def _improve_by_dinkelbach(
    mdp: SparseMDP, labels: Indices, best: ComponentGains, options: Options
) -> ComponentGains:
    """Improve the policy of `best` until its gain is optimal, and compute `upper_bound`."""
    tolerance = options.tolerance
    min_margin = np.zeros(mdp.num_states)
    for _ in range(_MAX_DINKELBACH_ITERATIONS):
        if mdp.has_single_reward_sign:
            scale = np.abs(best.gain)
        else:
            scale = _compute_reward_scale(mdp, labels, _mark_recurrent_choices(mdp, best))
        margin = np.maximum(min_margin, _RELATIVE_MARGIN * scale)
        gain_offset = best.gain + best.error_bound + margin
        cycle_mdp = _build_cycle_mdp(mdp, gain_offset, best.reference_state)
        result = solve_mdp(cycle_mdp, options._replace(tolerance=tolerance))

        # A cycle takes at least one step, so its reward bounds the excess gain. A recurrent class
        # that avoids the reference state and exceeds the offset has the value inf or NaN.
        excess_gain = (result.values + result.certificate.error)[best.reference_state]
        excess_gain[np.isin(labels, labels[~(result.values < np.inf)])] = np.inf
        best = best._replace(upper_bound=gain_offset + np.maximum(excess_gain, 0))
        is_unbounded = np.isinf(excess_gain)

        if (result.values[best.reference_state] > 0).any() or is_unbounded.any():
            candidate = _evaluate_policy_gains(mdp, labels, result.choices, options)
            is_improved = candidate.gain > best.gain + best.error_bound
            if is_improved.any():
                best = _merge_improvements(best, candidate, is_improved)
                continue
        if is_unbounded.any():
            # Another recurrent class has the same gain up to rounding, so the margin must grow.
            full_margin = _RELATIVE_MARGIN * _compute_reward_scale(
                mdp, labels, mdp.mark_all_choices()
            )
            larger_margin = np.where(margin > 0, _MARGIN_GROWTH * margin, full_margin)
            min_margin = np.where(is_unbounded, larger_margin, min_margin)
            continue
        is_converged = (excess_gain <= options.tolerance / 4 * np.abs(gain_offset)).all()
        if is_converged or tolerance == MIN_TOLERANCE:
            break
        tolerance = MIN_TOLERANCE
    return best


def _merge_improvements(
    current: ComponentGains, candidate: ComponentGains, is_improved: Mask
) -> ComponentGains:
    """Take `candidate` where `is_improved` and `current` elsewhere, and reset `upper_bound`."""
    return ComponentGains(
        choices=np.where(is_improved, candidate.choices, current.choices),
        gain=np.where(is_improved, candidate.gain, current.gain),
        error_bound=np.where(is_improved, candidate.error_bound, current.error_bound),
        reference_state=np.where(is_improved, candidate.reference_state, current.reference_state),
        upper_bound=np.full(len(is_improved), np.inf),
    )


def _build_cycle_mdp(mdp: SparseMDP, gain_offset: Floats, reference_state: Indices) -> SparseMDP:
    """Subtract `gain_offset` from the rewards, rounding up, and terminate at reference states."""
    choice_states = mdp.compute_choice_states()
    gain_offset_by_choice = gain_offset[choice_states]
    term_counts = np.diff(mdp.outcome_offsets) + SHIFTED_REWARD_EXTRA_TERMS
    rounding_errors = (
        term_counts * EPS * (np.abs(mdp.mean_abs_reward) + np.abs(gain_offset_by_choice))
    )
    is_reference = np.zeros(mdp.num_states, dtype=bool)
    is_reference[reference_state[choice_states]] = True
    shifted_mdp = mdp.with_rewards(mdp.mean_reward - gain_offset_by_choice + rounding_errors)
    return redirect_to_sink(shifted_mdp, is_reference)


def _mark_recurrent_choices(mdp: SparseMDP, gains: ComponentGains) -> Mask:
    """Return the mask of the choices that the policy of `gains` takes in its recurrent classes."""
    is_reference = np.zeros(mdp.num_states, dtype=bool)
    is_reference[gains.reference_state] = True
    is_chosen = mdp.mark_policy_choices(gains.choices)
    is_recurrent = find_reachable_states(mdp, is_reference, is_chosen)
    return np.asarray(is_chosen & is_recurrent[mdp.compute_choice_states()])


def _compute_reward_scale(mdp: SparseMDP, labels: Indices, is_included: Mask) -> Floats:
    """Return, per state, the largest mean absolute reward of its component's included choices."""
    choice_labels = labels[mdp.compute_choice_states()[is_included]]
    magnitudes = np.abs(mdp.mean_abs_reward[is_included])
    return np.maximum(compute_component_maxima(magnitudes, choice_labels, labels), 0)


def _bound_max_reward(mdp: SparseMDP, labels: Indices) -> Floats:
    """Return, per state, an upper bound on the mean reward of every choice in its component."""
    reward_bounds = mdp.mean_reward + compute_reward_errors(mdp)
    maxima = compute_component_maxima(reward_bounds, labels[mdp.compute_choice_states()], labels)
    return np.where(mdp.is_terminal, 0.0, maxima)


def _evaluate_policy_gains(
    mdp: SparseMDP, labels: Indices, choices: Indices, options: Options
) -> ComponentGains:
    """Evaluate the best recurrent class of the policy `choices` in each end component.

    The returned policy leads all other states of the component into that class.
    """
    chain = build_policy_chain(mdp, choices)
    classes = find_recurrent_classes(chain)
    class_gains, class_errors = compute_class_gains(chain, classes, options)

    ranking = np.argsort(np.nan_to_num(class_gains, nan=-np.inf), kind="stable")[::-1]
    components, best_ranks = np.unique(labels[classes.reference_states[ranking]], return_index=True)
    best_class_by_component = np.zeros(labels.max() + 1, dtype=np.int64)
    best_class_by_component[components] = ranking[best_ranks]
    best_class = best_class_by_component[labels]

    if len(components) < len(class_gains):  # some component has several recurrent classes
        is_in_best_class = classes.is_recurrent & (classes.labels == best_class)
        reaches_best, _ = compute_attractor(mdp, is_in_best_class, mdp.mark_policy_choices(choices))
        _, attractor_choices = compute_attractor(mdp, reaches_best, mdp.mark_all_choices())
        choices = np.where(reaches_best, choices, attractor_choices)

    is_terminal = mdp.is_terminal
    sink = mdp.num_states - 1
    gain = np.where(is_terminal, 0.0, class_gains[best_class])
    error_bound = np.where(is_terminal, 0.0, class_errors[best_class])
    return ComponentGains(
        choices=choices,
        gain=gain,
        error_bound=error_bound,
        reference_state=np.where(is_terminal, sink, classes.reference_states[best_class]),
        upper_bound=gain + error_bound,
    )
