"""The `plot` subcommand."""

import math
from pathlib import Path
from typing import Annotated, Literal

from typer import Option
lazy from matplotlib.axes import Axes

from ...planning.planners import policy_evaluation
from ...planning.solution import Solution
from ...planning.trace import trace
from ..figures import check_figure_path, save_figure, use_headless_backend
from ..option_parsing import parse_shape
from ..options import ProblemOptions, SeedOption
from ..policy_loader import OPTIMAL_POLICY, PolicyOption, load_policy
from ..problem_loader import LoadedProblem, load_problem
lazy from ... import plot
lazy from ...plot.arguments import solve_problem

_PlotKind = Literal["graph", "values", "policy", "convergence", "estimates", "distribution"]


def run_plot(
    options: ProblemOptions,
    kind: Annotated[_PlotKind, Option(help="Type of plot.")] = "graph",
    policy_name: PolicyOption = OPTIMAL_POLICY,
    output: Annotated[
        Path | None, Option(help="The .png, .svg or .pdf file to write. Default: KIND.png.")
    ] = None,
    shape: Annotated[
        str | None,
        Option(metavar="ROWSxCOLUMNS", help="Draw values or a policy as a grid of this shape."),
    ] = None,
    seed: SeedOption = 0,
) -> None:
    """Write a plot of the model, a solution or a policy's returns."""
    output = output or Path(f"{kind}.png")
    options.check_output_path(output)
    check_figure_path(output)
    problem = load_problem(options)
    use_headless_backend()
    save_figure(_draw_plot(problem, kind, policy_name, shape, seed), output)


def _draw_plot(
    problem: LoadedProblem, kind: _PlotKind, policy_name: str, shape_text: str | None, seed: int
) -> Axes:
    env = problem.planning_env
    discount = problem.task.discount
    if kind == "convergence" and policy_name == OPTIMAL_POLICY:
        return plot.convergence(trace(env, discount=discount))  # traces value iteration
    if kind in ("values", "policy"):
        shape = _infer_grid_shape(problem) if shape_text is None else parse_shape(shape_text)
        draw_map = plot.values if kind == "values" else plot.policy
        return draw_map(_compute_solution(problem, policy_name), shape)
    policy = load_policy(problem, policy_name)
    match kind:
        case "graph":
            return plot.graph(env, policy)
        case "convergence":
            return plot.convergence(trace(env, policy, discount=discount))
        case "estimates":
            return plot.estimates(env, policy, seed=seed, discount=discount)
        case "distribution":
            return plot.distribution(env, policy, discount=discount)


def _compute_solution(problem: LoadedProblem, policy_name: str) -> Solution:
    env = problem.planning_env
    options = problem.planner_options
    if policy_name == OPTIMAL_POLICY:
        return solve_problem(env, discount=options["discount"], horizon=options["horizon"])
    return policy_evaluation(env, load_policy(problem, policy_name), **options)


def _infer_grid_shape(problem: LoadedProblem) -> tuple[int, int] | None:
    """Return the shape that a toy-text grid env declares, if it has one cell for each state."""
    base_env = problem.env.unwrapped
    if hasattr(base_env, "nrow") and hasattr(base_env, "ncol"):  # as FrozenLake does
        shape: object = (base_env.nrow, base_env.ncol)
    else:  # as CliffWalking does
        shape = getattr(base_env, "shape", None)
    if problem.task.nontrivial_mapping or not isinstance(shape, tuple) or len(shape) != 2:
        return None
    return shape if math.prod(shape) == problem.task.model.num_states else None
