"""Selection of the subproblem that `constrained` and `compute_pareto_front` solve repeatedly."""

from dataclasses import replace

from mdp_gym.utils.type_aliases import Floats

from ..errors import FINITE_TOTAL_HINT
from ..planning.constraints.subproblem import (
    DiscountedSubproblem,
    FiniteHorizonSubproblem,
    Subproblem,
)
from ..planning.constraints.undiscounted_subproblem import UndiscountedSubproblem
from ..task import Task


def build_subproblem(task: Task, horizon: int | None, outcome_amounts: Floats) -> Subproblem:
    """Return the subproblem for `horizon` and the discount of `task`, ignoring its time limit."""
    task = replace(task, time_limit=horizon, invalid_action_reward=None)
    if horizon is not None:
        return FiniteHorizonSubproblem(task, outcome_amounts)
    if task.discount < 1:
        return DiscountedSubproblem(task, outcome_amounts)
    return UndiscountedSubproblem(task, outcome_amounts)


def format_horizon_hint(task: Task) -> str:
    """Return the fix for an `UndefinedValueError`, which names the env's time limit if any."""
    if task.time_limit is None:
        return FINITE_TOTAL_HINT
    return f"Use horizon={task.time_limit}, which is the env's time limit, or a discount below 1"
