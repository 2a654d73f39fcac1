"""A policy that is given by a function or a mapping over state and action labels."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any, override

import numpy as np

from mdp_gym.alignment import align_values
from mdp_gym.axes import Axis
from mdp_gym.envs.space_mapping import make_label
from mdp_gym.labelled_data import is_labelled, is_series
from mdp_gym.utils.type_aliases import Floats, Labels

from ..task import Task
from .adapters import has_time_parameter
from .base import Policy, PolicyQuery
from .decision_rules import are_distributions, sample_action
from .determinism import PolicyOutput
from .label_alignment import align_policy
from .labelled_tables import read_labelled_table

# What the rule of a table returns for a state that the table lacks. None may be an action label.
_NO_ENTRY = sentinel("_NO_ENTRY")


class LabelRule(Policy):
    """A policy that queries `rule(state)` or `rule(state, t)` by label, on any problem.

    Args:
        task: The task whose observations and actions a direct call uses.
        rule: Returns an action label, probabilities by action label, or None.
        default: The output to use where `rule` has none.
    """

    def __init__(self, task: Task, rule: Callable[..., object], default: object) -> None:
        self.rule = rule
        self.default = default
        self.is_time_dependent = has_time_parameter(rule)
        mapping = task.nontrivial_mapping
        self._states = task.model.states
        self._actions = task.model.action_axis
        self._mapping = mapping

    def __call__(self, observation: Any, t: int) -> Any:
        """Return the action for `observation` after `t` steps, sampling it if necessary."""
        mapping = self._mapping
        states: Labels | None = self._states
        if mapping:
            states = mapping.observation_labels if mapping.has_index_observations else None
        label = make_label(observation) if states is None else states[observation]
        index = self.select_action_index(label, t, self._actions, self._rng)
        return mapping.actions[index] if mapping else index

    @override
    def make_query(self, *, is_sequential: bool) -> PolicyQuery:
        return lambda observation, t, action_mask: self(observation, t)

    def make_state_query(self, task: Task) -> Callable[[int, int], PolicyOutput]:
        """Return a function from a state index of `task` and a step to the policy's output."""
        actions = task.model.action_axis
        return lambda state, t: self._compute_output(task.get_observed_label(state), t, actions)

    def select_action_index(
        self, state: Hashable, t: int, actions: Axis, rng: np.random.Generator
    ) -> int:
        """Return an index into `actions` for the state with the label `state`."""
        output = self._compute_output(state, t, actions)
        return output if isinstance(output, int) else sample_action(output, rng)

    def _compute_output(self, state: Hashable, t: int, actions: Axis) -> int | Floats:
        output = self.rule(state, t) if self.is_time_dependent else self.rule(state)
        if output is _NO_ENTRY or (output is None and actions.find_label(None) is None):
            if self.default is None:
                raise ValueError(
                    f"rule has no action for state {state!r}; add one, or pass default="
                )
            output = self.default
        index = actions.find_key(output)
        if index is not None:
            return index
        name = f"the output of rule in state {state!r}"
        if not (isinstance(output, Mapping) or is_series(output)):
            raise actions.make_unknown_label_error(name, [output])
        probabilities = align_values(name, output, [actions], required=False)
        if not are_distributions(probabilities):
            raise ValueError(
                f"the policy's probabilities in state {state!r} must be nonnegative and sum to 1, "
                f"got {output}"
            )
        return probabilities

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng()


def make_lookup_rule(task: Task, table: Any) -> tuple[Callable[..., object], int | None]:
    """Return a rule that looks up a mapping or a labelled table, and the table's horizon."""
    if isinstance(table, Mapping):
        return _make_mapping_rule(task, table), None
    if not is_labelled(table):
        raise ValueError(
            f"rule must be a function, a mapping, a Series or a DataFrame, got a "
            f"{type(table).__name__}"
        )
    states = task.observation_axis
    actions = task.model.actions
    policy = align_policy(read_labelled_table(table, allow_indices=False), states.labels, actions)
    undefined_mask = np.atleast_2d(np.asarray(policy.undefined_mask))

    def look_up_output(state: Hashable, t: int) -> object:
        row = states.find_label(state)
        if row is None or undefined_mask[t, row]:
            return _NO_ENTRY
        output = policy.rules.get_output(t, row)
        return (
            actions[output] if isinstance(output, int) else dict(zip(actions, output, strict=True))
        )

    if policy.horizon is None:
        return lambda state: look_up_output(state, 0), None
    return look_up_output, policy.horizon


def _make_mapping_rule(task: Task, table: Mapping[Any, object]) -> Callable[[Hashable], object]:
    states = task.observation_axis
    indices = list(map(states.find_key, table))
    mapping = task.nontrivial_mapping
    # Exploration lists only the reachable observations, and a table may cover others as well.
    is_axis_complete = not task.model.is_logged and (not mapping or mapping.has_index_observations)
    if None in indices and is_axis_complete:
        unknown_keys = [key for key, index in zip(table, indices, strict=True) if index is None]
        raise states.make_unknown_label_error("rule", unknown_keys)
    key_by_index = dict(zip(indices, table, strict=True))

    def look_up_output(state: Hashable) -> object:
        key = key_by_index.get(states.find_label(state), state)
        # A `defaultdict` has an output for every state.
        return table[key] if key in table or hasattr(table, "__missing__") else _NO_ENTRY

    return look_up_output
