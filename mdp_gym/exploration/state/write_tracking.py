"""Copy nested containers so that any write to them is recorded."""

from collections.abc import Callable
from typing import Any

from ...introspection.object_graph import PRIMITIVE_TYPES, is_immutable

TRACKABLE_TYPES = (list, dict, set)
_MUTATING_METHODS = {
    *("__setitem__", "__delitem__", "__iadd__", "__imul__", "__ior__", "__iand__", "__isub__"),
    *("__ixor__", "append", "extend", "insert", "remove", "reverse", "sort", "pop", "popitem"),
    *("clear", "update", "setdefault", "add", "discard", "difference_update"),
    *("intersection_update", "symmetric_difference_update"),
}


class WriteTrackingCopy:
    """A deep copy of nested lists, dicts, sets and tuples that records whether it was modified.

    Attributes:
        original: The container that was copied.
        copy: The copy. It is not set if `original` contains itself or an unsupported type.
        copy_by_id: The copy of each nested container, by the id of its original.
        item_count: Total length of the copied containers, or 0 if `copy` is not set.
        is_modified: Whether a mutating method of any copied container has been called.
    """

    def __init__(self, original: object) -> None:
        self.original = original
        self.copy_by_id: dict[int, object] = {}
        self.item_count = 0
        self.is_modified = False
        self._tracking_types = {cls: self._make_tracking_type(cls) for cls in TRACKABLE_TYPES}
        try:
            self.copy = self._copy_value(original)
        except TypeError, RecursionError:
            self.item_count = 0

    def _make_tracking_type(self, cls: type[Any]) -> type[Any]:
        def wrap_method(method: Callable[..., object]) -> Callable[..., object]:
            def record_and_call(*args: object, **kwargs: object) -> object:
                self.is_modified = True
                return method(*args, **kwargs)

            return record_and_call

        members = {
            name: wrap_method(getattr(cls, name))
            for name in _MUTATING_METHODS
            if hasattr(cls, name)
        }
        # A copy that the env makes has the built-in type, so writes to it are not recorded.
        members["__reduce_ex__"] = lambda container, protocol: (cls, (cls(container),))
        return type(cls.__name__, (cls,), members | {"__slots__": ()})

    def _copy_value(self, value: Any) -> object:
        cls = type(value)
        if cls in PRIMITIVE_TYPES or is_immutable(value):
            return value
        if cls is tuple:
            return tuple(map(self._copy_value, value))
        if cls not in self._tracking_types:
            raise TypeError(f"cannot track writes to a value of type {cls.__name__}")
        if id(value) not in self.copy_by_id:
            items = value.items() if cls is dict else value
            self.copy_by_id[id(value)] = self._tracking_types[cls](map(self._copy_value, items))
            self.item_count += len(value)
        return self.copy_by_id[id(value)]
