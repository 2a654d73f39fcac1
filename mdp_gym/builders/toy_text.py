"""Build a model from a transition table `P` in the format of Gymnasium's toy-text envs."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple
from weakref import finalize

import numpy as np
from numpy.typing import ArrayLike

from ..model import Model, assemble_model
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Env, Floats
from ..validation import OutcomeRows, RowError, as_float_array, build_start_distribution
from .labelled_rows import infer_terminal_states

_SCALAR_TYPES = {int, float, bool, np.int64, np.float64, np.bool_}


class _CacheEntry(NamedTuple):
    """A model, and copies of the inputs that it was built from."""

    snapshot: object
    start: Floats
    model: Model


class _FlatTable(NamedTuple):
    """The entries of `P`, in its own order.

    Attributes:
        outcomes: The tuples `(prob, next_state, reward, terminated)` of all choices.
        columns: State, action, next state, probability, reward and termination, by outcome.
    """

    outcomes: list[Any]
    columns: Floats


# Keyed by `id(env)`, because an env need not be hashable.
_model_cache: dict[int, _CacheEntry] = {}


def get_start_distribution(layers: list[Env]) -> ArrayLike | None:
    """Return the first `initial_state_distrib`, or legacy `isd`, in `layers`, or else None."""
    for layer in layers:
        for name in ("initial_state_distrib", "isd"):
            start: ArrayLike | None = getattr(layer, name, None)
            if start is not None:
                return start
    return None


def get_env_name(env: Env) -> str:
    """Return the registered id of `env`, or its class name if it has none."""
    spec = env.unwrapped.spec
    return spec.id if spec else type(env.unwrapped).__name__


def read_toy_text(layers: list[Env]) -> Model:
    """Return the model of the table `layers[0].P`, cached per env.

    Users edit `P` in place, so a cached model is reused only while its inputs are unchanged.
    """
    env: Any = layers[0]
    start = as_float_array("initial_state_distrib", get_start_distribution(layers))
    inputs = [env.P, int(env.observation_space.n), int(env.action_space.n)]
    entry = _model_cache.get(id(env))
    if entry is None:
        finalize(env, _model_cache.pop, id(env), None)
    elif np.array_equal(start, entry.start) and _matches_snapshot(inputs, entry.snapshot):
        return entry.model
    table = _flatten_table(env)
    model = _parse_table(env, table, start)
    snapshot = [_take_table_snapshot(env.P, table), *inputs[1:]]
    _model_cache[id(env)] = _CacheEntry(snapshot, start.copy(), model)
    return model


def _take_table_snapshot(table: Any, flat_table: _FlatTable) -> object:
    """Like `_take_snapshot`, but share the outcomes without visiting each if all are immutable."""
    outcomes = flat_table.outcomes
    if (
        type(table) is dict
        and set(map(type, table.values())) == {dict}
        and set(map(type, chain.from_iterable(map(dict.values, table.values())))) == {list}
        and set(map(type, outcomes)) == {tuple}
        and _SCALAR_TYPES.issuperset(map(type, chain.from_iterable(outcomes)))
    ):
        return {
            state: {action: entry.copy() for action, entry in choices.items()}
            for state, choices in table.items()
        }
    return _take_snapshot(table)


def _take_snapshot(value: object) -> object:
    """Deep-copy built-in containers. Any other container becomes an object equal to nothing."""
    if isinstance(value, dict):
        return {key: _take_snapshot(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_take_snapshot, value))
    if isinstance(value, tuple):
        is_immutable = _SCALAR_TYPES.issuperset(map(type, value))
        return value if is_immutable else tuple(map(_take_snapshot, value))
    return value if np.isscalar(value) else object()


def _matches_snapshot(value: object, snapshot: object) -> bool:
    try:
        return bool(value == snapshot)
    except ValueError:  # `value` contains an array, whose comparison has no truth value
        return False


def _flatten_level(containers: list[Any]) -> tuple[Floats, list[Any]]:
    """Return the keys and the values of all `containers`, which are mappings or sequences."""
    mappings = [
        container if isinstance(container, dict | Mapping) else dict(enumerate(container))
        for container in containers
    ]
    values = list(chain.from_iterable(mapping.values() for mapping in mappings))
    return np.fromiter(chain.from_iterable(mappings), np.float64, len(values)), values


def _flatten_table(env: Any) -> _FlatTable:
    try:
        states, choice_tables = _flatten_level([env.P])
        actions, outcome_lists = _flatten_level(choice_tables)
        outcomes = list(chain.from_iterable(outcome_lists))
        if lengths := set(map(len, outcomes)) - {4}:
            raise ValueError(f"an outcome has {lengths.pop()} items")
        values = np.fromiter(chain.from_iterable(outcomes), np.float64, 4 * len(outcomes))
        outcome_counts = np.fromiter(map(len, outcome_lists), np.int64, len(outcome_lists))
        state = states.repeat(list(map(len, choice_tables))).repeat(outcome_counts)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"{get_env_name(env)}: P[state][action] must be a list of numeric (prob, next_state, "
            f"reward, terminated) tuples ({error})"
        ) from None
    probabilities, next_state, reward, terminated = values.reshape(-1, 4).T
    columns = [state, actions.repeat(outcome_counts), next_state, probabilities, reward, terminated]
    return _FlatTable(outcomes, np.array(columns))


def _parse_table(env: Any, table: _FlatTable, start: Floats) -> Model:
    num_states = int(env.observation_space.n)
    num_actions = int(env.action_space.n)
    indices = table.columns[:3]
    index_limits = [[num_states], [num_actions], [num_states]]
    is_valid = (indices >= 0) & (indices < index_limits) & (indices == np.floor(indices))
    if not is_valid.all():
        row = is_valid.all(axis=0).argmin()
        state_key, action_key = (int(key) if key % 1 == 0 else key for key in indices[:2, row])
        next_key = table.outcomes[row][1]
        reason = f"the entry of P with next state {next_key} is outside the env's spaces"
        raise RowError(state_key, action_key, reason)
    state, action, next_state = indices.astype(np.int64)
    probabilities, reward, termination_flags = table.columns[3:]
    terminated = termination_flags != 0

    start = build_start_distribution(start, num_states)
    is_terminal = infer_terminal_states(next_state, probabilities, terminated, num_states)
    is_terminal[start > 0] = False
    rows = OutcomeRows(state, action, next_state, probabilities, reward, terminated)
    return assemble_model(
        rows, range(num_states), range(num_actions), start, is_terminal, discount=1.0
    )
