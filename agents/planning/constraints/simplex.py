"""The revised simplex method in exact arithmetic, for a linear program with few rows.

The columns of a master problem can differ in scale by any factor, so no fixed tolerance suits them.
Every float is a rational number, and integer pivoting (Edmonds, 1967) needs no tolerance.
"""

from collections.abc import Sequence
from fractions import Fraction
from operator import mul
from typing import NamedTuple


class UnboundedError(ArithmeticError):
    """The objective has no finite maximum."""


class _Variable(NamedTuple):
    """The coefficients of a variable, multiplied by `scale` so that all are integers."""

    objectives: list[int]
    coefficients: list[int]
    scale: int


class Simplex:
    """Maximizes one of several objectives over `x >= 0`, subject to `matrix @ x == (1, 0, ..., 0)`.

    The lexicographic ratio test perturbs that right side to `(1, e, e^2, ...)` for an infinitesimal
    `e`. This prevents cycling, and selects the lexicographically smallest optimal dual solution.

    The initial basis is the identity matrix. The caller replaces each of its columns with `pivot`.
    """

    def __init__(self, row_count: int) -> None:
        rows = range(row_count)
        # The inverse of the basis is `_adjugate / _determinant`, and `_determinant` is positive.
        self._adjugate = [[int(row == column) for column in rows] for row in rows]
        self._determinant = 1
        self._variables: list[_Variable] = []
        self._basis = [-1] * row_count

    def add_variable(self, objectives: Sequence[float], coefficients: Sequence[float]) -> int:
        """Add a variable with its coefficient in each objective and row, and return its index."""
        ratios = [number.as_integer_ratio() for number in (*objectives, *coefficients)]
        scale = max(denominator for _, denominator in ratios)  # each is a power of 2
        integers = [numerator * (scale // denominator) for numerator, denominator in ratios]
        count = len(objectives)
        self._variables.append(_Variable(integers[:count], integers[count:], scale))
        return len(self._variables) - 1

    def pivot(self, index: int, row: int) -> None:
        """Make the variable `index` basic in `row`."""
        direction = self._compute_direction(index)
        pivot_row = self._adjugate[row]
        sign = 1 if direction[row] > 0 else -1
        divisor = sign * self._determinant
        self._adjugate = [
            [
                (direction[row] * entry - factor * pivot_entry) // divisor  # has no remainder
                for entry, pivot_entry in zip(entries, pivot_row, strict=True)
            ]
            for entries, factor in zip(self._adjugate, direction, strict=True)
        ]
        self._adjugate[row] = [sign * entry for entry in pivot_row]
        self._determinant = abs(direction[row])
        self._basis[row] = index

    def maximize(self, objective_index: int, first_variable: int = 0) -> bool:
        """Pivot to an optimal basis, and return whether the basis changed.

        No variable with an index below `first_variable` enters the basis.

        Raises:
            UnboundedError: The objective is unbounded.
        """
        has_changed = False
        while (index := self._select_entering(objective_index, first_variable)) is not None:
            self.pivot(index, self._select_leaving_row(index))
            has_changed = True
        return has_changed

    def compute_primal(self) -> dict[int, float]:
        """Return the value of each basic variable, by index."""
        return {
            index: entries[0] * self._variables[index].scale / self._determinant
            for index, entries in zip(self._basis, self._adjugate, strict=True)
        }

    def compute_dual(self, objective_index: int) -> list[float]:
        """Return the dual variable of each row. The first equals the value of the objective."""
        return [dual / self._determinant for dual in self._compute_scaled_dual(objective_index)]

    def _compute_scaled_dual(self, objective_index: int) -> list[int]:
        objectives = [self._variables[index].objectives[objective_index] for index in self._basis]
        return [
            _compute_dot_product(objectives, column) for column in zip(*self._adjugate, strict=True)
        ]

    def _compute_direction(self, index: int) -> list[int]:
        return [
            _compute_dot_product(entries, self._variables[index].coefficients)
            for entries in self._adjugate
        ]

    def _select_entering(self, objective_index: int, first_variable: int) -> int | None:
        """Return the variable with the largest reduced cost, or None if none is positive."""
        dual = self._compute_scaled_dual(objective_index)
        best_index = None
        best_cost = 0
        best_scale = 1
        for index, variable in enumerate(self._variables[first_variable:], first_variable):
            objective = variable.objectives[objective_index] * self._determinant
            reduced_cost = objective - _compute_dot_product(dual, variable.coefficients)
            if reduced_cost * best_scale > best_cost * variable.scale:
                best_index, best_cost, best_scale = index, reduced_cost, variable.scale
        return best_index

    def _select_leaving_row(self, index: int) -> int:
        direction = self._compute_direction(index)
        rows = [row for row, step in enumerate(direction) if step > 0]
        if not rows:
            raise UnboundedError
        for column in zip(*self._adjugate, strict=True):
            if len(rows) == 1:
                break
            ratios = [Fraction(column[row], direction[row]) for row in rows]
            minimum = min(ratios)
            rows = [row for row, ratio in zip(rows, ratios, strict=True) if ratio == minimum]
        return rows[0]


def _compute_dot_product(left: Sequence[int], right: Sequence[int]) -> int:
    return sum(map(mul, left, right))
