"""The display of a result: as text, and as HTML in a notebook."""

from collections.abc import Sequence
from functools import cached_property
from html import escape
from numbers import Real
from typing import ClassVar

import numpy as np

from mdp_gym import Model
from mdp_gym.axes import LoggedLabels
from mdp_gym.product_labels import ProductLabels
from mdp_gym.utils.text_formatting import abbreviate_labels, format_columns, format_label
from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..policies.conversion import get_undefined_mask
from ..policies.tabular import TabularPolicy
from ..task import Task

APPROXIMATION_NOTICE = (
    "Approximation: values and error bounds refer to the discretized model, not to the real env."
)

_MAX_LISTED_STATES = 20
_MAX_OVERVIEW_ITEMS = 12  # state ranges or actions in the one-line overview of a policy
_MAX_LABEL_WIDTH = 60
_MIN_LISTED_PROBABILITY = 0.005  # a smaller probability would be displayed as 0%


def append_approximation_notice(text: str, is_approximate: bool) -> str:
    """Return `text`, followed by `APPROXIMATION_NOTICE` on a new line if `is_approximate`."""
    return f"{text}\n{APPROXIMATION_NOTICE}" if is_approximate else text


def format_probability(probability: float) -> str:
    """Format a whole percentage. Only an exact 0 or 1 is displayed as 0% or 100%."""
    text = f"{probability:.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(text, text) if 0 < probability < 1 else text


def format_action_probabilities(
    action_names: list[str], probabilities: Floats, max_count: int = _MAX_OVERVIEW_ITEMS
) -> list[str]:
    """Format each action of a distribution, in at most `max_count` items.

    The least likely actions are merged into a final item. A certain action has no percentage.
    """
    ranking = np.argsort(-probabilities, kind="stable")[: np.count_nonzero(probabilities)]
    if probabilities[ranking[0]] >= 1:
        return [action_names[ranking[0]]]
    listed_count = max(int((probabilities >= _MIN_LISTED_PROBABILITY).sum()), 1)
    if len(ranking) == listed_count + 1:  # a single remaining action is listed by name
        listed_count += 1
    if len(ranking) > max_count:
        listed_count = min(listed_count, max_count - 1)
    items = []
    for action in np.sort(ranking[:listed_count]).tolist():
        name = action_names[action]
        separator = ": " if name[-1:].isdigit() else " "  # "2 44%" could be read as one number
        items.append(name + separator + format_probability(probabilities[action]))
    if len(merged_actions := ranking[listed_count:]):
        total = format_probability(probabilities[merged_actions].sum())
        items.append(f"{len(merged_actions):,} others {total}")
    return items


def find_states_with_action(task: Task, policy: TabularPolicy, t: int) -> Mask:
    """Return a mask of the nonterminal states in which `policy` is defined at step `t`."""
    if not policy.table.size:  # the horizon is 0
        return np.zeros(task.model.num_states, dtype=bool)
    undefined_mask = get_undefined_mask(task, policy)
    if undefined_mask is None:
        return ~task.model.ends
    return ~(task.model.ends | (undefined_mask[t] if undefined_mask.ndim == 2 else undefined_mask))


class ResultFormatter:
    """A mixin that displays the first states' values and actions, and an overview of the policy."""

    model: Model
    policy: TabularPolicy
    converged: bool
    _task: Task

    _VALUE_NAME: ClassVar[str]  # the name of the column that `_get_state_values` fills

    def __repr__(self) -> str:
        rows = self._build_rows()
        numeric_columns = range(1, len(rows[0]) - 1)
        return "\n".join(format_columns(rows, numeric_columns) + self._format_footer())

    def _repr_html_(self) -> str:
        header, *rows = self._build_rows()
        body = _format_html_row("th", header) + "".join(_format_html_row("td", row) for row in rows)
        footer = "<br>".join(map(escape, self._format_footer()))
        # The two classes keep MathJax from parsing dollar signs in labels as formulas.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>{body}</table><p>{footer}</p></div>'
        )

    def _get_state_values(self, t: int) -> Floats:
        """Return the number to display for each state after `t` steps."""
        raise NotImplementedError

    def _get_horizon(self) -> int | None:
        """Return the number of planned steps, or None if the result does not depend on the step."""
        return None

    def _format_summary(self) -> list[str]:
        """Return the lines that summarize the result from the start distribution."""
        raise NotImplementedError

    @cached_property
    def _action_names(self) -> list[str]:
        return abbreviate_labels(self.model.actions, _MAX_LABEL_WIDTH)

    @cached_property
    def _has_action(self) -> Mask:
        return find_states_with_action(self._task, self.policy, 0)

    @cached_property
    def _listable_states(self) -> Sequence[int]:
        """All states but the placeholders for integers that an empirical model's log skips."""
        labels = self.model.states
        return sorted(labels.values) if isinstance(labels, LoggedLabels) else range(len(labels))

    def _build_rows(self) -> list[tuple[str, ...]]:
        """Return the header, and one row for each listed state."""
        values = self._get_state_values(0)
        states = self._listable_states[:_MAX_LISTED_STATES]
        labels = [self.model.states[state] for state in states]
        state_header = "state"
        if isinstance(self.model.states, ProductLabels):  # name the fields once, in the header
            state_header = ", ".join(self.model.states.fields)
            labels = [_join_fields(label) for label in labels]
        state_names = abbreviate_labels(labels, _MAX_LABEL_WIDTH)
        suffix = "" if self._get_horizon() is None else " at step 0"
        header = (state_header, self._VALUE_NAME + suffix, "action" + suffix)
        rows = [
            (name, f"{values[state]:.6g}", self._format_action(state))
            for state, name in zip(states, state_names, strict=True)
        ]
        return [header, *rows]

    def _format_action(self, state: int) -> str:
        """Format the action, or the action probabilities, of `state` at step 0."""
        if self.model.ends[state] or not self.policy.table.size:
            return "(end)"
        if not self._has_action[state]:
            return "(undefined)"
        names = self._action_names
        output = self.policy.rules.get_output(0, state)
        if isinstance(output, int):
            return names[output]
        return ", ".join(format_action_probabilities(names, output))

    def _format_footer(self) -> list[str]:
        lines = []
        unlisted_count = len(self._listable_states) - _MAX_LISTED_STATES
        if unlisted_count > 0:
            lines.append(f"... and {unlisted_count:,} more states")
            if self._has_action.any():
                lines.append(f"{self.policy.caption}: {self._format_policy_overview()}")
        lines += self._format_summary()
        if self.model.is_approximate:
            lines.append(APPROXIMATION_NOTICE)
        if not self.converged:
            lines.append("Not converged: the error may exceed the tolerance.")
        return lines

    def _format_policy_overview(self) -> str:
        """Format state ranges, as in "0-73 keep, 74-89 replace", or counts if there are many."""
        labels = self.model.states
        states = np.flatnonzero(self._has_action)
        if not isinstance(labels, range) and all(
            isinstance(labels[i], Real) for i in states.tolist()
        ):
            # A range such as "3-7" must contain exactly the labels between its bounds.
            states = states[np.argsort(np.array([labels[state] for state in states.tolist()]))]
        actions = self.policy.rules.get_most_likely_actions(0)[states]
        range_starts = np.flatnonzero(np.diff(actions.astype(np.int64), prepend=-1))
        if len(range_starts) > _MAX_OVERVIEW_ITEMS:
            return self._format_action_counts(actions)
        items = []
        for start, stop in zip(range_starts, [*range_starts[1:], len(states)], strict=True):
            first_name = format_label(labels[states[start]], _MAX_LABEL_WIDTH // 2)
            last_name = format_label(labels[states[stop - 1]], _MAX_LABEL_WIDTH // 2)
            separator = "-" if first_name.isdigit() and last_name.isdigit() else " to "
            state_range = first_name if stop - start == 1 else first_name + separator + last_name
            items.append(f"{state_range} {self._action_names[actions[start]]}")
        return ", ".join(items)

    def _format_action_counts(self, actions: Indices) -> str:
        """Format the number of occurrences of the most frequent `actions`."""
        counts = np.bincount(actions)
        ranking = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
        items = [
            f"{self._action_names[action]} in {counts[action]:,} states"
            for action in ranking[:_MAX_OVERVIEW_ITEMS]
        ]
        if len(ranking) > _MAX_OVERVIEW_ITEMS:
            items.append("...")
        return ", ".join(items)


def _join_fields(label: object) -> str:
    """Format the values of a named tuple without their field names."""
    assert isinstance(label, tuple)
    return ", ".join(map(str, label))


def _format_html_row(tag: str, cells: tuple[str, ...]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
