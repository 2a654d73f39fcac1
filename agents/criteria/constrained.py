"""Constrained MDPs: the optimal policy under limits on the expected totals of measures."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace

from mdp_gym import ModelError
from mdp_gym.utils.progress import show_progress_bar

from ..engine.core.options import DEFAULT_TOLERANCE
from ..planning.constraints.limits import NO_LIMITS, Constraint, format_measure_table, parse_limits
from ..planning.constraints.optimum import append_hint, build_outcome_amounts, solve_constrained
from ..planning.horizon_arguments import compute_required_steps
from ..planning.planners import evaluate_policy_on_task
from ..planning.solution import Solution
from ..task import Problem, check_tolerance, resolve_task
from .total_reward_subproblem import build_subproblem, format_horizon_hint


@dataclass(frozen=True, eq=False, repr=False)
class Constrained(Solution):
    """The result of `constrained`: a `Solution` with the totals and multipliers of the measures.

    `values` holds the values of `policy`. Only `start_value` is optimal, and `error_bound` bounds
    its distance from the constrained optimum.

    Attributes:
        totals: The expected discounted total of every measure from the start distribution, by name.
        prices: The Lagrange multiplier of each constrained measure, by name: the reward gained per
            unit by which its limit is relaxed.
    """

    totals: dict[str, float] = field(default_factory=dict)
    prices: dict[str, float] = field(default_factory=dict)
    _constraints: tuple[Constraint, ...] = ()

    def _format_summary(self) -> list[str]:
        table = format_measure_table("total", self.totals, self.prices, self._constraints)
        return super()._format_summary() + table


def constrained(
    problem: Problem,
    *,
    at_most: Mapping[str, float] = NO_LIMITS,
    at_least: Mapping[str, float] = NO_LIMITS,
    horizon: int | None = None,
    discount: float | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    progress: bool = False,
) -> Constrained:
    """Maximize the expected return, subject to limits on the expected totals of measures.

    Totals are taken from the start distribution, and are discounted like the reward. A limit holds
    in expectation, not in every episode. The optimal policy is stochastic in general. At discount
    1 without a horizon, it is optimal among the policies whose totals of the reward and of the
    limited measures are finite.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        at_most: Upper limits, by name. A name refers to a measure of the model, a key of the env's
            `info`, or an attribute of the steps of an `MDP`.
        at_least: Lower limits, by name.
        horizon: The number of steps to plan for. None plans without a step limit.
        discount: The discount factor, in [0, 1]. None uses the model's.
        tolerance: The allowed violation of each limit, relative to the limit or to the policy's
            total of the absolute measure. Also the allowed error of the start value, relative to
            the policy's total of the absolute reward plus those of the measures at their prices.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The policy with its values, totals and Lagrange multipliers. If `tolerance` is not met,
            `converged` is False and an `AccuracyWarning` is issued.

    Raises:
        ModelError: No limit is given, a limit is invalid or names an unknown measure, or no policy
            meets the limits. In the last case the message gives the nearest attainable totals.
        UndefinedValueError: At discount 1 without a horizon, the reward is unbounded, no policy
            with finite totals meets the limits, or no stationary policy is found that attains the
            optimum.
        ValueError: Another argument is invalid.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> tram = mdp_gym.FlakyTramMDP().model
        >>> model = tram.with_measures(rides=lambda state, action, next_state: action == "tram")
        >>> result = mdp_agents.constrained(model, at_most={"rides": 1})
        >>> round(result.start_value, 6), round(result.prices["rides"], 6)
        (-8.0, 1.0)
    """
    tolerance = check_tolerance(tolerance)
    constraints = parse_limits(at_most, at_least)
    if not constraints:
        raise ModelError(
            "at_most and at_least are both empty. Pass a limit, such as at_most={'cost': 10}, or "
            "use solve"
        )
    measures = tuple(dict.fromkeys(constraint.measure for constraint in constraints))
    required_steps = compute_required_steps(horizon)
    task = resolve_task(
        problem, discount, horizon=required_steps, measures=measures, progress=progress
    )
    outcome_amounts = build_outcome_amounts(task.model, constraints)
    with append_hint(format_horizon_hint(task)), show_progress_bar("planning", progress) as report:
        subproblem = build_subproblem(task, horizon, outcome_amounts)
        optimum = solve_constrained(subproblem, constraints, tolerance, report)

    solution = evaluate_policy_on_task(task, optimum.policy, horizon, tolerance)
    error_bound, converged = optimum.certify_value(solution.start_value, solution.error_bound)
    solution = replace(
        solution,
        error_bound=error_bound,
        converged=converged and solution.converged,
        method="column generation",
    )
    totals = {
        name: optimum.totals[name]
        if name in measures
        else subproblem.evaluate_policy(optimum.policy, outcome_values, tolerance)[0] + 0.0
        for name, outcome_values in task.model.measures.items()
    }
    solution_fields = {spec.name: getattr(solution, spec.name) for spec in fields(Solution)}
    return Constrained(
        **solution_fields, totals=totals, prices=optimum.prices, _constraints=constraints
    )
