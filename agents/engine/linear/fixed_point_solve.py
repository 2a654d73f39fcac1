"""Solve the linear system of a chain to arbitrary precision, however rare termination is.

If termination is a rare event, values of 1e30 may differ by 1, and those differences determine the
optimal policy. Back substitution therefore computes each value as a difference from that of its
most probable successor p,

    x[k] - x[p] = y[k] + sum over j of U[k, j] * (x[j] - x[p]) - exit_probability[k] * x[p],

and adds the difference to x[p] exactly, in a long accumulator. Each step of iterative refinement
with exact residuals then gains about 12 decimal digits.

Kulisch (2013), Computer Arithmetic and Validity, chapter 8.
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.fixed_point import BigIntegers, FixedPointMDP, from_fixed_point, shift_bits
from ..core.rounding import MAX_EXPONENT, MIN_SUBNORMAL_EXPONENT
from ..core.sparse_mdp import SparseMDP
from ..jit.decorators import inline_function
from ..jit.intrinsics import Index, to_signed, to_unsigned
from ..jit.kernel import kernel
from .factorization import Factorization
from .gth_elimination import Factors, substitute_forward

# Each accumulator digit is a float64. Its other 29 bits hold a sum along the chain without carries.
_DIGIT_BITS = 24
# The accumulator's precision, in addition to the bits of the expected step count.
_ACCUMULATOR_BITS = 64
# Residuals are scaled this far below 1, so that the solution stays in the float64 range.
_HEADROOM_BITS = 30
# The iteration limit assumes this gain per refinement. The typical gain is 40 bits.
_MIN_BITS_PER_REFINEMENT = 16
_EXTRA_REFINEMENTS = 4


def solve_fixed_point(
    chain: SparseMDP,
    factorization: Factorization,
    values: BigIntegers,
    bits: int,
    step_reward: int,
    max_residual: int,
    exit_bits: int = 0,
) -> BigIntegers | None:
    """Refine `values` until no residual exceeds `max_residual`.

    Args:
        chain: An MDP with at most one choice per state.
        factorization: The factorization of `chain`, with the same additional exit probability.
        values: The initial values.
        bits: The fractional bits of `values`, `step_reward` and `max_residual`.
        step_reward: A reward that is added at every step.
        max_residual: The largest absolute residual to accept.
        exit_bits: If nonzero, each step also terminates with probability 2^-exit_bits.

    Returns:
        The refined values, or None if the refinement does not converge.
    """
    fixed_point_chain = FixedPointMDP(chain, bits)
    is_nonterminal = ~chain.is_terminal
    step_bits = int(np.frexp(factorization.compute_max_expected_steps())[1])
    required_bits = max(_get_max_bit_length(values), bits + MAX_EXPONENT) + step_bits
    residuals = np.zeros(chain.num_states, dtype=object)
    for _ in range(_EXTRA_REFINEMENTS + required_bits // _MIN_BITS_PER_REFINEMENT):
        residuals[is_nonterminal] = fixed_point_chain.compute_advantages(values) + step_reward
        if exit_bits:
            residuals -= values >> exit_bits
        if np.abs(residuals).max() <= max_residual:
            return values
        scale_bits = _get_max_bit_length(residuals) + _HEADROOM_BITS
        right_side = from_fixed_point(residuals, scale_bits)
        correction, exponent = _solve_with_accumulator(factorization, right_side, step_bits)
        values = values + shift_bits(correction, exponent + scale_bits)
    return None


def _get_max_bit_length(numbers: BigIntegers) -> int:
    return int(np.abs(numbers).max()).bit_length()


def _solve_with_accumulator(
    factorization: Factorization, right_side: Floats, step_bits: int
) -> tuple[BigIntegers, int]:
    """Return the solution as integer significands and their common binary exponent."""
    exponent = int(np.frexp(factorization.solve(np.abs(right_side)).max())[1])
    digit_count = (step_bits + _ACCUMULATOR_BITS) // _DIGIT_BITS + 1
    unit_exponents = np.maximum(
        exponent - _DIGIT_BITS * np.arange(1, digit_count + 1), MIN_SUBNORMAL_EXPONENT
    )
    units = np.ldexp(1.0, unit_exponents)
    digits = np.zeros((len(right_side), digit_count))
    y = right_side[factorization.order]
    _accumulate_solution(factorization.factors, factorization.component_offsets, y, units, digits)
    significands = np.zeros(len(right_side), dtype=object)
    for digit_index, unit_exponent in enumerate(unit_exponents.tolist()):
        multiples = (digits[:, digit_index] / units[digit_index]).astype(np.int64).astype(object)
        significands = (significands << (exponent - unit_exponent)) + multiples
        exponent = unit_exponent
    return significands[factorization.rank], exponent


@inline_function
def _subtract_rows(digits: Floats, row: Index, other_row: Index) -> float:
    """Subtract two accumulators, most significant digit first, so that cancellation is exact."""
    difference = 0.0
    for digit_index in range(digits.shape[1]):
        difference += digits[row, digit_index] - digits[other_row, digit_index]
    return difference


@kernel
def _accumulate_solution(
    factors: Factors, component_offsets: Indices, y: Floats, units: Floats, digits: Floats
) -> None:
    """Solve for the right-hand side `y`, with `digits[row, k]` a multiple of `units[k]`."""
    for component in range(len(component_offsets) - 1):
        start = to_signed(component_offsets[component])
        stop = to_signed(component_offsets[component + 1])
        substitute_forward(factors, start, stop, y)
        for row in range(stop - 1, start - 1, -1):
            entries = range(
                to_unsigned(factors.upper_offsets[row]), to_unsigned(factors.row_offsets[row + 1])
            )
            base_row = 0  # a terminal state, whose digits stay 0
            max_weight = factors.exit_probability[row]
            for entry in entries:
                if factors.weight[entry] > max_weight:
                    base_row = to_signed(factors.column[entry])
                    max_weight = factors.weight[entry]
            difference = y[row] - factors.exit_probability[row] * y[base_row]
            for entry in entries:
                column = factors.column[entry]
                difference += factors.weight[entry] * _subtract_rows(digits, column, base_row)
            for digit_index in range(len(units)):
                digit = np.trunc(difference / units[digit_index]) * units[digit_index]
                digits[row, digit_index] = digits[base_row, digit_index] + digit
                difference = difference - digit
            y[row] = _subtract_rows(digits, row, 0)
