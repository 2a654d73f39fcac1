"""Formatting of results as text and as JSON."""

import json
import math
import re
import sys
from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from mdp_gym import Model
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Floats

from ..criteria.constrained import Constrained
from ..criteria.return_distribution import ReturnDistribution
from ..planning.base_result import PolicyResult
from ..planning.result_formatting import find_states_with_action
from ..planning.solution import Solution
from ..simulation.estimates import Estimate
from ..task import compute_start_value

_ANSI_COLOR_PATTERN = re.compile(r"\x1b\[[\d;]*m")
_MAX_DIAGNOSTIC_LENGTH = 1000


def is_interactive() -> bool:
    """Return whether standard error is a terminal, which enables progress bars and colors."""
    return sys.stderr.isatty()


def strip_ansi_colors(text: str) -> str:
    """Remove ANSI color escape sequences from `text`."""
    return _ANSI_COLOR_PATTERN.sub("", text)


def print_diagnostic(message: str) -> None:
    """Print `message` to standard error as one line, with control characters escaped."""
    line = format_label(" ".join(message.split()), _MAX_DIAGNOSTIC_LENGTH)
    print(f"mdp-gym: {line}", file=sys.stderr)


def format_estimate(estimate: Estimate) -> str:
    """Format the mean of `estimate`, and its interval if there is more than one rollout."""
    lower, upper = estimate.interval
    interval = f", 95% interval {lower:.6g} to {upper:.6g}" if estimate.num_rollouts > 1 else ""
    return f"mean {estimate.mean:.6g}{interval}"


def serialize_solution(solution: Solution) -> dict[str, object]:
    """Return the JSON fields of `solution`. They include the gains if a value is infinite."""
    document: dict[str, object] = {
        "start_value": solution.start_value,
        "error_bound": solution.error_bound,
        "converged": solution.converged,
        "iterations": solution.iterations,
        "discount": solution.discount,
        "horizon": solution.horizon,
        **serialize_policy(solution),
    }
    if solution.model.is_approximate:
        document["approximate"] = True
    if solution.horizon is not None:
        document["step"] = 0  # of the values and the actions
    if isinstance(solution, Constrained):
        document |= {"totals": solution.totals, "prices": solution.prices}
    if np.isinf(solution.values).any():
        document |= serialize_gains(solution.model, solution.gain)
    return document | {"values": solution.values.tolist()}


def serialize_policy(result: PolicyResult) -> dict[str, object]:
    """Return the JSON fields of the policy of `result` at step 0."""
    model = result.model
    rules = result.policy.rules
    actions = rules.get_most_likely_actions(0).astype(np.int64)
    has_action = find_states_with_action(result._task, result.policy, 0)
    action_labels = np.fromiter([*model.actions, None], dtype=object)  # index -1 selects None
    document: dict[str, object] = {
        "states": list(model.states),
        "actions": action_labels[np.where(has_action, actions, -1)].tolist(),
    }
    if rules.is_stochastic:
        probabilities = rules.get_rule(0) * has_action[:, None]
        document |= {"action_labels": list(model.actions), "probabilities": probabilities.tolist()}
    return document


def serialize_distribution(distribution: ReturnDistribution) -> dict[str, object]:
    """Return the fields of `distribution` as JSON numbers and lists."""
    return {
        field.name: np.asarray(getattr(distribution, field.name)).tolist()
        for field in fields(distribution)
    }


def serialize_gains(model: Model, gains: Floats) -> dict[str, object]:
    """Return the JSON fields for each state's gain and for their mean over the start states."""
    return {"gain": compute_start_value(model, gains), "gains": gains.tolist()}


def print_json(document: Mapping[str, object]) -> None:
    """Print `document` as strict JSON on one line."""
    print(json.dumps(_to_json_value(document), allow_nan=False, default=str))


def _to_json_value(value: object) -> object:
    """Recursively convert numpy values to Python's, infinities to strings, and NaN to None."""
    if isinstance(value, np.number | np.bool | np.ndarray):
        value = value.tolist()
    if isinstance(value, float):
        if math.isfinite(value):
            return value
        return None if math.isnan(value) else str(value)
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        # The type test avoids a call for each element of a long list of labels.
        return [item if type(item) in (int, str) else _to_json_value(item) for item in value]
    return value
