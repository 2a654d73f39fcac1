"""The labels along one axis of a model, what kind they are, and the lookup of their indices.

The type of a label sequence records its kind, so the record is kept wherever the labels are passed:

- `range(n)`: the model has no labels, only indices.
- `LoggedLabels`: the values were logged from an env.
- Any other sequence: labels that the user chose.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeGuard, overload

import gymnasium as gym
import numpy as np

from .product_labels import ProductLabels, get_field_names
from .utils.argument_checks import ModelError
from .utils.text_formatting import format_label, format_label_list
from .utils.type_aliases import Indices, Labels


class LoggedLabels(Sequence[Hashable]):
    """The states or the actions of an empirical model. It compares equal to its `labels`.

    Attributes:
        labels: The label of each index.
        values: The observation or action that was logged, by index. An index that is absent is a
            placeholder, which keeps the other indices equal to their logged values.
        space: The env's space. If None, the env is unknown, so the logged integers may be either
            its labels or its indices.
    """

    def __init__(
        self, labels: Labels, values: Mapping[int, Any], space: gym.Space[Any] | None = None
    ) -> None:
        self.labels = labels
        self.values = values
        self.space = space

    def is_placeholder(self, index: int) -> bool:
        """Return whether no value was logged for `index`."""
        return index not in self.values

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.labels)

    @overload
    def __getitem__(self, index: int) -> Hashable: ...

    @overload
    def __getitem__(self, index: slice) -> Labels: ...

    def __getitem__(self, index: int | slice) -> Hashable | Labels:
        return self.labels[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return repr(self.labels)


def get_plain_labels(labels: Labels) -> Labels:
    """Return `labels` without the record of the logged values, if they have one."""
    return labels.labels if isinstance(labels, LoggedLabels) else labels


def has_no_labels(labels: Labels) -> bool:
    """Return whether `labels` only stands for the indices of an unlabelled axis."""
    return isinstance(labels, range) and labels == range(len(labels))


def is_integer(value: object) -> TypeGuard[int]:
    """Return whether `value` is a Python or numpy integer, and not a boolean."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


@lru_cache
def match_names(names: tuple[Hashable, ...], expected: tuple[str, ...]) -> tuple[int, ...] | None:
    """Return the index in `expected` of each of equally many `names`, or None if it is ambiguous.

    Unknown names are matched by position if every known name is at its expected position.
    Otherwise a single unknown name is matched by elimination.
    """
    indices = [expected.index(name) if name in expected else None for name in names]
    if all(index in (None, position) for position, index in enumerate(indices)):
        return tuple(range(len(expected)))
    unmatched = [index for index in range(len(expected)) if index not in indices]
    if len(unmatched) != indices.count(None) or len(unmatched) > 1:
        return None
    return tuple(unmatched[0] if index is None else index for index in indices)


def order_fields(label: Any, field_names: tuple[str, ...]) -> Any:
    """Reorder a named tuple to the order of `field_names`. Return any other label as it is.

    Raises:
        ModelError: The label's fields contradict the order, and do not determine another.
    """
    own_names = getattr(label, "_fields", field_names)
    if own_names == field_names or len(own_names) != len(field_names):
        return label
    if set(own_names).isdisjoint(field_names):
        return label
    order = match_names(own_names, field_names)
    if order is None:
        raise ModelError(
            f"the fields of {format_label(repr(label))} are not in the order {field_names}; "
            "give every field or index level one of those names"
        )
    return tuple(label[order.index(index)] for index in range(len(order)))


class Axis:
    """The labels along one axis of an array.

    Attributes:
        noun: What the axis indexes, such as "state". Used in error messages, and to recognize the
            named levels of a pandas index.
        labels: The label of each index.
    """

    def __init__(self, noun: str, labels: Labels) -> None:
        self.noun = noun
        self.labels = labels

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def field_names(self) -> tuple[str, ...]:
        """The field names if the labels are named tuples, and otherwise an empty tuple."""
        return get_field_names(self.labels) if self.labels else ()

    def find_label(self, label: Any) -> int | None:
        """Return the index of `label`, or None. A named tuple is matched by field name."""
        if hasattr(label, "_fields"):
            label = order_fields(label, self.field_names)
        try:
            if isinstance(self.labels, range):  # `range.index` is only fast for an int
                return self.labels.index(int(label)) if label == int(label) else None
            if isinstance(self.labels, ProductLabels):
                return self.labels.index(label)
            return self._index_by_label.get(label)
        except TypeError, ValueError, OverflowError:
            return None

    def find_key(self, key: Any) -> int | None:
        """Like `find_label`, but also accept values by field name, or a single field's value."""
        fields = self.field_names
        if fields and hasattr(key, "keys") and set(key.keys()) == set(fields):
            key = tuple(key[name] for name in fields)
        elif len(fields) == 1 and not isinstance(key, tuple):
            key = (key,)
        return self.find_label(key)

    def get_indices(self, name: str, keys: Sequence[Any]) -> Indices:
        """Return the index of each of the `keys` of the argument `name`.

        Keys are labels. The one exception is the complete set of indices, such as the default
        index of a DataFrame, if none of them is a label.

        Raises:
            ModelError: A key is not a label.
        """
        indices = list(map(self.find_key, keys))
        if None not in indices:
            return np.array(indices, dtype=np.int64)
        are_integers = all(map(is_integer, keys))
        if are_integers and set(indices) == {None} and set(keys) == set(range(len(self))):
            return np.array(keys, dtype=np.int64)
        unknown_keys = [key for key, index in zip(keys, indices, strict=True) if index is None]
        raise self.make_unknown_label_error(name, unknown_keys)

    def make_unknown_label_error(self, name: str, keys: Sequence[object]) -> ModelError:
        """Return the error for `keys` of the argument `name` that are not labels."""
        return ModelError(
            f"{name} refers to the unknown {self.noun} {format_label_list(keys)}; the "
            f"{self.noun}s are {format_label_list(self.labels)}"
        )

    def resolve_integers(self, name: str, integers: Sequence[int], hint: str) -> Indices:
        """Return the indices that `integers` denote, which are either all labels or all indices.

        Raises:
            ModelError: Neither reading is possible, or both are and they differ. The message
                describes the integers as `name`, and ends with `hint`.
        """
        by_label = list(map(self.find_key, integers))
        are_labels = None not in by_label
        are_indices = all(0 <= integer < len(self) for integer in integers)
        if are_labels and (not are_indices or by_label == list(integers)):
            return np.array(by_label, dtype=np.int64)
        if are_indices and not are_labels:
            return np.array(integers, dtype=np.int64)
        relation = "could be either labels or" if are_labels else "are neither all labels nor all"
        raise ModelError(
            f"{name} {format_label_list(integers)} {relation} indices of the problem's "
            f"{self.noun}s, {format_label_list(self.labels)}. {hint}"
        )

    def format_entry(self, index: int) -> str:
        """Return the noun and the label of `index`, for an error message."""
        return f"{self.noun} {format_label(repr(self.labels[index]))}"

    @cached_property
    def _index_by_label(self) -> dict[Hashable, int]:
        return {label: index for index, label in enumerate(self.labels)}
