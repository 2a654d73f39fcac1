"""List the globals and attributes that a function's code refers to."""

from functools import lru_cache
from types import CodeType, FunctionType
from typing import NamedTuple

from ...private_api.cpython_bytecode import find_global_names


class CodeNames(NamedTuple):
    """The names in a code object.

    Attributes:
        loaded_globals: Globals and builtins that it reads.
        stored_globals: Globals that it assigns.
        all_names: Both of those, and the names of attributes.
    """

    loaded_globals: frozenset[str]
    stored_globals: frozenset[str]
    all_names: frozenset[str]


@lru_cache(4096)
def collect_code_names(code: CodeType) -> CodeNames:
    """Return the names in `code` and in the functions that it defines."""
    loaded_globals, stored_globals = find_global_names(code)
    all_names = frozenset(code.co_names)
    for constant in code.co_consts:
        if type(constant) is CodeType:
            nested_names = collect_code_names(constant)
            loaded_globals |= nested_names.loaded_globals
            stored_globals |= nested_names.stored_globals
            all_names |= nested_names.all_names
    return CodeNames(loaded_globals, stored_globals, all_names)


def may_read_instance_dict(cls: type) -> bool:
    """Return whether a method of `cls` may read `__dict__`, which bypasses descriptors."""
    for base in cls.__mro__:
        for name, member in vars(base).items():
            function = getattr(member, "fget", member)
            if type(function) is not FunctionType or name in ("__init__", "__getstate__"):
                continue
            if collect_code_names(function.__code__).all_names & {"__dict__", "vars"}:
                return True
    return False
