"""The restricted master problem of column generation: the best mixture of the known columns.

    maximize  sum of weight * reward,  subject to  sum of weight * costs <= limits.

The weights of the policies sum to 1, and those of the rays are unbounded.

Dantzig and Wolfe (1960); Altman (1999), Constrained Markov Decision Processes.
"""

from enum import IntEnum

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from .columns import TOTAL_ERROR, Column, Mixture
from .simplex import Simplex


class Phase(IntEnum):
    """The objectives of the two-phase simplex method."""

    FEASIBILITY = 0  # minus the sum of the relative violations
    OPTIMALITY = 1  # the reward


class MasterProblem:
    """The linear program over the weights of the columns, solved exactly and incrementally.

    Args:
        columns: The initial columns, of which at least one is not a ray.
        limits: The upper limit of each cost.
        is_relaxed: Whether to lower each cost by its possible error. Otherwise that error can
            decide feasibility where a cost, or a sum of costs, is equal under all policies.

    Attributes:
        phase: The objective of the last `optimize`. Construction optimizes `Phase.FEASIBILITY`.
        objective: Its optimal value.
        multipliers: The Lagrange multiplier of each limit. Of several optimal ones, the smallest.
        mixture: The columns that have a positive weight.
    """

    phase: Phase
    objective: float
    multipliers: Floats
    mixture: Mixture

    def __init__(self, columns: list[Column], limits: Floats, is_relaxed: bool = True) -> None:
        self._limits = limits
        self._is_relaxed = is_relaxed
        self._simplex = Simplex(1 + len(limits))
        self._columns: dict[int, Column] = {}

        # The variables are one violation per constraint, one slack per constraint, and the weights.
        first_policy = next(column for column in columns if not column.policy.is_ray)
        scales = np.maximum(np.abs(limits), first_policy.magnitudes[1:])
        scales[scales == 0] = 1
        unit_vectors = np.eye(1 + len(limits))[1:]
        violations = [
            self._simplex.add_variable([-1.0, 0.0], column)
            for column in (-scales[:, None] * unit_vectors).tolist()
        ]
        slacks = [
            self._simplex.add_variable([0.0, 0.0], column) for column in unit_vectors.tolist()
        ]
        for column in columns:
            index = self.add_column(column)
            if column is first_policy:
                self._simplex.pivot(index, 0)
        is_violated = self._compute_excess_costs(first_policy) > 0
        for row, index in enumerate(np.where(is_violated, violations, slacks).tolist(), 1):
            self._simplex.pivot(index, row)
        self.optimize(Phase.FEASIBILITY)

    def add_column(self, column: Column) -> int:
        """Add `column` with the weight 0, and return the index of its variable."""
        reward = column.totals.item(0)
        if column.policy.is_ray:
            # Rays whose rewards cancel must not make the problem unbounded by rounding.
            reward -= TOTAL_ERROR / 2 * column.magnitudes.item(0)
        coefficients = [float(not column.policy.is_ray), *self._compute_excess_costs(column)]
        index = self._simplex.add_variable([0.0, reward], coefficients)
        self._columns[index] = column
        return index

    def optimize(self, phase: Phase) -> bool:
        """Optimize the weights, and return whether the basis changed.

        `Phase.OPTIMALITY` requires that the previous call left no violation.

        Raises:
            UnboundedError: The reward is unbounded.
        """
        first_variable = len(self._limits) if phase is Phase.OPTIMALITY else 0
        has_changed = self._simplex.maximize(phase, first_variable)
        self.phase = phase
        self.objective, *multipliers = self._simplex.compute_dual(phase)
        self.multipliers = np.array(multipliers)
        self.mixture = self._build_mixture()
        return has_changed

    def _build_mixture(self) -> Mixture:
        weights = self._simplex.compute_primal()
        support = [index for index, weight in weights.items() if weight and index in self._columns]
        return Mixture(
            [self._columns[index] for index in support],
            np.array([weights[index] for index in support]),
        )

    def _compute_excess_costs(self, column: Column) -> Floats:
        costs = column.totals[1:]
        if column.policy.is_ray:
            return costs
        excess_costs = costs - self._limits
        errors = TOTAL_ERROR * column.magnitudes[1:]
        if self._is_relaxed:
            return excess_costs - errors
        return np.where(np.abs(excess_costs) <= errors, 0.0, excess_costs)
