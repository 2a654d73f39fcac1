"""A proxy for a number that records how the env uses it.

The proxy has a concrete value, so the env runs normally, and a formula for that value in terms of
the env's variables. A variable that affects only other counters is not part of the state.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from ...introspection.object_graph import PRIMITIVE_TYPES, OpaqueValue
from ..exceptions import RestartSearch


class FormulaSource:
    """Base class of the variables that a formula can refer to."""

    def stop_tracing(self) -> None:
        """Give the env an ordinary number for this variable in later searches."""
        raise NotImplementedError


# A tuple holds a function, followed by the formulas of its operands.
type Formula = FormulaSource | float | np.number | np.bool_ | tuple[Any, ...]

NUMBER_TYPES = frozenset(
    cls for cls in PRIMITIVE_TYPES if issubclass(cls, int | float | np.number) and cls is not bool
)
_OPERAND_TYPES = NUMBER_TYPES | {bool, np.bool_}
_LEAF_TYPES = PRIMITIVE_TYPES | {np.ndarray}
# Arithmetic in these types gives the same results as `evaluate_formula`.
_FLOAT64_COMPATIBLE_TYPES = {int, float, np.int64, np.float64}
_OFFSET_SIGNS = {operator.add: 1, np.add: 1, operator.sub: -1, np.subtract: -1}
_ARITHMETIC_UFUNCS = {np.add, np.subtract, np.multiply, np.divide, np.exp, np.sqrt, np.absolute}
_COMPARISON_UFUNCS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}


class UsageLog:
    """The information that calls of the env have extracted from traced numbers.

    Attributes:
        comparisons: The formulas of the comparisons that were evaluated.
        concretized: The formulas whose value was passed to an operation that is not traced.
        was_hashed: Whether a call hashed a traced number, which invalidates the search.
    """

    def __init__(self) -> None:
        self.comparisons: set[Formula] = set()
        self.concretized: set[Formula] = set()
        self.was_hashed = False

    def clear(self) -> None:
        """Remove all entries."""
        self.comparisons.clear()
        self.concretized.clear()


class TracedNumber(OpaqueValue):
    """A number whose arithmetic builds a formula, and whose other uses are logged.

    Most operator methods are added by `_define_operators`.

    Attributes:
        value: The concrete value.
        formula: How `value` was computed.
        usage: The log of comparisons and concretizations.
    """

    __slots__ = ("formula", "usage", "value")

    def __init__(self, value: Any, formula: Formula, usage: UsageLog) -> None:
        self.value = value
        self.formula = formula
        self.usage = usage

    def concretize(self) -> Any:
        """Return the concrete value, and log that the env depends on it."""
        self.usage.concretized.add(self.formula)
        return self.value

    def get_exact_formula(self) -> Any:
        """Return the formula if `evaluate_formula` reproduces the value; otherwise concretize."""
        return self.formula if type(self.value) in _FLOAT64_COMPATIBLE_TYPES else self.concretize()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)  # so that the env's `isinstance` checks pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.concretize(), name)

    def __deepcopy__(self, memo: object = None) -> TracedNumber:
        return self

    __copy__ = __deepcopy__

    def __reduce_ex__(self, protocol: object) -> tuple[type, tuple[object]]:
        return type(self.value), (self.concretize(),)

    def __hash__(self) -> NoReturn:
        # A cache, such as `functools.cache`, would keep this proxy and results computed from it.
        for source in set(iterate_sources(self.formula)):
            source.stop_tracing()
        self.usage.was_hashed = True
        raise RestartSearch

    def __bool__(self) -> bool:
        return bool(_trace_comparison(operator.ne, self, 0))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.concretize(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs:
            if ufunc in _ARITHMETIC_UFUNCS:
                return _trace_arithmetic(ufunc, *operands)
            if ufunc in _COMPARISON_UFUNCS:
                return _trace_comparison(ufunc, *operands)
        return getattr(ufunc, method)(*map(concretize_value, operands), **kwargs)


def concretize_value(value: object) -> Any:
    """Return the concrete value of a `TracedNumber`, and any other `value` unchanged."""
    return value.concretize() if type(value) is TracedNumber else value


def concretize_nested(value: object) -> Any:
    """Return `value` with the traced numbers in its dicts, tuples and lists concretized."""
    if type(value) in _LEAF_TYPES:
        return value
    if isinstance(value, dict):
        return {key: concretize_nested(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        make_sequence = getattr(value, "_make", type(value))  # named tuples have `_make`
        return make_sequence(map(concretize_nested, value))
    return concretize_value(value)


def iterate_sources(formula: Formula) -> Iterator[Any]:
    """Yield each occurrence of a `FormulaSource` in `formula`."""
    queue = [formula]
    for node in queue:  # also visits the appended items
        if type(node) is tuple:
            queue += node[1:]
        elif isinstance(node, FormulaSource):
            yield node


def compute_offset(formula: Formula, source: FormulaSource) -> float | None:
    """Return `k` if `formula` has the form `source + k`, and otherwise None."""
    if formula is source:
        return 0
    if type(formula) is not tuple or len(formula) != 3:
        return None
    function, left, right = formula
    if function in (operator.add, np.add) and type(left) in _OPERAND_TYPES:
        left, right = right, left
    sign = _OFFSET_SIGNS.get(function)
    if sign is None or type(right) not in _OPERAND_TYPES:
        return None
    left_offset = compute_offset(left, source)
    return None if left_offset is None else left_offset + sign * float(right)


@np.errstate(all="ignore")
def evaluate_formula(formula: Formula, get_source_values: Callable[[Any], Any]) -> Any:
    """Evaluate `formula` elementwise, given a function from each source to its float64 values."""
    if isinstance(formula, FormulaSource):
        return get_source_values(formula)
    if type(formula) is not tuple:
        return formula
    function, *operands = formula
    values = [evaluate_formula(operand, get_source_values) for operand in operands]
    return (np.frompyfunc(round, len(values), 1) if function is round else function)(*values)


def _call_concretized(function: Callable[..., Any], *operands: object) -> Any:
    return function(*map(concretize_value, operands))


def _trace_arithmetic(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply `function` to `operands`, at least one of which is traced, and trace the result."""
    values = []
    formulas = []
    for operand in operands:
        if type(operand) is TracedNumber:
            usage = operand.usage
            values.append(operand.value)
            formulas.append(operand.formula)
        elif type(operand) in _OPERAND_TYPES:
            values.append(operand)
            formulas.append(operand)
        else:
            return _call_concretized(function, *operands)
    try:
        return TracedNumber(function(*values), (function, *formulas), usage)
    except ArithmeticError:
        # The error depends on the values, so log them before raising it again.
        return _call_concretized(function, *operands)


def _trace_remainder(function: Callable[..., Any], dividend: Any, divisor: Any) -> Any:
    """Trace a remainder, unless its dividend may outgrow the integers that float64 represents."""
    if type(dividend) is TracedNumber and _contains_product(dividend.formula):
        return _call_concretized(function, dividend, divisor)
    return _trace_arithmetic(function, dividend, divisor)


def _contains_product(formula: Formula) -> bool:
    if type(formula) is not tuple:
        return False
    function, *operands = formula
    is_product = function in (operator.mul, operator.pow, np.multiply)
    return is_product or any(map(_contains_product, operands))


def _trace_comparison(relation: Callable[..., Any], left: Any, right: Any) -> Any:
    """Return the concrete result of `relation(left, right)`, and log the comparison."""
    result = _trace_arithmetic(relation, left, right)
    if type(result) is not TracedNumber:
        return result
    for operand in (left, right):
        if type(operand) is not TracedNumber:
            if abs(operand) == math.inf:  # such as a disabled limit; the result is constant
                return result.value
        elif type(operand.value) not in _FLOAT64_COMPATIBLE_TYPES:
            return result.concretize()
    result.usage.comparisons.add(result.formula)
    return result.value


def _define_operator(name: str, handler: Callable[..., Any], function: Callable[..., Any]) -> None:
    """Define `__name__`, and its reflected form if `int` has one, as a call of `handler`."""

    def apply_operator(self: TracedNumber, *operands: object) -> Any:
        return handler(function, self, *operands)

    def apply_reflected_operator(self: TracedNumber, other: object) -> Any:
        return handler(function, other, self)

    setattr(TracedNumber, f"__{name}__", apply_operator)
    if hasattr(int, f"__r{name}__"):
        setattr(TracedNumber, f"__r{name}__", apply_reflected_operator)


def _define_operators() -> None:
    for name in ("add", "sub", "mul", "truediv", "floordiv", "pow", "neg", "pos", "abs"):
        _define_operator(name, _trace_arithmetic, getattr(operator, name))
    _define_operator("mod", _trace_remainder, operator.mod)
    _define_operator("round", _trace_arithmetic, round)
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        _define_operator(name, _trace_comparison, getattr(operator, name))
    for name in ("and", "or", "xor", "lshift", "rshift", "invert", "index"):
        _define_operator(name, _call_concretized, getattr(operator, f"__{name}__"))
    for function in (int, float, complex, str, repr, format, divmod):
        _define_operator(function.__name__, _call_concretized, function)
    for rounding_function in (math.floor, math.ceil, math.trunc):
        _define_operator(rounding_function.__name__, _call_concretized, rounding_function)


_define_operators()
