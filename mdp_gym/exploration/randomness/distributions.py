"""Tabulate discrete distributions, down to the smallest probability that exploration keeps.

`scipy.stats` draws random numbers when it is imported, so it cannot be loaded during a search.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from ..exceptions import BranchLimitError
from .choice_sequence import UNDERFLOW, ChoiceSequence, UnboundedDistribution

MAX_SUPPORT_SIZE = 10**6


class CountDistribution(NamedTuple):
    """A distribution over the integers, whose `values` are in order of decreasing probability."""

    values: list[int]
    probabilities: tuple[float, ...]

    def choose_value(self, choices: ChoiceSequence) -> int:
        """Return the value that `choices` selects."""
        return self.values[choices.choose_index(self.probabilities)]


def normalize_weights(weights: list[float]) -> tuple[float, ...]:
    """Return `weights` divided by their sum."""
    total = math.fsum(weights)
    return tuple([weight / total for weight in weights])


@lru_cache(4096)
def tabulate_binomial(n: int, p: float) -> CountDistribution:
    """Return the distribution of the successes in `n` trials with success probability `p`."""
    if p in (0, 1):
        return CountDistribution([int(n * p)], (1.0,))
    return _tabulate_counts(0, n, n * p, lambda k: (n - k) / (k + 1) * (p / (1 - p)))


@lru_cache(256)
def tabulate_poisson(mean: float) -> CountDistribution:
    """Return the Poisson distribution with the given `mean`."""
    return _tabulate_counts(0, math.inf if mean else 0, mean, lambda k: mean / (k + 1))


@lru_cache(256)
def tabulate_negative_binomial(n: float, p: float) -> CountDistribution:
    """Return the distribution of the failures before `n` successes of probability `p`."""
    maximum = math.inf if p < 1 else 0
    mode = max(n - 1, 0) * (1 - p) / p
    return _tabulate_counts(0, maximum, mode, lambda k: (k + n) / (k + 1) * (1 - p))


@lru_cache(256)
def tabulate_logseries(p: float) -> CountDistribution:
    """Return the logarithmic series distribution with shape `p`."""
    return _tabulate_counts(1, math.inf if p else 1, 1, lambda k: p * k / (k + 1))


@lru_cache(4096)
def tabulate_hypergeometric(good_count: int, bad_count: int, sample_size: int) -> CountDistribution:
    """Return the distribution of the number of good items in a sample without replacement."""

    def compute_ratio(k: int) -> float:
        return (good_count - k) * (sample_size - k) / ((k + 1) * (bad_count - sample_size + k + 1))

    minimum = max(sample_size - bad_count, 0)
    maximum = min(good_count, sample_size)
    mean = sample_size * good_count / max(good_count + bad_count, 1)
    return _tabulate_counts(minimum, maximum, mean, compute_ratio)


def _tabulate_counts(
    minimum: int, maximum: float, center: float, compute_ratio: Callable[[int], float]
) -> CountDistribution:
    """Tabulate outward from `center`, where `compute_ratio(k)` is P(k + 1) / P(k).

    `center` must be near the mode, so that no weight overflows.
    """
    low = high = max(int(center), minimum)
    weights = {low: 1.0}
    while low > minimum and weights[low] > UNDERFLOW:
        weights[low - 1] = weights[low] / compute_ratio(low - 1)
        low -= 1
    while high < maximum and weights[high] > UNDERFLOW:
        weights[high + 1] = weights[high] * compute_ratio(high)
        high += 1
        if len(weights) > MAX_SUPPORT_SIZE:
            raise BranchLimitError
    values = sorted(weights, key=weights.__getitem__, reverse=True)
    probabilities = normalize_weights([weights[value] for value in values])
    if maximum == math.inf:
        probabilities = UnboundedDistribution(probabilities)
    return CountDistribution(values, probabilities)
