"""Tabulation of a policy by querying it in every nonterminal state."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..task import Task
from .adapters import PredictorPolicy, parse_policy_output
from .base import Policy, UndefinedActionError
from .batched_prediction import predict_in_batches
from .determinism import DEFAULT_QUERY_COUNT, PolicyOutput, collect_deterministic_outputs
from .label_rules import LabelRule
from .tabular import TableLabels, TabularPolicy

_STOCHASTIC_POLICY_HINT = "Return the probability of each action, or use monte_carlo_evaluation"
_STOCHASTIC_RULE_HINT = "Return {action: probability} from rule instead of sampling an action"


class _QueryStates(NamedTuple):
    """The states to query, and for each nonterminal state the index of the query that covers it."""

    states: Indices
    output_indices: Indices | slice


def tabulate_policy(task: Task, policy: Policy, horizon: int | None) -> TabularPolicy:
    """Return the table of `policy`, with a rule for each of `horizon` steps if it depends on time.

    Raises:
        ValueError: `policy` returns an invalid action, or samples its actions.
    """
    model = task.model
    if isinstance(policy, LabelRule):
        query_state = policy.make_state_query(task)
    else:
        query_state = _make_state_query(task, policy)
    if horizon is not None and policy.is_time_dependent:
        check_size("states over all steps", horizon * model.num_states, MAX_TABLE_CELLS)
        return _tabulate_by_step(task, query_state, policy, horizon)

    def query_states(states: list[int]) -> list[PolicyOutput]:
        return collect_deterministic_outputs(
            lambda state: query_state(state, 0),
            states,
            policy=policy,
            get_state_label=lambda state: model.states[state],
            hint=_get_hint(policy),
        )

    queries = _select_query_states(task, policy.uses_action_masks)
    actions = None
    if isinstance(policy, PredictorPolicy):
        actions = predict_in_batches(task, policy, queries.states, query_states)
    outputs = query_states(queries.states.tolist()) if actions is None else actions.tolist()
    rule, undefined_mask = _build_decision_rule(task, outputs, queries.output_indices)
    return TabularPolicy(rule, labels=TableLabels.from_model(model, undefined_mask))


def _get_hint(policy: Policy) -> str:
    return _STOCHASTIC_RULE_HINT if isinstance(policy, LabelRule) else _STOCHASTIC_POLICY_HINT


def _make_state_query(task: Task, policy: Policy) -> Callable[[int, int], PolicyOutput]:
    """Return a function that queries `policy` with the observation of a state, at a step."""
    model = task.model
    mapping = task.nontrivial_mapping
    query = policy.make_query(is_sequential=False)
    masked = policy.uses_action_masks
    has_discrete_actions = mapping is None or isinstance(mapping.action_space, Discrete)

    def query_state(state: int, t: int) -> PolicyOutput:
        observation = mapping.get_observation(state) if mapping else state
        try:
            output: Any = query(observation, t, task.get_env_action_mask(state) if masked else None)
        except UndefinedActionError:
            return None
        if has_discrete_actions and type(output) is not int:
            output = parse_policy_output(
                output, model.num_actions, lambda: model.action_axis, lambda: model.states[state]
            )
            if isinstance(output, np.ndarray):
                return output
        action_index: int | None = mapping.get_action_index(output) if mapping else output
        if action_index is None and mapping:
            raise ValueError(f"the policy's action {output!r} is not in {mapping.action_space}")
        return action_index

    return query_state


def _tabulate_by_step(
    task: Task, query_state: Callable[[int, int], PolicyOutput], policy: Policy, horizon: int
) -> TabularPolicy:
    model = task.model
    queries = _select_query_states(task, masked=False)
    states: list[int] = queries.states.tolist()
    # Test determinism on evenly spaced (step, state) pairs, identified by their flat indices.
    pair_count = horizon * len(states)
    sample_count = min(pair_count, DEFAULT_QUERY_COUNT)
    pair_indices: list[int] = np.linspace(0, pair_count - 1, sample_count).astype(np.int64).tolist()
    collect_deterministic_outputs(
        lambda index: query_state(states[index % len(states)], index // len(states)),
        pair_indices,
        policy=policy,
        get_state_label=lambda index: model.states[states[index % len(states)]],
        hint=_get_hint(policy),
    )
    table: NDArray[Any] = np.zeros((horizon, model.num_states), dtype=np.int64)
    undefined_mask = np.zeros(table.shape, dtype=bool)
    for t in range(horizon):
        outputs = [query_state(state, t) for state in states]
        rule, undefined_mask[t] = _build_decision_rule(task, outputs, queries.output_indices)
        # The table holds action indices until the first stochastic rule, then probabilities.
        if rule.ndim == 2 and table.ndim == 2:
            table = _to_one_hot(table, model.num_actions)
        elif rule.ndim == 1 and table.ndim == 3:
            rule = _to_one_hot(rule, model.num_actions)
        table[t] = rule
    return TabularPolicy(table, timed=True, labels=TableLabels.from_model(model, undefined_mask))


def _select_query_states(task: Task, masked: bool) -> _QueryStates:
    """Select one nonterminal state per observation, or all of them if `masked` is set."""
    states = np.flatnonzero(~task.model.ends)
    mapping = task.nontrivial_mapping
    if mapping is None or masked:
        return _QueryStates(states=states, output_indices=slice(None))
    _, first_indices, output_indices = np.unique(
        mapping.observation_indices[states], return_index=True, return_inverse=True
    )
    return _QueryStates(states=states[first_indices], output_indices=output_indices)


def _build_decision_rule(
    task: Task, outputs: list[PolicyOutput], output_indices: Indices | slice
) -> tuple[NDArray[Any], Mask]:
    """Return an action or a probability vector for each state, and the mask of undefined states."""
    model = task.model
    output_types = set(map(type, outputs))
    is_stochastic = np.ndarray in output_types
    undefined_mask = model.ends.copy()
    if type(None) in output_types:
        is_undefined = np.array([output is None for output in outputs])
        undefined_mask[~model.ends] = is_undefined[output_indices]
        outputs = [0 if output is None else output for output in outputs]
    if is_stochastic:
        check_size("state-action pairs", model.num_states * model.num_actions, MAX_TABLE_CELLS)
        actions = np.arange(model.num_actions)
        outputs = [actions == output if type(output) is int else output for output in outputs]
    rows = np.array(outputs, dtype=float if is_stochastic else np.int64)
    rule = np.zeros((model.num_states, *rows.shape[1:]), dtype=rows.dtype)
    rule[~model.ends] = rows[output_indices]
    return rule, undefined_mask


def _to_one_hot(actions: Indices, num_actions: int) -> Floats:
    check_size("state-action pairs over all steps", actions.size * num_actions, MAX_TABLE_CELLS)
    return np.asarray(actions[..., None] == np.arange(num_actions), dtype=float)
