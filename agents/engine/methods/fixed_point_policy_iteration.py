"""Howard's policy iteration on a whole MDP, in arbitrary-precision fixed-point arithmetic.

This is the slowest method, but its accuracy does not depend on the expected time to termination.
The recurrence is that of `policy_iteration`, with a tiny bonus added to every reward. The final
values therefore lie strictly above every backup under the true rewards.
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..core.fixed_point import BigIntegers, FixedPointMDP
from ..core.options import Options
from ..core.rounding import UNDERFLOW_TOLERANCE
from ..core.sparse_mdp import NO_CHOICE, SparseMDP, build_policy_chain
from ..graph.attractor import compute_attractor
from ..graph.components import Components
from ..linear.factorization import Factorization, factorize_chain
from ..linear.fixed_point_solve import solve_fixed_point

# Every iteration increases the values, so this limit only bounds the running time.
_MAX_ITERATIONS = 5000
# A policy whose expected steps overflow float64 is evaluated with an extra termination probability
# of 2^-_REGULARIZATION_BITS per step.
_REGULARIZATION_BITS = 1020
# The initial bits below the largest reward, and the initial bonus in units of the last bit. The
# bonus is then about one float64 rounding error of that reward.
_INITIAL_BITS = 60
_INITIAL_BONUS = 256
# Summed over all steps, the unit stays this many bits below the bonus, and the bonus this many
# below the tolerated error.
_UNIT_MARGIN_BITS = 10
_BONUS_MARGIN_BITS = 20
# A bonus that is too large shrinks by this many further bits, so that few solves are repeated.
_EXTRA_REDUCTION_BITS = 32


class FixedPointValues(NamedTuple):
    """Values as integer multiples of the unit 2^-bits.

    Attributes:
        values: The value of each state, in units.
        bits: The number of fractional bits.
        bonus: The amount added to every reward, in units.
    """

    values: BigIntegers
    bits: int
    bonus: int

    def rescale(self, unit_bits: int, bonus_bits: int) -> FixedPointValues:
        """Return a copy with the unit divided by 2^unit_bits and the bonus by 2^bonus_bits."""
        return FixedPointValues(
            values=self.values << unit_bits,
            bits=self.bits + unit_bits,
            bonus=self.bonus << unit_bits >> bonus_bits,
        )


class FixedPointSolution(NamedTuple):
    """A policy and its fixed-point values.

    Attributes:
        choices: The policy, as one choice index per state.
        fixed_point: Its values, including the bonus.
        factorization: The factors of its linear system.
        is_regularized: Whether its expected steps overflow, so that the values are those of a
            policy that terminates earlier.
    """

    choices: Indices
    fixed_point: FixedPointValues
    factorization: Factorization
    is_regularized: bool


def run_fixed_point_policy_iteration(
    mdp: SparseMDP, components: Components, choices: Indices, options: Options
) -> FixedPointSolution | None:
    """Improve the policy `choices` until it is optimal.

    Every improper policy of `mdp` must have the value -inf.

    Returns:
        The last policy and its values, or None if `mdp` is too large for elimination.
    """
    if mdp.discount == 1:
        choices = _make_policy_proper(mdp, choices)
    fixed_point = FixedPointValues(
        values=np.zeros(mdp.num_states, dtype=object),
        bits=_INITIAL_BITS - _get_exponent(np.abs(mdp.mean_abs_reward).max()),
        bonus=_INITIAL_BONUS,
    )
    fixed_point_mdp = None
    solution = None
    for iteration in range(_MAX_ITERATIONS):
        if options.report:
            options.report(0, mdp.num_states, iteration)
        solution = evaluate_fixed_point_policy(
            mdp, components, choices, fixed_point, options.tolerance
        )
        if solution is None or mdp.is_chain:
            break
        fixed_point = solution.fixed_point
        if fixed_point_mdp is None or fixed_point_mdp.bits != fixed_point.bits:
            fixed_point_mdp = FixedPointMDP(mdp, fixed_point.bits)
        advantages = fixed_point_mdp.compute_advantages(fixed_point.values)
        if solution.is_regularized:
            advantages -= (fixed_point.values >> _REGULARIZATION_BITS)[mdp.compute_choice_states()]
        # The advantage of the current choice is about -bonus.
        is_improvement = advantages > -fixed_point.bonus // 2
        choices = _select_best_choices(mdp, choices, advantages, is_improvement)
        if (choices == solution.choices).all():
            break
    return solution


def evaluate_fixed_point_policy(
    mdp: SparseMDP,
    components: Components,
    choices: Indices,
    fixed_point: FixedPointValues,
    tolerance: float,
) -> FixedPointSolution | None:
    """Evaluate the policy `choices`, starting from `fixed_point`.

    The bonus is reduced until its sum over all steps is far below `tolerance`.

    Returns:
        The policy and its values, or None if the factorization or the solve fails.
    """
    chain = build_policy_chain(mdp, choices)
    is_nonterminal = choices != NO_CHOICE
    factorization = factorize_chain(chain, components)
    is_regularized = False
    if factorization and not np.isfinite(factorization.compute_max_expected_steps()):
        factorization = factorize_chain(chain, components, 2.0**-_REGULARIZATION_BITS)
        is_regularized = True
    if factorization is None:
        return None
    step_bits = _get_exponent(factorization.compute_max_expected_steps())
    missing_bits = step_bits + _UNIT_MARGIN_BITS - fixed_point.bonus.bit_length()
    fixed_point = fixed_point.rescale(unit_bits=max(missing_bits, 0), bonus_bits=0)
    # This terminates, since the bonus shrinks in each pass and the tolerated error has a floor.
    while True:
        values = solve_fixed_point(
            chain,
            factorization,
            fixed_point.values,
            fixed_point.bits,
            step_reward=fixed_point.bonus,
            max_residual=fixed_point.bonus // 8,
            exit_bits=_REGULARIZATION_BITS if is_regularized else 0,
        )
        if values is None:
            return None
        fixed_point = fixed_point._replace(values=values)
        min_value_bits = int(np.abs(values[is_nonterminal]).min()).bit_length()
        tolerated_bits = max(
            min_value_bits + _get_exponent(tolerance),
            fixed_point.bits + _get_exponent(UNDERFLOW_TOLERANCE),
        )
        total_bonus_bits = fixed_point.bonus.bit_length() + step_bits
        excess_bits = total_bonus_bits + _BONUS_MARGIN_BITS - tolerated_bits
        if excess_bits <= 0:
            return FixedPointSolution(choices, fixed_point, factorization, is_regularized)
        reduction_bits = excess_bits + _EXTRA_REDUCTION_BITS
        fixed_point = fixed_point.rescale(unit_bits=reduction_bits, bonus_bits=reduction_bits)


def _make_policy_proper(mdp: SparseMDP, choices: Indices) -> Indices:
    """Return `choices`, changed in the states from which they cannot reach a terminal state."""
    all_choices = np.ones(len(mdp.mean_reward), dtype=bool)
    _, proper_choices = compute_attractor(mdp, mdp.is_terminal, all_choices)
    can_terminate, _ = compute_attractor(mdp, mdp.is_terminal, mdp.mark_policy_choices(choices))
    return np.where(can_terminate, choices, proper_choices)


def _get_exponent(number: float) -> int:
    """Return the smallest `e` with `abs(number) < 2**e`, or 0 if `number` is 0."""
    return int(np.frexp(number)[1])


def _select_best_choices(
    mdp: SparseMDP, choices: Indices, scores: Floats | BigIntegers, is_eligible: Mask
) -> Indices:
    """Return `choices`, with each state switched to its eligible choice of highest score."""
    eligible = np.flatnonzero(is_eligible)
    eligible = eligible[np.argsort(-scores[eligible], kind="stable")]
    states, best_indices = np.unique(mdp.compute_choice_states()[eligible], return_index=True)
    choices = choices.copy()
    choices[states] = eligible[best_indices]
    return choices
