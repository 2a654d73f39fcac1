"""Labels that form the Cartesian product of named fields, generated on demand."""

import itertools
import math
from collections import namedtuple
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, overload

from .utils.type_aliases import Labels


class ProductLabels(Sequence[Hashable]):
    """A sequence of named tuples, one per combination of field values, in row-major order.

    Attributes:
        fields: The values of each field, by field name.
        shape: The number of values of each field.
        type_name: The class name of the named tuples.
    """

    def __init__(self, fields: Mapping[str, Labels], type_name: str = "State") -> None:
        self.type_name = type_name
        self.fields = dict(fields)
        self.shape = tuple(map(len, self.fields.values()))

    def make_label(self, values: Iterable[object]) -> tuple[Any, ...]:
        """Return a named tuple of `values`, which need not be members of the fields."""
        return _make_label(tuple(self.fields), values, self.type_name)

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __iter__(self) -> Iterator[Hashable]:
        label_type = _get_label_type(tuple(self.fields), self.type_name)
        return map(label_type._make, itertools.product(*self.fields.values()))

    @overload
    def __getitem__(self, index: int) -> tuple[Hashable, ...]: ...

    @overload
    def __getitem__(self, index: slice) -> Labels: ...

    def __getitem__(self, index: int | slice) -> Labels:
        if isinstance(index, slice):
            return tuple(self[flat_index] for flat_index in range(len(self))[index])
        quotient = range(len(self))[index]  # checks the bounds and resolves a negative index
        values = []
        for field in reversed(self.fields.values()):
            quotient, value_index = divmod(quotient, len(field))
            values.append(field[value_index])
        return self.make_label(reversed(values))

    def __contains__(self, label: object) -> bool:
        return (
            isinstance(label, tuple)
            and len(label) == len(self.shape)
            and all(map(dict.__contains__, self._value_indices, label))
        )

    def index(self, label: Any, start: int = 0, stop: int | None = None) -> int:
        """Compute the index of `label` without a search. `start` and `stop` are ignored."""
        if label not in self:
            raise ValueError(f"{label!r} is not one of the labels")
        flat_index = 0
        for value_indices, value in zip(self._value_indices, label, strict=True):
            flat_index = flat_index * len(value_indices) + value_indices[value]
        return flat_index

    def __eq__(self, other: object) -> bool:
        if isinstance(other, ProductLabels):
            return list(map(tuple, self.fields.values())) == list(map(tuple, other.fields.values()))
        return isinstance(other, tuple) and len(other) == len(self) and other == tuple(self)

    def __repr__(self) -> str:
        return f"ProductLabels({self.fields!r})"

    @cached_property
    def _value_indices(self) -> list[dict[Hashable, int]]:
        return [
            {value: index for index, value in enumerate(field)} for field in self.fields.values()
        ]


class ApproximateLabels(ProductLabels):
    """The points of a grid that approximates a continuous state space."""


def get_field_names(labels: Labels) -> tuple[str, ...]:
    """Return the field names if the labels are named tuples, and an empty tuple otherwise."""
    return tuple(getattr(labels[0], "_fields", ()))


@cache
def _get_label_type(field_names: tuple[str, ...], type_name: str) -> Any:
    """Return the named tuple class with `field_names`, creating it on first use."""

    # pickle cannot import a dynamically created class, so labels are rebuilt by a function.
    def reduce_label(label: tuple[object, ...]) -> tuple[Callable[..., object], tuple[object, ...]]:
        return _make_label, (field_names, tuple(label), type_name)

    base = namedtuple(type_name, field_names)  # type: ignore[misc]
    return type(type_name, (base,), {"__slots__": (), "__reduce__": reduce_label})


def _make_label(
    field_names: tuple[str, ...], values: Iterable[object], type_name: str
) -> tuple[Any, ...]:
    label: tuple[Any, ...] = _get_label_type(field_names, type_name)._make(values)
    return label
