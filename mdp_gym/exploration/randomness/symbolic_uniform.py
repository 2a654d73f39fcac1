"""A uniform random variable that is resolved only as far as the env's comparisons require."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partialmethod
from numbers import Number
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from ...introspection.object_graph import OpaqueValue
from ...private_api.cpython_internals import get_frame
from ..exceptions import ContinuousDrawError
from .choice_sequence import ChoiceSequence
from .monotone_functions import (
    MONOTONE_FUNCTIONS,
    UNARY_FUNCTIONS,
    Transform,
    apply_transforms,
    split_interval,
)

# Rounding a draw to more integers than this is treated as a continuous use.
_MAX_ROUNDED_VALUES = 10**6
# Real generators return multiples of this.
_DRAW_RESOLUTION = 2.0**-53


def draw_uniform(choices: ChoiceSequence) -> SymbolicUniform | float:
    """Return a draw from [0, 1), which is symbolic unless `choices` replays ordinary floats."""
    interval = [0.0, 1.0]
    if (log := choices.uniform_log) is not None:
        if log.replay_values is not None:
            return next(log.replay_values)
        log.intervals.append(interval)
    return SymbolicUniform(choices, interval)


def convert_float(value: Any, scalar_type: type) -> Any:
    """Return `scalar_type(value)`, which is still symbolic if `value` is."""
    if type(value) is SymbolicUniform:
        return value.replace_scalar_type(float if scalar_type is float else np.float64)
    return scalar_type(value)


def _define_comparison(relation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def compare_value(self: SymbolicUniform, other: Any) -> Any:
        if type(other) is float:
            return relation(self.choose_representative((other,)), other)
        if other is self:  # `np.searchsorted` makes this comparison
            return relation(0.0, 0.0)
        return relation(self.choose_representative(_list_thresholds(other)), other)

    return compare_value


def _list_thresholds(value: object) -> tuple[float, ...]:
    return tuple(np.asarray(value, float).ravel().tolist())


class SymbolicUniform(OpaqueValue):
    """A monotone function of a variable u that is uniform on an interval.

    A comparison or a rounding splits the interval at each point where its result changes, and
    branches on the subintervals. Any point of the chosen subinterval then gives the same result.

    Args:
        choices: Selects the subinterval at each branch.
        interval: The bounds of u. All values derived from one draw share and narrow this list.
        transforms: The functions to apply to u, in order.
        scalar_type: `float` or `np.float64`. A comparison of the latter gives an `np.bool_`, for
            which `~` and `+` are logical operations.
    """

    __slots__ = ("_choices", "_interval", "_scalar_type", "_transforms")

    def __init__(
        self,
        choices: ChoiceSequence,
        interval: list[float],
        transforms: tuple[Transform, ...] = (),
        scalar_type: type = float,
    ) -> None:
        self._choices = choices
        self._interval = interval
        self._transforms = transforms
        self._scalar_type = scalar_type

    def get_key_parts(self) -> tuple[list[float], tuple[Transform, ...], str]:
        """Return the values that determine the distribution and the type of this variable."""
        return self._interval, self._transforms, self._scalar_type.__name__

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._scalar_type  # so that the env's `isinstance` checks pass

    def __deepcopy__(self, memo: object = None) -> SymbolicUniform:
        return self

    __copy__ = __deepcopy__

    def replace_scalar_type(self, scalar_type: type) -> SymbolicUniform:
        """Return the same variable as a `float` or an `np.float64`."""
        if scalar_type is self._scalar_type:
            return self
        return SymbolicUniform(self._choices, self._interval, self._transforms, scalar_type)

    def choose_representative(self, thresholds: Sequence[float]) -> Any:
        """Branch on the position among the hashable `thresholds`, and return a number there."""
        low, high = self._interval
        partition = split_interval(low, high, self._transforms, thresholds)
        subintervals, probabilities = partition or self._reject_use()
        if len(subintervals) > 1:
            choices = self._choices
            if choices.uniform_log is not None:
                choices.uniform_log.comparison_positions.add(choices.position)
            low, high = self._interval[:] = subintervals[choices.choose_index(probabilities)]
        return self._scalar_type(apply_transforms(self._transforms, (low + high) / 2))

    def apply_function(self, name: str) -> Any:
        """Return numpy's function `name` of this value, which is NaN outside its domain."""
        low, high = MONOTONE_FUNCTIONS[name].domain
        if not low <= self.choose_representative((low, high)) <= high:
            return np.float64(math.nan)
        return self._append_transform(name, 0.0, np.float64)

    def _append_transform(self, name: str, constant: float, scalar_type: type) -> SymbolicUniform:
        transforms = (*self._transforms, (name, constant))
        return SymbolicUniform(self._choices, self._interval, transforms, scalar_type)

    def _get_result_type(self, operand: object) -> type:
        return np.float64 if isinstance(operand, np.generic) else self._scalar_type

    def _apply_arithmetic(self, name: str, operand: Any) -> Any:
        """Return the result of the arithmetic operation `name`, broadcast over `operand`."""
        if isinstance(operand, np.ndarray):
            return getattr(np, name)(self, operand)
        scalar_type = self._get_result_type(operand)
        constant = float(operand)
        if math.isfinite(constant) and (constant or name in ("add", "subtract")):
            return self._append_transform(name, constant, scalar_type)
        # The result is zero, infinite, NaN or an exception, and depends at most on the sign.
        value = scalar_type(self.choose_representative((0.0,)))
        return MONOTONE_FUNCTIONS[name].forward(value, constant)

    def _reject_use(self, *args: object) -> NoReturn:
        self._choices.status.abort_run(ContinuousDrawError())

    __hash__ = __format__ = _reject_use

    def __float__(self) -> NoReturn:
        self._choices.status.abort_conversion(get_frame(1), ContinuousDrawError())

    __lt__ = _define_comparison(operator.lt)
    __le__ = _define_comparison(operator.le)
    __gt__ = _define_comparison(operator.gt)
    __ge__ = _define_comparison(operator.ge)

    def __eq__(self, other: Any) -> Any:
        if type(other) is not SymbolicUniform:
            if not isinstance(other, Number):
                return NotImplemented
            return self.choose_representative(_list_thresholds(other.real)) == other  # type: ignore[attr-defined]
        if other._interval is self._interval and other._transforms != self._transforms:
            self._reject_use()
        return other._interval is self._interval

    def __ne__(self, other: Any) -> Any:
        is_equal = self.__eq__(other)
        return is_equal if is_equal is NotImplemented else is_equal ^ True  # preserves `np.bool_`

    def __floor__(self) -> int:
        # A function such as log(u) is unbounded, but not on the values that a real draw can take.
        ends = [apply_transforms(self._transforms, end) for end in self._interval]
        if not all(map(math.isfinite, ends)):
            low, high = self._interval
            inner_ends = low + _DRAW_RESOLUTION, high - _DRAW_RESOLUTION
            ends = [apply_transforms(self._transforms, end) for end in inner_ends]
        if not abs(ends[1] - ends[0]) <= _MAX_ROUNDED_VALUES:  # also true for NaN
            self._reject_use()
        integers = range(math.floor(min(ends)), math.ceil(max(ends)) + 1)
        return math.floor(self.choose_representative(integers))  # type: ignore[no-any-return]

    def __ceil__(self) -> int:
        return math.floor(self) + 1

    def __trunc__(self) -> int:
        floor = math.floor(self)
        return floor + (floor < 0)

    __int__ = __trunc__

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return math.floor(self + 0.5)
        return self._scalar_type(round(round(self * 10.0**digits) / 10.0**digits, digits))

    def __add__(self, other: Any) -> Any:
        return self * 2 if other is self else self._apply_arithmetic("add", other)

    def __sub__(self, other: Any) -> Any:
        return self._apply_arithmetic("subtract", other)

    def __mul__(self, other: Any) -> Any:
        return self**2 if other is self else self._apply_arithmetic("multiply", other)

    def __truediv__(self, other: Any) -> Any:
        return self._apply_arithmetic("divide", other)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> SymbolicUniform:
        return self

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __abs__(self) -> Any:
        return -self if self < 0.0 else self

    def __pow__(self, exponent: Any) -> Any:
        if isinstance(exponent, np.ndarray):
            return self.__array_ufunc__(np.power, "__call__", self, exponent)
        scalar_type = self._get_result_type(exponent)
        exponent = float(exponent)
        if exponent == 0 or not math.isfinite(exponent):
            return scalar_type(self.choose_representative((-1.0, 1.0))) ** exponent
        if self > 0.0:
            return self._append_transform("power", exponent, scalar_type)
        if exponent % 1:
            self._reject_use()
        return (-self)._append_transform("power", exponent, scalar_type) * (-1.0) ** exponent

    def __rpow__(self, base: Any) -> Any:
        if base == 1:
            return self._get_result_type(base)(1.0)
        if not 0 < base < math.inf:
            self._reject_use()
        return (self * math.log(base))._append_transform("exp", 0.0, self._get_result_type(base))

    def __rtruediv__(self, other: Any) -> Any:
        return self**-1 * other

    def __floordiv__(self, other: Any) -> Any:
        quotient = self / other
        if type(quotient) is not SymbolicUniform:
            self._reject_use()
        return quotient._scalar_type(math.floor(quotient))

    def __mod__(self, other: Any) -> Any:
        return self - other * (self // other)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __bool__(self) -> bool:
        return bool(self != 0.0) if self._transforms else True

    __radd__ = __add__
    __rmul__ = __mul__

    # numpy calls the following methods by name, for example on the elements of an object array.
    def rint(self) -> np.float64:
        """Return the nearest integer, as a float."""
        return np.float64(round(self))

    def round(self, decimals: int = 0, out: None = None) -> np.float64:
        """Return this value rounded to `decimals` digits."""
        return np.float64(round(self, decimals))

    def item(self) -> SymbolicUniform:
        """Return this value as a Python float."""
        return self.replace_scalar_type(float)

    def astype(self, dtype: DTypeLike) -> Any:
        """Return this value converted to `dtype`."""
        target_dtype = np.dtype(dtype)
        if target_dtype.kind == "f":
            return convert_float(self, target_dtype.type)
        return target_dtype.type(bool(self) if target_dtype.kind == "b" else int(self))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **kwargs: Any) -> Any:
        if method != "__call__" or kwargs:
            self._reject_use()
        if ufunc in _COMPARISON_UFUNCS:
            # Compare with all the thresholds of an array in a single branch.
            left, right = operands
            value = self.choose_representative(_list_thresholds(right if left is self else left))
            return ufunc(value, right) if left is self else ufunc(left, value)
        function = _UFUNC_IMPLEMENTATIONS.get(ufunc.__name__) or self._reject_use()

        def apply_to_scalars(*scalars: Any) -> Any:
            result = function(*(x.item() if isinstance(x, np.generic) else x for x in scalars))
            return result if type(result) is np.bool_ else convert_float(result, np.float64)

        if not any(isinstance(operand, np.ndarray | list | tuple) for operand in operands):
            return apply_to_scalars(*operands)
        arrays = [np.array(operand, object) for operand in operands]
        return np.frompyfunc(apply_to_scalars, len(operands), 1)(*arrays)


for _name in UNARY_FUNCTIONS:
    setattr(SymbolicUniform, _name, partialmethod(SymbolicUniform.apply_function, _name))


def _select_extremum(select: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """Return `select(left, right)`, or NaN if either is NaN, as `np.minimum` does."""
    return right if right != right else select(left, right)


_COMPARISON_UFUNCS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
_UFUNC_IMPLEMENTATIONS: dict[str, Callable[..., Any]] = {
    **{name: operator.methodcaller(name) for name in UNARY_FUNCTIONS},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "negative": operator.neg,
    "absolute": abs,
    "fabs": abs,
    "minimum": lambda left, right: _select_extremum(min, left, right),
    "maximum": lambda left, right: _select_extremum(max, left, right),
    "clip": lambda x, low, high: _select_extremum(min, _select_extremum(max, x, low), high),
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
    "sign": lambda x: -1 if x < 0.0 else 1,
    "isnan": lambda x: np.False_,
    "rint": round,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
}
