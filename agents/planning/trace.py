"""Textbook Bellman backups for teaching. Unlike the planners, they provide no error bound."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_count, check_finite, check_size
from mdp_gym.utils.type_aliases import Floats

from .. import bellman
from ..policies.adapters import PolicyLike, as_policy
from ..policies.conversion import to_tabular_policy
from ..policies.induced_chain import compute_choice_probabilities
from ..task import Problem, resolve_task
from .solution import compute_q_table


@dataclass(frozen=True, eq=False)
class Trace:
    """The result of `trace`: the values after every sweep.

    Attributes:
        values: An array of shape `(sweep count + 1, S)`. Row k holds the values after k sweeps.
        distances: The largest change of a value in each sweep.
        converged: Whether the last distance is below `stop_below`. At discount 1, this does not
            bound the error.
    """

    values: Floats
    distances: Floats
    converged: bool


def q_values(
    problem: Problem, values: ArrayLike | Mapping[Any, float], *, discount: float | None = None
) -> Floats:
    """Compute Q values from state values by one step of lookahead.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        values: The value of each state, with shape `(S,)`, or a Series or mapping by state label.
        discount: The discount factor, in [0, 1]. None uses the model's.

    Returns:
        An array of shape `(S, A)`. An unavailable action has `-inf`, and the row of a terminal
            state is 0.

    Raises:
        ValueError: An argument is invalid, or no finite model can be extracted from the env
            (`ModelError`).

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> mdp_agents.q_values(mdp_gym.FlakyTramMDP(), [0] * 10)[0].tolist()
        [-1.0, -2.0]
    """
    task = resolve_task(problem, discount)
    state_values = task.align_state_values("values", values, required=~task.model.ends)
    return compute_q_table(task.model, task.discount, state_values)


def trace(
    problem: Problem,
    policy: PolicyLike | None = None,
    *,
    initial_value: float = -100.0,
    stop_below: float = 1e-5,
    max_iters: int = 100,
    discount: float | None = None,
) -> Trace:
    """Run synchronous sweeps of value iteration or policy evaluation, and record every iterate.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: The stationary policy to evaluate, in any form that `score` accepts. None runs value
            iteration.
        initial_value: The value of every nonterminal state before the first sweep.
        stop_below: The sweeps stop when the largest change of a value is below this threshold.
        max_iters: The maximum number of sweeps.
        discount: The discount factor, in [0, 1]. None uses the model's.

    Returns:
        The values after each sweep, and the distances between them.

    Raises:
        ValueError: An argument is invalid, the trace exceeds the size limit, or no finite model can
            be extracted from the env.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> sweeps = mdp_agents.trace(mdp_gym.DiceGameMDP(), initial_value=0, max_iters=2)
        >>> sweeps.values[:, 0].round(4).tolist(), sweeps.converged
        ([0.0, 10.0, 10.6667], False)
    """
    policy = None if policy is None else as_policy(policy)
    task = resolve_task(problem, discount, masked=policy is not None and policy.uses_action_masks)
    max_iters = check_count("max_iters", max_iters)
    stop_below = check_finite("stop_below", stop_below)
    model = task.model
    if policy is not None:
        choice_probabilities, invalid_action_probabilities = compute_choice_probabilities(
            task, to_tabular_policy(task, policy)
        )
        invalid_action_rewards = invalid_action_probabilities * (task.invalid_action_reward or 0)
    # Rows that are never written use no physical memory.
    max_row_count = min(max_iters + 1, MAX_TABLE_CELLS // model.num_states)
    history = np.empty((max_row_count, model.num_states))
    history[0] = np.where(model.ends, 0.0, check_finite("initial_value", initial_value))
    distances: list[float] = []
    for sweep in range(max_iters):
        check_size("values in a trace", (sweep + 2) * model.num_states, MAX_TABLE_CELLS)
        choice_q_values = bellman.compute_q_values(model, history[sweep], task.discount)
        if policy is None:
            history[sweep + 1] = bellman.compute_optimal_values(model, choice_q_values)
        else:
            values = bellman.compute_policy_values(model, choice_q_values, choice_probabilities)
            history[sweep + 1] = values + invalid_action_rewards
        distances.append(float(np.abs(history[sweep + 1] - history[sweep]).max()))
        if distances[-1] < stop_below:
            break
    return Trace(
        values=history[: len(distances) + 1],
        distances=np.array(distances),
        converged=distances[-1] < stop_below,
    )
