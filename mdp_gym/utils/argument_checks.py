"""`ModelError`, the size limits, and validators for scalar arguments."""

import math
from numbers import Integral, Real

MAX_STATES = 50_000_000
MAX_OUTCOMES = 200_000_000
# Limit on the size of any dense array, such as one of shape (states, actions).
MAX_TABLE_CELLS = 500_000_000
# Allowed deviation of a probability sum from 1. Large enough to accept float32 input.
SUM_TOLERANCE = 1e-6


class ModelError(ValueError):
    """A model, argument or action is invalid, or a problem is too large or has no finite model."""


def check_count(name: str, value: object, minimum: int = 1) -> int:
    """Return the argument `name` as an int, or raise `ModelError` unless it is one >= `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ModelError(f"{name} must be an integer >= {minimum}, got {value!r}")
    return int(value)


def check_finite(name: str, value: object) -> float:
    """Return the argument `name` as a float, or raise `ModelError` unless it is finite."""
    if not isinstance(value, float | Real) or not math.isfinite(value):
        raise ModelError(f"{name} must be a finite number, got {value!r}")
    return float(value)


def check_fraction(name: str, value: object) -> float:
    """Return the argument `name` as a float, or raise `ModelError` unless it is in [0, 1]."""
    if not isinstance(value, float | Real) or not 0 <= float(value) <= 1:
        raise ModelError(f"{name} must be a number from 0 to 1, got {value!r}")
    return float(value)


def check_size(description: str, count: int, limit: int) -> None:
    """Raise `ModelError` if `count` exceeds `limit`. `description` names the counted items."""
    if count > limit:
        raise ModelError(
            f"{count:,} {description} would require too much memory; the limit is {limit:,}. "
            "Reduce the problem size"
        )
