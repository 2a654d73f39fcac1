"""Exceptions and warnings of the planners."""

import os
import warnings

# The trailing separator keeps the prefix from matching a sibling such as `mdp_agents_extras`.
_PACKAGE_PREFIX = os.path.dirname(__file__) + os.sep

# The last sentence of an error message about a total that is not finite at discount 1.
FINITE_TOTAL_HINT = "Use a discount below 1, or a horizon"


class UndefinedValueError(ValueError):
    """The requested value does not exist, or no digit of it can be certified in float64.

    The usual cause is a total reward at discount 1 that has no expectation from the start
    distribution. A discount below 1 or a horizon makes every total finite.
    """


class AccuracyWarning(RuntimeWarning):
    """A result does not meet `tolerance`.

    Its `converged` is False, and its `error_bound` still bounds the true error.
    """


def warn_inaccurate(error_bound: float, *, reached_max_iterations: bool = False) -> None:
    """Issue an `AccuracyWarning`, attributed to the first caller outside this package."""
    cause = "max_iters was reached" if reached_max_iterations else "float64 precision is exhausted"
    message = f"the values do not meet the tolerance: {cause}. The error bound is {error_bound:.3g}"
    warnings.warn(message, AccuracyWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))
