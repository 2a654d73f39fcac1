"""Snapshot the mutable objects that are reachable from some roots, and restore them in place.

Restoring in place preserves object identity, so aliases, closures and array views stay valid.
"""

import csv
import gc
import io
import logging
import re
import struct
import weakref
from array import array
from collections import deque
from collections.abc import Callable, Container, Hashable, Iterator, MappingView, Sequence
from concurrent.futures import Executor
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cache, partial
from itertools import chain
from operator import is_
from pathlib import PurePath
from threading import Lock, RLock, Thread
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..envs.space_mapping import SpaceMapping
from ..model import Model
from ..private_api.cpython_internals import get_slot_names
from .native_state import has_native_state, restore_state, serialize_state
from .rng_state import (
    GENERATOR_TYPES,
    RandomGenerator,
    compute_generator_key,
    get_generator_state,
    set_generator_state,
)

MISSING = sentinel("MISSING")  # Represents an attribute that is not set.

_NUMPY_SCALAR_TYPES = {
    cls for cls in np.sctypeDict.values() if issubclass(cls, np.number | np.bool_)
}
PRIMITIVE_TYPES = frozenset(
    {int, float, bool, str, bytes, type(None), range, np.str_, np.bytes_, *_NUMPY_SCALAR_TYPES}
)
NON_NAN_PRIMITIVE_TYPES = frozenset(
    cls for cls in PRIMITIVE_TYPES if not issubclass(cls, float | np.inexact)
)
# Instances of these classes and of their subclasses are hashable and serve as their own keys.
_VALUE_TYPES = (
    Enum,
    date,
    timedelta,
    Decimal,
    Fraction,
    PurePath,
    int,
    float,
    complex,
    str,
)
# The objects of these packages draw or compile, and hold no state of the dynamics.
_CONSTANT_PACKAGES = ("matplotlib", "pyglet", "tkinter", "numba")
# The objects of these packages are pickled as a whole, since reading one fills its internal caches.
_PICKLED_PACKAGES = ("pandas", "PIL")


class SnapshotConstant:
    """Base class for objects that a snapshot compares by identity and does not traverse."""


class OpaqueValue:
    """Base class for objects that a snapshot lists in `opaque_objects` and does not restore."""

    __slots__ = ()

    def get_key_parts(self) -> tuple[Any, ...]:
        """Return the values that represent this object in a snapshot's `key`."""
        return ()


_CONSTANT_TYPES = (
    SnapshotConstant,
    type,
    ModuleType,
    logging.Logger,
    io.IOBase,
    type(csv.writer(io.StringIO())),
    Thread,
    Executor,
    Lock,
    type(RLock()),
    CodeType,
    re.Pattern,
    struct.Struct,
    np.dtype,
    *weakref.ProxyTypes,
    Model,
    SpaceMapping,
    sentinel,
)


def is_immutable(value: object) -> bool:
    """Return whether `value` is a primitive or a nested tuple of primitives, with no NaN.

    NaN is excluded because it is not equal to itself, so it cannot serve as a key.
    """
    if type(value) is tuple:
        return NON_NAN_PRIMITIVE_TYPES.issuperset(map(type, value)) or all(map(is_immutable, value))
    return type(value) in PRIMITIVE_TYPES and value == value


def are_keys_equal(first: Hashable, second: Hashable) -> bool:
    """Return whether two snapshot keys are equal.

    Hashes are compared first, because `==` between a numpy scalar and a tuple returns an array.
    """
    return hash(first) == hash(second) and first == second


has_instance_dict: Callable[[type], bool] = cache(
    lambda cls: any("__dict__" in vars(base) for base in cls.__mro__)
)


def is_record_type(cls: type) -> bool:
    """Return whether an instance of `cls` keeps all of its state in attributes."""
    return _select_visitor(cls) is ObjectGraphSnapshot._visit_instance


class AttributeAccessor:
    """A dict-like view of an object's slots, a cell's contents or a class's attributes.

    It bypasses any `__getattr__`, `__setattr__` or `__delattr__` that the owner defines.
    """

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def get(self, name: str, default: object = None) -> Any:
        """Return the attribute `name`, or `default` if it is not set."""
        if isinstance(self.owner, type):
            return vars(self.owner).get(name, default)
        try:
            return object.__getattribute__(self.owner, name)
        except AttributeError, ValueError:  # An empty cell raises ValueError.
            return default

    def __setitem__(self, name: str, value: object) -> None:
        base = type if isinstance(self.owner, type) else object
        base.__setattr__(self.owner, name, value)

    def pop(self, name: str, default: object = None) -> Any:
        """Delete the attribute `name` and return its value, or `default` if it is not set."""
        value = self.get(name, MISSING)
        if value is MISSING:
            return default
        base = type if isinstance(self.owner, type) else object
        base.__delattr__(self.owner, name)
        return value


type Namespace = dict[str, Any] | AttributeAccessor


def set_entry(namespace: Namespace, name: str, value: object) -> None:
    """Assign `value` to `name` in `namespace`, or delete `name` if `value` is `MISSING`."""
    if value is MISSING:
        namespace.pop(name, None)
    else:
        namespace[name] = value


class ObjectGraphSnapshot:
    """The contents of every mutable object that is reachable from `roots`.

    Args:
        roots: The values from which the traversal starts.
        constant_ids: Ids of objects to compare by identity, without traversing them.
        ignored_names: Names of attributes to leave out of `key`, without traversing their values.

    Attributes:
        key: A hashable description of the graph. Two graphs have equal keys if they have equal
            values and the same aliasing.
        objects: The objects that were reached, in breadth-first order.
        opaque_objects: Those of `objects` whose contents cannot be recorded.
        containers: Each list, dict, set or similar container, with its items.
        arrays: Each numeric array, with its bytes.
        fields: Each slot, cell or tuple of default arguments, as (accessor, name, value).
        has_mutable_state: Whether `is_unchanged` can ever return False.
        unrestored_objects: The extension objects that the last `restore` could not write to.
    """

    def __init__(
        self,
        roots: Sequence[Any],
        constant_ids: Container[int] = (),
        ignored_names: Container[str] = (),
    ) -> None:
        self.roots = roots
        self.objects: list[Any] = []
        self.opaque_objects: list[Any] = []
        self.containers: list[tuple[Any, list[Any]]] = []
        self.arrays: list[tuple[NDArray[Any], bytes]] = []
        self.fields: list[tuple[AttributeAccessor, str, Any]] = []
        self._generators: list[tuple[RandomGenerator, Hashable, object]] = []  # With key and state.
        self._buffers: list[tuple[array[Any] | bytearray, bytes]] = []
        self._pickles: list[tuple[object, bytes]] = []
        self.unrestored_objects: list[object] = []
        self._constant_ids = constant_ids
        self._ignored_names = ignored_names
        self._index_by_id: dict[int, int] = {}
        # Containers and dict views, whose items `is_unchanged` compares by identity in one pass.
        self._live_views: list[Any] = []
        self._is_set_order_normalized = False

        keys: list[Hashable] = [self._encode_values(roots)]
        for value in self.objects:  # Each visitor appends the objects that it discovers.
            cls: Any = type(value)
            keys.append(_select_visitor(cls)(self, value))
        self.key: Hashable = tuple(keys)
        self._recorded_lengths = list(map(len, self._live_views))
        self._recorded_items = list(chain.from_iterable(self._live_views))
        self.has_mutable_state = bool(
            self.containers or self.arrays or self.fields or self._generators or self._pickles
        )

    @property
    def size(self) -> int:
        """The approximate memory use of the snapshot, in units of 16 bytes."""
        array_size = sum(len(data) for _, data in chain(self.arrays, self._pickles)) // 16
        return 2 * len(self._recorded_items) + 20 * len(self.objects) + array_size

    def is_unchanged(self) -> bool:
        """Return whether every recorded object still has its recorded contents."""
        if self._live_views:
            if list(map(len, self._live_views)) != self._recorded_lengths:
                return False
            if not all(map(is_, chain.from_iterable(self._live_views), self._recorded_items)):
                return False
        for ndarray, data in self.arrays:
            if ndarray.tobytes() != data:
                return False
        for accessor, name, value in self.fields:
            if accessor.get(name, MISSING) is not value:
                return False
        for buffer, data in self._buffers:
            if bytes(buffer) != data:
                return False
        for value, data in self._pickles:
            if serialize_state(value) != data:
                return False
        return not self._generators or all(
            compute_generator_key(generator) == key for generator, key, _ in self._generators
        )

    def restore(self) -> None:
        """Write the recorded contents back into every object that has changed."""
        for container, items in self.containers:
            if not _has_identical_items(container, items) or (
                self._is_set_order_normalized and type(container) is set
            ):
                replace_contents(container, items)
        for ndarray, data in self.arrays:
            if ndarray.tobytes() != data and ndarray.flags.writeable:
                ndarray[...] = np.frombuffer(data, ndarray.dtype).reshape(ndarray.shape)
        for accessor, name, value in self.fields:
            if accessor.get(name, MISSING) is not value:
                set_entry(accessor, name, value)
        for generator, key, state in self._generators:
            if compute_generator_key(generator) != key:
                set_generator_state(generator, state)
        self.unrestored_objects = [
            value for value, data in self._pickles if not restore_state(value, data)
        ]

    def normalize_set_order(self) -> None:
        """Rebuild each set, so that it has the same iteration order as after every `restore`."""
        for container, items in self.containers:
            if type(container) is set:
                replace_contents(container, items)
                self._is_set_order_normalized = True
        if self._is_set_order_normalized:
            self._recorded_items = list(chain.from_iterable(self._live_views))

    def _encode_values(self, values: Sequence[Any]) -> tuple[Hashable, ...]:
        if NON_NAN_PRIMITIVE_TYPES.issuperset(map(type, values)):
            return tuple(values)
        return tuple(map(self._encode_value, values))

    def _encode_value(self, value: object) -> Hashable:
        """Return the key of `value`. A mutable object is queued, and encoded as its index."""
        cls = type(value)
        if cls in PRIMITIVE_TYPES:
            return value if value == value else "NaN"
        if issubclass(cls, tuple):
            return self._encode_values(value)  # type: ignore[arg-type]
        if cls is frozenset:
            return frozenset(self._encode_values(tuple(value)))  # type: ignore[arg-type]
        if id(value) in self._constant_ids:
            return _IdentityKey(value)
        if issubclass(cls, _VALUE_TYPES):
            return value
        index = self._index_by_id.setdefault(id(value), len(self.objects))
        if index == len(self.objects):
            self.objects.append(value)
        return ObjectGraphSnapshot, index  # The tag distinguishes an index from an int value.

    def _visit_constant(self, value: object) -> Hashable:
        return _IdentityKey(value)

    def _visit_unreadable(self, value: object) -> Hashable:
        self.opaque_objects.append(value)
        return _IdentityKey(value)

    def _visit_extension(self, value: object) -> Hashable:
        data = serialize_state(value)
        if data is None:
            return self._visit_unreadable(value)
        self._pickles.append((value, data))
        return data

    def _visit_view(self, view: Any) -> Hashable:
        cls: Any = type(view)
        return cls, self._encode_values(gc.get_referents(view))

    def _visit_frozendict(self, mapping: frozendict[Any, Any]) -> Hashable:
        return type(mapping), self._encode_values(tuple(mapping.items()))

    def _visit_weak_reference(self, reference: weakref.ref[Any]) -> Hashable:
        return self._encode_value(reference())

    def _visit_array_subclass(self, value: NDArray[Any]) -> Hashable:
        return self._visit_array(np.ndarray.view(value, np.ndarray)), self._visit_instance(value)

    def _visit_opaque_value(self, value: OpaqueValue) -> Hashable:
        self.opaque_objects.append(value)
        return type(value).__name__, self._encode_value(value.get_key_parts())

    def _visit_container(self, container: object) -> Hashable:
        cls: Any = type(container)
        items = self._record_items(container)
        if isinstance(container, dict):
            items_key: Hashable = self._encode_values(list(chain.from_iterable(items)))
        elif isinstance(container, set):
            items_key = frozenset(self._encode_values(items))
        else:
            items_key = self._encode_values(items)
        return cls, items_key, self._visit_instance(container) if has_instance_dict(cls) else None

    def _visit_array(self, value: NDArray[Any]) -> Hashable:
        if value.dtype.hasobject:
            return value.shape, self._encode_values(self._record_items(_ObjectArrayView(value)))
        data = value.tobytes()
        self.arrays.append((value, data))
        if not isinstance(value.base, np.ndarray):
            return value.shape, value.dtype, data
        offset = value.ctypes.data - value.base.ctypes.data
        return value.shape, value.dtype, data, offset, value.strides, self._encode_value(value.base)

    def _visit_tensor(self, tensor: Any) -> Hashable:
        if tensor.device.type != "cpu":
            return self._visit_unreadable(tensor)
        return self._visit_array(tensor.detach().numpy())  # The array shares the tensor's memory.

    def _visit_function(self, function: FunctionType) -> Hashable:
        defaults_key = (
            self._record_field(function, "__defaults__") if function.__defaults__ else None
        )
        referents = function.__closure__, function.__kwdefaults__, vars(function)
        return function.__code__, defaults_key, self._encode_value(referents)

    def _visit_cell(self, cell: CellType) -> Hashable:
        return self._record_field(cell, "cell_contents")

    def _visit_method(
        self, method: MethodType | BuiltinFunctionType | MethodWrapperType
    ) -> Hashable:
        function = getattr(method, "__func__", method.__name__)
        return self._encode_value((function, method.__self__))

    def _visit_partial(self, value: partial[Any]) -> Hashable:
        return self._encode_value((value.func, value.args, value.keywords))

    def _visit_generator(self, generator: RandomGenerator) -> Hashable:
        key = compute_generator_key(generator)
        self._generators.append((generator, key, get_generator_state(generator)))
        return key

    def _visit_instance(self, instance: object) -> Hashable:
        cls: Any = type(instance)
        slots_key = tuple([self._record_field(instance, name) for name in get_slot_names(cls)])
        if not has_instance_dict(cls):
            return cls, slots_key
        items = self._record_items(object.__getattribute__(instance, "__dict__"))
        if self._ignored_names:
            items = [item for item in items if item[0] not in self._ignored_names]
        return cls, slots_key, self._encode_values(list(chain.from_iterable(items)))

    def _record_items(self, container: Any) -> list[Any]:
        if isinstance(container, dict):
            items = list(container.items())
            self._live_views += container, container.values()
        else:
            items = list(container)
            # These box their numbers on each access, so identity comparison would always fail.
            if isinstance(container, array | bytearray):
                self._buffers.append((container, bytes(container)))
            else:
                self._live_views.append(container)
        self.containers.append((container, items))
        return items

    def _record_field(self, owner: object, name: str) -> Hashable:
        accessor = AttributeAccessor(owner)
        value = accessor.get(name, MISSING)
        self.fields.append((accessor, name, value))
        return None if name in self._ignored_names else self._encode_value(value)


# Records an object's contents in the snapshot, and returns their key.
type _Visitor = Callable[[ObjectGraphSnapshot, Any], Hashable]

_VISITORS: list[tuple[type | tuple[type, ...], _Visitor]] = [
    (_CONSTANT_TYPES, ObjectGraphSnapshot._visit_constant),
    (OpaqueValue, ObjectGraphSnapshot._visit_opaque_value),
    ((list, dict, set, deque, array, bytearray), ObjectGraphSnapshot._visit_container),
    (np.ndarray, ObjectGraphSnapshot._visit_array_subclass),
    ((MappingView, MappingProxyType, slice), ObjectGraphSnapshot._visit_view),
    (frozendict, ObjectGraphSnapshot._visit_frozendict),
    (weakref.ref, ObjectGraphSnapshot._visit_weak_reference),
    (FunctionType, ObjectGraphSnapshot._visit_function),
    (CellType, ObjectGraphSnapshot._visit_cell),
    ((MethodType, BuiltinFunctionType, MethodWrapperType), ObjectGraphSnapshot._visit_method),
    (partial, ObjectGraphSnapshot._visit_partial),
]


@cache
def _select_visitor(cls: type) -> _Visitor:
    package = str(cls.__module__).partition(".")[0]
    if package in _CONSTANT_PACKAGES:
        return ObjectGraphSnapshot._visit_constant
    if cls is np.ndarray:
        return ObjectGraphSnapshot._visit_array
    if package == "torch" and hasattr(cls, "data_ptr"):
        return ObjectGraphSnapshot._visit_tensor
    if cls in GENERATOR_TYPES:
        return ObjectGraphSnapshot._visit_generator
    for base_classes, visitor in _VISITORS:
        if issubclass(cls, base_classes):
            return visitor
    if package in _PICKLED_PACKAGES or (has_native_state(cls) and _is_data_type(cls, package)):
        if issubclass(cls, Iterator):
            return ObjectGraphSnapshot._visit_unreadable
        return ObjectGraphSnapshot._visit_extension
    if has_instance_dict(cls) or get_slot_names(cls):
        return ObjectGraphSnapshot._visit_instance
    return ObjectGraphSnapshot._visit_constant


def _is_data_type(cls: type, package: str) -> bool:
    """Return whether the extension type `cls` is other than code, a generator or a display."""
    if package == "pygame":
        return hasattr(cls, "__setitem__")  # Such as `Rect` and `Vector2`.
    is_code = any("__call__" in vars(base) or "__get__" in vars(base) for base in cls.__mro__)
    is_code &= not hasattr(cls, "__enter__")  # A database connection is callable, for example.
    # Restoring a generator that has no proxy would hide its draws from their detector.
    is_generator = issubclass(cls, (*GENERATOR_TYPES, np.random.BitGenerator))
    return not (is_code or is_generator or (package, cls.__name__) == ("torch", "Generator"))


class _IdentityKey:
    """A key that compares by the identity of `value`, which need not be hashable."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _IdentityKey) and other.value is self.value


class _ObjectArrayView:
    """A flat container interface to an array whose dtype holds Python objects."""

    def __init__(self, ndarray: NDArray[Any]) -> None:
        self.ndarray = ndarray

    def __len__(self) -> int:
        return self.ndarray.size

    def __iter__(self) -> Iterator[Any]:
        yield from self.ndarray.flat


def _has_identical_items(container: Any, items: list[Any]) -> bool:
    if len(container) != len(items):
        return False
    if isinstance(container, dict):
        return all(map(is_, chain.from_iterable(container.items()), chain.from_iterable(items)))
    return all(map(is_, container, items))


def replace_contents(container: Any, items: list[Any]) -> None:
    """Replace the contents of `container` with `items`, which for a dict are key-value pairs."""
    if isinstance(container, _ObjectArrayView):
        container.ndarray.flat = np.fromiter(items, object, len(items))
        return
    container.clear()
    if isinstance(container, dict):
        container.update(dict(items))  # Counter.update would count a list's pairs as elements.
    elif isinstance(container, set):
        container.update(items)
    else:
        container.extend(items)
