"""Conversion of any policy to a table over the states and actions of a task's model."""

import numpy as np

from mdp_gym.envs.space_mapping import is_index_space
from mdp_gym.utils.type_aliases import Mask

from ..task import Task
from .base import Policy, UndefinedActionError
from .induced_chain import build_task_policy
from .label_alignment import align_policy
from .observation_policy import ObservationPolicy
from .reachability import find_reachable_undefined_state
from .tabular import TableLabels, TabularPolicy
from .tabulation import tabulate_policy


def to_tabular_policy(task: Task, policy: Policy, horizon: int | None = None) -> TabularPolicy:
    """Return `policy` as a table with one row per model state, defined for `horizon` steps.

    In unreachable states for which `policy` is undefined, the table takes the first available
    action. `get_undefined_mask` identifies those states.

    Raises:
        UndefinedActionError: `policy` reaches a state for which it is undefined.
        ValueError: `policy` does not match the model's shape or does not cover `horizon`.
    """
    model = task.model
    _check_horizon(policy, horizon)
    if not isinstance(policy, TabularPolicy) or _requires_tabulation(task, policy):
        tabular = tabulate_policy(task, policy, horizon)
    elif isinstance(policy, ObservationPolicy):
        tabular = policy
    else:
        tabular = _reindex_by_state(task, policy)
    if tabular.is_constant:
        return TabularPolicy(np.full(model.num_states, tabular.table))
    shape = tabular.rules.array.shape[1:]
    if shape != (model.num_states, model.num_actions)[: len(shape)]:
        raise ValueError(
            f"the policy's table has shape {shape}, but the problem has {model.num_states} states "
            f"and {model.num_actions} actions"
        )
    if model.is_logged and task.invalid_action_reward is None:
        tabular = _mark_unlogged_actions(task, tabular)
    undefined_mask = get_undefined_mask(task, tabular)
    if undefined_mask is None:
        return tabular
    return _fill_undefined_states(task, tabular, undefined_mask, horizon)


def get_undefined_mask(task: Task, policy: TabularPolicy) -> Mask | None:
    """Return the nonterminal states in which a converted `policy` is undefined, or None if none."""
    is_terminal = task.model.ends
    if policy.undefined_mask is None or policy.undefined_mask is is_terminal:
        return None
    undefined_mask = policy.undefined_mask & ~is_terminal
    return undefined_mask if undefined_mask.any() else None


def attach_task_labels(task: Task, policy: TabularPolicy) -> TabularPolicy:
    """Return a converted `policy` with the labels of `task`, keeping its undefined states."""
    model = task.model
    result = build_task_policy(task, policy.rules)
    undefined_mask = get_undefined_mask(task, policy)
    if undefined_mask is not None:
        result.labels = TableLabels.from_model(model, undefined_mask | model.ends)
    return result


def get_episode_limit(task: Task, policy: Policy) -> int | None:
    """Return the time limit of `task` or, if it has none, the horizon of `policy`."""
    return policy.horizon if task.time_limit is None else task.time_limit


def _check_horizon(policy: Policy, horizon: int | None) -> None:
    if policy.is_time_dependent and horizon is None:
        raise ValueError(
            "the policy depends on the time step, but horizon is None; pass a horizon or an env "
            "with a time limit"
        )
    if policy.horizon is not None and policy.horizon < (horizon or 0):
        raise ValueError(
            f"the policy is defined for {policy.horizon} steps, but the horizon is {horizon}"
        )


def _requires_tabulation(task: Task, policy: TabularPolicy) -> bool:
    """Return whether the entries of `policy` cannot be mapped to the model's indices by label."""
    if isinstance(policy, ObservationPolicy):
        return not policy.matches_model(task.model)
    if policy.labels is not None or policy.rules.is_stochastic:
        return False
    mapping = task.nontrivial_mapping
    return mapping is not None and not is_index_space(mapping.action_space)


def _reindex_by_state(task: Task, policy: TabularPolicy) -> TabularPolicy:
    """Return `policy`, whose rows are states or observations, with one row per model state."""
    model = task.model
    mapping = task.nontrivial_mapping
    labels = policy.labels
    if mapping is None or policy.is_constant or (labels and labels.states == model.states):
        return align_policy(policy, model.states, model.actions) if labels else policy
    row_count = policy.rules.num_states
    observation_count = len(mapping.observation_labels)
    if labels:
        policy = align_policy(
            policy,
            mapping.observation_labels,
            model.actions,
            allow_state_indices=mapping.has_index_observations,
        )
    elif row_count == model.num_states != observation_count:
        return policy
    elif not mapping.has_index_observations or row_count != observation_count:
        raise ValueError(
            f"a policy array with {row_count} rows cannot be indexed by observations in "
            f"{mapping.observation_space}; pass a function of the observation"
        )
    undefined_mask = policy.undefined_mask
    if undefined_mask is not None:
        undefined_mask = undefined_mask[..., mapping.observation_indices]
    return TabularPolicy(
        policy.rules.select_states(mapping.observation_indices),
        labels=TableLabels.from_model(model, undefined_mask),
    )


def _mark_unlogged_actions(task: Task, policy: TabularPolicy) -> TabularPolicy:
    """Make `policy` undefined where an empirical model has no transitions for its action."""
    model = task.model
    table = policy.rules.array
    if policy.rules.is_stochastic:
        is_unlogged = (table * ~model.action_mask).any(axis=2)
    else:
        is_in_range = (table >= 0) & (table < model.num_actions)
        is_unlogged = (
            is_in_range & ~model.action_mask[np.arange(model.num_states), table * is_in_range]
        )
    if policy.undefined_mask is not None:
        is_unlogged |= policy.undefined_mask
    undefined_mask = is_unlogged if policy.is_time_dependent else is_unlogged[0]
    return TabularPolicy(policy.rules, labels=TableLabels.from_model(model, undefined_mask))


def _fill_undefined_states(
    task: Task, policy: TabularPolicy, undefined_mask: Mask, horizon: int | None
) -> TabularPolicy:
    """Assign the first available action to the undefined states, which must be unreachable."""
    model = task.model
    state = find_reachable_undefined_state(model, policy.rules.truncate(horizon), undefined_mask)
    if state is not None:
        raise UndefinedActionError(
            f"the policy reaches state {model.states[state]!r}, but has no action there that "
            "exists in this problem. Define one, for example with labelled_policy(..., default=)"
        )
    first_actions = model.choice_action.take(model.choice_offsets[:-1], mode="clip")
    return TabularPolicy(
        policy.rules.fill_undefined(undefined_mask, first_actions),
        labels=TableLabels.from_model(model, undefined_mask),
    )
