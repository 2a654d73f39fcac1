"""Validation of the planners' `horizon` and `terminal_values` arguments."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mdp_gym import Model, ModelError
from mdp_gym.alignment import align_values
from mdp_gym.utils.argument_checks import check_count, check_finite, check_size
from mdp_gym.utils.type_aliases import Floats

MAX_HORIZON = 100_000_000

# The keys and the argument are state labels, whose type is the caller's.
type TerminalValues = ArrayLike | Mapping[Any, float] | Callable[[Any], float] | None


def check_horizon(horizon: int) -> int:
    """Return `horizon` as an int, or raise `ModelError` unless it is in [0, `MAX_HORIZON`]."""
    horizon = check_count("horizon", horizon, minimum=0)
    check_size("steps (horizon)", horizon, MAX_HORIZON)
    return horizon


def compute_required_steps(
    horizon: int | None, terminal_values: TerminalValues = None
) -> int | None:
    """Return the number of steps that the model of an explored env must cover, or None for all.

    A state that receives a terminal value must not be terminal itself, which takes one more step.
    """
    if horizon is not None:
        return max(check_horizon(horizon) + (terminal_values is not None), 1)
    if terminal_values is not None:
        raise ValueError("terminal_values requires horizon, but horizon is None")
    return None


def parse_terminal_values(model: Model, terminal_values: TerminalValues) -> Floats:
    """Return the terminal value of each state, followed by that of the sink.

    A terminal state gets 0, because its episode has finished before the horizon.
    """
    values = np.zeros(model.num_states + 1)
    if terminal_values is None:
        return values
    if callable(terminal_values):
        for state in np.flatnonzero(~model.ends).tolist():
            label = model.states[state]
            values[state] = check_finite(f"the terminal value of {label!r}", terminal_values(label))
        return values
    values[:-1] = align_values(
        "terminal_values", terminal_values, [model.state_axis], required=False
    )
    values[:-1][model.ends] = 0
    is_finite = np.isfinite(values)
    if not is_finite.all():
        state = int(is_finite.argmin())
        raise ModelError(
            f"the terminal value of {model.states[state]!r} must be finite, got {values[state]}"
        )
    return values
