"""Build the maximum-likelihood model of counted transitions."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..axes import LoggedLabels, is_integer
from ..model import Model, assemble_model
from ..utils.argument_checks import ModelError, check_finite
from ..utils.type_aliases import Labels
from ..validation import OutcomeRows, build_start_distribution

# Logged integers are their own indices, unless that needs more placeholders than both of these
# allow: in total, and for each logged integer.
_MAX_PLACEHOLDERS = 1024
_MAX_PLACEHOLDERS_PER_VALUE = 64

# (state, action, reward, next_state, terminated, *measure values). A plain tuple, because one is
# created for every input row.
type Transition = tuple[Any, ...]


class Encoding(NamedTuple):
    """The labels of one axis of the model, and the index of each logged state or action."""

    labels: Labels
    index_by_key: Mapping[Hashable, int]


class TransitionCounts:
    """The distinct transitions of a log, with one added for each state that was never left.

    Attributes:
        states: The logged states, in order of first appearance.
        actions: The logged actions, in order of first appearance.
        nonterminal_states: The states that have transitions.
    """

    def __init__(
        self,
        counts: Counter[Transition],
        start: Mapping[Hashable, float],
        measure_names: Sequence[str],
        unseen_value: float | None,
    ) -> None:
        self._counts = counts
        self._start = start
        self._measure_names = measure_names
        self._add_unseen_states(unseen_value)
        state_pairs = ((state, next_state) for state, _, _, next_state, *_ in counts)
        self.states = list(dict.fromkeys(chain.from_iterable(state_pairs)))
        self.actions = list(dict.fromkeys(action for _, action, *_ in counts))
        self.nonterminal_states = {state for state, *_ in counts}

    def build_model(self, states: Encoding, actions: Encoding, discount: float) -> Model:
        """Return the model in which each outcome has its relative frequency."""
        state_keys, action_keys, reward, next_keys, terminated, *measures = zip(
            *self._counts, strict=True
        )
        state = np.array([states.index_by_key[key] for key in state_keys])
        action = np.array([actions.index_by_key[key] for key in action_keys])
        counts = np.array(list(self._counts.values()))
        _, choice = np.unique(state * len(actions.labels) + action, return_inverse=True)
        rows = OutcomeRows(
            state=state,
            action=action,
            next_state=np.array([states.index_by_key[key] for key in next_keys]),
            prob=counts / np.bincount(choice, counts)[choice],
            reward=np.array(reward),
            terminated=np.array(terminated),
            measures=dict(zip(self._measure_names, map(np.array, measures), strict=True)),
        )
        is_terminal = np.bincount(state, minlength=len(states.labels)) == 0
        start = build_start_distribution(
            {states.index_by_key[key]: probability for key, probability in self._start.items()},
            len(states.labels),
        )
        return assemble_model(rows, states.labels, actions.labels, start, is_terminal, discount)

    def _add_unseen_states(self, unseen_value: float | None) -> None:
        """Give each nonterminal state without transitions one that pays `unseen_value`."""
        counts = self._counts
        source_states = {state for state, *_ in counts}
        entered_states = [state for _, _, _, state, terminated, *_ in counts if not terminated]
        _, first_action, *_ = next(iter(counts))
        for state in dict.fromkeys([*entered_states, *self._start]):
            if state in source_states:
                continue
            if unseen_value is None:
                raise ModelError(
                    f"state {state!r} was entered but never left, so its value is unknown. Collect "
                    "more transitions, or set the value of such states with unseen_value="
                )
            value = check_finite("unseen_value", unseen_value)
            counts[state, first_action, value, state, True, *[0.0] * len(self._measure_names)] = 1


def encode_logged_keys(keys: Sequence[Any], nonterminal_keys: Sequence[Any] | set[Any]) -> Encoding:
    """Assign indices to states or actions that were logged from an unknown env.

    If the `nonterminal_keys` are integers, each is its own index where that is practical. Arrays
    and policies over the model then apply to the env, and the reverse.
    """
    if any(key != key for key in keys):
        raise ModelError("a state or action label is NaN; replace missing values with labels")
    if not all(map(is_integer, nonterminal_keys)):
        return Encoding(tuple(keys), {key: index for index, key in enumerate(keys)})
    integers = sorted(map(int, filter(is_integer, keys)))
    max_size = len(integers) + max(_MAX_PLACEHOLDERS, _MAX_PLACEHOLDERS_PER_VALUE * len(integers))
    is_paddable = min(nonterminal_keys) >= 0 and integers[-1] < max_size
    labels = tuple(dict.fromkeys([*(range(integers[-1] + 1) if is_paddable else integers), *keys]))
    logged_keys = set(keys)
    values = {index: label for index, label in enumerate(labels) if label in logged_keys}
    return Encoding(LoggedLabels(labels, values), {key: index for index, key in values.items()})
