"""Conversion of the arguments of `plot.values` to the arrays that it shows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdp_gym.utils.type_aliases import Floats, Indices

from ..criteria.soft_optimum import SoftSolution
from ..engine.core.options import DEFAULT_TOLERANCE
from ..planning.average_reward import AverageReward
from ..planning.planners import evaluate_policy_on_task
from ..planning.solution import Solution
from ..policies.adapters import PolicyLike, as_policy
from ..task import Problem, Task
from .arguments import get_policy_horizon, resolve_plot_task, solve_problem, summarize_policy
from .policy_summary import NO_ACTION, PolicySummary


class ValueSummary(NamedTuple):
    """The contents of a value plot.

    Attributes:
        task: The task whose model indexes the arrays.
        values: The value of each state.
        actions: The most likely action of each state, or `NO_ACTION`.
        policy: The policy that takes `actions`, or None if the plot has no policy.
        label: The label of the value axis.
    """

    task: Task
    values: Floats
    actions: Indices
    policy: PolicySummary | None
    label: str


def summarize_solution(
    source: Solution | AverageReward | Problem, policy: PolicyLike | None, t: int
) -> ValueSummary:
    """Return the exact values of `policy` at step `t`, or those of `source` if it is None."""
    if policy is not None:
        policy = as_policy(policy)
        task = resolve_plot_task(source, policy)
        horizon = get_policy_horizon(task, policy)
        terminal_values = None
        if isinstance(source, Solution) and source.horizon is not None:
            horizon = source.horizon
            terminal_values = source.values_at(horizon)
        solution = evaluate_policy_on_task(
            task, policy, horizon, DEFAULT_TOLERANCE, terminal_values
        )
    elif isinstance(source, AverageReward):
        raise ValueError(
            "solution is an AverageReward, which has no values; pass values=solution.bias or "
            "values=solution.gain, or use plot.policy"
        )
    else:
        solution = source if isinstance(source, Solution) else solve_problem(source)
    summary = summarize_policy(solution, None, t)
    label = "value including entropy" if isinstance(solution, SoftSolution) else "value"
    if solution.horizon is not None:
        label += f" at step {t} (horizon {solution.horizon})"
    if solution.model.is_approximate:
        label += ", approximated on a grid"
    if not solution.converged:
        label += ", not converged"
    return ValueSummary(summary.task, solution.values_at(t), summary.get_actions(t), summary, label)


def summarize_values(
    source: Solution | AverageReward | Problem, policy: PolicyLike | None, values: ArrayLike, t: int
) -> ValueSummary:
    """Return the caller's `values`, with the actions of any `policy` at step `t`."""
    summary = None if policy is None else summarize_policy(source, policy, t)
    task = summary.task if summary else resolve_plot_task(source)
    model = task.model
    state_values = task.align_state_values("values", values, required=~model.ends)
    actions = summary.get_actions(t) if summary else np.full(model.num_states, NO_ACTION)
    return ValueSummary(task, state_values, actions, summary, "value")
