"""Split any container that carries labels into its keys and its data.

pandas, polars, pyarrow and xarray are optional, so their objects are recognized by attributes.
"""

import dataclasses
from collections import namedtuple
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .utils.argument_checks import ModelError
from .utils.text_formatting import format_label

_SCALAR_TYPES = frozenset({bool, int, float, str, np.float64, np.int64})


class Keys(NamedTuple):
    """The labels along one dimension of a container.

    Attributes:
        labels: One label per entry, or None if the dimension is positional.
        name: The name of the dimension, if it has one.
        level_names: The names of the levels of a pandas index, which need not be identifiers.
    """

    labels: Sequence[Any] | None
    name: object = None
    level_names: Sequence[object] = ()


class LabelledData(NamedTuple):
    """The keys of a container's leading dimensions, and its data as an array or a list."""

    keys: list[Keys]
    data: Any


def split_labels(values: Any) -> LabelledData | None:
    """Return the keys and the data of `values`, or None if it has no labels at any depth."""
    if type(values) in _SCALAR_TYPES:
        return None
    if isinstance(values, np.ndarray):
        if values.dtype.names:
            return _split_columns(values, values.dtype.names)
        is_nested = values.dtype == object and values.ndim == 1
        return split_labels(list(values)) if is_nested else None
    if isinstance(values, Mapping) and not hasattr(values, "tocsr"):  # a `dok_array` is a dict
        return LabelledData([Keys(list(values))], list(values.values()))
    if isinstance(values, tuple) and hasattr(values, "_fields"):
        return LabelledData([Keys(values._fields)], list(values))
    if isinstance(values, list | tuple):
        if _SCALAR_TYPES.issuperset(map(type, values)) or not any(map(is_labelled, values)):
            return None
        return LabelledData([Keys(None)], values)
    return _split_object(values)


def is_labelled(values: object) -> bool:
    """Return whether `np.asarray(values)` would discard labels or a mask."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":  # fast path
        return False
    return has_masked_entries(values) or split_labels(values) is not None


def has_masked_entries(values: Any) -> bool:
    """Return whether `values` is a masked array in which an entry is masked."""
    # The first tests avoid importing `numpy.ma`.
    is_subclass = type(values) is not np.ndarray and isinstance(values, np.ndarray)
    return is_subclass and np.ma.is_masked(values)


def is_series(values: object) -> bool:
    """Return whether `values` is a pandas Series."""
    return hasattr(values, "iloc") and getattr(values, "ndim", None) == 1


def as_label_mapping(name: str, values: Any) -> Mapping[Any, Any] | None:
    """Return the argument `name` as a mapping if it is one or is a Series, and otherwise None."""
    if isinstance(values, Mapping):
        return values
    if not is_series(values):
        return None
    if not values.index.is_unique:
        label = values.index[values.index.duplicated()].tolist()[0]
        raise ModelError(f"{name} has several entries for {format_label(repr(label))}")
    return dict(zip(_list_index_labels(values.index), values.tolist(), strict=True))


def as_terminal_labels(ends: Any) -> Any:
    """Return the labels that a boolean Series or mapping marks, or any other `ends` unchanged."""
    if not (isinstance(ends, Mapping) or is_series(ends)):
        return ends
    flags = ends.tolist() if is_series(ends) else list(ends.values())
    if not all(isinstance(flag, bool | np.bool_) for flag in flags):
        return ends
    return list(compress(_list_index_labels(ends.index) if is_series(ends) else ends, flags))


def _list_index_labels(index: Any) -> list[Any]:
    """Return the labels of a pandas index, as named tuples if a MultiIndex has a named level."""
    labels: list[Any] = index.tolist()
    names = index.names
    if len(names) < 2 or not any(isinstance(name, str) for name in names):
        return labels
    fields = [name if isinstance(name, str) else "" for name in names]
    key_type: Any = namedtuple("Key", fields, rename=True)  # type: ignore[misc]
    return list(map(key_type._make, labels))


def _split_object(values: Any) -> LabelledData | None:
    if hasattr(values, "iloc"):  # pandas
        keys = [Keys(_list_index_labels(index), index.name, index.names) for index in values.axes]
        return LabelledData(keys, values.to_numpy())
    if hasattr(values, "dims") and hasattr(values, "indexes"):  # xarray
        labels = {dimension: index.tolist() for dimension, index in values.indexes.items()}
        keys = [Keys(labels.get(dimension), dimension) for dimension in values.dims]
        return LabelledData(keys, values.to_numpy())
    if hasattr(values, "column_names"):  # pyarrow
        return _split_columns(values, values.column_names)
    if hasattr(values, "get_columns"):  # polars
        return _split_columns(values, values.columns)
    if isinstance(values, np.void) and values.dtype.names:
        return LabelledData([Keys(values.dtype.names)], list(values.item()))
    if dataclasses.is_dataclass(values) and not isinstance(values, type):
        names = [field.name for field in dataclasses.fields(values)]
        return LabelledData([Keys(names)], [getattr(values, name) for name in names])
    return None


def _split_columns(table: Any, column_names: Sequence[str]) -> LabelledData:
    """Split a table that has named columns and positional rows."""
    data = np.ma.stack([np.asanyarray(table[name]) for name in column_names], axis=-1)
    return LabelledData([*[Keys(None)] * (data.ndim - 1), Keys(column_names)], data)
