"""Optimal policies and exact policy evaluation, with the guarantees of docs/guarantees.md."""

from typing import Literal

import numpy as np

from mdp_gym.model import make_read_only
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_count, check_size
from mdp_gym.utils.progress import show_progress_bar
from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..engine.core.options import DEFAULT_TOLERANCE, POLICY_ITERATION, VALUE_ITERATION, Options
from ..engine.core.sparse_mdp import SparseMDP
from ..engine.finite_horizon.backward_induction import (
    NO_FIXED_CHOICES,
    InductionResult,
    PolicyBuffers,
    make_evaluation_buffers,
    solve_by_backward_induction,
)
from ..engine.graph.attractor import compute_attractor
from ..errors import warn_inaccurate
from ..policies.adapters import PolicyLike, as_policy
from ..policies.base import Policy
from ..policies.conversion import attach_task_labels, get_undefined_mask, to_tabular_policy
from ..policies.induced_chain import (
    build_chain_and_choices,
    build_induced_chain,
    build_policy_from_choices,
    build_task_policy,
)
from ..policies.tabular import TabularPolicy
from ..task import Problem, Task, build_solver_options, check_tolerance, resolve_task
from .horizon_arguments import (
    TerminalValues,
    check_horizon,
    compute_required_steps,
    parse_terminal_values,
)
from .result_validation import solve_and_validate
from .solution import Solution


def solve(
    problem: Problem,
    *,
    horizon: int | None = None,
    terminal_values: TerminalValues = None,
    discount: float | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    ties: Literal["fewest_steps"] | None = None,
    progress: bool = False,
) -> Solution:
    """Compute optimal values and an optimal policy, with a proven error bound.

    The algorithm is selected from the structure of the model. The env's time limit is ignored;
    pass it as `horizon` to plan for it.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        horizon: The number of steps to plan for. The policy then depends on the step, and is called
            as `policy(observation, t)`. None plans without a step limit.
        terminal_values: The value of each state after `horizon` steps: an array of shape `(S,)`, or
            a mapping or function over state labels. Terminal states, and states that a mapping
            omits, have the value 0. Requires `horizon`.
        discount: The discount factor, in [0, 1]. None uses the model's.
        tolerance: The allowed error of each state's value, relative to the largest absolute value
            that the state can reach.
        ties: How to select among equally good actions at discount 1. Those that terminate with
            probability 1 are always preferred. Among them, None selects a policy near the fewest
            expected steps, and `"fewest_steps"` finds the minimum with a second solve. It has no
            effect with a `horizon` or below discount 1.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The optimal values and policy. If `tolerance` is not met, `converged` is False and an
            `AccuracyWarning` is issued.

    Raises:
        ValueError: An argument is invalid, or no finite model can be extracted from the env
            (`ModelError`).
        UndefinedValueError: The start distribution reaches a state whose value is undefined, or no
            digit of a start state's value can be certified.
        OverflowError: A finite value exceeds the float64 range.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> solution = mdp_agents.solve(mdp_gym.FlakyTramMDP())
        >>> round(solution.start_value, 4), solution.action_of(5)
        (-7.3333, 'tram')
    """
    check_tolerance(tolerance)
    if ties not in (None, "fewest_steps"):
        raise ValueError(f"ties must be None or 'fewest_steps', got {ties!r}")
    required_steps = compute_required_steps(horizon, terminal_values)
    task = resolve_task(problem, discount, horizon=required_steps, progress=progress)
    if task.is_done_within(horizon):
        horizon = None
    return solve_task(task, horizon, tolerance, terminal_values, progress, fewest_steps=bool(ties))


def value_iteration(
    problem: Problem,
    *,
    max_iters: int | None = None,
    discount: float | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    progress: bool = False,
) -> Solution:
    """Compute optimal values and an optimal policy by Gauss-Seidel value iteration.

    Each strongly connected component is solved in turn. Where the sweeps stall, policy iteration
    completes the component.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        max_iters: The maximum number of iterations per component. None sets no limit.
        discount: The discount factor, in [0, 1]. None uses the model's.
        tolerance: The allowed error of each state's value, relative to the largest absolute value
            that the state can reach.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The optimal values and policy. If `tolerance` is not met, for example because `max_iters`
            was reached, `converged` is False and an `AccuracyWarning` is issued.

    Raises:
        ValueError: An argument is invalid, or no finite model can be extracted from the env
            (`ModelError`).
        UndefinedValueError: The start distribution reaches a state whose value is undefined, or no
            digit of a start state's value can be certified.
        OverflowError: A finite value exceeds the float64 range.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> round(mdp_agents.value_iteration(mdp_gym.DiceGameMDP()).start_value, 6)
        12.0
    """
    task = resolve_task(problem, discount, progress=progress)
    options = build_solver_options(VALUE_ITERATION, tolerance)
    if max_iters is not None:
        options = options._replace(max_iterations=check_count("max_iters", max_iters))
    return _solve_infinite_horizon(task, task.build_sparse_mdp(), options, progress)


def policy_iteration(
    problem: Problem,
    *,
    discount: float | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    progress: bool = False,
) -> Solution:
    """Compute optimal values and an optimal policy by policy iteration.

    Each iteration evaluates the policy to full accuracy, and then improves it.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        discount: The discount factor, in [0, 1]. None uses the model's.
        tolerance: The allowed error of each state's value, relative to the largest absolute value
            that the state can reach.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The optimal values and policy. If `tolerance` is not met, `converged` is False and an
            `AccuracyWarning` is issued.

    Raises:
        ValueError: An argument is invalid, or no finite model can be extracted from the env
            (`ModelError`).
        UndefinedValueError: The start distribution reaches a state whose value is undefined, or no
            digit of a start state's value can be certified.
        OverflowError: A finite value exceeds the float64 range.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> round(mdp_agents.policy_iteration(mdp_gym.DiceGameMDP()).start_value, 6)
        12.0
    """
    task = resolve_task(problem, discount, progress=progress)
    options = build_solver_options(POLICY_ITERATION, tolerance)
    return _solve_infinite_horizon(task, task.build_sparse_mdp(), options, progress)


def policy_evaluation(
    problem: Problem,
    policy: PolicyLike,
    *,
    horizon: int | None = None,
    terminal_values: TerminalValues = None,
    discount: float | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    progress: bool = False,
) -> Solution:
    """Compute the value of a given policy in every state, with a proven error bound.

    Unlike `score`, this function ignores the env's time limit.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: The policy, in any form that `score` accepts.
        horizon: The number of steps to evaluate. None evaluates without a step limit.
        terminal_values: The value of each state after `horizon` steps, as in `solve`.
        discount: The discount factor, in [0, 1]. None uses the model's.
        tolerance: The allowed error of each state's value, relative to the largest absolute value
            that the state can reach.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The policy's values, and the policy as a table. A value is NaN if the policy can lead from
            that state to one where it defines no action. If `tolerance` is not met, `converged` is
            False and an `AccuracyWarning` is issued.

    Raises:
        ValueError: An argument is invalid, the policy selects an unavailable action, or no finite
            model can be extracted from the env.
        UndefinedValueError: The start distribution reaches a state whose value is undefined, or no
            digit of a start state's value can be certified.
        OverflowError: A finite value exceeds the float64 range.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> tram = mdp_gym.FlakyTramMDP()
        >>> mdp_agents.policy_evaluation(tram, mdp_agents.always_walk).start_value
        -9.0
    """
    check_tolerance(tolerance)
    required_steps = compute_required_steps(horizon, terminal_values)
    policy = as_policy(policy)
    task = resolve_task(
        problem,
        discount,
        masked=policy.uses_action_masks,
        horizon=required_steps,
        progress=progress,
    )
    return evaluate_policy_on_task(task, policy, horizon, tolerance, terminal_values, progress)


def solve_task(
    task: Task,
    horizon: int | None,
    tolerance: float,
    terminal_values: TerminalValues = None,
    progress: bool = False,
    *,
    fewest_steps: bool = False,
) -> Solution:
    """Compute the optimum of a resolved `task`. The other arguments are those of `solve`."""
    options = Options(tolerance=check_tolerance(tolerance), fewest_steps=fewest_steps)
    mdp = task.build_sparse_mdp()
    if horizon is None:
        return _solve_infinite_horizon(task, mdp, options, progress)
    horizon = check_horizon(horizon)
    model = task.model
    check_size("step-state pairs", horizon * model.num_states, MAX_TABLE_CELLS)
    actions = np.zeros((horizon, mdp.num_states), dtype=np.min_scalar_type(model.num_actions))
    buffers = PolicyBuffers(
        fixed_choices=NO_FIXED_CHOICES, choice_actions=model.choice_action, output_actions=actions
    )
    final_values = parse_terminal_values(model, terminal_values)
    with show_progress_bar("planning", progress) as report:
        options = options._replace(report=report)
        result = solve_by_backward_induction(mdp, horizon, buffers, final_values, options)
    policy = build_task_policy(task, make_read_only(actions)[:, :-1], timed=True)
    return _build_finite_horizon_solution(task, result, policy, final_values)


def evaluate_policy_on_task(
    task: Task,
    policy: Policy,
    horizon: int | None,
    tolerance: float,
    terminal_values: TerminalValues = None,
    progress: bool = False,
) -> Solution:
    """Evaluate `policy` on a resolved `task`. The other arguments are as in `policy_evaluation`."""
    options = build_solver_options(None, tolerance)
    if horizon is None:
        tabular_policy = to_tabular_policy(task, policy)
        mdp = build_induced_chain(task, tabular_policy)
        choices = None
        options = options._replace(break_ties=False)
        labelled_policy = attach_task_labels(task, tabular_policy)
        solution = _solve_infinite_horizon(task, mdp, options, progress, labelled_policy)
    else:
        horizon = check_horizon(horizon)
        final_values = parse_terminal_values(task.model, terminal_values)
        tabular_policy = to_tabular_policy(task, policy, horizon)
        with show_progress_bar("evaluating", progress) as report:
            mdp, choices = build_chain_and_choices(task, tabular_policy, horizon)
            buffers = make_evaluation_buffers(mdp, choices)
            options = options._replace(report=report)
            result = solve_by_backward_induction(mdp, horizon, buffers, final_values, options)
        labelled_policy = attach_task_labels(task, tabular_policy)
        solution = _build_finite_horizon_solution(task, result, labelled_policy, final_values)
    undefined_mask = get_undefined_mask(task, tabular_policy)
    if undefined_mask is not None:
        solution.values[find_states_reaching_undefined(mdp, choices, undefined_mask)] = np.nan
    return solution


def find_states_reaching_undefined(
    mdp: SparseMDP, choices: Indices | None, undefined_mask: Mask
) -> Mask:
    """Mark the model states from which the policy can reach a state where it defines no action."""
    is_undefined = np.atleast_2d(undefined_mask).any(axis=0)  # at any step
    is_chosen = mdp.mark_all_choices() if choices is None else mdp.mark_policy_choices(choices)
    reaches_undefined, _ = compute_attractor(mdp, np.append(is_undefined, False), is_chosen)
    return reaches_undefined[:-1]


def _solve_infinite_horizon(
    task: Task,
    mdp: SparseMDP,
    options: Options,
    progress: bool,
    policy: TabularPolicy | None = None,
) -> Solution:
    """Solve `mdp`, which is the task's own MDP or, if `policy` is given, its induced chain."""
    with show_progress_bar("evaluating" if policy else "planning", progress) as report:
        if report:
            options = options._replace(report=report)
        result = solve_and_validate(task, mdp, options)
    errors = result.certificate.error
    return Solution(
        _task=task,
        values=_to_model_values(result.values),
        policy=policy or build_policy_from_choices(task, result.choices),
        error_bound=errors.item(errors.argmax()),
        converged=result.certificate.is_certified,
        distances=result.distances,
        method=", ".join(result.methods),
    )


def _build_finite_horizon_solution(
    task: Task, result: InductionResult, policy: TabularPolicy, terminal_values: Floats
) -> Solution:
    if not result.converged:
        warn_inaccurate(result.error_bound)
    return Solution(
        _task=task,
        values=_to_model_values(result.values),
        policy=policy,
        error_bound=result.error_bound,
        converged=result.converged,
        distances=result.distances,
        method="backward induction",
        horizon=len(result.distances),
        _next_values=_to_model_values(result.next_values),
        _terminal_values=terminal_values[:-1],
    )


def _to_model_values(values: Floats) -> Floats:
    """Replace -0.0 by 0.0 in place, and return a view without the sink state."""
    values += 0.0
    return values[:-1]
