"""The limits on measures: parsing of `at_most` and `at_least`, and display."""

from collections.abc import Mapping
from typing import NamedTuple

from mdp_gym import ModelError
from mdp_gym.utils.argument_checks import check_finite
from mdp_gym.utils.text_formatting import format_columns, format_label

NO_LIMITS: Mapping[str, float] = frozendict()


class Constraint(NamedTuple):
    """The constraint `sign * total <= sign * limit` on the expected total or gain of a measure."""

    measure: str
    sign: int  # 1 for `at_most`, and -1 for `at_least`
    limit: float

    def format_limit(self) -> str:
        """Return text such as "at most 10"."""
        return f"{'at most' if self.sign > 0 else 'at least'} {self.limit:.12g}"


def parse_limits(
    at_most: Mapping[str, float], at_least: Mapping[str, float]
) -> tuple[Constraint, ...]:
    """Validate the arguments `at_most` and `at_least`, and return one constraint per limit."""
    constraints = []
    for parameter_name, limits, sign in (("at_most", at_most, 1), ("at_least", at_least, -1)):
        if not isinstance(limits, Mapping):
            raise ModelError(
                f"{parameter_name} must be a mapping from measure names to limits, such as "
                f"{{'cost': 10}}, got {limits!r}"
            )
        constraints += [
            Constraint(measure, sign, check_finite(f"{parameter_name}[{measure!r}]", limit))
            for measure, limit in limits.items()
        ]
    return tuple(constraints)


def format_measure_table(
    quantity_name: str,
    quantities: Mapping[str, float],
    prices: Mapping[str, float],
    constraints: tuple[Constraint, ...],
) -> list[str]:
    """Format the total or gain of each measure, with its limits and its Lagrange multiplier."""
    rows = [("measure", quantity_name, *(("limit", "price") if constraints else ("", "")))]
    for measure, quantity in quantities.items():
        limits = ", ".join(
            constraint.format_limit() for constraint in constraints if constraint.measure == measure
        )
        price = f"{prices[measure]:.6g}" if limits else ""
        rows.append((format_label(measure), f"{quantity:.6g}", limits, price))
    return format_columns(rows, right_aligned=[1, 3])
