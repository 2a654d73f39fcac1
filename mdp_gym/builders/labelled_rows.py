"""Build a model from columns of state and action labels."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from ..axes import order_fields
from ..labelled_data import as_label_mapping, as_terminal_labels
from ..model import Model, assemble_model
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Floats, Indices, Labels, Mask
from ..validation import OutcomeRows, build_start_distribution
from .categorical_column import CategoricalColumn

# Limit for inputs that hold each outcome as Python objects, at about 100 bytes per outcome.
MAX_PYTHON_OUTCOMES = 30_000_000
# Nonnegative integer labels below this multiple of the row count are used directly as indices.
_MAX_LABELS_PER_ROW = 4

# A state label, or a mapping from state labels to probabilities.
type LabelledStart = Hashable | Mapping[Any, float]


class LabelledRows(NamedTuple):
    """Like `OutcomeRows`, but with states and actions as labels."""

    state: CategoricalColumn
    action: CategoricalColumn
    next_state: CategoricalColumn
    prob: Floats
    reward: Floats
    terminated: Mask | None = None
    measures: Mapping[str, Floats] = frozendict()

    def take(self, rows: Indices) -> LabelledRows:
        """Return the rows with the indices `rows`."""
        return LabelledRows(
            state=self.state.take(rows),
            action=self.action.take(rows),
            next_state=self.next_state.take(rows),
            prob=self.prob[rows],
            reward=self.reward[rows],
            terminated=None if self.terminated is None else self.terminated[rows],
            measures={name: column[rows] for name, column in self.measures.items()},
        )


class _LabelEncoding(NamedTuple):
    """A list of labels, with indices into it for each column and for each extra label."""

    labels: Labels
    column_indices: list[Indices]
    extra_indices: list[int]


def from_labelled_rows(
    rows: LabelledRows, start: LabelledStart, ends: Iterable[Hashable], discount: float
) -> Model:
    """Build a model from `rows`, with `start` and `ends` given as labels.

    A state that has no rows and is only entered by terminating rows is also terminal.
    """
    ends = list_terminal_labels(ends, rows.state)
    start_probabilities = as_start_mapping(start)
    field_names = getattr(rows.state[0], "_fields", ()) if len(rows.state) else ()
    extra_labels = [order_fields(label, field_names) for label in (*start_probabilities, *ends)]
    states = _encode_labels([rows.state, rows.next_state], extra_labels)
    state, next_state = states.column_indices
    start_states = states.extra_indices[: len(start_probabilities)]
    terminal_states = states.extra_indices[len(start_probabilities) :]
    actions = _encode_labels([rows.action], [])
    [action] = actions.column_indices

    is_terminal = np.zeros(len(states.labels), dtype=bool)
    if rows.terminated is not None:
        is_terminal = infer_terminal_states(
            next_state, rows.prob, rows.terminated, len(states.labels)
        )
        is_terminal[state] = False
    is_terminal[terminal_states] = True
    indexed_rows = OutcomeRows(
        state, action, next_state, rows.prob, rows.reward, rows.terminated, rows.measures
    )
    indexed_start = dict(zip(start_states, start_probabilities.values(), strict=True))
    return assemble_compact_model(
        indexed_rows, states.labels, actions.labels, indexed_start, is_terminal, discount
    )


def list_terminal_labels(ends: Any, states: CategoricalColumn) -> list[Hashable]:
    """Convert `ends`, a collection of labels or a mapping from labels to booleans, to a list."""
    if isinstance(ends, str) or not isinstance(ends, Iterable):
        raise ModelError(f"ends must be a collection of states, got {ends!r}; pass ends=[{ends!r}]")
    if (marked_labels := as_terminal_labels(ends)) is not ends:
        return list(marked_labels)
    labels = list(ends)
    is_mask = labels and all(isinstance(label, bool | np.bool_) for label in labels)
    if is_mask and len(states) and str(states[0]).lower() not in ("false", "true"):
        raise ModelError("ends must hold the labels of the terminal states, not a boolean mask")
    return labels


def as_start_mapping(start: Any) -> Mapping[Any, float]:
    """Convert `start` to a mapping from state labels to probabilities."""
    if (probabilities := as_label_mapping("start", start)) is not None:
        return probabilities
    try:
        return {start: 1.0}
    except TypeError:
        raise ModelError(
            f"start must be a hashable label, such as a tuple, got {start!r}"
        ) from None


def infer_terminal_states(
    next_state: Indices, probabilities: Floats, terminated: Mask, num_states: int
) -> Mask:
    """Return the mask of the states that are entered, and only by terminating outcomes."""
    is_possible = probabilities > 0
    is_terminal = np.zeros(num_states, dtype=bool)
    is_terminal[next_state[terminated & is_possible]] = True
    is_terminal[next_state[~terminated & is_possible]] = False
    return is_terminal


def _encode_labels(
    columns: list[CategoricalColumn], extra_labels: list[Hashable]
) -> _LabelEncoding:
    """Assign indices to labels by first appearance: row by row, and then in `extra_labels`."""
    if (encoding := _encode_small_integers(columns, extra_labels)) is not None:
        return encoding
    distinct_cells, cell_codes = zip(*(column.factorize() for column in columns), strict=True)
    all_cells = list(chain(*distinct_cells, extra_labels))
    labels, label_codes = CategoricalColumn.from_cells(all_cells).factorize()
    for label in labels:
        if isinstance(label, float) and label != label:
            raise ModelError("a state or action label is NaN; replace missing values with labels")
    *code_maps, extra_codes = np.split(label_codes, np.cumsum(list(map(len, distinct_cells))))
    column_codes = [code_map[codes] for code_map, codes in zip(code_maps, cell_codes, strict=True)]
    cell_count = len(columns) * len(columns[0])
    first_position = np.full(len(labels), cell_count)
    for column_index, codes in enumerate(column_codes):
        np.minimum.at(first_position, codes, np.arange(column_index, cell_count, len(columns)))
    order = first_position.argsort(kind="stable")
    rank = order.argsort()
    return _LabelEncoding(
        labels=[labels[code] for code in order.tolist()],
        column_indices=[rank[codes] for codes in column_codes],
        extra_indices=rank[extra_codes].tolist(),
    )


def _encode_small_integers(
    columns: list[CategoricalColumn], extra_labels: list[Any]
) -> _LabelEncoding | None:
    """Return the identity encoding if all labels are small nonnegative integers, or else None."""
    row_count = len(columns[0])
    arrays = [column.to_array() for column in columns if column.is_numeric]
    if not row_count or len(arrays) < len(columns):
        return None
    if any(array.dtype.kind != "i" or array.min() < 0 for array in arrays):
        return None
    max_label = int(max(array.max() for array in arrays))
    if max_label >= _MAX_LABELS_PER_ROW * row_count or not all(
        isinstance(label, int | np.integer) and 0 <= label <= max_label for label in extra_labels
    ):
        return None
    return _LabelEncoding(range(max_label + 1), arrays, list(map(int, extra_labels)))


def assemble_compact_model(
    rows: OutcomeRows,
    states: Labels,
    actions: Labels,
    start: Mapping[int, float],
    is_terminal: Mask,
    discount: float,
) -> Model:
    """Like `assemble_model`, but omit the labels that occur only in dropped rows.

    Labels are sorted if all are integers.
    """
    has_terminal_source = is_terminal[rows.state]
    if has_terminal_source.any():
        rows = rows.take(~has_terminal_source)
    is_state_used = is_terminal.copy()
    is_state_used[list(start)] = True
    is_state_used[rows.state] = True
    if not is_state_used.all():
        is_state_used[rows.next_state[rows.prob > 0]] = True
    is_action_used = np.zeros(len(actions), dtype=bool)
    is_action_used[rows.action] = True
    state_labels, state_map = _compact_labels(states, is_state_used)
    action_labels, action_map = _compact_labels(actions, is_action_used)
    rows = rows._replace(
        state=_remap_indices(rows.state, state_map),
        action=_remap_indices(rows.action, action_map),
        next_state=_remap_indices(rows.next_state, state_map),
    )
    ends = np.zeros(len(state_labels), dtype=bool)
    ends[state_map[is_terminal]] = True
    distribution = build_start_distribution(
        {state_map[state]: probability for state, probability in start.items()}, len(state_labels)
    )
    # An action space cannot be empty, even if every state is terminal.
    return assemble_model(rows, state_labels, action_labels or (0,), distribution, ends, discount)


def _remap_indices(indices: Indices, index_map: Indices) -> Indices:
    is_identity = np.array_equal(index_map, np.arange(len(index_map)))
    return indices if is_identity else index_map[indices]


def _compact_labels(labels: Sequence[Any], is_used: Mask) -> tuple[Labels, Indices]:
    """Return the used labels, sorted if all are integers, and the map from old to new indices."""
    used_labels = list(labels) if is_used.all() else list(compress(labels, is_used.tolist()))
    old_indices = np.flatnonzero(is_used)
    label_types = set() if isinstance(labels, range) else set(map(type, used_labels))
    if label_types and all(cls is int or issubclass(cls, np.integer) for cls in label_types):
        if label_types != {int}:
            used_labels = list(map(int, used_labels))
        sorted_labels = sorted(used_labels)
        if sorted_labels != used_labels:
            old_indices = old_indices[sorted(range(len(used_labels)), key=used_labels.__getitem__)]
            used_labels = sorted_labels
    index_map = np.zeros(len(labels), dtype=np.int64)
    index_map[old_indices] = np.arange(len(old_indices))
    return tuple(used_labels), index_map
