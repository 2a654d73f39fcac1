"""Vectorized conversion between indices and field values in a product of named fields."""

import math
from collections.abc import Hashable, Iterable, Mapping
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..axes import Axis
from ..product_labels import ProductLabels
from ..utils.argument_checks import MAX_STATES, ModelError, check_size
from ..utils.type_aliases import Floats, Indices, Labels, Mask
from .exact_integers import as_exact_integers

# A computed float matches a field value within the sum of two tolerances, so that 0.1 + 0.2
# matches 0.3. They are relative to the smallest spacing of the field and to the value.
_SPACING_TOLERANCE = 1e-9
_RELATIVE_TOLERANCE = 1e-15


class StateGrid:
    """The Cartesian product of named fields.

    Attributes:
        labels: The labels, in index order.
        axis: The lookup of their indices.
    """

    def __init__(self, states: Mapping[str, Iterable[Hashable]], noun: str = "state") -> None:
        if not isinstance(states, Mapping) or not states:
            raise ModelError(
                f"{noun}s must map each field name to its values, such as {{'stock': range(9)}}"
            )
        fields = {
            name: parse_distinct_labels(f"field {name!r}", values)
            for name, values in states.items()
        }
        check_size(f"{noun}s", math.prod(map(len, fields.values())), MAX_STATES)
        self.labels = ProductLabels(fields, noun.title())
        self.axis = Axis(noun, self.labels)
        self._axes = [_GridAxis(values) for values in fields.values()]
        try:
            self.labels[0]  # creates the named tuple class, which validates the field names
        except ValueError as error:
            raise ModelError(f"field names must be valid Python identifiers: {error}") from None

    def decode_states(self, indices: Indices) -> tuple[NDArray[Any], ...]:
        """Return a named tuple with one array of values per field, each shaped like `indices`."""
        coordinates = np.unravel_index(indices.ravel(), self.labels.shape)
        return self.labels.make_label(
            axis.take_values(value_indices.reshape(indices.shape))
            for axis, value_indices in zip(self._axes, coordinates, strict=True)
        )

    def encode_states(self, fields: list[NDArray[Any]]) -> tuple[Indices, Mask | None]:
        """Compute state indices from one array of values per field. The arrays must broadcast.

        Returns:
            The indices, and the mask of those that are not on the grid, or None if all are.
        """
        terms = []
        is_off_grid = None
        for axis_index, (axis, values) in enumerate(zip(self._axes, fields, strict=True)):
            value_indices, is_missing = axis.find_values(values)
            stride = np.uint32(math.prod(self.labels.shape[axis_index + 1 :]))
            terms.append(value_indices * stride)
            if is_missing is not None:
                is_off_grid = is_missing if is_off_grid is None else is_off_grid | is_missing
        # Most fields depend on the action or on the event, but not on both. Adding terms of the
        # same shape first keeps the intermediate arrays small.
        terms_by_shape: dict[tuple[int, ...], list[Indices]] = {}
        for term in sorted(terms, key=np.size):
            terms_by_shape.setdefault(term.shape[1:], []).append(term)
        partial_sums = [reduce(np.add, group) for group in terms_by_shape.values()]
        return reduce(np.add, partial_sums), is_off_grid

    def get_index(self, parameter: str, value: object) -> int:
        """Return the index of the state `value`, which was passed in the argument `parameter`."""
        index = self.axis.find_key(value)
        if index is not None:
            return index
        label = as_label_tuple(value)
        if len(label) == len(self._axes):  # a float may match only within the tolerance
            indices, is_off_grid = self.encode_states([as_label_array([item]) for item in label])
            if is_off_grid is None:
                return int(indices[0])
        raise ModelError(
            f"{parameter}: {value!r} is not a state; expected a tuple such as "
            f"{tuple(self.labels[0])}"
        )


class _GridAxis:
    """The values of one field, with a vectorized lookup of their indices."""

    def __init__(self, labels: Labels) -> None:
        self.values = as_label_array(labels)
        is_sortable = self.values.dtype != object
        self._order = self.values.argsort() if is_sortable else np.arange(len(self.values))
        self._sorted_values = self.values[self._order]
        is_integer = self.values.dtype.kind == "i"
        self._is_consecutive = is_integer and bool((np.diff(self.values) == 1).all())

    def take_values(self, indices: Indices) -> NDArray[Any]:
        """Return a new array of the values at `indices`, for use by a step function."""
        return as_exact_integers(self.values[indices])  # type: ignore[no-any-return]

    def find_values(self, queries: NDArray[Any]) -> tuple[Indices, Mask | None]:
        """Return the index of each query, and the mask of the missing ones, or None if none is."""
        values = self._sorted_values
        if (
            self._is_consecutive
            and queries.dtype.kind in "biu"
            and values[0] <= queries.min()
            and queries.max() <= values[-1]
        ):
            return (queries - values[0] if values[0] else queries).astype(np.uint32), None
        indices: Indices
        ranks: Indices
        if values.dtype.kind == "i" and queries.dtype.kind in "bi":  # floats would round these
            ranks = values[:-1].searchsorted(queries)
            indices = self._order[ranks]
            is_missing = values[ranks] != queries
        elif values.dtype.kind in "biuf" and queries.dtype.kind in "biuf":
            ranks, is_missing = _find_nearest(values.astype(float), queries)
            indices = self._order[ranks]
        else:
            index_by_value = {value: index for index, value in enumerate(self.values.tolist())}
            flat_indices = [index_by_value.get(query, -1) for query in queries.ravel().tolist()]
            indices = np.array(flat_indices).reshape(queries.shape)
            is_missing = indices < 0
        return np.maximum(indices, 0).astype(np.uint32), is_missing if is_missing.any() else None


def _find_nearest(sorted_values: Floats, queries: NDArray[Any]) -> tuple[Indices, Mask]:
    """Return the index of the value nearest to each query, and the mask of the mismatches."""
    finite_values = sorted_values[np.isfinite(sorted_values)]
    scale = max(abs(finite_values[0]), 1.0) if len(finite_values) else 1.0
    min_spacing = np.diff(finite_values).min(initial=scale)
    with np.errstate(invalid="ignore"):  # a value or a query may be infinite
        # Finite midpoints keep each infinite value in an interval of its own.
        midpoints = np.nan_to_num(sorted_values[1:] / 2 + sorted_values[:-1] / 2)
        indices = midpoints.searchsorted(queries)
        nearest = sorted_values[indices]
        tolerance = _SPACING_TOLERANCE * min_spacing + _RELATIVE_TOLERANCE * np.abs(nearest)
        is_close = (np.abs(nearest - queries) < tolerance) | (nearest == queries)
    return indices, ~is_close


def parse_distinct_labels(name: str, values: object) -> Labels:
    """Return the argument `name` as a nonempty sequence of distinct hashable labels."""
    if isinstance(values, range):  # before a stepped one is listed
        check_size(f"values in {name}", len(values), MAX_STATES)
    if isinstance(values, range) and values.step == 1 and len(values):
        return values
    labels: Labels = ()
    if isinstance(values, Iterable) and not isinstance(values, str):
        labels = tuple(values.tolist() if hasattr(values, "tolist") else values)
    is_hashable = all(isinstance(label, Hashable) for label in labels)
    if not labels or not is_hashable or len(set(labels)) < len(labels):
        raise ModelError(f"{name} must list one or more distinct hashable values, such as range(5)")
    return labels


def as_label_array(labels: Labels) -> NDArray[Any]:
    """Convert `labels` to a 1-D array, of dtype object unless all are numbers or all strings."""
    if isinstance(labels, range):
        return np.arange(labels.start, labels.stop)
    if any(all(isinstance(label, cls) for label in labels) for cls in (Real, str)):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def as_label_tuple(value: object) -> tuple[Any, ...]:
    """Convert `value` to a tuple. A scalar is the label of a state with a single field."""
    return tuple(value) if isinstance(value, tuple | list | np.ndarray) else (value,)
