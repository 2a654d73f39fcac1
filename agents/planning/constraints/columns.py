"""The data that the master problem and the subproblem exchange.

An array of *amounts* has the reward at index 0 and then one cost per constraint. A *total* is the
expected total of an amount from the start distribution or, under average reward, its gain. A
*magnitude* is the same for the absolute amount, and is the scale of the total's error.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

# The error of a column's total, relative to its magnitude, that the master problem tolerates.
TOTAL_ERROR = 2.0**-40


class Amounts(NamedTuple):
    """The mean and the mean absolute value of each amount, indexed by amount and choice."""

    means: Floats
    magnitudes: Floats

    def prepend(self, means: Floats) -> Self:
        """Return these amounts, preceded by the rows `means`."""
        return type(self)(
            np.vstack([means, self.means]), np.vstack([np.abs(means), self.magnitudes])
        )


class ColumnPolicy(NamedTuple):
    """A deterministic policy.

    Attributes:
        local_choices: The offset of the choice among those of its state, by step and state. A
            stationary policy has one row.
        ray_state: None, unless the column is a *ray*: a recurrent class in which an amount
            accumulates indefinitely. Then it is a state from which the policy enters that class.
    """

    local_choices: Indices
    ray_state: int | None = None

    @property
    def is_ray(self) -> bool:
        """Whether the column's totals are averages per step, and its weight is a step count."""
        return self.ray_state is not None


class Column(NamedTuple):
    """A policy, with the total and the magnitude of each amount."""

    policy: ColumnPolicy
    totals: Floats
    magnitudes: Floats


@dataclass(frozen=True)
class Mixture:
    """A combination of columns with positive weights. Those of the non-rays sum to 1."""

    columns: list[Column]
    weights: Floats

    @cached_property
    def totals(self) -> Floats:
        """The total of each amount."""
        return np.asarray(self.weights @ [column.totals for column in self.columns])

    @cached_property
    def magnitudes(self) -> Floats:
        """The magnitude of each amount."""
        return np.asarray(self.weights @ [column.magnitudes for column in self.columns])

    def compute_lagrangian_scale(self, multipliers: Floats) -> float:
        """Return the magnitude of the reward plus those of the costs, in units of reward."""
        return float(np.append(1.0, multipliers) @ self.magnitudes)
