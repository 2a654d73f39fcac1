"""Cumulative probabilities for inverse transform sampling.

A uniform draw from [0, 1) selects the first outcome whose cumulative probability exceeds it. The
last cumulative probability is set to exactly 1, so that every draw selects an outcome.
"""

from typing import NamedTuple

import numpy as np

from .type_aliases import Floats, Indices


class CategoricalDistribution(NamedTuple):
    """The indices with nonzero probability, and their cumulative probabilities."""

    support: Indices
    cumulative_probabilities: Floats


def build_categorical_distribution(probabilities: Floats) -> CategoricalDistribution:
    """Convert a dense probability vector to its support and cumulative probabilities."""
    support = np.flatnonzero(probabilities)
    cumulative = np.minimum(np.cumsum(probabilities[support]), 1)
    cumulative[-1] = 1
    return CategoricalDistribution(support, cumulative)


def compute_cumulative_probabilities(probabilities: Floats, offsets: Indices) -> Floats:
    """Return the cumulative sums within each segment `offsets[i]:offsets[i + 1]`.

    Segments are summed separately: one global cumulative sum would round away small probabilities.
    """
    cumulative = np.ones(len(probabilities))
    lengths = np.diff(offsets)
    # Segments of equal length form one 2-D array. Those of length 1 are already complete.
    for length in np.flatnonzero(np.bincount(lengths)[2:]) + 2:
        indices = offsets[:-1][lengths == length, None] + np.arange(length - 1)
        cumulative[indices] = np.minimum(np.cumsum(probabilities[indices], axis=1), 1)
    return cumulative
