"""Align a labelled argument with the labels of a model.

Every entry point that takes an array passes it through `align_values`, because `np.asarray`
discards a pandas index, a mask and the field names of a record.
"""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from .axes import Axis, match_names
from .labelled_data import Keys, LabelledData, is_labelled, split_labels
from .utils.argument_checks import MAX_TABLE_CELLS, ModelError, check_size
from .utils.text_formatting import format_label
from .utils.type_aliases import Floats, Indices, Mask
from .validation import as_float_array

# Pairs of a level's name and the noun of an axis that the level cannot index.
_CONFLICTING_ROLES = frozenset(
    {("action", "state"), ("action", "next_state"), ("state", "action"), ("next_state", "action")}
)
_ROLE_SYNONYMS = {
    "from": "state",
    "from_state": "state",
    "to": "next_state",
    "to_state": "next_state",
    "next": "next_state",
}


def align_values(
    name: str,
    values: object,
    axes: Sequence[Axis],
    *,
    required: Mask | bool = True,
    fill_value: float = 0.0,
) -> Floats:
    """Convert the argument `name` to a float array that is ordered like `axes`.

    Args:
        name: The name of the argument, for error messages.
        values: A Series, DataFrame, `DataArray`, mapping, named record or masked array, or any
            nesting of those in lists and mappings. A tuple key such as `(state, action)` spans
            several axes. A dimension that has no labels is read by position.
        axes: The labels of each axis of the result.
        required: The entries that `values` must provide. It broadcasts to the result.
        fill_value: The value of the other entries, if they are omitted or masked.

    Raises:
        ModelError: A label is unknown or repeated, a required entry is omitted or masked, or a
            positional dimension has the wrong length.
    """
    shape = tuple([len(axis.labels) for axis in axes])
    if not is_labelled(values):
        array = as_float_array(name, values)
        _check_shape(name, array.shape, shape, axes)
        return array
    check_size(f"entries of {name}", math.prod(shape), MAX_TABLE_CELLS)
    array = np.full(shape, fill_value)
    is_given = np.zeros(shape, dtype=bool)
    _scatter_values(name, values, axes, array, is_given)
    is_missing = required & ~is_given
    if is_missing.any():
        position = np.unravel_index(is_missing.argmax(), shape)
        entry = ", ".join(map(Axis.format_entry, axes, map(int, position)))
        raise ModelError(f"{name} has no value for {entry}")
    return array


def count_axes(values: Any, axes: Sequence[Axis]) -> int:
    """Return the number of axes that `values` spans, whose keys are labels of any of `axes`."""
    labelled = split_labels(values)
    if labelled is None:
        if isinstance(values, list | tuple):  # `np.ndim` would convert the entire list
            return 1 + (count_axes(values[0], axes) if values else 0)
        return int(np.ndim(values))
    key_count = sum(count_key_axes(keys, axes) for keys in labelled.keys)
    if not _has_nested_data(labelled) or not len(labelled.data):
        return key_count
    return key_count + max(count_axes(item, axes) for item in labelled.data)


def count_key_axes(keys: Keys, axes: Sequence[Axis]) -> int:
    """Return the length of `keys` such as `(state, action)`, or 1 if each is a single label."""
    key = keys.labels[0] if keys.labels else None
    if not isinstance(key, tuple) or not key:
        return 1
    if any(axis.find_label(key) is not None for axis in axes):
        return 1
    if any(set(getattr(key, "_fields", ())) == set(axis.field_names) != set() for axis in axes):
        return 1
    return len(key) if any(axis.find_key(key[0]) is not None for axis in axes) else 1


def find_key_indices(name: str, keys: Keys, axes: Sequence[Axis]) -> list[Indices]:
    """Return the indices of `keys` along each of the leading `axes` that they span."""
    if keys.labels is None:
        return [np.arange(len(axes[0]))]
    axes = axes[: count_key_axes(keys, axes)]
    nouns = [axis.noun for axis in axes]
    labels = keys.labels
    if len(axes) > 1 and set(getattr(labels[0], "_fields", ())) == set(nouns):
        labels = list(map(attrgetter(*nouns), labels))
    if len(axes) == 1:
        indices = [axes[0].get_indices(name, labels)]
    elif all(isinstance(label, tuple) and len(label) == len(axes) for label in labels):
        levels = zip(*labels, strict=True)
        indices = [axis.get_indices(name, level) for axis, level in zip(axes, levels, strict=True)]
    else:
        raise ModelError(f"every key of {name} must be a tuple ({', '.join(nouns)})")
    flat_indices = np.ravel_multi_index(indices, tuple(map(len, axes)))
    _, first_positions, counts = np.unique(flat_indices, return_index=True, return_counts=True)
    if len(counts) < len(labels):
        label = labels[first_positions[counts.argmax()]]
        raise ModelError(f"{name} has several entries for {format_label(repr(label))}")
    return indices


def _scatter_values(
    name: str, values: Any, axes: Sequence[Axis], array: Floats, is_given: Mask
) -> None:
    """Write `values` to `array`, and mark the written entries in `is_given`."""
    labelled = split_labels(values) or LabelledData([], values)
    order = _find_axis_order(name, labelled.keys, axes)
    axes = [axes[index] for index in order]
    array = array.transpose(order)
    is_given = is_given.transpose(order)
    indices: list[Indices] = []
    key_shape = []
    for dimension, keys in enumerate(labelled.keys):
        if len(indices) == len(axes):
            raise ModelError(f"{name} has too many dimensions; expected {_format_axes(axes)}")
        key_indices = find_key_indices(name, keys, axes[len(indices) :])
        key_shape.append(len(key_indices[0]))
        trailing_dimensions = (1,) * (len(labelled.keys) - dimension - 1)
        indices += [index.reshape(-1, *trailing_dimensions) for index in key_indices]
    data = labelled.data
    if _has_nested_data(labelled) and any(map(is_labelled, data)):
        _check_shape(name, (len(data),), tuple(key_shape), axes[:1])
        for item, *position in zip(data, *indices, strict=True):
            view: Any = (*position, ...)
            _scatter_values(name, item, axes[len(indices) :], array[view], is_given[view])
        return
    is_present: Mask | bool = True
    if isinstance(data, np.ma.MaskedArray):
        is_present = ~np.ma.getmaskarray(data)
        data = data.data
    elif _has_nested_data(labelled):
        data = list(data)
    block = as_float_array(name, data)
    _check_shape(name, block.shape, (*key_shape, *array.shape[len(indices) :]), axes)
    view = (*indices, ...)
    array[view] = np.where(is_present, block, array[view])
    is_given[view] = is_present


def _find_axis_order(name: str, dimensions: Sequence[Keys], axes: Sequence[Axis]) -> Sequence[int]:
    """Return the axis of each index level of the argument `name`, from the names of the levels.

    Raises:
        ModelError: The names contradict the order of `axes`, and do not determine another.
    """
    level_names = _list_level_names(dimensions, axes)
    nouns = tuple([axis.noun for axis in axes])
    roles = [str(level).strip().lower().replace(" ", "_") for level in level_names]
    roles = [_ROLE_SYNONYMS.get(role, role) for role in roles]
    if len(roles) > len(nouns):  # the caller reports the number of dimensions
        return range(len(axes))
    roles += [""] * (len(nouns) - len(roles))
    if roles.count("state") == 2:  # both axes of a transition matrix share one index
        roles[roles.index("state", roles.index("state") + 1)] = "next_state"
    order = match_names(tuple(roles), nouns)
    if order is not None:
        pairs = {(role, nouns[index]) for role, index in zip(roles, order, strict=True)}
        # Beside a level such as "previous", the name "state" denotes the next state.
        is_ambiguous = list(order) != sorted(order) and "next_state" in set(nouns) - set(roles)
        if not is_ambiguous and pairs.isdisjoint(_CONFLICTING_ROLES):
            return order
    raise ModelError(
        f"{name} has the index levels {format_label(repr(level_names))} where {list(nouns)} are "
        "expected; use those names, or reorder the dimensions"
    )


def _list_level_names(dimensions: Sequence[Keys], axes: Sequence[Axis]) -> list[object]:
    """Return one name for each axis that `dimensions` span, which is None if it is unnamed."""
    names: list[object] = []
    for keys in dimensions:
        axis_count = count_key_axes(keys, axes)
        if keys.labels and axis_count > 1:
            has_levels = len(keys.level_names) == axis_count
            fields = getattr(keys.labels[0], "_fields", [None] * axis_count)
            names.extend(keys.level_names if has_levels else fields)
        else:
            names.append(keys.name)
    return names


def _has_nested_data(labelled: LabelledData) -> bool:
    """Return whether the data is a sequence of Python objects, which may be containers."""
    return len(labelled.keys) == 1 and getattr(labelled.data, "dtype", "O") == "O"


def _check_shape(
    name: str, shape: tuple[int, ...], expected: tuple[int, ...], axes: Sequence[Axis]
) -> None:
    if shape != expected:
        raise ModelError(f"{name} must have shape {expected} for {_format_axes(axes)}, got {shape}")


def _format_axes(axes: Sequence[Axis]) -> str:
    return " by ".join(f"{len(axis):,} {axis.noun}s" for axis in axes) or "a number"
