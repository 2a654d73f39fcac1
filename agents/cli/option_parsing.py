"""Parsers for the option values that typer passes on as text."""

import ast
import re
from collections.abc import Hashable
from contextlib import suppress
from fractions import Fraction
from typing import Any

from mdp_gym.builders.column_schema import LABEL_ROLES
from mdp_gym.exploration.transition_enumeration import DEFAULT_MAX_STATES
from mdp_gym.utils.type_aliases import Labels

_KEYWORD_VALUES = {"true": True, "false": False, "none": None, "null": None}
_SEED_RANGE_PATTERN = re.compile(r"\s*(?P<first>\d+)\s*(?:-\s*(?P<last>\d+)\s*)?")
_SHAPE_PATTERN = re.compile(r"(?P<rows>\d+)\s*[xX,]\s*(?P<columns>\d+)")


def parse_assignments(option_name: str, texts: list[str] | None) -> dict[str, Any]:
    """Parse the `NAME=VALUE` values of the repeatable option `option_name` as keyword arguments."""
    assignments = {}
    for text in texts or ():
        name, separator, value_text = (part.strip() for part in text.partition("="))
        if not (name and separator):
            raise ValueError(f"{option_name} must be NAME=VALUE, such as num_locs=20, got {text!r}")
        assignments[name] = _parse_value(value_text)
    return assignments


def _parse_value(text: str) -> object:
    """Parse a keyword, a Python literal or a fraction. Return any other `text` unchanged."""
    if text.lower() in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text.lower()]
    with suppress(ValueError, SyntaxError):
        value = ast.literal_eval(text)
        # Scientific notation is a convenient way to write a large count, as in num_locs=1e6.
        is_count = isinstance(value, float) and "e" in text.lower() and value.is_integer()
        return int(value) if is_count else value
    with suppress(ValueError, ZeroDivisionError):
        return float(Fraction(text))
    return text


def parse_constraints(option_name: str, texts: list[str] | None) -> dict[str, float]:
    """Parse the `MEASURE=TOTAL` values of the repeatable option `option_name`."""
    bounds = {}
    for text in texts or ():
        measure, _, total_text = text.rpartition("=")
        total = None
        with suppress(ValueError, ZeroDivisionError):
            total = float(Fraction(total_text))
        if not measure or total is None:
            raise ValueError(f"{option_name} must be MEASURE=TOTAL, such as cost=10, got {text!r}")
        bounds[measure.strip()] = total
    return bounds


def parse_columns(texts: list[str] | None) -> dict[str, list[str]]:
    """Parse the values of `--column`. A state or an action may list several names, or repeat."""
    columns: dict[str, list[str]] = {}
    for text in texts or ():
        role, separator, value = (part.strip() for part in text.partition("="))
        if not (role and separator and value):
            raise ValueError(f"--column must be ROLE=NAME, such as reward=QALY, got {text!r}")
        names = value.split(",") if role in LABEL_ROLES else [value]
        columns.setdefault(role, []).extend(map(str.strip, names))
    return columns


def parse_seeds(text: str | None) -> tuple[int, ...]:
    """Parse the value of `--layouts`: seeds and inclusive ranges, separated by commas."""
    seeds: list[int] = []
    for part in text.split(",") if text else ():
        match = _SEED_RANGE_PATTERN.fullmatch(part)
        first = int(match["first"]) if match else 0
        last = int(match["last"] or first) if match else 0
        if not match or not 0 <= last - first < DEFAULT_MAX_STATES:
            raise ValueError(f"--layouts must list seeds, such as 0-9 or 3,7, got {text!r}")
        seeds += range(first, last + 1)
    return tuple(seeds)


def parse_shape(text: str) -> tuple[int, int]:
    """Parse the value of `--shape` as `(rows, columns)`."""
    match = _SHAPE_PATTERN.fullmatch(text)
    if not match:
        raise ValueError(f"--shape must be ROWSxCOLUMNS, such as 4x12, got {text!r}")
    return int(match["rows"]), int(match["columns"])


def parse_state_label(text: str, state_labels: Labels) -> Hashable:
    """Return `text` if it is one of `state_labels`, and otherwise parse it as a Python literal."""
    label: Hashable = text
    # Testing a string for membership in a range would iterate over the whole range.
    if isinstance(state_labels, range) or text not in state_labels:
        with suppress(ValueError, SyntaxError):
            label = ast.literal_eval(text)
    return label
