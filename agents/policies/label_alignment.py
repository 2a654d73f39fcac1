"""Alignment of a tabular policy with a problem whose labels differ in content or order."""

from typing import Any

import numpy as np

from mdp_gym.alignment import find_key_indices
from mdp_gym.axes import Axis, LoggedLabels, has_no_labels, is_integer
from mdp_gym.labelled_data import Keys
from mdp_gym.product_labels import ProductLabels
from mdp_gym.utils.text_formatting import format_label_list
from mdp_gym.utils.type_aliases import Indices, Labels

from .labelled_tables import TableKeys
from .tabular import TableLabels, TabularPolicy

_LOGGED_INTEGERS_HINT = (
    "If they are observations and actions of an env, pass env= to from_experience. If they are "
    "labels, use labelled_policy(problem, solution.to_frame())"
)
_TABLE_INTEGERS_HINT = "For labels, use labelled_policy(problem, policy); for indices, an array"


def align_policy(
    policy: TabularPolicy, states: Labels, actions: Labels, *, allow_state_indices: bool = True
) -> TabularPolicy:
    """Reindex `policy`, which must have labels, by the labels `states` and `actions`.

    The result is undefined in a state that `policy` lacks, or in which it takes an action that is
    not in `actions`.

    Args:
        policy: The policy to align.
        states: The target state labels.
        actions: The target action labels.
        allow_state_indices: Whether the rows of a policy without state labels may be read as
            indices into `states`. This requires that the order of `states` is visible to the user.

    Raises:
        ValueError: The labels cannot be matched, or can be matched in two different ways.
    """
    labels = policy.labels
    assert labels is not None
    if labels.states is None:
        return _align_constant_policy(labels.actions[int(policy.table)], actions)
    rows = _find_source_indices("state", labels.states, states, allow_state_indices)
    source_actions = _get_action_labels(labels.states, labels.actions)
    target_actions = _get_action_labels(states, actions)
    columns = _find_source_indices("action", source_actions, target_actions, allow_indices=True)
    if rows is None and columns is None:
        return policy
    rules = policy.rules
    undefined_mask = labels.undefined_mask
    if undefined_mask is None:
        undefined_mask = np.zeros(len(labels.states), dtype=bool)
    if rows is not None:
        rules = rules.select_states(rows)
        undefined_mask = undefined_mask[..., rows] | (rows < 0)
    if columns is not None:
        new_indices = _invert_indices(columns, max(len(labels.actions), 1))
        rules, uses_removed_action = rules.renumber_actions(new_indices, len(actions))
        undefined_mask = undefined_mask | uses_removed_action
    return TabularPolicy(
        rules, labels=TableLabels(states=states, actions=actions, undefined_mask=undefined_mask)
    )


def _get_action_labels(states: Labels, actions: Labels) -> Labels:
    """Return `actions`. Those of `from_function` are labels, even if they are `range(n)`."""
    return tuple(actions) if isinstance(states, ProductLabels) else actions


def _align_constant_policy(label: Any, actions: Labels) -> TabularPolicy:
    """Align a policy such as `always_walk`, which takes the action `label` in every state."""
    index = Axis("action", actions).find_label(label)
    if index is None:
        raise ValueError(
            f"the policy takes {label!r}, but the problem's actions are "
            f"{format_label_list(actions)}. To select an action by index, pass that integer as the "
            "policy"
        )
    return TabularPolicy(index)


def _find_source_indices(
    noun: str, source: Labels, target: Labels, allow_indices: bool
) -> Indices | None:
    """Return the index in `source` of each `target` label, or -1. Return None if they are equal.

    How they are matched depends on the kind of each, as `mdp_gym.axes` records it.
    """
    if source is target or source == target:
        return None
    source = _get_env_labels(source)
    target = _get_env_labels(target)
    if isinstance(source, TableKeys):
        return _invert_indices(_locate_table_keys(source, Axis(noun, target)), len(target))
    source_is_logged = isinstance(source, LoggedLabels)
    target_is_logged = isinstance(target, LoggedLabels)
    source_has_labels = not (source_is_logged or has_no_labels(source))
    target_has_labels = not (target_is_logged or has_no_labels(target))
    if isinstance(source, LoggedLabels) and target_has_labels and allow_indices:
        return _invert_indices(_locate_logged_integers(source, Axis(noun, target)), len(target))
    if isinstance(target, LoggedLabels) and source_has_labels:
        return _locate_logged_integers(target, Axis(noun, source))
    if has_no_labels(source) and target_has_labels and allow_indices and len(source) <= len(target):
        return _invert_indices(np.arange(len(source)), len(target))
    if source_has_labels and has_no_labels(target):
        _check_unambiguous(noun, source, target)
    indices = map(Axis(noun, source).find_label, target)
    return np.array([-1 if index is None else index for index in indices], dtype=np.int64)


def _get_env_labels(labels: Labels) -> Labels:
    """Return the env's own labels, if `labels` were logged from a known env."""
    if isinstance(labels, LoggedLabels) and labels.space is not None:
        return labels.labels
    return labels


def _locate_table_keys(keys: TableKeys, axis: Axis) -> Indices:
    """Return the index on `axis` of each of `keys`, all of which must match."""
    if keys.may_be_indices and all(_is_whole_number(key) for key in keys):
        integers: list[Any] = list(keys)
        name = f"the policy's {axis.noun}s"
        return axis.resolve_integers(name, list(map(int, integers)), _TABLE_INTEGERS_HINT)
    [indices] = find_key_indices("policy", Keys(keys), [axis])
    return indices


def _is_whole_number(key: object) -> bool:
    """Return whether `key` is an integer. An empty cell makes pandas store those as floats."""
    return isinstance(key, int | np.integer) or (isinstance(key, float) and key.is_integer())


def _locate_logged_integers(logged: LoggedLabels, axis: Axis) -> Indices:
    """Return the index on `axis` of each of the `logged` labels, or -1."""
    integers = {index: value for index, value in logged.values.items() if is_integer(value)}
    indices = np.full(len(logged), -1)
    indices[list(integers)] = axis.resolve_integers(
        f"the logged {axis.noun}s", list(integers.values()), _LOGGED_INTEGERS_HINT
    )
    return indices


def _check_unambiguous(noun: str, source: Labels, target: Labels) -> None:
    """Raise `ValueError` if the indices `target` could be positions in `source`, or its labels."""
    if len(source) == len(target) and all(map(is_integer, source)) and list(source) != list(target):
        raise ValueError(
            f"the policy has the {noun} labels {format_label_list(source)}, but the problem has "
            "only indices. To match them by position, pass policy.table"
        )


def _invert_indices(indices: Indices, size: int) -> Indices:
    """Return the position in `indices` of each integer below `size`, or -1."""
    positions = np.full(size, -1)
    positions[indices[indices >= 0]] = np.flatnonzero(indices >= 0)
    return positions
