"""Parse the `start` and `ends` arguments against the state labels of a model."""

from typing import Any

import numpy as np

from .alignment import align_values
from .axes import Axis, has_no_labels
from .labelled_data import as_terminal_labels, is_labelled
from .utils.argument_checks import ModelError
from .utils.type_aliases import Floats, Mask
from .validation import build_start_distribution, check_unmasked


def parse_start(start: Any, states: Axis) -> Floats:
    """Return the distribution for a state, for probabilities by state, or for a vector."""
    index = states.find_key(start)
    if index is not None:
        distribution = np.zeros(len(states))
        distribution[index] = 1
        return distribution
    # Among labels, a tuple that matches no state is a mistake and not a vector.
    is_tuple_label = type(start) is tuple and not has_no_labels(states.labels)
    if is_tuple_label or not (is_labelled(start) or np.ndim(start)):
        raise states.make_unknown_label_error("start", [start])
    probabilities = align_values("start", start, [states], required=False)
    return build_start_distribution(probabilities, len(states))


def parse_ends(ends: Any, states: Axis) -> Mask:
    """Return the terminal mask for a collection of states, for flags by state, or for a mask."""
    is_terminal = np.zeros(len(states), dtype=bool)
    labels = list_terminal_states(ends)
    if not labels:
        return is_terminal
    has_flags_by_label = as_terminal_labels(ends) is not ends
    is_mask = all(isinstance(label, bool | np.bool_) for label in labels)
    # In a list, True and False may also be the labels of states.
    if is_mask and not has_flags_by_label and not _has_boolean_labels(states, ends):
        if len(labels) != len(states):
            raise ModelError(f"the mask ends has {len(labels)} entries for {len(states)} states")
        return np.array(labels)
    indices = list(map(states.find_key, labels))
    for label, index in zip(labels, indices, strict=True):
        if index is None:
            raise states.make_unknown_label_error("ends", [label])
        is_terminal[index] = True
    return is_terminal


def list_terminal_states(ends: Any) -> list[Any]:
    """Return the states or the positional flags in `ends` as a list."""
    if type(ends) in (list, tuple):
        return list(ends)
    check_unmasked("ends", ends)
    ends = as_terminal_labels(ends)
    if isinstance(ends, str):
        return [ends]
    if not np.iterable(ends):
        raise ModelError(f"ends must be a collection of states, got {ends!r}; pass ends=[{ends!r}]")
    return list(ends.tolist() if hasattr(ends, "tolist") else ends)


def _has_boolean_labels(states: Axis, ends: object) -> bool:
    return not isinstance(ends, np.ndarray) and any(type(label) is bool for label in states.labels)
