"""Resolution of the problem and the policy that `plot.policy` and `plot.values` are given."""

import math
from collections.abc import Mapping
from inspect import isroutine

from mdp_gym.utils.argument_checks import check_count

from ..planning.base_result import PolicyResult
from ..planning.planners import solve
from ..planning.solution import Solution
from ..policies.adapters import PolicyLike, as_policy
from ..policies.base import Policy
from ..policies.conversion import to_tabular_policy
from ..policies.induced_chain import build_chain_and_choices
from ..task import Problem, Task, resolve_task
from .policy_summary import PolicySummary


def resolve_plot_task(source: PolicyResult | Problem, policy: Policy | None = None) -> Task:
    """Return the task of a result, or the task of a problem on which `policy` acts."""
    if isinstance(source, PolicyResult):
        return source._task
    _check_problem(source)
    return resolve_task(source, masked=policy is not None and policy.uses_action_masks)


def solve_problem(
    problem: Problem, *, discount: float | None = None, horizon: int | None = None
) -> Solution:
    """Solve `problem`, within its time limit if the optimum is otherwise infinite."""
    _check_problem(problem)
    solution = solve(problem, discount=discount, horizon=horizon)
    time_limit = solution._task.time_limit
    if math.isinf(solution.start_value) and horizon is None and time_limit is not None:
        return solve(problem, discount=discount, horizon=time_limit)
    return solution


def _check_problem(problem: object) -> None:
    """Reject a policy or an array of values, neither of which identifies its problem."""
    is_array = isinstance(problem, list | tuple | Mapping) or hasattr(problem, "__array__")
    if is_array or isinstance(problem, Policy) or isroutine(problem):
        raise ValueError(
            f"solution must be a Solution or a problem, got {type(problem).__name__}. Pass the "
            "Solution itself, or call plot.policy(problem, policy=...) or "
            "plot.values(problem, values=...)"
        )


def get_policy_horizon(task: Task, policy: Policy) -> int | None:
    """Return the number of steps over which to plot `policy`, or None if it is stationary."""
    if not policy.is_time_dependent:
        return None
    return task.time_limit if policy.horizon is None else policy.horizon


def summarize_policy(
    source: PolicyResult | Problem, policy: PolicyLike | None, t: int | None
) -> PolicySummary:
    """Return `policy` on the problem of `source`. If it is None, return the policy of `source`.

    Raises:
        ValueError: `policy` does not match the problem, or is not defined at step `t`.
    """
    if t is not None:
        check_count("t", t, minimum=0)
    if policy is None:
        result = source if isinstance(source, PolicyResult) else solve_problem(source)
        solution = result if isinstance(result, Solution) else None
        summary = PolicySummary(result._task, result.policy, solution)
    else:
        policy = as_policy(policy)
        task = resolve_plot_task(source, policy)
        horizon = get_policy_horizon(task, policy)
        if horizon is None and policy.is_time_dependent:
            if t is None:
                raise ValueError(
                    "policy depends on the step and the problem has no time limit; pass the step "
                    "to show as t"
                )
            horizon = t + 1
        summary = PolicySummary(task, to_tabular_policy(task, policy, horizon))
        build_chain_and_choices(task, summary.policy, horizon)  # rejects invalid actions
    horizon = summary.policy.horizon
    if t and horizon is not None and t >= horizon:
        raise ValueError(f"t must be less than the horizon, {horizon}, got {t}")
    return summary
