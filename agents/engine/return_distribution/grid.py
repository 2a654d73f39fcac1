"""Uniform grids of returns, and the error of rounding rewards to them.

A reward between two grid points is split between them so that its mean is preserved. The splitting
errors then have mean 0, so over n rewards the expected magnitude of their sum is at most
spacing * sqrt(n) / 2.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ..core.rounding import EPS
from .process import RewardProcess

# The largest denominator of the rewards' common unit.
_MAX_UNIT_DENOMINATOR = 10**6
# Bins below this probability are dropped from a lattice. The error grows with the square root of
# their sum, which must stay below the error of an exact distribution.
_LATTICE_MIN_PROBABILITY = 1e-36


class Grid(NamedTuple):
    """A uniform grid of returns, with the shares of the error that it allows.

    Attributes:
        spacing: The distance between adjacent points.
        is_lattice: Whether every reward is a multiple of `spacing`, so that none is split.
        reward_error: A bound on the error from splitting or rounding the rewards.
        max_tail_error: The error of the remaining return at which propagation may stop.
        min_probability: The probability below which an outer bin may be dropped.
    """

    spacing: float
    is_lattice: bool
    reward_error: float
    max_tail_error: float
    min_probability: float

    def convert_to_points(self, returns: Floats) -> Floats:
        """Return `returns` in units of the spacing, as whole numbers on a lattice."""
        points = returns / self.spacing
        return np.rint(points) if self.is_lattice else points


def find_lattice(process: RewardProcess) -> Grid | None:
    """Return a grid that contains every return, or None if the rewards have no common unit."""
    rewards = process.mdp.outcome_reward
    unit = _find_common_unit(rewards) if process.mdp.discount == 1 else None
    if not unit:
        return None
    rounding_error = float(np.abs(np.rint(rewards / unit) * unit - rewards).max())
    return Grid(
        spacing=unit,
        is_lattice=True,
        reward_error=process.count_rewards() * rounding_error,
        max_tail_error=process.max_exact_error / 2,
        min_probability=_LATTICE_MIN_PROBABILITY,
    )


def build_grid(process: RewardProcess, max_error: float) -> Grid:
    """Return a grid on which splitting uses 3/4 of `max_error`, the tail 1/8 and dropping 1/16."""
    splitting_error = 0.75 * max_error
    max_tail_error = max_error / 8
    reward_count = min(process.count_rewards(), process.bound_step_count(max_tail_error))
    # A few bins are dropped per state and step. The error grows with the square root of their sum.
    max_dropped_probability = (max_error / 16 / max(process.deviation, max_error)) ** 2
    drop_count = 100 * process.mdp.num_states * (reward_count + 10)
    return Grid(
        spacing=2 * splitting_error / math.sqrt(reward_count + 1),
        is_lattice=False,
        reward_error=splitting_error,
        max_tail_error=max_tail_error,
        min_probability=max_dropped_probability / drop_count,
    )


def _find_common_unit(rewards: Floats) -> float | None:
    """Return the greatest common divisor of `rewards` up to rounding, or None if there is none."""
    magnitudes: list[float] = np.unique(np.abs(rewards)).tolist()
    denominator = 1
    for magnitude in magnitudes:
        numerator = magnitude * denominator
        if abs(numerator - round(numerator)) > 4 * EPS * numerator:
            fraction = Fraction(magnitude).limit_denominator(_MAX_UNIT_DENOMINATOR)
            denominator = math.lcm(denominator, fraction.denominator)
            is_rational = math.isclose(fraction, magnitude, rel_tol=4 * EPS)
            if denominator > _MAX_UNIT_DENOMINATOR or not is_rational:
                return None
    return math.gcd(*(round(magnitude * denominator) for magnitude in magnitudes)) / denominator
