"""Versions of `float`, `math.log` and similar functions that accept symbolic draws.

The originals are compiled, and require a concrete number. Each version calls its original unless
an argument is symbolic, so code that calls it in place of the original keeps its behavior.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from threading import get_ident
from typing import Any

import numpy as np

from .call_status import CallStatus
from .monotone_functions import UNARY_FUNCTIONS
from .symbolic_uniform import SymbolicUniform, convert_float
from .wide_seeds import WideInteger, WideSeed, find_wide_seed

_SEEDED_TYPES = [
    getattr(np.random, name)
    for name in ("SeedSequence", "PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
]
_MATH_IMPLEMENTATIONS: dict[str, Callable[..., Any]] = {
    **{name.replace("arc", "a"): getattr(np, name) for name in UNARY_FUNCTIONS},
    "log": lambda x, base=math.e: np.log(x) / np.log(base),
    "pow": pow,
    "fabs": abs,
    "fmod": lambda x, y: x - y * math.trunc(x / y),
}


class SymbolicCalls:
    """The replacement of each supported function, for the thread that creates this object.

    Attributes:
        names: The names of the supported functions.
    """

    def __init__(self, status: CallStatus) -> None:
        self._status = status
        self._thread_id = get_ident()
        groups: list[tuple[Sequence[Any], Callable[..., Any]]] = [
            ([getattr(math, name) for name in _MATH_IMPLEMENTATIONS], _call_math_function),
            ([math.isnan, math.isinf, math.isfinite], _classify_float),
            ([float, np.float64, np.float32], _call_float_type),
            ([int, np.int64, np.uint32, np.uint64], _call_integer_type),
            (_SEEDED_TYPES, self._call_seeded_type),
        ]
        self.names = {function.__name__ for functions, _ in groups for function in functions}
        self._replacement_by_id = {
            id(function): partial(replacement, function)
            for functions, replacement in groups
            for function in functions
        }

    def substitute_callee(self, function: object) -> object:
        """Return the replacement of `function`, or `function` if it has none."""
        return self._replacement_by_id.get(id(function), function)

    def _call_seeded_type(self, cls: type, /, *args: object, **kwargs: object) -> object:
        """Return a `WideSeed` if the only argument is wide, or selects system entropy."""
        seed_keywords = kwargs.keys() & {"seed", "entropy"}
        arguments = [*args, *kwargs.values()]
        is_enumerating = self._status.is_enumerating and get_ident() == self._thread_id
        if is_enumerating and len(arguments) <= 1 and len(kwargs) == len(seed_keywords):
            if not arguments or arguments[0] is None:
                return WideSeed(self._status, set())
            if (wide_seed := find_wide_seed(arguments[0])) is not None:
                return wide_seed.derive_seed()
        return cls(*args, **kwargs)


def _call_float_type(cls: type, /, *args: Any, **kwargs: object) -> Any:
    return convert_float(args[0], cls) if len(args) == 1 and not kwargs else cls(*args, **kwargs)


def _call_integer_type(cls: type, /, *args: object, **kwargs: object) -> object:
    return args[0] if len(args) == 1 and type(args[0]) is WideInteger else cls(*args, **kwargs)


def _choose_finite_side(value: Any) -> Any:
    """Return a concrete number that is infinite exactly if `value` is, branching if necessary."""
    if type(value) is not SymbolicUniform:
        return value
    return value.choose_representative((-sys.float_info.max, sys.float_info.max))


def _classify_float(predicate: Callable[[float], bool], value: object) -> bool:
    return predicate(_choose_finite_side(value))


def _call_math_function(function: Callable[..., float], /, *args: Any) -> Any:
    if SymbolicUniform not in map(type, args):
        return function(*args)
    with np.errstate(all="ignore"):
        result = _MATH_IMPLEMENTATIONS[function.__name__](*args)
    _choose_finite_side(result)
    # Where numpy returns NaN or infinity, `math` raises. This path is now on one side of that.
    function(*map(_choose_finite_side, args))
    return convert_float(result, float)
