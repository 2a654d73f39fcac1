"""Find the named locations that can hold an env's state: attributes, closure cells and globals."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ...introspection.object_graph import (
    MISSING,
    AttributeAccessor,
    Namespace,
    ObjectGraphSnapshot,
    has_instance_dict,
    is_immutable,
    is_record_type,
    set_entry,
)
from ...private_api.cpython_function_caches import CACHED_FUNCTION_TYPE
from ...private_api.cpython_internals import get_slot_names
from .code_names import collect_code_names

# The globals and class attributes of these packages are assumed to hold no env state.
_LIBRARY_PACKAGES = sys.stdlib_module_names | {
    *("gymnasium", "mdp_gym", "mdp_agents", "numpy", "scipy", "pandas", "numba", "networkx"),
    *("torch", "jax", "stable_baselines3", "matplotlib", "pygame", "PIL", "cv2", "_pytest"),
}
_CODE_TYPES = (FunctionType, BuiltinFunctionType, type, ModuleType)
_VALUE_TYPES = (tuple, Enum, int, float, str, frozenset)
# A dictionary with more keys is treated as a single value, not as a record of named fields.
_MAX_RECORD_KEYS = 32

# The id of the owner, and the attribute name.
type AttributeKey = tuple[int, str]


@dataclass(eq=False, slots=True)
class AttributeRef:
    """A reference to an attribute, dictionary entry, closure cell or global variable.

    Attributes:
        owner: The object that has the attribute.
        namespace: The mapping through which the attribute is read and written.
        name: The key in `namespace`.
        path: The dotted name that error messages show and that `ignore` accepts.
        is_global: Whether the env reaches the attribute only through a module or a class.
        parent: The reference whose value is `owner`, if there is one.
    """

    owner: object
    namespace: Namespace
    name: str
    path: str
    is_global: bool = False
    parent: AttributeRef | None = None

    @property
    def key(self) -> AttributeKey:
        """A value that is equal for all references to this attribute."""
        return id(self.owner), self.name

    @property
    def ignorable_names(self) -> tuple[str, str]:
        """The names by which `ignore` selects this attribute."""
        is_function_variable = type(self.owner) in (CellType, FunctionType)
        return self.path, self.path.rpartition(".")[2] if is_function_variable else self.name

    def get(self) -> Any:
        """Return the value, or `MISSING` if the attribute is not set."""
        return self.namespace.get(self.name, MISSING)

    def set(self, value: object) -> None:
        """Assign `value`, or delete the attribute if `value` is `MISSING`."""
        set_entry(self.namespace, self.name, value)

    def is_global_code(self) -> bool:
        """Return whether this is a global whose value is a class, module or stateless function."""
        value = self.get()
        return self.is_global and isinstance(value, _CODE_TYPES) and not _has_function_state(value)


class _DefaultsAccessor(AttributeAccessor):
    """A dict-like view of a function's positional defaults, keyed by index as a string."""

    def get(self, name: str, default: object = None) -> Any:
        return self.owner.__defaults__[int(name)]

    def __setitem__(self, name: str, value: object) -> None:
        defaults = list(self.owner.__defaults__)
        defaults[int(name)] = value
        self.owner.__defaults__ = tuple(defaults)


class AttributeGraph(NamedTuple):
    """The attributes that are reachable by name from some roots.

    Attributes:
        refs: All the attributes, in breadth-first order.
        owners: By id, the objects whose attributes are all in `refs`.
        leaves: The attributes whose value has unnamed parts, or no parts.
    """

    refs: list[AttributeRef]
    owners: dict[int, object]
    leaves: list[AttributeRef]


class AttributeSnapshot:
    """The values of `refs`, and the contents of the objects that are reachable from them."""

    def __init__(self, refs: list[AttributeRef]) -> None:
        self._refs = refs
        self.graph = ObjectGraphSnapshot([ref.get() for ref in refs])
        classes = {ref.owner for ref in refs if isinstance(ref.owner, type)}
        functions = set(filter(_is_user_function, self.graph.roots))
        self._names_by_owner = {owner: set(vars(owner)) for owner in classes | functions}

    def find_new_attributes(self) -> list[AttributeRef]:
        """Return the attributes that were since added to the classes and functions of `refs`."""
        return [
            _make_static_ref(owner, name)
            for owner, names in self._names_by_owner.items()
            for name in vars(owner)
            if name not in names and not name.startswith("__")
        ]

    def restore(self) -> None:
        """Assign the recorded values, and restore their contents."""
        self.graph.restore()
        for ref in self.find_new_attributes():
            ref.set(MISSING)
        for ref, value in zip(self._refs, self.graph.roots, strict=True):
            if ref.get() is not value:
                ref.set(value)


@contextmanager
def preserve_attributes(refs: list[AttributeRef]) -> Iterator[None]:
    """Restore the values of `refs`, and their contents, on exit."""
    snapshot = AttributeSnapshot(refs)
    try:
        yield
    finally:
        snapshot.restore()


def collect_attribute_refs(
    roots: list[AttributeRef], owners: list[object], should_expand: Callable[[AttributeRef], bool]
) -> AttributeGraph:
    """Return the attributes that are reachable by name from `roots`.

    Args:
        roots: The attributes to start from.
        owners: Objects whose attributes are already in `roots`.
        should_expand: Returns whether to traverse the value of an attribute.
    """
    refs = list(roots)
    leaves = []
    owner_by_id = {id(owner): owner for owner in owners}
    for ref in refs:  # also visits the appended items
        value = ref.get()
        if id(value) in owner_by_id or not should_expand(ref):
            continue
        if type(value) is MethodType and id(value.__self__) in owner_by_id:
            continue
        children = list_attribute_refs(value, ref)
        if children is None:
            leaves.append(ref)
        else:
            owner_by_id[id(value)] = value
            refs += children
    return AttributeGraph(refs, owner_by_id, leaves)


def list_attribute_refs(
    value: Any, parent: AttributeRef | None = None
) -> list[AttributeRef] | None:
    """Return the attributes of `value`, or None if it has unnamed parts, as a list does."""
    cls = type(value)
    if cls is dict and _is_record_dict(value):
        refs = [make_child_ref(parent, value, value, name) for name in value]
    elif cls is FunctionType:
        refs = _list_function_refs(value, parent)
    elif is_record_type(cls) and not issubclass(cls, _VALUE_TYPES):
        attributes = vars(value) if has_instance_dict(cls) else {}
        slots = AttributeAccessor(value)
        refs = [make_child_ref(parent, value, attributes, name) for name in attributes]
        refs += [make_child_ref(parent, value, slots, name) for name in get_slot_names(cls)]
    else:
        return None
    return refs


def _list_function_refs(function: FunctionType, parent: AttributeRef | None) -> list[AttributeRef]:
    """Return the closure cells, attributes and default arguments of `function`."""
    code = function.__code__
    refs = [
        make_child_ref(parent, cell, AttributeAccessor(cell), "cell_contents", name)
        for cell, name in zip(function.__closure__ or (), code.co_freevars, strict=True)
    ]
    refs += [make_child_ref(parent, function, vars(function), name) for name in vars(function)]
    keyword_defaults = function.__kwdefaults__ or {}
    refs += [
        make_child_ref(parent, keyword_defaults, keyword_defaults, name)
        for name in keyword_defaults
    ]
    indices = reversed(range(len(function.__defaults__ or ())))
    parameter_names = reversed(code.co_varnames[: code.co_argcount])
    refs += [
        make_child_ref(parent, function, _DefaultsAccessor(function), str(index), name)
        for index, name in zip(indices, parameter_names, strict=False)
    ]
    return refs


def _is_user_function(value: object) -> bool:
    return type(value) is FunctionType and not is_library_module(value.__globals__.get("__name__"))


def _has_function_state(value: Any) -> bool:
    """Return whether `value` is a user function with a closure, attribute or mutable default."""
    if not _is_user_function(value):
        return False
    defaults = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
    names = (*vars(value), *value.__code__.co_freevars)
    return not (is_immutable(defaults) and all(name.startswith("__") for name in names))


def make_child_ref(
    parent: AttributeRef | None,
    owner: object,
    namespace: Namespace,
    name: str,
    display_name: str | None = None,
) -> AttributeRef:
    """Return a reference whose path is that of `parent`, followed by `display_name` or `name`."""
    display_name = display_name or name
    if parent is None:
        return AttributeRef(owner, namespace, name, display_name)
    path = f"{parent.path}.{display_name}"
    return AttributeRef(owner, namespace, name, path, parent.is_global, parent)


def _is_record_dict(dictionary: dict[object, object]) -> bool:
    return 0 < len(dictionary) <= _MAX_RECORD_KEYS and all(type(key) is str for key in dictionary)


def find_global_refs(objects: Iterable[object]) -> list[AttributeRef]:
    """Return the globals and class attributes that the code of `objects` can reach."""
    ref_by_key: dict[AttributeKey, AttributeRef] = {}
    queue = list[Any](objects)
    initial_count = len(queue)
    visited_ids = set(map(id, queue))
    for value in queue:  # also visits the appended items
        if type(value) is FunctionType:
            refs = list(_iterate_function_globals(value))
            roots: list[object] = []
        elif isinstance(value, type):
            refs, roots = _inspect_class(value)
        else:
            refs = []
            roots = [type(value)]
        roots += [ref.get() for ref in refs if ref_by_key.setdefault(ref.key, ref) is ref]
        if roots:
            reachable_objects = ObjectGraphSnapshot(roots, visited_ids).objects
            visited_ids.update(map(id, reachable_objects))
            queue += reachable_objects
    # No global names a property, a static method or a function that a decorator has wrapped.
    function_refs = [
        AttributeRef(value, {"__func__": value}, "__func__", value.__qualname__, is_global=True)
        for value in queue[initial_count:]
        if _is_user_function(value)
    ]
    return [*ref_by_key.values(), *function_refs]


def is_library_module(module_name: object) -> bool:
    """Return whether the globals and classes of a module are assumed to hold no env state."""
    return str(module_name).partition(".")[0] in _LIBRARY_PACKAGES


def _iterate_function_globals(function: FunctionType) -> Iterator[AttributeRef]:
    """Yield the globals that `function` names, and the attributes it may use of those modules."""
    namespace = function.__globals__
    if is_library_module(namespace.get("__name__")):
        return
    code_names = collect_code_names(function.__code__)
    values = []
    for name in code_names.stored_globals | (code_names.loaded_globals & namespace.keys()):
        yield AttributeRef(namespace, namespace, name, name, is_global=True)
        values.append(namespace.get(name))
    for module in values:  # also visits the appended items
        if type(module) is not ModuleType or is_library_module(module.__name__):
            continue
        namespace = vars(module)
        for name in code_names.all_names & namespace.keys():
            path = f"{module.__name__}.{name}"
            yield AttributeRef(namespace, namespace, name, path, is_global=True)
            if not any(namespace[name] is value for value in values):
                values.append(namespace[name])


def _inspect_class(cls: type) -> tuple[list[AttributeRef], list[object]]:
    """Return the attributes of `cls`, and the bases and functions that also need traversal."""
    if is_library_module(cls.__module__) or issubclass(cls, Enum):
        return [], []
    refs = []
    related_objects = list[object](cls.__bases__)
    for name, value in vars(cls).items():
        if _is_cached_descriptor(value):
            refs.append(_make_static_ref(cls, name))  # `RngPatcher` replaces it.
        if isinstance(value, property):
            related_objects += value.fget, value.fset
        elif isinstance(value, staticmethod | classmethod):
            related_objects.append(value.__func__)
        elif isinstance(value, cached_property):
            related_objects.append(value.func)
        elif not name.startswith("__"):
            refs.append(_make_static_ref(cls, name))
        elif type(value) is FunctionType:
            related_objects.append(value)
    return refs, related_objects


def _is_cached_descriptor(value: object) -> bool:
    if isinstance(value, staticmethod | classmethod):
        return type(value.__func__) is CACHED_FUNCTION_TYPE
    return isinstance(value, property) and type(value.fget) is CACHED_FUNCTION_TYPE


def _make_static_ref(owner: type | FunctionType, name: str) -> AttributeRef:
    path = f"{owner.__name__}.{name}"
    return AttributeRef(owner, AttributeAccessor(owner), name, path, is_global=True)
