"""The constrained optimum under any criterion, as a Markov policy with verified totals."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from mdp_gym import Model, ModelError
from mdp_gym.utils.progress import ProgressCallback
from mdp_gym.utils.type_aliases import Floats

from ...engine.average_reward.renewal import MIN_TOLERANCE
from ...engine.core.rounding import UNDERFLOW_TOLERANCE
from ...errors import UndefinedValueError, warn_inaccurate
from .alternative_optima import iterate_optimal_mixtures
from .column_generation import (
    TOLERANCE_FRACTION,
    ColumnGeneration,
    DualSolution,
    InfeasibleError,
    compute_cost_scales,
)
from .columns import TOTAL_ERROR, Mixture
from .limits import Constraint
from .markov_policy import build_markov_policy
from .subproblem import Subproblem
from .undiscounted_subproblem import UndiscountedSubproblem

# The relative difference between a policy and its mixture above which rounding is not the cause.
_MIXTURE_ERROR = 256 * TOTAL_ERROR


class ConstrainedOptimum:
    """The Markov policy of an optimal mixture, with certified totals.

    Attributes:
        policy: The policy.
        totals: Its total or gain of each constrained measure, by name.
        prices: The Lagrange multiplier of each constrained measure, by name.
    """

    def __init__(
        self,
        subproblem: Subproblem,
        constraints: tuple[Constraint, ...],
        mixture: Mixture,
        dual: DualSolution,
        tolerance: float,
    ) -> None:
        self._subproblem = subproblem
        self._mixture = mixture
        self._dual = dual
        self._tolerance = tolerance
        self._limits = _build_limits(constraints)
        self._value_scale = mixture.compute_lagrangian_scale(dual.multipliers)
        self._cost_scales = compute_cost_scales(mixture, self._limits)
        self.policy = build_markov_policy(subproblem, mixture, dual.policy)
        evaluations = [self._evaluate_amount(*item) for item in enumerate(self._cost_scales, 1)]
        self._costs, self._cost_errors = np.array(evaluations).T
        self.totals: dict[str, float] = {}
        self.prices = dict.fromkeys((constraint.measure for constraint in constraints), 0.0)
        for constraint, cost, multiplier in zip(
            constraints, self._costs.tolist(), dual.multipliers.tolist(), strict=True
        ):
            self.totals[constraint.measure] = constraint.sign * cost + 0.0  # turns -0.0 into 0.0
            self.prices[constraint.measure] += multiplier

    def is_mixture_attained(self) -> bool:
        """Return whether the policy has the reward of the mixture and meets the limits."""
        if not self._subproblem.HAS_RECURRENCE:
            return True
        value, value_error = self._evaluate_amount(0, self._value_scale)
        value_loss = self._mixture.totals[0] - value - value_error
        limits = np.maximum(self._limits, self._mixture.totals[1:])
        losses = np.append(value_loss, self._costs - self._cost_errors - limits)
        scales = np.append(self._value_scale, self._cost_scales)
        return _are_within_tolerance(losses, scales, max(self._tolerance / 2, _MIXTURE_ERROR))

    def certify_value(self, value: float, value_error: float) -> tuple[float, bool]:
        """Bound the distance of `value` from the optimum, and warn unless all tolerances are met.

        Args:
            value: The policy's total reward or gain from the start distribution.
            value_error: A bound on the error of `value`.

        Returns:
            The error bound, and whether the result converged.
        """
        allowed_error = self._subproblem.compute_allowed_error(self._value_scale, self._tolerance)
        if value_error > TOLERANCE_FRACTION * allowed_error:  # it also covers the other states
            start_value, start_error = self._evaluate_amount(0, self._value_scale)
            value_error = abs(value - start_value) + start_error
        duality_gap = abs(self._dual.upper_bound - value)
        margin = self._subproblem.BOUND_MARGIN * self._value_scale
        violations = np.maximum(self._costs + self._cost_errors - self._limits, 0)
        violation_reward = float(self._dual.multipliers @ violations)
        error_bound = duality_gap + margin + value_error + violation_reward
        meets_limits = _are_within_tolerance(violations, self._cost_scales, self._tolerance)
        converged = meets_limits and error_bound <= allowed_error
        if not converged:
            warn_inaccurate(error_bound)
        return error_bound, converged

    def _evaluate_amount(self, index: int, scale: float) -> tuple[float, float]:
        """Return the policy's total of one amount, with an error that is small beside `scale`."""
        outcome_values = self._subproblem.outcome_amounts[index]
        tolerance = TOLERANCE_FRACTION * self._tolerance
        total, error = self._subproblem.evaluate_policy(self.policy, outcome_values, tolerance)
        if error > tolerance * scale + UNDERFLOW_TOLERANCE:  # as for the total of a rare event
            return self._subproblem.evaluate_policy(self.policy, outcome_values, MIN_TOLERANCE)
        return total, error


@contextmanager
def append_hint(hint: str) -> Iterator[None]:
    """Append `hint`, which depends on the caller's arguments, to any `UndefinedValueError`."""
    try:
        yield
    except UndefinedValueError as error:
        error.args = (f"{error}. {hint}",)
        raise


def build_outcome_amounts(model: Model, constraints: tuple[Constraint, ...]) -> Floats:
    """Return the reward and the cost of each constraint, indexed by amount and outcome."""
    costs = [constraint.sign * model.get_measure(constraint.measure) for constraint in constraints]
    return np.array([model.reward, *costs])


def solve_constrained(
    subproblem: Subproblem,
    constraints: tuple[Constraint, ...],
    tolerance: float,
    report: ProgressCallback | None = None,
) -> ConstrainedOptimum:
    """Maximize the reward of `subproblem`, whose costs are those of `constraints`.

    Raises:
        ModelError: No policy meets the limits.
        UndefinedValueError: The optimum is not finite, or no stationary policy attains it. The
            caller adds the fix with `append_hint`.
    """
    limits = _build_limits(constraints)
    solver = ColumnGeneration(subproblem, subproblem.amounts, limits, tolerance, report)
    try:
        best_mixture, dual = solver.run()
    except InfeasibleError as error:
        _check_infinite_reward(subproblem, limits, tolerance)
        raise ModelError(_format_violations(subproblem, constraints, error.nearest)) from None

    for mixture in iterate_optimal_mixtures(subproblem, best_mixture, limits, tolerance):
        optimum = ConstrainedOptimum(subproblem, constraints, mixture, dual, tolerance)
        if optimum.is_mixture_attained():
            return optimum
    raise UndefinedValueError(
        f"the constrained optimum is {best_mixture.totals[0]:.10g}, but no stationary policy was "
        "found that attains it: some episodes must stay in a cycle that others leave"
    )


def _build_limits(constraints: tuple[Constraint, ...]) -> Floats:
    """Return the upper limit of each cost."""
    return np.array([constraint.sign * constraint.limit for constraint in constraints])


def _are_within_tolerance(losses: Floats, scales: Floats, tolerance: float) -> bool:
    return bool((losses <= tolerance * scales + UNDERFLOW_TOLERANCE).all())


def _check_infinite_reward(subproblem: Subproblem, limits: Floats, tolerance: float) -> None:
    """Raise `UndefinedValueError` if a policy without a finite total reward meets `limits`."""
    if not (isinstance(subproblem, UndiscountedSubproblem) and subproblem.has_infinite_totals):
        return
    outcome_amounts = subproblem.outcome_amounts.copy()
    outcome_amounts[0] = 0
    relaxed = UndiscountedSubproblem(subproblem.task, outcome_amounts)
    with suppress(InfeasibleError):
        ColumnGeneration(relaxed, relaxed.amounts, limits, tolerance).run()
        raise UndefinedValueError(
            "every policy that meets the limits has an infinite or undefined total reward"
        ) from None


def _format_violations(
    subproblem: Subproblem, constraints: tuple[Constraint, ...], nearest: Mixture
) -> str:
    """Format the error message for limits that no policy meets."""
    quantity_name = subproblem.QUANTITY_NAME
    violations = [
        f"{constraint.measure!r} cannot be {constraint.format_limit()}: the nearest "
        f"{quantity_name} is {constraint.sign * cost + 0:.12g}"
        for constraint, cost, magnitude in zip(
            constraints, nearest.totals[1:], nearest.magnitudes[1:], strict=True
        )
        if cost > constraint.sign * constraint.limit + 2 * TOTAL_ERROR * magnitude
    ]
    condition = ", given the other limits" if len(constraints) > 1 else ""
    if isinstance(subproblem, UndiscountedSubproblem) and subproblem.has_infinite_totals:
        condition += ", among the policies with finite totals"
    return f"{'; '.join(violations)}{condition}. Relax the limit to that {quantity_name}"
