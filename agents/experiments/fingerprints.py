"""Digests that identify a learner or a problem across processes, so that a run can be reused.

Equal digests must imply equal behavior. The converse is not required: a spurious difference only
repeats a run. Library code is identified by name and version, and any other code by its contents
and by the globals that it reads.
"""

import ast
import dis
import hashlib
import importlib
import inspect
import os
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType

import numpy as np

from mdp_gym.exploration.state.code_names import collect_code_names

_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes, range, type(...))
_OWN_PACKAGES = ("mdp_gym", "mdp_agents")
_PICKLE_PROTOCOL = 4  # `__reduce_ex__` only describes an object here; nothing is unpickled


def compute_fingerprint(name: str, value: object) -> str:
    """Return the digest of `value`, which `name` describes in an error message.

    Raises:
        ValueError: `value` refers to an object whose state cannot be read.
    """
    hasher = _Hasher()
    try:
        hasher.add_value(value)
    except TypeError as error:
        raise ValueError(
            f"{name} refers to an object whose state cannot be read ({error}), so a saved run "
            "cannot be matched to it. Remove that reference, or omit output_directory"
        ) from error
    return hasher.digest.hexdigest()


class _Hasher:
    """Feeds an object graph to a hash function, in an order that does not depend on the process."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self._ancestor_ids: list[int] = []

    def add_value(self, value: object) -> None:
        if type(value) in _SCALAR_TYPES:
            self._add_text(repr(value))
        elif id(value) in self._ancestor_ids:
            self._add_text(f"cycle {self._ancestor_ids.index(id(value))}")
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            self._add_text(f"array {value.dtype} {value.shape}")
            self.digest.update(np.ascontiguousarray(value).data)
        else:
            self._ancestor_ids.append(id(value))
            parts = _list_parts(value)
            self._add_text(f"{type(value).__qualname__} {len(parts)}")
            for part in parts:
                self.add_value(part)
            self._ancestor_ids.pop()

    def _add_text(self, text: str) -> None:
        self.digest.update(f"{len(text)}:{text}".encode(errors="surrogatepass"))


def _list_parts(value: object) -> list[object]:
    """Return the objects that determine the behavior of `value`."""
    match value:
        case list() | tuple() if type(value) in (list, tuple):
            return list(value)
        case set() | frozenset():
            return [sorted(compute_fingerprint("a set", item) for item in value)]
        case Mapping() if type(value) in (dict, frozendict):
            return list(value.items())
        case ModuleType():
            return [value.__name__, _get_library_version(value.__name__)]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        case FunctionType():
            return _list_function_parts(value)
        case type():
            return _list_class_parts(value)
        case property():
            return [value.fget, value.fset]
        case staticmethod() | classmethod():
            return [value.__func__]
        case cached_property():
            return [value.func]
    description = value.__reduce_ex__(_PICKLE_PROTOCOL)
    if isinstance(description, str):  # a global name, which a decorator may have rebound
        return [description, getattr(value, "__wrapped__", None)]
    # The fourth and fifth items are iterators over the contents of a list and of a dict.
    return [*description[:3], *(list(items or ()) for items in description[3:5])]


def _list_function_parts(function: FunctionType) -> list[object]:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    module_name = function.__globals__.get("__name__", "")
    if version := _get_library_version(module_name):
        return [module_name, function.__qualname__, version, cells]
    names = collect_code_names(function.__code__)
    namespace = function.__globals__
    values = [namespace[name] for name in sorted(names.loaded_globals) if name in namespace]
    values += _import_local_modules(function)
    strings = sorted(_iterate_strings(function.__code__))
    attribute_names = names.all_names.union(strings)  # a string may be an argument of `getattr`
    for module in values:  # also visits the appended items
        if isinstance(module, ModuleType) and not _get_library_version(module.__name__):
            attributes = [
                (name, value) if type(value) in _SCALAR_TYPES else value
                for name, value in sorted(vars(module).items())
                if name in attribute_names or (type(value) in _SCALAR_TYPES and name[0] != "_")
            ]
            values += [item for item in attributes if not any(item is seen for seen in values)]
    if names.all_names & {"environ", "getenv"}:
        values.append([os.environ.get(name) for name in strings if name.isidentifier()])
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, values]


def _iterate_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and that of the functions that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code(constant)


def _iterate_strings(code: CodeType) -> Iterator[str]:
    for nested_code in _iterate_code(code):
        yield from (constant for constant in nested_code.co_consts if isinstance(constant, str))


def _import_local_modules(function: FunctionType) -> list[ModuleType]:
    """Return the modules that the import statements inside `function` name."""
    module_names = [
        instruction.argval
        for code in _iterate_code(function.__code__)
        for instruction in dis.get_instructions(code)
        if instruction.opname == "IMPORT_NAME"
    ]
    package_name = function.__globals__.get("__package__")
    modules = []
    for name in module_names:
        # The statement may be absolute or relative, and may be one that fails.
        for candidate in filter(None, [name, package_name and f"{package_name}.{name}".strip(".")]):
            with suppress(ImportError):
                modules.append(importlib.import_module(candidate))
    return modules


def _list_class_parts(cls: type) -> list[object]:
    if version := _get_library_version(cls.__module__):
        return [cls.__module__, cls.__qualname__, version]
    try:
        source = ast.parse(textwrap.dedent(inspect.getsource(cls)))
    except OSError, TypeError, SyntaxError:  # defined interactively or dynamically
        source = ast.parse("")
    # An attribute that the methods assign on the class, such as a counter, changes with every run.
    # The source covers its initial value.
    assigned_names = {
        node.attr
        for node in ast.walk(source)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == cls.__name__
    }
    attributes = {
        name: value
        for name, value in vars(cls).items()
        if name not in assigned_names and not _is_class_metadata(name, value)
    }
    return [cls.__bases__, ast.dump(source), attributes]


def _is_class_metadata(name: str, value: object) -> bool:
    """Return whether Python itself added an attribute to a class."""
    is_special = name.startswith(("__", "_abc_")) and not isinstance(value, FunctionType)
    return is_special or name == "__annotate_func__" or isinstance(value, MemberDescriptorType)


def _get_library_version(module_name: str) -> str | None:
    """Return the version of an installed library's module, or None for the user's own code."""
    package_name = module_name.partition(".")[0]
    if package_name in sys.stdlib_module_names:
        return "standard library"
    package = sys.modules.get(package_name)
    path = Path(getattr(package, "__file__", None) or "")
    install_directories = map(sysconfig.get_path, ("purelib", "platlib"))
    if package_name in _OWN_PACKAGES or any(map(path.is_relative_to, install_directories)):
        return getattr(package, "__version__", None)
    return None
