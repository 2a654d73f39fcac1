"""Resolution of the `--policy` option."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..planning.planners import solve
from ..planning.scoring import cache_optimal_value
from ..policies.factories import random_policy, tram_if_possible
from ..policies.tabular import TableLabels, TabularPolicy
from .policy_files import read_policy
from .problem_loader import LoadedProblem

OPTIMAL_POLICY = "optimal"
_POLICY_NAMES = f"{OPTIMAL_POLICY}, random, tram_if_possible, always_ACTION"
_CONSTANT_POLICY_PREFIX = "always_"
_MAX_LISTED_ACTIONS = 10

PolicyOption = Annotated[
    str, Option("--policy", help=f"One of {_POLICY_NAMES}, or a file from `solve --output`.")
]


def load_policy(problem: LoadedProblem, name: str) -> TabularPolicy:
    """Build the named policy for `problem`, or read it from the file `name`.

    Raises:
        ValueError: `name` is neither a known policy nor a valid policy file.
    """
    normalized_name = name.replace("-", "_")
    if normalized_name == OPTIMAL_POLICY:
        solution = solve(problem.planning_env, **problem.planner_options)
        cache_optimal_value(solution)  # so that `score` does not solve the problem again
        return solution.policy
    if normalized_name == "random":
        return random_policy(problem.planning_env)
    if normalized_name == "tram_if_possible":
        return tram_if_possible(problem.planning_env)
    if Path(name).is_file():
        return read_policy(problem, Path(name))

    action_labels = problem.task.model.actions
    action_names = [str(label) for label in action_labels]
    action_name = name[len(_CONSTANT_POLICY_PREFIX) :]  # hyphens in the label are significant
    if normalized_name.startswith(_CONSTANT_POLICY_PREFIX) and action_name in action_names:
        labels = TableLabels(states=None, actions=action_labels)
        return TabularPolicy(action_names.index(action_name), labels=labels)
    raise ValueError(
        f"--policy {name} is neither a policy file nor one of {_POLICY_NAMES}; "
        f"ACTION is one of {action_names[:_MAX_LISTED_ACTIONS]}"
    )
