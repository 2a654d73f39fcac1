"""The optimal gain of an MDP with any chain structure.

With probability 1, a policy terminates or eventually stays in one end component. The solver first
computes the optimal gain of each end component. Choosing among the components is then a
total-reward problem, in which staying in a component has its gain as a final reward.

Ashok, Chatterjee, Daca, Kretinsky and Meggendorfer (2017), Value iteration for long-run average
reward in Markov decision processes, CAV.
"""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..core.backup import compute_advantages
from ..core.options import Options
from ..core.parallel import SweepExecutor
from ..core.results import SolverResult
from ..core.rounding import BOUND_SAFETY_FACTOR, TIE_TOLERANCE, UNDERFLOW_TOLERANCE
from ..core.sparse_mdp import (
    NO_CHOICE,
    SparseMDP,
    append_exit_choices,
    build_policy_chain,
    map_to_original_choices,
    restrict_choices,
)
from ..core.tuning import MIN_SPAN_ITERATION_OUTCOMES
from ..graph.attractor import compute_attractor
from ..graph.end_components import EndComponents, find_end_components
from ..methods.span_iteration import SpanIteration
from ..strategies.dispatch import solve_mdp
from ..tie_breaking.verification import verify_tie_break
from ..undiscounted.quotient import Quotient
from .communicating import ComponentGains, compute_optimal_gains
from .vanishing_discount import compute_high_discount_policy

# Rewards of both signs can cancel to a gain near 0, for which no relative tolerance can be met. The
# scale of the error is therefore at least this fraction of the policy's largest absolute reward.
_MIN_GAIN_TO_REWARD_RATIO = 1e-3


class AverageRewardResult(NamedTuple):
    """The output of `solve_average_reward`.

    Attributes:
        gain: The optimal gain of each state.
        choices: A policy that attains `gain`.
        error_bound: A bound on the error of every gain.
        converged: Whether `error_bound` meets the tolerance.
    """

    gain: Floats
    choices: Indices
    error_bound: float
    converged: bool


@np.errstate(all="ignore")
def solve_average_reward(mdp: SparseMDP, options: Options) -> AverageRewardResult:
    """Compute the optimal gain of each state and an optimal policy, ignoring `mdp.discount`."""
    mdp = mdp._replace(discount=1.0)
    options = options.to_auxiliary()
    if result := _solve_by_relative_value_iteration(mdp, options) or _solve_zero_gain(mdp, options):
        return result

    components = find_end_components(mdp, mdp.mark_all_choices())
    gains = _solve_end_components(mdp, components, options)
    if not components.is_internal.all():
        return _select_end_components(mdp, components, gains, options)
    error_bound = np.maximum(gains.upper_bound - gains.gain, gains.error_bound).max()
    return _build_result(mdp, gains.gain, gains.choices, error_bound, options.tolerance)


def _solve_by_relative_value_iteration(
    mdp: SparseMDP, options: Options
) -> AverageRewardResult | None:
    """Solve a large non-terminating MDP by sweeps, or return None if they do not converge.

    For any values, both the optimal gain and the greedy policy's gain lie between that policy's
    smallest advantage and the largest advantage of all (Odoni, 1969, Operations Research 17(5)).
    """
    if mdp.may_terminate or len(mdp.next_state) < MIN_SPAN_ITERATION_OUTCOMES:
        return None

    def compute_target_span(values: Floats, gain: float) -> float:
        return float(max(options.tolerance * abs(gain), TIE_TOLERANCE / 8 * np.abs(values).max()))

    def get_current_values(choices: Indices) -> Floats:
        """Skip the exact evaluation of `choices`, whose total reward is not finite."""
        return iteration.values

    with SweepExecutor(mdp) as executor:
        iteration = SpanIteration(mdp, executor, options.report)
        evaluate_policy = get_current_values if mdp.has_many_choices else None
        if not iteration.converge(compute_target_span, evaluate_policy):
            return None
    advantages, rounding_errors = compute_advantages(mdp, iteration.values)
    policy_choices = iteration.choices[:-1]
    upper_bound = (advantages + rounding_errors).max()
    lower_bound = (advantages[policy_choices] - rounding_errors[policy_choices]).min()
    gain = np.append(np.full(len(policy_choices), (upper_bound + lower_bound) / 2), 0.0)
    half_width = (upper_bound - lower_bound) / 2
    error_bound = half_width * BOUND_SAFETY_FACTOR + TIE_TOLERANCE * abs(upper_bound)
    result = _build_result(mdp, gain, iteration.choices, error_bound, options.tolerance)
    return result if result.converged else None


def _solve_zero_gain(mdp: SparseMDP, options: Options) -> AverageRewardResult | None:
    """Return gain 0 if no reward is positive and the optimal total reward is finite, else None."""
    if mdp.may_terminate and mdp.mean_reward.max(initial=0) == 0:
        with suppress(OverflowError):
            result = solve_mdp(mdp, options._replace(break_ties=True))
            if result.certificate.is_certified and np.isfinite(result.values).all():
                gain = np.zeros(mdp.num_states)
                return AverageRewardResult(gain, result.choices, error_bound=0.0, converged=True)
    return None


def _solve_end_components(
    mdp: SparseMDP, components: EndComponents, options: Options
) -> ComponentGains:
    """Compute the optimal gain within each end component. Other states get 0 and no choice."""
    is_internal = components.is_internal
    if not is_internal.any():
        return ComponentGains(
            choices=np.full(mdp.num_states, NO_CHOICE),
            gain=np.zeros(mdp.num_states),
            error_bound=np.zeros(mdp.num_states),
            reference_state=np.zeros_like(components.label),
            upper_bound=np.zeros(mdp.num_states),
        )
    internal_mdp = mdp if is_internal.all() else restrict_choices(mdp, is_internal)
    gains = compute_optimal_gains(internal_mdp, components.label, options)
    choices = map_to_original_choices(gains.choices, np.flatnonzero(is_internal), gains.choices)
    return gains._replace(choices=choices)


def _select_end_components(
    mdp: SparseMDP, components: EndComponents, gains: ComponentGains, options: Options
) -> AverageRewardResult:
    """Maximize the expected gain of the end component in which the policy finally stays."""
    # The error of this solve adds to that of `gains`, so it gets a fraction of the tolerance.
    selection_options = options._replace(tolerance=options.tolerance / 4)
    quotient = Quotient(_with_zero_rewards(mdp), components, gains.gain)
    quotient_mdp = quotient.mdp._replace(improper_policies_diverge=True)
    quotient_result = solve_mdp(quotient_mdp, selection_options)
    _, is_absorbed = quotient.lift_choices(quotient_result.choices)
    result = quotient.lift_result(quotient_result)
    result = result._replace(choices=np.where(is_absorbed, gains.choices, result.choices))
    result = _break_gain_ties(mdp, result, is_absorbed, selection_options)

    is_in_component = mdp.mark_states_with(components.is_internal)
    component_error = np.maximum(
        (gains.upper_bound - result.values)[is_in_component].max(initial=0),
        gains.error_bound[is_absorbed].max(initial=0),
    )
    error_bound = result.certificate.error.max() + component_error
    return _build_result(mdp, result.values, result.choices, error_bound, options.tolerance)


def _break_gain_ties(
    mdp: SparseMDP, result: SolverResult, is_absorbed: Mask, options: Options
) -> SolverResult:
    """Among gain-optimal policies, prefer one with more transient reward, which gain ignores.

    `result.values` holds the gains. `is_absorbed` marks the states whose policy stays in their end
    component; their choices do not change.
    """
    choice_states = mdp.compute_choice_states()
    zero_reward_mdp = _with_zero_rewards(mdp)
    advantages, rounding_errors = compute_advantages(zero_reward_mdp, result.values)
    tie_margins = TIE_TOLERANCE * np.abs(result.values)[choice_states]
    preserves_gain = advantages + rounding_errors + tie_margins >= 0
    is_chosen = mdp.mark_policy_choices(result.choices)
    is_tied = is_chosen | (~is_absorbed[choice_states] & preserves_gain)
    if (is_tied == is_chosen).all():
        return result

    tied_mdp = restrict_choices(mdp.drop_outcome_rewards(), is_tied)
    choices = map_to_original_choices(
        compute_high_discount_policy(tied_mdp, options), np.flatnonzero(is_tied), result.choices
    )
    is_final = is_absorbed | mdp.is_terminal
    reaches_final, _ = compute_attractor(mdp, is_final, mdp.mark_policy_choices(choices))
    choices = np.where(reaches_final, choices, result.choices)

    # Certify the policy in the MDP where an absorbed state terminates with its gain as the reward.
    exit_mdp = append_exit_choices(zero_reward_mdp, result.values[is_absorbed])
    exit_indices = len(choice_states) + np.cumsum(is_absorbed) - 1
    exit_policy = np.where(is_absorbed, exit_indices, choices).astype(np.uint32)
    solver = partial(solve_mdp, options=options)
    verified_result = verify_tie_break(exit_mdp, result, exit_policy, options.tolerance, solver)
    return verified_result._replace(choices=choices) if verified_result else result


def _with_zero_rewards(mdp: SparseMDP) -> SparseMDP:
    return mdp.with_rewards(np.zeros(len(mdp.mean_reward)))


def _build_result(
    mdp: SparseMDP, gain: Floats, choices: Indices, error_bound: float, tolerance: float
) -> AverageRewardResult:
    """Return the result, marked as converged if `error_bound` meets the relative `tolerance`."""
    scale = np.abs(gain).max()
    if not mdp.has_single_reward_sign:
        magnitudes = np.abs(mdp.mean_abs_reward)
        policy_magnitude = magnitudes[mdp.mark_policy_choices(choices)].max(initial=0)
        scale = max(scale, _MIN_GAIN_TO_REWARD_RATIO * policy_magnitude)
        # A policy without rewards can be tied with one whose rewards cancel.
        scale = scale or _MIN_GAIN_TO_REWARD_RATIO * magnitudes.max(initial=0)
    error_bound = float(error_bound) if error_bound < np.inf else np.inf  # NaN becomes inf
    converged = bool(error_bound <= tolerance * scale + UNDERFLOW_TOLERANCE)
    return AverageRewardResult(gain, choices, error_bound, converged)


@np.errstate(all="ignore")
def maximize_gain_of_infinite_states(
    mdp: SparseMDP, result: SolverResult, options: Options
) -> SolverResult:
    """Return the total-reward `result` with gain-optimal choices where its value is infinite."""

    def evaluate_policy(choices: Indices) -> Floats:
        return solve_mdp(build_policy_chain(mdp, choices), options.to_auxiliary()).values

    values = result.values
    is_positive_infinite = values == np.inf
    is_negative_infinite = values == -np.inf
    # To attain +inf, a policy must avoid every state whose value is -inf or undefined.
    policy_values = evaluate_policy(result.choices) if np.isnan(values).any() else values
    is_losing = ~(policy_values > -np.inf)
    choice_states = mdp.compute_choice_states()
    is_allowed = is_negative_infinite[choice_states] | (
        is_positive_infinite[choice_states] & ~mdp.mark_choices_entering(is_losing)
    )
    gain_result = solve_average_reward(restrict_choices(mdp, is_allowed), options)
    choices = map_to_original_choices(
        gain_result.choices, np.flatnonzero(is_allowed), result.choices
    )
    if (
        is_positive_infinite.any()
        and (evaluate_policy(choices)[is_positive_infinite] != np.inf).any()
    ):
        # The positive gain is too small to resolve, so keep the choices that attain +inf.
        choices = np.where(is_positive_infinite, result.choices, choices)
    return result._replace(choices=choices)
