"""Selection of a policy's actions while an env is stepped."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

from mdp_gym.axes import Axis, LoggedLabels
from mdp_gym.envs.explored import get_index_labels, get_space_mapping
from mdp_gym.envs.space_mapping import enumerate_actions, make_label
from mdp_gym.envs.wrapper_inspection import find_action_masks_method
from mdp_gym.utils.type_aliases import Env, Labels

from .adapters import parse_policy_output
from .base import ActionSelector, Policy, UndefinedActionError
from .decision_rules import sample_action
from .label_alignment import align_policy
from .label_rules import LabelRule
from .logged_policy import LoggedPolicy
from .observation_policy import ObservationPolicy
from .tabular import TabularPolicy


def make_action_selector(policy: Policy, env: Env, rng: np.random.Generator) -> ActionSelector:
    """Return a function that selects the actions of `policy` in `env`, sampling with `rng`."""
    if isinstance(policy, ObservationPolicy):
        return policy.make_tracking_selector(rng)
    if isinstance(policy, TabularPolicy):
        return _make_table_selector(policy, env, rng)
    if isinstance(policy, LabelRule):
        return _make_rule_selector(policy, env, rng)
    return _make_query_selector(policy, env, rng)


def _make_rule_selector(policy: LabelRule, env: Env, rng: np.random.Generator) -> ActionSelector:
    state_labels, action_labels = get_index_labels(env)
    action_axis = Axis("action", action_labels)
    actions = _list_env_actions(env, action_labels)

    def select_action(observation: Any, t: int, reward: float) -> Any:
        label = make_label(observation) if state_labels is None else state_labels[observation]
        return actions[policy.select_action_index(label, t, action_axis, rng)]

    return select_action


def _make_query_selector(policy: Policy, env: Env, rng: np.random.Generator) -> ActionSelector:
    query = policy.make_query(is_sequential=True)
    space = env.action_space
    get_action_mask = _make_mask_getter(env) if policy.uses_action_masks else lambda: None
    if not isinstance(space, Discrete):
        return lambda observation, t, reward: query(observation, t, get_action_mask())

    def get_actions() -> Axis:
        return Axis("action", get_index_labels(env)[1])

    def select_action(observation: Any, t: int, reward: float) -> int:
        output = query(observation, t, get_action_mask())
        if type(output) is int:
            return output
        parsed = parse_policy_output(
            output, int(space.n), get_actions, lambda: _get_label(env, observation)
        )
        return parsed if isinstance(parsed, int) else int(space.start) + sample_action(parsed, rng)

    return select_action


def _make_mask_getter(env: Env) -> Callable[[], ArrayLike | None]:
    space = env.action_space
    default_mask = np.ones(space.n, bool) if isinstance(space, Discrete) else None
    return find_action_masks_method(env) or (lambda: default_mask)


def _make_table_selector(
    policy: TabularPolicy, env: Env, rng: np.random.Generator
) -> ActionSelector:
    if policy.labels is None and not policy.rules.is_stochastic:
        return lambda observation, t, reward: policy.select_action(observation, t, rng)
    state_labels, action_labels = get_index_labels(env)
    actions = _list_env_actions(env, action_labels)
    observations: Axis | None = None
    if policy.labels:
        if state_labels is None:  # Observations are not indices, so each is its own label.
            state_labels = policy.labels.states or ()
            observations = Axis("state", state_labels) if state_labels else None
        policy = align_policy(policy, state_labels, action_labels)
    if isinstance(policy, LoggedPolicy):  # It would take and return logged values, not indices.
        policy = TabularPolicy(policy.rules, labels=policy.labels)
    undefined_mask = None if policy.undefined_mask is None else np.atleast_2d(policy.undefined_mask)

    def select_action(observation: Any, t: int, reward: float) -> Any:
        row = observations.find_label(make_label(observation)) if observations else observation
        if row is None or (
            undefined_mask is not None and undefined_mask[t % len(undefined_mask), row]
        ):
            raise UndefinedActionError(
                f"the policy has no action for state {_get_label(env, observation)!r}"
            )
        return actions[policy.select_action(row, t, rng)]

    return select_action


def _list_env_actions(env: Env, action_labels: Labels) -> list[Any]:
    """Return the argument of `env.step` for each of `action_labels`."""
    mapping = get_space_mapping(env)
    # The env of an empirical model may have only some of the actions in its space.
    if mapping and isinstance(action_labels, LoggedLabels):
        return mapping.actions
    return enumerate_actions(env.action_space)


def _get_label(env: Env, observation: Any) -> object:
    """Return the label that identifies `observation` in an error message."""
    state_labels, _ = get_index_labels(env)
    return make_label(observation) if state_labels is None else state_labels[observation]
