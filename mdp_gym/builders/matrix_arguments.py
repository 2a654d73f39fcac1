"""Convert the arguments of `from_matrices` to one matrix per action, aligned by label."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from ..alignment import align_values, count_axes, find_key_indices
from ..axes import Axis, is_integer
from ..labelled_data import Keys, is_labelled, split_labels
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Floats, Labels, Mask
from ..validation import as_float_array

# An `(A, S, S)` array, or a list of A sparse `(S, S)` matrices.
type ActionMatrices = Floats | list[csr_array]

_SPANNING_KEY_HINT = (
    ". If a key spans several axes, pass states= and actions=, or name the index levels 'state', "
    "'action' and 'next_state'"
)


class MatrixLayout(NamedTuple):
    """The labels of the matrices, and the position of the action axis in the arguments."""

    states: Axis
    actions: Axis
    action_axis: int

    def parse_matrices(self, name: str, values: Any, fill_value: float) -> ActionMatrices:
        """Convert the three-dimensional argument `name`. Omitted entries get `fill_value`."""
        axes = [self.states, Axis("next_state", self.states.labels)]
        if not _has_sparse_items(values):
            axes.insert(self.action_axis, self.actions)
            array = align_values(name, values, axes, required=False, fill_value=fill_value)
            return array.swapaxes(0, self.action_axis)
        if self.action_axis != 0:
            raise ModelError(
                f"{name} is a list of sparse matrices, one per action, which requires action_axis=0"
            )
        if isinstance(values, Mapping):
            [indices] = find_key_indices(name, Keys(list(values)), [self.actions])
            items = list(values.values())
            values = [items[position] for position in indices.argsort()]
        matrices = [
            csr_array(
                matrix
                if hasattr(matrix, "tocsr")
                else align_values(name, matrix, axes, required=False, fill_value=fill_value),
                dtype=np.float64,
            )
            for matrix in values
        ]
        shape = len(self.states), len(self.states)
        if [matrix.shape for matrix in matrices] != [shape] * len(self.actions):
            shapes = sorted({matrix.shape for matrix in matrices})
            raise ModelError(
                f"{name} must have {len(self.actions)} matrices of shape {shape}, got "
                f"{len(matrices)} with the shapes {shapes}"
            )
        return matrices

    def parse_rewards(self, name: str, values: Any, is_terminal: Mask) -> ActionMatrices:
        """Convert the argument `name`, which has any layout that rewards can have.

        An omitted transition gets NaN, which validation rejects only if its probability is not 0.
        """
        axes = [self.states, self.actions]
        if hasattr(values, "toarray"):
            values = values.toarray()
        axis_count = 3 if _has_sparse_items(values) else count_axes(values, axes)
        if axis_count == 3:
            return self.parse_matrices(name, values, np.nan)
        if axis_count not in (1, 2):
            raise ModelError(
                f"{name} must have shape ({len(self.states)},), {tuple(map(len, axes))}, or the "
                f"shape of transitions, got {axis_count} dimensions"
            )
        required = ~is_terminal if axis_count == 1 else ~is_terminal[:, None]
        table = align_values(name, values, axes[:axis_count], required=required)
        shape = len(self.actions), len(self.states), len(self.states)
        return np.broadcast_to(table.T[..., None], shape)


def parse_transitions(
    transitions: Any,
    action_axis: int,
    states: Iterable[Hashable] | None,
    actions: Iterable[Hashable] | None,
) -> tuple[MatrixLayout, ActionMatrices]:
    """Return the layout of `transitions` and its matrices. Labels default to its own."""
    if action_axis not in (0, 1):
        raise ModelError(
            f"action_axis must be 0 for (A, S, S) or 1 for (S, A, S) transitions, got "
            f"{action_axis!r}"
        )
    has_labels = is_labelled(transitions)
    if not (has_labels or _has_sparse_items(transitions)):
        transitions = as_float_array("transitions", transitions)
    state_labels = _parse_labels("states", states)
    action_labels = _parse_labels("actions", actions)
    if not has_labels or state_labels is None or action_labels is None:
        own_states, own_actions = _find_own_labels(transitions, action_axis)
        if not has_labels:
            _check_label_count("states", state_labels, len(own_states))
            _check_label_count("actions", action_labels, len(own_actions))
        state_labels = own_states if state_labels is None else state_labels
        action_labels = own_actions if action_labels is None else action_labels
    layout = MatrixLayout(Axis("state", state_labels), Axis("action", action_labels), action_axis)
    return layout, layout.parse_matrices("transitions", transitions, 0.0)


def _has_sparse_items(values: Any) -> bool:
    if isinstance(values, Mapping):
        values = list(values.values())
    is_sequence = isinstance(values, list | tuple) or getattr(values, "dtype", None) == "O"
    return is_sequence and any(hasattr(matrix, "tocsr") for matrix in values)


def _find_own_labels(transitions: Any, action_axis: int) -> tuple[Labels, Labels]:
    """Return the state and action labels of `transitions`, which are indices if it has none."""
    shape: tuple[int, ...] = transitions.shape if type(transitions) is np.ndarray else ()
    if len(shape) == 3 and shape[1 - action_axis] == shape[2] and transitions.size:  # fast path
        return range(shape[2]), range(shape[action_axis])
    if level_labels := _find_level_labels(transitions):
        return level_labels
    keys_by_axis: list[list[Labels]] = [[] for _ in range(max(3, getattr(transitions, "ndim", 0)))]
    is_valid = _collect_keys(transitions, keys_by_axis)
    actions = _merge_keys(keys_by_axis[action_axis])
    state_keys = keys_by_axis[1 - action_axis] + keys_by_axis[2]
    sizes = {len(keys) for keys in state_keys if isinstance(keys, range)}
    if not is_valid or len(keys_by_axis) > 3 or len(sizes) > 1 or 0 in sizes or not actions:
        expected_shape = "(S, A, S)" if action_axis else "(A, S, S)"
        sizes_by_axis = [sorted(set(map(len, keys))) for keys in keys_by_axis if keys]
        actual = ", ".join(" or ".join(map(str, sizes)) for sizes in sizes_by_axis)
        hint = _SPANNING_KEY_HINT * is_labelled(transitions)
        raise ModelError(
            f"with action_axis={action_axis}, transitions must have shape {expected_shape}, got "
            f"({actual}){hint}"
        )
    return _merge_keys(state_keys), actions


def _find_level_labels(transitions: Any) -> tuple[Labels, Labels] | None:
    """Return the state and action labels of a pandas object with named levels, or else None."""
    indexes = getattr(transitions, "axes", ())
    if sum(index.nlevels for index in indexes) != 3:
        return None
    labels_by_name = {
        name: index.unique(level).tolist()
        for index in indexes
        for level, name in enumerate(index.names)
    }
    if labels_by_name.keys() != {"state", "action", "next_state"}:
        return None
    states = _merge_keys([labels_by_name["state"], labels_by_name["next_state"]])
    return states, _merge_keys([labels_by_name["action"]])


def _collect_keys(values: Any, keys_by_axis: list[list[Labels]]) -> bool:
    """Append the keys of each dimension to its list. Return whether the dimension counts match."""
    labelled = split_labels(values)
    if labelled is None and not _has_sparse_items(values):
        shape = np.shape(values)
        for keys, size in zip(keys_by_axis, shape, strict=False):
            keys.append(range(size))
        return len(shape) == len(keys_by_axis)
    dimensions, data = labelled or ([Keys(None)], values)
    for keys, dimension, size in zip(
        keys_by_axis, dimensions, getattr(data, "shape", [len(data)]), strict=False
    ):
        keys.append(range(size) if dimension.labels is None else dimension.labels)
    if len(dimensions) > 1 or len(dimensions) >= len(keys_by_axis):
        return len(dimensions) == len(keys_by_axis)
    return all(_collect_keys(item, keys_by_axis[1:]) for item in data)


def _merge_keys(key_lists: Sequence[Labels]) -> Labels:
    """Return the union of the keys of one axis, sorted if all are integers."""
    named_lists = [keys for keys in key_lists if not isinstance(keys, range)]
    if not named_lists:
        return key_lists[0] if key_lists else ()
    labels: list[Any] = list(dict.fromkeys(chain(*named_lists)))
    other_labels = [label for label in labels if not is_integer(label)]
    integers = sorted(filter(is_integer, labels))
    are_indices = integers == list(range(len(integers)))
    if not other_labels:
        return range(len(integers)) if are_indices else tuple(integers)
    # A DataFrame may have named columns and a default index.
    has_default_index = (
        are_indices
        and len(integers) == len(other_labels)
        and all(len(set(map(is_integer, keys))) == 1 for keys in named_lists)
    )
    return tuple(other_labels if has_default_index else labels)


def _parse_labels(name: str, values: Iterable[Hashable] | None) -> Labels | None:
    """Return the distinct labels in the argument `name`, or None if it is None."""
    if values is None:
        return None
    labels = tuple(values.tolist() if hasattr(values, "tolist") else values)
    is_hashable = all(isinstance(label, Hashable) for label in labels)
    if not (labels and is_hashable and len(labels) == len(set(labels))):
        raise ModelError(
            f"{name} must contain {len(labels) or 'one or more'} distinct hashable labels"
        )
    return labels


def _check_label_count(name: str, labels: Labels | None, count: int) -> None:
    if labels is not None and len(labels) != count:
        raise ModelError(f"{name} must contain {count} distinct hashable labels, got {len(labels)}")
