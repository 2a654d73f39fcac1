"""Predefined policies, and constructors of policies from Q tables and from labels."""

from collections.abc import Callable, Mapping
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from mdp_gym.envs.space_mapping import SpaceMapping, make_label
from mdp_gym.labelled_data import is_labelled
from mdp_gym.problems import dice, tram
from mdp_gym.utils.argument_checks import check_fraction
from mdp_gym.utils.type_aliases import Floats, Indices, Labels

from ..task import Problem, Task, resolve_task
from .induced_chain import build_task_policy
from .label_rules import LabelRule, make_lookup_rule
from .tabular import TableLabels, TabularPolicy
from .tabulation import tabulate_policy


def _make_constant_policy(action: int, actions: Labels) -> TabularPolicy:
    policy = TabularPolicy(action, labels=TableLabels(states=None, actions=actions))
    policy.__doc__ = f"The policy that takes the action {actions[action]!r} in every state."
    return policy


always_walk = _make_constant_policy(tram.WALK, tram.ACTIONS)
"""The policy of the tram problem that takes the action `"walk"` in every state."""

always_quit = _make_constant_policy(dice.QUIT, dice.ACTIONS)
"""The policy of the dice game that takes the action `"quit"` in every state."""

always_stay = _make_constant_policy(dice.STAY, dice.ACTIONS)
"""The policy of the dice game that takes the action `"stay"` in every state."""

type QTable = ArrayLike | Mapping[Any, Any]


def tram_if_possible(env: Problem) -> TabularPolicy:
    """Return the policy that takes the tram unless it would pass the last location.

    Args:
        env: The tram problem, as an env, a `Model` or an `MDP`.

    Returns:
        A deterministic policy.

    Raises:
        ValueError: The actions of `env` are not `"walk"` and `"tram"`.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> mdp_agents.tram_if_possible(mdp_gym.FlakyTramEnv()).table.tolist()
        [1, 1, 1, 1, 1, 0, 0, 0, 0, 0]
    """
    task = resolve_task(env)
    model = task.model
    mapping = task.nontrivial_mapping
    if set(model.actions) != set(tram.ACTIONS):
        raise ValueError(
            f"tram_if_possible requires the actions 'walk' and 'tram', got {model.actions}"
        )
    location_indices = mapping.observation_indices if mapping else np.arange(model.num_states)
    location_count = len(mapping.observation_labels) if mapping else model.num_states
    walk_action = model.actions.index(tram.ACTIONS[tram.WALK])
    tram_action = model.actions.index(tram.ACTIONS[tram.TRAM])
    actions = np.where(location_indices < location_count // 2, tram_action, walk_action)
    return build_task_policy(task, actions)


def random_policy(problem: Problem, *, seed: int | None = None) -> TabularPolicy:
    """Return the policy that selects uniformly among the available actions.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        seed: Seed for direct calls of the policy. `rollout` and `monte_carlo_evaluation` use their
            own `seed` instead.

    Returns:
        A stochastic policy.

    Raises:
        ModelError: No finite model of `problem` can be extracted.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> mdp_agents.random_policy(mdp_gym.DiceGameEnv()).table[0].tolist()
        [0.5, 0.5]
    """
    return build_random_policy(resolve_task(problem), seed)


def build_random_policy(task: Task, seed: int | None = None) -> TabularPolicy:
    """Like `random_policy`, for a resolved `task`."""
    policy = build_task_policy(task, _compute_uniform_probabilities(task), seed=seed)
    # Unlike a planned policy, this one is also defined in terminal states.
    policy.labels = TableLabels.from_model(task.model, undefined_mask=None)
    return policy


def greedy_policy(problem: Problem, q_table: QTable) -> TabularPolicy:
    """Return the policy that takes the available action with the largest Q value.

    Ties are broken in favor of the lowest action index.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        q_table: Q values of shape `(num_states, num_actions)`, an array for which
            `q_table[observation]` holds the Q value of each action, or a DataFrame or mapping by
            state and action label.

    Returns:
        A deterministic policy.

    Raises:
        ValueError: `q_table` has the wrong shape, or contains NaN for an available action.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> policy = mdp_agents.greedy_policy(mdp_gym.DiceGameEnv(), [[10, 12], [0, 0]])
        >>> policy(0)
        1
    """
    task = resolve_task(problem)
    return build_task_policy(task, _compute_greedy_actions(task, q_table))


def epsilon_greedy(problem: Problem, q_table: QTable, epsilon: float) -> TabularPolicy:
    """Return the mixture of `random_policy` and `greedy_policy`.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        q_table: Q values, in any form that `greedy_policy` accepts.
        epsilon: Probability of selecting uniformly among the available actions.

    Returns:
        A stochastic policy.

    Raises:
        ValueError: `epsilon` is not in [0, 1], or `q_table` has the wrong shape or contains NaN
            for an available action.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> policy = mdp_agents.epsilon_greedy(mdp_gym.DiceGameEnv(), [[10, 12], [0, 0]], 0.5)
        >>> policy.table[0].tolist()
        [0.25, 0.75]
    """
    task = resolve_task(problem)
    epsilon = check_fraction("epsilon", epsilon)
    probabilities = epsilon * _compute_uniform_probabilities(task)
    greedy_actions = _compute_greedy_actions(task, q_table)
    probabilities[np.arange(len(probabilities)), greedy_actions] += 1 - epsilon
    return build_task_policy(task, probabilities)


@overload
def labelled_policy(
    problem: Problem, rule: Callable[[Any], object] | Mapping[Any, object], *, default: object = ...
) -> TabularPolicy: ...


@overload
def labelled_policy(problem: Problem, rule: object, *, default: object = ...) -> Any: ...


def labelled_policy(
    problem: Problem, rule: object, *, default: object = None
) -> TabularPolicy | LabelRule:
    """Convert a rule over state and action labels to a policy.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        rule: A function, mapping or Series from a state label to an action label, or to a mapping
            `{action label: probability}`. A function may take the step as a second argument `t`,
            and is not queried in terminal states. Alternatively a DataFrame of probabilities by
            state and action, or the result of `Solution.to_frame`.
        default: The output to use where `rule` returns None or has no entry.

    Returns:
        A policy, which is stochastic if any output is a mapping. It is a `TabularPolicy`, unless
            `rule` is a function of `(state, t)`: that is queried once the horizon is known.

    Raises:
        ValueError: `rule` has an entry for an unknown state, has no output for a nonterminal state
            and `default` is None, or returns an unknown action, invalid probabilities, or different
            outputs for one state.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> env = mdp_gym.FlakyTramEnv()
        >>> mdp_agents.labelled_policy(env, {5: "tram"}, default="walk").table.tolist()
        [0, 0, 0, 0, 1, 0, 0, 0, 0, 0]
    """
    task = resolve_task(problem)
    function, horizon = (rule, None) if callable(rule) else make_lookup_rule(task, rule)
    policy = LabelRule(task, function, default)
    if policy.is_time_dependent and horizon is None:
        return policy
    return build_task_policy(task, tabulate_policy(task, policy, horizon).rules)


def _compute_uniform_probabilities(task: Task) -> Floats:
    is_allowed = task.model.action_mask | task.model.ends[:, None]
    return np.asarray(is_allowed / is_allowed.sum(axis=1, keepdims=True))


def _compute_greedy_actions(task: Task, q_table: QTable) -> Indices:
    model = task.model
    mapping = task.nontrivial_mapping
    is_available = model.action_mask
    if is_labelled(q_table):
        q_table = task.align_state_values(
            "q_table", q_table, other_axes=[model.action_axis], required=is_available
        )
    q_values = np.asarray(q_table, dtype=np.float64)
    if mapping and q_values.shape != is_available.shape:
        q_values = _reindex_q_table_by_state(q_values, mapping)
    if q_values.shape != is_available.shape:
        raise ValueError(
            f"q_table must have shape (num_states, num_actions) = {is_available.shape}, "
            f"got {q_values.shape}"
        )
    max_q_values = np.where(is_available, q_values, -np.inf).max(axis=1)
    if np.isnan(max_q_values).any():
        state_label = model.states[int(np.isnan(max_q_values).argmax())]
        raise ValueError(
            f"q_table contains NaN in state {state_label!r}; the learner may have diverged"
        )
    return np.asarray((is_available & (q_values == max_q_values[:, None])).argmax(axis=1))


def _reindex_q_table_by_state(q_values: Floats, mapping: SpaceMapping) -> Floats:
    """Convert `q_values`, which the env's observations index, to one row per model state."""
    keys: list[Any] = [make_label(observation) for observation in mapping.observations]
    try:
        return np.array([q_values[key] for key in keys])[mapping.observation_indices]
    except IndexError:
        raise ValueError(
            f"a q_table of shape {q_values.shape} cannot be indexed by observations in "
            f"{mapping.observation_space}"
        ) from None
