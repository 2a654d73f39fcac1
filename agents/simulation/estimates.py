"""Estimation of the mean return, with a 95% confidence interval.

Student's t interval is too narrow when rare episodes contribute much of the value. If the model is
known, the interval uses the exact variance of the return, which includes those episodes. Otherwise
it is a score interval, like Wilson's for a proportion: each limit uses the variance that a true
mean at that limit would imply,

    margin^2 = t^2 * (variance + margin * tail_distance) / n,

where `tail_distance` is the distance from the mean to the rare returns on that side.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from mdp_gym.utils.type_aliases import Floats

from ..engine.core.rounding import EPS

CAVEAT = (
    "This interval is based on the sample alone. It does not account for episodes that were never "
    "sampled, whose returns may be arbitrarily large or small."
)
_UPPER_QUANTILE = 0.975
_NORMAL_UPPER_QUANTILE = 1.959963984540054
# An exact standard deviation below this fraction of the mean is the rounding error of the values.
_EXACT_DEVIATION_TOLERANCE = 4 * EPS
# Likewise for a sample, in which equal rewards may have been summed in different orders.
_SAMPLE_DEVIATION_TOLERANCE = 1e-13


@dataclass(frozen=True)
class Estimate:
    """A Monte Carlo estimate of a policy's value.

    Attributes:
        mean: The mean discounted return of the sampled episodes.
        standard_error: The standard error of `mean`.
        interval: The lower and upper limit of a 95% confidence interval for the value.
        num_rollouts: The number of episodes.
        num_truncated: The number of episodes that the env's time limit truncated.
        caveat: A description of what the interval does not account for. It is empty if the
            interval uses the exact variance of the return, and the model is not discretized.
    """

    mean: float
    standard_error: float
    interval: tuple[float, float]
    num_rollouts: int
    num_truncated: int
    caveat: str = ""


class ValueRange(NamedTuple):
    """The minimum and maximum of some numbers. The default is the empty range."""

    minimum: float = math.inf
    maximum: float = -math.inf

    def merge(self, other: ValueRange) -> ValueRange:
        """Return the smallest range that contains this range and `other`."""
        return ValueRange(min(self.minimum, other.minimum), max(self.maximum, other.maximum))


class EpisodeBatch(NamedTuple):
    """The results of some sampled episodes.

    Attributes:
        returns: The discounted return of each episode.
        truncated_count: The number of truncated episodes.
        reward_range: The range of the rewards of all steps, or empty if it was not recorded.
        length_range: The range of the episode lengths, or empty if it was not recorded.
    """

    returns: Floats
    truncated_count: int = 0
    reward_range: ValueRange = ValueRange()
    length_range: ValueRange = ValueRange()


class SampleMoments(NamedTuple):
    """Mergeable statistics of a sample of returns, up to the third central moment."""

    size: int = 0
    mean: float = 0.0
    sum_squared_deviations: float = 0.0
    sum_cubed_deviations: float = 0.0
    truncated_count: int = 0
    reward_range: ValueRange = ValueRange()
    length_range: ValueRange = ValueRange()

    @classmethod
    def from_batch(cls, batch: EpisodeBatch) -> SampleMoments:
        """Compute the statistics of a nonempty `batch`."""
        # Subtracting the first return makes the deviations exactly 0 if all returns are equal.
        deviations = batch.returns - batch.returns[0]
        mean_offset = float(deviations.mean())
        deviations -= mean_offset
        squared_deviations = np.square(deviations)
        return cls(
            size=len(deviations),
            mean=float(batch.returns[0]) + mean_offset,
            sum_squared_deviations=float(squared_deviations.sum()),
            sum_cubed_deviations=float((squared_deviations * deviations).sum()),
            truncated_count=batch.truncated_count,
            reward_range=batch.reward_range,
            length_range=batch.length_range,
        )

    def merge(self, other: SampleMoments) -> SampleMoments:
        """Return the statistics of both samples, by the update formulas of Pebay (2008)."""
        if not self.size:
            return other
        size = self.size + other.size
        delta = other.mean - self.mean
        squares = self.sum_squared_deviations + other.sum_squared_deviations
        squares += delta * delta * self.size * other.size / size
        cubes = self.sum_cubed_deviations + other.sum_cubed_deviations
        cubes += delta * delta * delta * self.size * other.size * (self.size - other.size) / size**2
        cross_term = (
            self.size * other.sum_squared_deviations - other.size * self.sum_squared_deviations
        )
        cubes += 3 * delta * cross_term / size
        return SampleMoments(
            size=size,
            mean=self.mean + delta * (other.size / size),
            sum_squared_deviations=squares,
            sum_cubed_deviations=cubes,
            truncated_count=self.truncated_count + other.truncated_count,
            reward_range=self.reward_range.merge(other.reward_range),
            length_range=self.length_range.merge(other.length_range),
        )

    @property
    def is_constant(self) -> bool:
        """Whether all returns are equal up to rounding error."""
        deviation = math.sqrt(self.sum_squared_deviations / self.size)
        return deviation <= _SAMPLE_DEVIATION_TOLERANCE * abs(self.mean)

    def to_estimate(self, variance: float | None) -> Estimate:
        """Return the estimate, given the exact `variance` of one return or None if unknown."""
        if variance is None:
            return self._estimate_from_sample()
        if self.is_constant and math.sqrt(variance) <= _EXACT_DEVIATION_TOLERANCE * abs(self.mean):
            standard_error = 0.0
        else:
            # A sample that contains a rare episode overweights it. Its own variance is then the
            # larger one, and reflects that error.
            sample_variance = self.sum_squared_deviations / self.size
            standard_error = math.sqrt(max(variance, sample_variance) / self.size)
        margin = _NORMAL_UPPER_QUANTILE * standard_error
        return self._build_estimate(standard_error, (self.mean - margin, self.mean + margin))

    def _estimate_from_sample(self) -> Estimate:
        """Return the estimate with the score interval that the module docstring derives."""
        if self.size == 1:
            return self._build_estimate(math.inf, (-math.inf, math.inf), CAVEAT)
        squares = self.sum_squared_deviations
        cubes = self.sum_cubed_deviations
        t_quantile = float(stdtrit(self.size - 1, _UPPER_QUANTILE))
        standard_error = math.sqrt(squares / (self.size - 1) / self.size)
        upper_tail_distance = cubes / squares if squares and math.isfinite(cubes) else 0.0
        min_tail_distance = self._compute_min_tail_distance()

        def compute_margin(tail_distance: float) -> float:
            tail_distance = max(min_tail_distance, tail_distance)
            shift = t_quantile * t_quantile * tail_distance / (2 * self.size)
            return shift + math.hypot(shift, t_quantile * standard_error)

        lower_limit = self.mean - compute_margin(-upper_tail_distance)
        upper_limit = self.mean + compute_margin(upper_tail_distance)
        return self._build_estimate(standard_error, (lower_limit, upper_limit), CAVEAT)

    def _compute_min_tail_distance(self) -> float:
        """Return the tail distance to assume for a sample whose returns are all equal.

        The return is taken to be deterministic only if it is nonzero and all episodes had the same
        length. Otherwise the distance is the largest magnitude of the mean and the rewards, or 1 if
        all of them are 0.
        """
        has_equal_lengths = self.length_range.minimum == self.length_range.maximum
        if not self.is_constant or (self.mean and has_equal_lengths):
            return 0.0
        values = (self.mean, self.reward_range.minimum, self.reward_range.maximum)
        return max(abs(value) for value in values if math.isfinite(value)) or 1.0

    def _build_estimate(
        self, standard_error: float, interval: tuple[float, float], caveat: str = ""
    ) -> Estimate:
        return Estimate(
            mean=self.mean,
            standard_error=standard_error,
            interval=interval,
            num_rollouts=self.size,
            num_truncated=self.truncated_count,
            caveat=caveat,
        )
