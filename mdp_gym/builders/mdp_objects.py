"""Build a model from an object that implements the `MDP` protocol."""

import sys
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import TypeGuard

import numpy as np

from ..model import Model
from ..protocol import MDP, ModelBackedMDP, Step
from ..utils.argument_checks import ModelError, check_count
from ..utils.type_aliases import Indices
from ..validation import OutcomeRows, as_float_array, parse_measure_columns, parse_measure_names
from .categorical_column import CategoricalColumn
from .labelled_rows import (
    MAX_PYTHON_OUTCOMES,
    LabelledStart,
    as_start_mapping,
    assemble_compact_model,
)

_MAX_OUTCOMES_PER_STATE = 5_000_000
_MAX_LABEL_BYTES = 2**31
_LIMIT_CHECK_INTERVAL = 256  # outcomes
_PROTOCOL_METHODS = ("start_state", "successors", "is_end", "discount")


@dataclass
class _SearchResult:
    """The reachable states in order of discovery, and their outcomes."""

    states: list[Hashable]
    terminal_states: list[int] = field(default_factory=list)
    # State `s` has the outcomes `outcome_offsets[s]:outcome_offsets[s + 1]`.
    outcome_offsets: list[int] = field(default_factory=lambda: [0])
    # One entry per outcome.
    actions: list[Hashable] = field(default_factory=list)
    next_states: list[int] = field(default_factory=list)
    probabilities: list[float] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)  # empty unless measures were requested


def from_mdp(
    mdp: MDP,
    *,
    start: LabelledStart = None,
    measures: Iterable[str] = (),
    max_states: int = 5_000_000,
) -> Model:
    """Build a model of the states that are reachable in an `MDP` object.

    Args:
        mdp: An object with the methods `start_state`, `successors`, `is_end` and `discount`. Its
            states and actions can be any hashable values.
        start: A state label, or a mapping from state labels to probabilities. None uses
            `mdp.start_state()`.
        measures: Names of additional numeric attributes of the steps that `successors` returns.
        max_states: Maximum number of states to enumerate.

    Returns:
        The model. Labels are sorted if all are integers, and otherwise in breadth-first order.

    Raises:
        ModelError: `mdp` lacks a method, `successors` returns invalid steps, or the search exceeds
            `max_states` or a size limit.

    Examples:
        >>> import mdp_gym
        >>> mdp_gym.from_mdp(mdp_gym.FlakyTramMDP(10), start=8).states
        (8, 9, 10)
    """
    _check_mdp_object(mdp)
    measure_names = parse_measure_names(measures)
    if start is None and not measure_names and _is_unmodified_model_view(mdp):
        return mdp.model
    start_probabilities = as_start_mapping(mdp.start_state() if start is None else start)
    max_states = check_count("max_states", max_states)
    result = _search_states(mdp, start_probabilities, max_states, keep_steps=bool(measure_names))

    actions, action = CategoricalColumn.from_cells(result.actions).factorize()
    outcome_counts = np.diff(_as_int_array(result.outcome_offsets))
    rows = OutcomeRows(
        state=np.repeat(np.arange(len(result.states)), outcome_counts),
        action=action,
        next_state=_as_int_array(result.next_states),
        prob=as_float_array("prob", result.probabilities),
        reward=as_float_array("reward", result.rewards),
        measures=parse_measure_columns(
            {name: _read_measure(result.steps, name) for name in measure_names}, len(action)
        ),
    )
    is_terminal = np.zeros(len(result.states), dtype=bool)
    is_terminal[result.terminal_states] = True
    indexed_start = dict(enumerate(start_probabilities.values()))
    return assemble_compact_model(
        rows, result.states, actions, indexed_start, is_terminal, mdp.discount()
    )


def _check_mdp_object(mdp: object) -> None:
    """Raise `ModelError` unless `mdp` is an instance that implements the protocol."""
    if isinstance(mdp, type):
        raise ModelError(f"{mdp.__name__} is a class; pass an instance, such as {mdp.__name__}()")
    if isinstance(mdp, str):
        raise ModelError(
            f"the string {mdp!r} is not an MDP. For a registered env, pass "
            f"gymnasium.make({mdp!r}); for a file, use read_csv, read_excel, read_parquet or load"
        )
    if missing_methods := [
        name for name in _PROTOCOL_METHODS if not callable(getattr(mdp, name, None))
    ]:
        raise ModelError(
            f"a {type(mdp).__name__} is not an MDP: it lacks the methods "
            f"{', '.join(missing_methods)}. Pass an env, a Model, or an object that implements MDP"
        )


def _is_unmodified_model_view(mdp: MDP) -> TypeGuard[ModelBackedMDP]:
    """Return whether `mdp` is a `ModelBackedMDP` that overrides no protocol method."""
    return isinstance(mdp, ModelBackedMDP) and all(
        getattr(getattr(mdp, name), "__func__", None) is getattr(ModelBackedMDP, name)
        for name in _PROTOCOL_METHODS
    )


def _read_measure(steps: list[Step], name: str) -> list[object]:
    try:
        return list(map(attrgetter(name), steps))
    except AttributeError:
        raise ModelError(
            f"a step has no measure {name!r}: add that attribute to every step, or call "
            "with_measures on the result of from_mdp"
        ) from None


def _search_states(
    mdp: MDP, start_states: Iterable[Hashable], max_states: int, keep_steps: bool
) -> _SearchResult:
    """Enumerate the states that are reachable from `start_states`, breadth first."""
    states = list(start_states)
    result = _SearchResult(states)
    # Local aliases keep attribute lookups out of the inner loop.
    outcome_offsets = result.outcome_offsets
    actions = result.actions
    next_states = result.next_states
    probabilities = result.probabilities
    rewards = result.rewards
    is_terminal = mdp.is_end
    get_successors = mdp.successors
    get_or_add_index = {state: index for index, state in enumerate(states)}.setdefault

    state_count = len(states)
    next_limit_check = 0
    sized_state_count = 0
    label_bytes = 0
    for state in states:  # the list is also the queue, and grows during the iteration
        if is_terminal(state):
            result.terminal_states.append(len(outcome_offsets) - 1)
        else:
            steps = get_successors(state)
            if type(steps) is not list:
                if not hasattr(steps, "__iter__"):
                    raise ModelError(
                        f"successors({state!r}) returned {steps!r}, expected an iterable of Step"
                    )
                steps = islice(steps, _MAX_OUTCOMES_PER_STATE)  # a generator may be infinite
            if keep_steps:
                steps = list(steps)
                result.steps.extend(steps)
            for step in steps:
                try:
                    probability = step.prob
                    next_state = get_or_add_index(step.state, state_count) if probability > 0 else 0
                    actions.append(step.action)
                    rewards.append(step.reward)
                except AttributeError, TypeError:
                    raise ModelError(
                        f"successors({state!r}) returned {step!r}, expected Step(action, prob, "
                        "reward, state) with a hashable state"
                    ) from None
                next_states.append(next_state)
                probabilities.append(probability)
                if next_state == state_count:
                    states.append(step.state)
                    state_count += 1
        outcome_count = len(probabilities)
        outcome_offsets.append(outcome_count)
        if outcome_count > next_limit_check:
            if outcome_count - outcome_offsets[-2] >= _MAX_OUTCOMES_PER_STATE:
                raise ModelError(
                    f"successors({state!r}) returned {_MAX_OUTCOMES_PER_STATE:,} or more steps"
                )
            next_limit_check = outcome_count + _LIMIT_CHECK_INTERVAL
            # Label sizes can also grow without bound. Estimate them from the latest label.
            label_bytes += (state_count - sized_state_count) * sys.getsizeof(states[-1])
            sized_state_count = state_count
            _check_limits(state_count, max_states, outcome_count, label_bytes)
    _check_limits(state_count, max_states, len(probabilities), label_bytes)
    return result


def _check_limits(state_count: int, max_states: int, outcome_count: int, label_bytes: int) -> None:
    if state_count > max_states:
        reason = f"has more than max_states={max_states:,} states"
        hint = "increase max_states in from_mdp, or use from_function"
    elif outcome_count > MAX_PYTHON_OUTCOMES:
        reason = f"exceeds the from_mdp limit of {MAX_PYTHON_OUTCOMES:,} outcomes"
        hint = "use from_function, which has a higher limit and is much faster"
    elif label_bytes > _MAX_LABEL_BYTES:
        reason = f"has state labels that require more than {_MAX_LABEL_BYTES:,} bytes"
        hint = "use smaller state labels"
    else:
        return
    raise ModelError(
        f"the MDP {reason}: the search stopped at {state_count:,} states and {outcome_count:,} "
        f"outcomes. Check is_end and successors; if the MDP is finite, {hint}"
    )


def _as_int_array(values: list[int]) -> Indices:
    return np.fromiter(values, np.int64, len(values))
