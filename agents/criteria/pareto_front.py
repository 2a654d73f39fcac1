"""The Pareto front between the expected return and the expected total of a measure.

The front is concave and piecewise linear. For two known vertices, the optimum of the weighted sum
that is constant along their chord is either a new vertex, or proves that the chord is an edge.

Aneja and Nair (1979), Bicriteria transportation problem.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.progress import ProgressCallback, show_progress_bar
from mdp_gym.utils.text_formatting import format_columns, format_label
from mdp_gym.utils.type_aliases import Floats

from ..engine.average_reward.renewal import MIN_TOLERANCE
from ..engine.core.options import DEFAULT_TOLERANCE
from ..errors import UndefinedValueError, warn_inaccurate
from ..planning.constraints.column_generation import TOLERANCE_FRACTION
from ..planning.constraints.columns import TOTAL_ERROR, Column
from ..planning.constraints.markov_policy import build_deterministic_policy
from ..planning.constraints.optimum import append_hint
from ..planning.constraints.subproblem import Subproblem
from ..planning.horizon_arguments import compute_required_steps
from ..policies.tabular import TabularPolicy
from ..task import Problem, check_tolerance, resolve_task
from .total_reward_subproblem import build_subproblem, format_horizon_hint

_MAX_LISTED_VERTICES = 20


@dataclass(frozen=True, eq=False, repr=False)
class ParetoFront:
    """The result of `compute_pareto_front`: the vertices of the front, in ascending order.

    Between two vertices, the best value is their linear interpolation. `constrained` returns a
    policy that attains it.

    Attributes:
        measure: The name of the measure.
        totals: The expected discounted total of the measure at each vertex. The first is the least
            that any policy attains.
        values: The start value at each vertex. The last is the largest.
        policies: A deterministic policy that attains each vertex.
        error_bound: A bound on the value by which any policy exceeds the interpolated front.
        converged: Whether every edge meets the requested tolerance.
    """

    measure: str
    totals: Floats
    values: Floats
    policies: tuple[TabularPolicy, ...]
    error_bound: float
    converged: bool

    def __repr__(self) -> str:
        vertex_count = len(self.totals)
        listed_count = min(vertex_count, _MAX_LISTED_VERTICES)
        indices = np.linspace(0, vertex_count - 1, listed_count, dtype=int).tolist()
        rows = [("vertex", format_label(self.measure), "value")] + [
            (str(index), f"{self.totals[index]:.6g}", f"{self.values[index]:.6g}")
            for index in indices
        ]
        return "\n".join(format_columns(rows, right_aligned=[0, 1, 2]))


def compute_pareto_front(
    problem: Problem,
    measure: str,
    *,
    horizon: int | None = None,
    discount: float | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    progress: bool = False,
) -> ParetoFront:
    """Compute the best expected return for every upper limit on the expected total of a measure.

    Each vertex costs about two calls of `solve`, and there can be as many vertices as states. A
    larger `tolerance` omits the vertices that change the front by less. At discount 1 without a
    horizon, the front covers the policies whose totals of the reward and the measure are finite.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        measure: The name of the measure to minimize, as in `constrained`.
        horizon: The number of steps to plan for. None plans without a step limit.
        discount: The discount factor, in [0, 1]. None uses the model's.
        tolerance: The allowed error of the interpolated values, relative as in `constrained`.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The vertices, from the least total of the measure to the best return. If `tolerance` is not
            met, `converged` is False and an `AccuracyWarning` is issued.

    Raises:
        ModelError: The measure is unknown, or the policies of the vertices exceed the size limit.
        UndefinedValueError: At discount 1 without a horizon, the front is unbounded or no policy
            has finite totals.
        ValueError: Another argument is invalid.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> tram = mdp_gym.FlakyTramMDP().model
        >>> model = tram.with_measures(rides=lambda state, action, next_state: action == "tram")
        >>> front = mdp_agents.compute_pareto_front(model, "rides")
        >>> front.totals.round(4).tolist(), front.values.round(4).tolist()
        ([0.0, 1.6667], [-9.0, -7.3333])
    """
    tolerance = check_tolerance(tolerance)
    required_steps = compute_required_steps(horizon)
    task = resolve_task(
        problem, discount, horizon=required_steps, measures=(measure,), progress=progress
    )
    outcome_amounts = np.array([task.model.reward, task.model.get_measure(measure)])
    with append_hint(format_horizon_hint(task)), show_progress_bar("planning", progress) as report:
        subproblem = build_subproblem(task, horizon, outcome_amounts)
        search = _VertexSearch(subproblem, tolerance)
        vertices = search.find_vertices(report)
    if not search.converged:
        warn_inaccurate(search.error_bound)
    values, totals = np.array([vertex.totals for vertex in vertices]).T + 0.0
    return ParetoFront(
        measure=measure,
        totals=totals,
        values=values,
        policies=tuple(build_deterministic_policy(subproblem, v.policy) for v in vertices),
        error_bound=search.error_bound,
        converged=search.converged,
    )


class _VertexSearch:
    """Finds the vertices from left to right. The totals of a column are (value, measure)."""

    def __init__(self, subproblem: Subproblem, tolerance: float) -> None:
        self._subproblem = subproblem
        self._tolerance = tolerance
        self.error_bound = 0.0
        self.converged = True

    def find_vertices(self, report: ProgressCallback | None) -> list[Column]:
        """Return the vertices in ascending order."""
        cheapest, _ = self._maximize(np.array([0.0, -1.0]), MIN_TOLERANCE)
        best, upper_bound = self._maximize(np.array([1.0, 0.0]), MIN_TOLERANCE)
        self._record_gap(upper_bound - best.totals[0], best.magnitudes[0])
        vertices = [cheapest]
        pending = [best]
        while pending:
            left, right = vertices[-1], pending[-1]
            if not _has_larger_total(right, left, 0):  # `right` adds no value
                pending.pop()
            elif not _has_larger_total(right, left, 1):  # `right` adds value at no cost
                vertices.pop()
                if not vertices:
                    vertices.append(pending.pop())
            elif column := self._find_vertex_between(left, right):
                pending.append(column)
            else:
                vertices.append(pending.pop())
            cell_count = len(vertices) * best.policy.local_choices.size
            check_size("actions in the policies of the front", cell_count, MAX_TABLE_CELLS)
            if report:
                report(len(vertices), len(vertices) + len(pending), 0)
        return _remove_collinear(vertices)

    def _find_vertex_between(self, left: Column, right: Column) -> Column | None:
        """Return a column above the chord, or None after recording the error of the chord."""
        weights = _compute_chord_weights(left, right)
        chord_value = weights @ left.totals
        reward_scale = max(left.magnitudes[0], right.magnitudes[0])
        scale = float(np.abs(weights) @ np.maximum(left.magnitudes, right.magnitudes))
        min_excess = self._tolerance / 2 * reward_scale + TOTAL_ERROR * scale
        for tolerance in (TOLERANCE_FRACTION * self._tolerance, MIN_TOLERANCE):
            column, upper_bound = self._maximize(weights, tolerance)
            if weights @ column.totals - chord_value > min_excess:
                return column
            gap = upper_bound - chord_value + self._subproblem.BOUND_MARGIN * scale
            if gap <= self._subproblem.compute_allowed_error(scale, self._tolerance):
                break
        self._record_gap(float(gap), scale)
        return None

    def _maximize(self, weights: Floats, tolerance: float) -> tuple[Column, float]:
        subproblem = self._subproblem
        policy, upper_bound = subproblem.find_policy(subproblem.amounts, weights, tolerance)
        if policy.is_ray:
            raise UndefinedValueError(
                "the Pareto front is unbounded: a cycle has a positive mean reward or a negative "
                "mean of the measure"
            )
        return subproblem.build_column(subproblem.amounts, policy), upper_bound

    def _record_gap(self, gap: float, scale: float) -> None:
        self.error_bound = max(self.error_bound, float(gap))
        self.converged &= bool(
            gap <= self._subproblem.compute_allowed_error(scale, self._tolerance)
        )


def _has_larger_total(column: Column, other: Column, index: int) -> bool:
    """Return whether the total at `index` is larger in `column`, beyond rounding error."""
    error = TOTAL_ERROR * max(column.magnitudes[index], other.magnitudes[index])
    return bool(column.totals[index] - other.totals[index] > error)


def _compute_chord_weights(left: Column, right: Column) -> Floats:
    """Return the weights of the value and the measure under which both columns are equal."""
    value_change, total_change = right.totals - left.totals
    return np.array([1.0, -value_change / total_change])


def _remove_collinear(columns: list[Column]) -> list[Column]:
    """Remove the columns that lie within an edge. Ties between policies produce those."""
    vertices = columns[:1]
    for column, successor in pairwise(columns[1:]):
        weights = _compute_chord_weights(vertices[-1], successor)
        excess = weights @ (column.totals - vertices[-1].totals)
        if excess > TOTAL_ERROR * np.abs(weights) @ column.magnitudes:
            vertices.append(column)
    return vertices + columns[1:][-1:]
