"""Arbitrary-precision fixed-point arithmetic: Python integers in units of 2^-bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdp_gym.utils.type_aliases import Floats

from .rounding import SIGNIFICAND_BITS
from .sparse_mdp import SparseMDP

type BigIntegers = NDArray[Any]  # Python ints; numpy's stubs have no arithmetic for object arrays


def to_fixed_point(numbers: Floats, bits: int) -> BigIntegers:
    """Return `numbers * 2^bits`, rounded down."""
    fraction, exponent = np.frexp(numbers)
    significand = np.ldexp(fraction, SIGNIFICAND_BITS).astype(np.int64).astype(object)
    shift = exponent.astype(np.int64) + (bits - SIGNIFICAND_BITS)
    left_shift = np.maximum(shift, 0).astype(object)
    right_shift = np.maximum(-shift, 0).astype(object)
    return np.asarray(significand << left_shift >> right_shift)


def from_fixed_point(numbers: BigIntegers, bits: int) -> Floats:
    """Return `numbers / 2^bits` as float64.

    Raises:
        OverflowError: A result exceeds the float64 range.
    """
    return np.asarray(shift_bits(numbers, max(-bits, 0)) / (1 << max(bits, 0)), dtype=np.float64)


def shift_bits(numbers: BigIntegers, bits: int) -> BigIntegers:
    """Return `numbers * 2^bits`, rounded down. `bits` may be negative."""
    return numbers << bits if bits >= 0 else numbers >> -bits


class FixedPointMDP:
    """An MDP with exact probabilities, whose rewards and values are in fixed point.

    Attributes:
        mdp: The floating-point MDP.
        bits: The number of fractional bits of rewards and values.
    """

    def __init__(self, mdp: SparseMDP, bits: int) -> None:
        self.mdp = mdp
        self.bits = bits
        self._source_state = mdp.compute_outcome_states()
        rewards = mdp.outcome_reward
        if not len(rewards):
            rewards = mdp.mean_reward.repeat(np.diff(mdp.outcome_offsets))
        self._outcome_reward = to_fixed_point(rewards, bits)
        # Enough bits to represent the smallest probability, and therefore all of them, exactly.
        min_exponent = int(np.frexp(mdp.probability.min(initial=1.0))[1])
        self._probability_bits = SIGNIFICAND_BITS - min_exponent
        self._probability = to_fixed_point(mdp.probability, self._probability_bits)

    def compute_td_errors(self, values: BigIntegers) -> BigIntegers:
        """Compute `reward + discount * next value - value` for each outcome."""
        numerator, denominator = self.mdp.discount.as_integer_ratio()
        discounted = values if numerator == denominator else values * numerator // denominator
        return np.asarray(
            self._outcome_reward + discounted[self.mdp.next_state] - values[self._source_state]
        )

    def compute_advantages(self, values: BigIntegers) -> BigIntegers:
        """Compute each choice's advantage, to within `FIXED_POINT_ADVANTAGE_ERROR` units."""
        terms = self._probability * self.compute_td_errors(values)
        totals = np.add.reduceat(terms, self.mdp.outcome_offsets[:-1])
        return np.asarray(totals >> self._probability_bits)
