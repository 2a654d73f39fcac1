"""Compositions of monotone functions, and the points at which they cross thresholds."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

# A key of `MONOTONE_FUNCTIONS`, and the constant that is that function's second argument.
type Transform = tuple[str, float]

_FLOAT64_EPSILON = 2.0**-52
# A function that rounds to a threshold on this much of the unit interval is not invertible there.
_MAX_PLATEAU_WIDTH = 1e-9


class MonotoneFunction(NamedTuple):
    """A function of a value and a constant, which is monotone in the value on `domain`."""

    forward: Callable[[float, float], float]
    inverse: Callable[[float, float], float]
    domain: tuple[float, float] = (-math.inf, math.inf)


class Partition(NamedTuple):
    """Consecutive subintervals of an interval, and the fraction of it that each one covers."""

    subintervals: list[tuple[float, float]]
    probabilities: tuple[float, ...]


@np.errstate(all="ignore")
def _apply_ufunc(ufunc: np.ufunc, *operands: float) -> float:
    """Apply `ufunc`, which unlike `math` returns infinity at an endpoint such as log(0)."""
    return float(ufunc(*operands))


def _define_unary_function(
    forward: np.ufunc, inverse: np.ufunc, low: float = -math.inf, high: float = math.inf
) -> MonotoneFunction:
    return MonotoneFunction(
        # Rounding can move the end of an interval slightly outside the domain.
        lambda x, _: _apply_ufunc(forward, min(high, max(low, x))),
        lambda y, _: _apply_ufunc(inverse, y),
        (low, high),
    )


_AFFINE_FUNCTIONS = {
    "add": MonotoneFunction(operator.add, operator.sub),
    "subtract": MonotoneFunction(operator.sub, operator.add),
    "multiply": MonotoneFunction(operator.mul, operator.truediv),
    "divide": MonotoneFunction(operator.truediv, operator.mul),
}
# By the name of numpy's ufunc.
UNARY_FUNCTIONS = {
    "exp": _define_unary_function(np.exp, np.log),
    "exp2": _define_unary_function(np.exp2, np.log2),
    "expm1": _define_unary_function(np.expm1, np.log1p),
    "log": _define_unary_function(np.log, np.exp, low=0.0),
    "log2": _define_unary_function(np.log2, np.exp2, low=0.0),
    "log1p": _define_unary_function(np.log1p, np.expm1, low=-1.0),
    "log10": MonotoneFunction(
        lambda x, _: _apply_ufunc(np.log10, max(0.0, x)),
        lambda y, _: _apply_ufunc(np.power, 10.0, y),
        (0.0, math.inf),
    ),
    "sqrt": _define_unary_function(np.sqrt, np.square, low=0.0),
    "cbrt": MonotoneFunction(lambda x, _: math.cbrt(x), lambda y, _: y * y * y),
    "sinh": _define_unary_function(np.sinh, np.arcsinh),
    "tanh": _define_unary_function(np.tanh, np.arctanh),
    "arcsin": _define_unary_function(np.arcsin, np.sin, -1.0, 1.0),
    "arccos": _define_unary_function(np.arccos, np.cos, -1.0, 1.0),
    "arctan": _define_unary_function(np.arctan, np.tan),
    "arcsinh": _define_unary_function(np.arcsinh, np.sinh),
    "arctanh": _define_unary_function(np.arctanh, np.tanh, -1.0, 1.0),
    "degrees": _define_unary_function(np.degrees, np.radians),
    "radians": _define_unary_function(np.radians, np.degrees),
}
MONOTONE_FUNCTIONS = {
    **_AFFINE_FUNCTIONS,
    **UNARY_FUNCTIONS,
    "power": MonotoneFunction(
        lambda x, exponent: _apply_ufunc(np.power, max(0.0, x), exponent),
        lambda y, exponent: _apply_ufunc(np.power, y, 1 / exponent),
        (0.0, math.inf),
    ),
}


def apply_transforms(transforms: tuple[Transform, ...], value: float) -> float:
    """Return the result of applying `transforms` to `value`, in order."""
    for name, constant in transforms:
        value = MONOTONE_FUNCTIONS[name].forward(value, constant)
    return value


def _invert_transforms(transforms: tuple[Transform, ...], value: float) -> float:
    for name, constant in reversed(transforms):
        value = MONOTONE_FUNCTIONS[name].inverse(value, constant)
    return value


@lru_cache(1024)
def split_interval(
    low: float, high: float, transforms: tuple[Transform, ...], thresholds: Sequence[float]
) -> Partition | None:
    """Split [low, high] within [0, 1] at the points that `transforms` map to `thresholds`.

    Returns:
        None if the function saturates at a threshold, as `tanh(100 * u)` does at 1.
    """
    if _has_plateau(low, high, transforms, thresholds):
        return None
    minimum, maximum = sorted(apply_transforms(transforms, end) for end in (low, high))
    breakpoints = {_invert_transforms(transforms, t) for t in thresholds if minimum < t < maximum}
    # A cumulative sum of probabilities can round to just below 1. Do not branch above it.
    upper_limit = min(high, 1 - (4 + len(thresholds)) * _FLOAT64_EPSILON)
    interior_points = sorted(point for point in breakpoints if low < point < upper_limit)
    subintervals = list(itertools.pairwise([low, *interior_points, high]))
    probabilities = tuple([(stop - start) / (high - low) for start, stop in subintervals])
    return Partition(subintervals, probabilities)


def _has_plateau(
    low: float, high: float, transforms: tuple[Transform, ...], thresholds: Sequence[float]
) -> bool:
    if high - low < _MAX_PLATEAU_WIDTH or all(name in _AFFINE_FUNCTIONS for name, _ in transforms):
        return False
    return any(
        (value := apply_transforms(transforms, end)) == apply_transforms(transforms, end + offset)
        and any(value == threshold for threshold in thresholds)
        for end, offset in ((low, _MAX_PLATEAU_WIDTH), (high, -_MAX_PLATEAU_WIDTH))
    )
