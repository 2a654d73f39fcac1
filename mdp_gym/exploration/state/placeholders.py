"""Objects that replace a value which the search leaves out, and report any dependence on it."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NoReturn, Self

import numpy as np

from ...introspection.object_graph import OpaqueValue
from .traced_number import NUMBER_TYPES, TracedNumber

_BINARY_OPERATORS = (
    *("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "divmod", "pow"),
    *("and", "or", "xor", "lshift", "rshift"),
)
_SPECIAL_METHODS = (
    *_BINARY_OPERATORS,
    *(f"r{name}" for name in _BINARY_OPERATORS),
    *("lt", "le", "gt", "ge", "eq", "ne", "hash", "bool", "neg", "pos", "abs", "invert"),
    *("int", "float", "complex", "index", "round", "floor", "ceil", "trunc"),
    *("len", "iter", "reversed", "contains", "getitem", "setitem", "delitem", "call"),
    *("str", "repr", "format", "bytes", "getattr", "setattr", "delattr", "reduce_ex", "array"),
)


class Placeholder(OpaqueValue):
    """Replaces a value that is assumed to be unread. Every operation on it calls `report_read`."""

    __slots__ = ("_on_read",)
    _on_read: Callable[[], NoReturn]

    def __init__(self, on_read: Callable[[], NoReturn]) -> None:
        object.__setattr__(self, "_on_read", on_read)

    def report_read(self, *args: object, **kwargs: object) -> NoReturn:
        """Call `on_read`. Any arguments are accepted, so it can replace any method."""
        self._on_read()

    __class__ = property(report_read)

    def get_key_parts(self) -> tuple[int]:
        """Distinguish the placeholders of different variables."""
        return (id(self._on_read),)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    __copy__ = __deepcopy__


for _name in _SPECIAL_METHODS:
    setattr(Placeholder, f"__{_name}__", Placeholder.report_read)


class _CountPlaceholder(Placeholder):
    """A number in a write-only container, to which the env may add."""

    __slots__ = ()

    def __add__(self, other: object) -> Self:
        return self if _is_number(other) else self.report_read()

    __radd__ = __sub__ = __add__


class _CollectionPlaceholder(Placeholder):
    """A list, deque or set, which discards the items that it receives."""

    __slots__ = ()

    def append(self, item: object) -> None:
        pass

    add = appendleft = append

    def extend(self, items: Any) -> None:
        if issubclass(type(items), Iterator):
            deque(items, maxlen=0)  # Iterating may have side effects.

    update = extend

    def clear(self) -> None:
        pass

    def copy(self) -> Self:
        return self

    def __add__(self, items: object) -> Self:
        self.extend(items)
        return self


class _DictPlaceholder(_CollectionPlaceholder):
    __slots__ = ()

    def __setitem__(self, key: object, value: object) -> None:
        pass

    def get(self, key: object, default: object = None) -> _CountPlaceholder:
        return _CountPlaceholder(self._on_read) if _is_number(default) else self.report_read()


class _CounterPlaceholder(_DictPlaceholder):
    """A dictionary that has a number for every key."""

    __slots__ = ()

    def __getitem__(self, key: object) -> _CountPlaceholder:
        return _CountPlaceholder(self._on_read)


class _ListDictPlaceholder(Placeholder):
    """A `defaultdict(list)`."""

    __slots__ = ()

    def __getitem__(self, key: object) -> _CollectionPlaceholder:
        return _CollectionPlaceholder(self._on_read)

    def clear(self) -> None:
        pass


class _ArrayPlaceholder(_CountPlaceholder):
    """A numeric array, which raises `IndexError` for the same indices as the original."""

    __slots__ = ("_zeros",)
    _zeros: Any

    def __init__(self, on_read: Callable[[], NoReturn], shape: tuple[int, ...]) -> None:
        super().__init__(on_read)
        object.__setattr__(self, "_zeros", np.broadcast_to(0, shape))

    def __getitem__(self, index: object) -> _ArrayPlaceholder:
        return _ArrayPlaceholder(self._on_read, self._zeros[index].shape)

    def __setitem__(self, index: object, value: object) -> None:
        self._zeros[index]

    def fill(self, value: object) -> None:
        pass


def _is_number(value: object) -> bool:
    return type(value) in NUMBER_TYPES or type(value) in (bool, np.bool_, TracedNumber)


# The class of a container's placeholder, followed by its arguments after `on_read`.
type ContainerFormat = tuple[Callable[..., Placeholder], *tuple[Hashable, ...]]


def get_container_format(value: Any) -> ContainerFormat | None:
    """Return how to build a placeholder that accepts the writes to `value`, if there is one."""
    cls = type(value)
    if cls in (list, deque, set):
        return (_CollectionPlaceholder,)
    if cls is Counter or (cls is defaultdict and value.default_factory in (int, float)):
        return (_CounterPlaceholder,)
    if cls is defaultdict and value.default_factory is list:
        return (_ListDictPlaceholder,)
    if cls is dict:
        return (_DictPlaceholder,)
    if cls is np.ndarray and value.base is None and value.dtype.kind in "biuf":
        return _ArrayPlaceholder, value.shape
    return None
