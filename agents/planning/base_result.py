"""Access to a result's policy by label: for one state, or as a DataFrame."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
lazy import pandas

from mdp_gym.axes import LoggedLabels
from mdp_gym.product_labels import get_field_names
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.frames import build_label_series, check_pandas_installed
from mdp_gym.utils.type_aliases import Floats, Labels
from mdp_gym.validation import compute_stable_order

from ..policies.decision_rules import Support
from .result_formatting import ResultFormatter
from .state_lookup import query_state


class PolicyResult(ResultFormatter):
    """The base class of results that hold a policy and one number per state."""

    def action_of(self, state: object, t: int = 0) -> Hashable:
        """Return the policy's action in one state.

        Args:
            state: A state label, or an observation of the env.
            t: The number of steps already taken.

        Returns:
            The label of the action, or of the most likely action if the policy is stochastic.
                None in a terminal state.

        Raises:
            ModelError: `state` is unknown, or is an observation of several states whose actions
                differ.
        """
        model = self.model
        actions = self.policy.rules.get_most_likely_actions(t)

        def get_action_label(state_index: int) -> Hashable:
            return None if model.ends[state_index] else model.actions[actions[state_index]]

        return query_state(self._task, state, t, get_action_label)

    def chances_of(self, state: object, t: int = 0) -> dict[Hashable, float]:
        """Return the policy's action probabilities in one state.

        Args:
            state: A state label, or an observation of the env.
            t: The number of steps already taken.

        Returns:
            The nonzero probabilities, by action label. Empty in a terminal state.

        Raises:
            ModelError: `state` is unknown, or is an observation of several states whose
                probabilities differ.
        """
        model = self.model
        actions = np.arange(model.num_actions)

        def get_probabilities(state_index: int) -> Floats:
            probabilities = self.policy.rules.get_probabilities(t, np.array([state_index]), actions)
            return 0 * probabilities if model.ends[state_index] else probabilities

        probabilities = query_state(self._task, state, t, get_probabilities).tolist()
        return {
            action: probability
            for action, probability in zip(model.actions, probabilities, strict=True)
            if probability
        }

    def to_frame(self) -> pandas.DataFrame:
        """Return the policy and the values as a pandas DataFrame.

        Returns:
            One row per state, with the columns `state`, `action`, and `value` or `gain`. With a
                horizon there is one row per step and state, and a column `step`. A stochastic
                policy has one row for each action that it may take, and a column `probability`.
                Each named field of the state or action labels adds a column.

        Raises:
            ImportError: pandas is not installed.
            ModelError: The DataFrame would exceed the size limit.
        """
        check_pandas_installed()
        model = self.model
        horizon = self._get_horizon()
        steps = range(1 if horizon is None else horizon)
        check_size("step-state pairs", len(steps) * model.num_states, MAX_TABLE_CELLS)
        rows = self.list_policy_rows(len(steps))
        values = np.reshape([self._get_state_values(t) for t in steps], (-1, model.num_states))
        actions = [*model.actions, None]  # index -1 selects None
        columns = {
            "state": build_label_series(model.states, rows.states),
            "action": build_label_series(actions, rows.actions),
            self._VALUE_NAME: values[rows.steps, rows.states],
        }
        if horizon is not None:
            columns["step"] = rows.steps
        if self.policy.rules.is_stochastic:
            columns["probability"] = rows.probabilities
        for noun, labels, indices in [
            ("state", model.states, rows.states),
            ("action", actions, rows.actions),
        ]:
            for field_name, cells in _extract_field_columns(labels).items():
                is_reserved = field_name in columns or field_name in ("step", "probability")
                column_name = f"{noun}_{field_name}" if is_reserved else field_name
                columns[column_name] = build_label_series(cells, indices)
        return pandas.DataFrame(columns)

    def list_policy_rows(self, step_count: int) -> Support:
        """List the actions that the policy may take, ordered by step, state and action.

        Args:
            step_count: The number of steps to list.

        Returns:
            Parallel arrays. A terminal state has one entry per step, with the action -1.
        """
        model = self.model
        rules = self.policy.rules
        terminal_states = np.flatnonzero(model.ends)
        if isinstance(model.states, LoggedLabels):
            terminal_states = np.intersect1d(terminal_states, list(model.states.values))
        shape = step_count, *rules.array.shape[1:]
        timed_rules = replace(rules, array=np.broadcast_to(rules.array[:step_count], shape))
        support = timed_rules.compute_support(~model.ends)
        terminal_count = step_count * len(terminal_states)
        states = np.append(support.states, np.tile(terminal_states, step_count))
        steps = np.append(support.steps, np.arange(step_count).repeat(len(terminal_states)))
        actions = np.append(support.actions.astype(np.int64), np.full(terminal_count, -1))
        probabilities = np.append(support.probabilities, np.ones(terminal_count))
        order = compute_stable_order(steps * model.num_states + states)
        return Support(states[order], steps[order], actions[order], probabilities[order])


def _extract_field_columns(labels: Labels) -> dict[str, list[Hashable]]:
    """Return the values of each named field of `labels`, with None where it is absent."""
    field_names = get_field_names(labels)
    labels = list(labels) if field_names else []
    return {name: [getattr(label, name, None) for label in labels] for name in field_names}
