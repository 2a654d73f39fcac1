"""Integer arrays whose arithmetic never wraps around, for the arguments of a step function."""

import math
from collections.abc import Callable, Iterable
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

# For each ufunc that can overflow, a bound on the magnitude of the result, given those of the
# operands.
_RESULT_BOUNDS: dict[np.ufunc, Callable[..., float]] = {
    np.add: lambda left, right: left + right,
    np.subtract: lambda left, right: left + right,
    np.multiply: lambda left, right: left * right,
    np.square: lambda value: value * value,
    np.power: lambda base, exponent: base ** min(exponent, 64),
    np.left_shift: lambda value, shift: value << min(shift, 64),
    np.lcm: lambda left, right: left * right,
}
# The ufuncs that numpy can apply to Python integers, with an integer result.
_INTEGER_UFUNCS = {
    *_RESULT_BOUNDS,
    *(np.negative, np.positive, np.absolute, np.sign, np.maximum, np.minimum, np.gcd),
    *(np.floor_divide, np.remainder, np.right_shift, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
}
_MAX_REUSED_BOUND = 2**31
_MAX_INT64 = 2**63 - 1
_MAX_FLOAT_EXPONENT = 1024


class ExactIntegers(np.ndarray[Any, Any]):
    """An integer array that switches to Python integers where a result would overflow its dtype.

    Results that fit keep an integer dtype, so they can still index a table. numpy functions
    return this type for every integer result.

    Attributes:
        bound: An upper bound on the absolute values, or None. It saves a pass over the array in
            the next operation, and is discarded whenever the array could be modified.
    """

    bound: float | None = None

    @override
    def __array_finalize__(self, source: Any) -> None:
        _discard_bounds([source])  # It can be modified through a view.

    @override
    def __setitem__(self, key: Any, value: Any) -> None:
        self.bound = None
        super().__setitem__(key, value)

    @override
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        operands = _to_plain_arrays(inputs)
        outputs = options.get("out")
        if outputs:
            _discard_bounds(outputs)
            options["out"] = tuple(_to_plain_arrays(outputs))
        if method == "at":
            _discard_bounds(inputs)
            return ufunc.at(*operands, **options)
        bound = _compute_result_bound(ufunc, method, inputs)
        if not _needs_python_integers(ufunc, operands, bound, options.get("dtype")):
            result = getattr(ufunc, method)(*operands, **options)
            if outputs:
                return outputs[0] if len(outputs) == 1 else outputs
            result = as_exact_integers(result)
            if type(result) is ExactIntegers and not options:
                result.bound = bound
            return result
        options.pop("out", None)
        result = _apply_exactly(ufunc, method, operands, options)
        if not outputs:
            return result
        if not np.can_cast(result.dtype, outputs[0].dtype):
            raise OverflowError(
                f"the in-place {ufunc.__name__} in step overflows {outputs[0].dtype}; write "
                "x = x * y in place of x *= y, or convert the array with astype(float)"
            )
        np.copyto(outputs[0], result, where=options.get("where", True))
        return outputs[0]

    @override
    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        _discard_bounds([*arguments, *options.values()])
        return as_exact_integers(super().__array_function__(function, types, arguments, options))


def as_exact_integers(value: Any) -> Any:
    """View `value` as `ExactIntegers` if it is an integer array, or each item of a tuple."""
    if type(value) is tuple:
        return tuple(map(as_exact_integers, value))
    if type(value) is not np.ndarray:
        return value
    if value.dtype.kind in "iu":
        return value.view(ExactIntegers)
    if value.dtype == object and (types := set(map(type, value.flat))) <= {int, float}:
        if float in types:
            return value.astype(float)
        fits_int64 = _compute_magnitude(value) <= _MAX_INT64
        return (value.astype(np.int64) if fits_int64 else value).view(ExactIntegers)
    return value


def _to_plain_arrays(values: Iterable[Any]) -> list[Any]:
    return [np.asarray(value) if type(value) is ExactIntegers else value for value in values]


def _discard_bounds(values: Iterable[Any]) -> None:
    for value in values:
        if type(value) is ExactIntegers:
            value.bound = None


def _compute_result_bound(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...]) -> float | None:
    """Bound the result if `ufunc` can overflow and all `inputs` are fixed-width integers."""
    if ufunc not in _RESULT_BOUNDS:
        return None
    bounds = []
    for value in inputs:
        bound = abs(value) if type(value) is int else getattr(value, "bound", None)
        # A propagated bound can be loose, so a large one is recomputed.
        if bound is None or (bound > _MAX_REUSED_BOUND and type(value) is not int):
            array = np.asarray(value)
            if array.dtype.kind not in "biu":
                return None
            bound = _compute_magnitude(array)
        bounds.append(bound)
    if method in ("__call__", "outer"):
        return _RESULT_BOUNDS[ufunc](*bounds)
    term_count = int(np.size(inputs[0]))  # of a reduction
    return int(bounds[0] * term_count if ufunc is np.add else bounds[0] ** min(term_count, 64))


def _needs_python_integers(
    ufunc: np.ufunc, operands: list[Any], bound: float | None, dtype: Any
) -> bool:
    """Return whether an operand exceeds int64, or `bound` exceeds the dtype of the result."""
    if bound is None:
        arrays = list(map(np.asarray, operands))
        return any(array.dtype == object for array in arrays) and all(map(_is_numeric, arrays))
    if dtype is not None:  # The caller has chosen the width.
        return False
    dtype = np.result_type(
        *[value if type(value) is int else np.asarray(value) for value in operands]
    )
    if dtype.kind == "u" and ufunc is np.subtract:
        return True
    return bool(dtype.kind in "iu" and bound >= 1 << (8 * dtype.itemsize - 1))


def _apply_exactly(
    ufunc: np.ufunc, method: str, operands: list[Any], options: dict[str, Any]
) -> Any:
    """Apply `ufunc` to Python integers or, if its result is not an integer, to floats."""
    arrays = list(map(np.asarray, operands))
    is_exact = ufunc in _INTEGER_UFUNCS and all(array.dtype.kind != "f" for array in arrays)
    if is_exact and ufunc is np.power and method == "__call__":
        base, exponent = map(_compute_magnitude, arrays)
        # A larger power is infinite as a reward, and could exhaust the memory as an integer.
        is_exact = exponent * math.log2(max(base, 1)) <= _MAX_FLOAT_EXPONENT
    converted = [array.astype(object if is_exact else float) for array in arrays]
    return as_exact_integers(getattr(ufunc, method)(*converted, **options))


def _is_numeric(array: NDArray[Any]) -> bool:
    if array.dtype == object:
        return set(map(type, array.flat)) <= {int}
    return array.dtype.kind in "biuf"


def _compute_magnitude(array: NDArray[Any]) -> int:
    """Return the largest absolute value in an integer array."""
    if not array.size:
        return 0
    return max(int(array.item(array.argmax())), -int(array.item(array.argmin())))
