"""Validate outcome rows and pack them into the arrays of a `Model`."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .labelled_data import has_masked_entries
from .utils.argument_checks import (
    MAX_OUTCOMES,
    MAX_STATES,
    SUM_TOLERANCE,
    ModelError,
    check_fraction,
    check_size,
)
from .utils.type_aliases import Floats, Indices, Labels, Mask

# Deviations up to this size are attributed to float64 rounding. A probability sum this close to 1
# is not normalized, since the division would only add error, and a negative probability this
# close to 0, such as 1 - 0.8 - 0.2, is treated as 0.
SUM_ROUNDING_ERROR = 2.0**-48

_RESERVED_INFO_KEYS = ("state", "action_mask")


class OutcomeRows(NamedTuple):
    """Parallel arrays with one entry per outcome, in any order. States and actions are indices."""

    state: Indices
    action: Indices
    next_state: Indices
    prob: Floats
    reward: Floats
    terminated: Mask | None = None
    measures: Mapping[str, Floats] = frozendict()

    def take(self, selection: Indices | Mask) -> OutcomeRows:
        """Return the rows selected by an index array or a boolean mask."""
        return OutcomeRows(
            state=self.state[selection],
            action=self.action[selection],
            next_state=self.next_state[selection],
            prob=self.prob[selection],
            reward=self.reward[selection],
            terminated=None if self.terminated is None else self.terminated[selection],
            measures={name: column[selection] for name, column in self.measures.items()},
        )


class RowError(ModelError):
    """The outcome rows of one state, or of one state-action pair, are invalid.

    Attributes:
        state: Label of the state.
        action: Label of the action, or None if the error concerns the entire state.
        reason: Description of what is invalid.
        hint: Suggested fix, or None. A caller with more context may replace it.
        location: Source location such as "model.csv, line 3", or None. Set by the table readers.
    """

    def __init__(
        self, state: Hashable, action: Hashable, reason: str, hint: str | None = None
    ) -> None:
        super().__init__(state, action, reason, hint)
        self.state = state
        self.action = action
        self.reason = reason
        self.hint = hint
        self.location: str | None = None

    def __str__(self) -> str:
        location = f"{self.location}: " if self.location else ""
        action = "" if self.action is None else f", action {self.action!r}"
        hint = f"; {self.hint}" if self.hint else ""
        return f"{location}state {self.state!r}{action}: {self.reason}{hint}"


class ProbabilitySumError(RowError):
    """The probabilities of a state-action pair do not sum to 1.

    Attributes:
        total: The sum of the probabilities.
    """

    def __init__(self, state: Hashable, action: Hashable, total: float) -> None:
        reason = f"probabilities sum to {total:.9g}, expected 1"
        super().__init__(state, action, reason, "check for a missing or duplicate row")
        self.args = (state, action, total)  # pickle calls the constructor with `args`
        self.total = total


class NoActionError(RowError):
    """A nonterminal state has no available action.

    Attributes:
        option: The option that declares terminal states, as named in the message. The command
            line replaces it with its own flag.
    """

    def __init__(self, state: Hashable, is_start: bool = False) -> None:
        reason = "it is given as start, but has no action" if is_start else "it has no action"
        super().__init__(state, None, reason)
        self.args = (state, is_start)  # pickle calls the constructor with `args`
        self.option = "ends="

    def __str__(self) -> str:
        if self.hint:  # a specific diagnosis replaces the general fixes
            return super().__str__()
        return (
            f"{super().__str__()}; check its spelling, add rows for it, or declare it terminal "
            f"with {self.option}"
        )


def as_float_array(name: str, values: object) -> Floats:
    """Convert the argument `name` to a float64 array, or raise `ModelError`."""
    check_unmasked(name, values)
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} must contain only numbers: {error}") from None


def as_index_array(name: str, values: object) -> tuple[Indices, int]:
    """Convert the argument `name` to an array of nonnegative integers, or raise `ModelError`.

    Returns:
        The array, and its maximum plus 1 (0 if it is empty).
    """
    check_unmasked(name, values)
    array = np.asarray(values)
    if array.dtype.kind == "f" and (np.abs(array) < 2**62).all() and (array % 1 == 0).all():
        array = array.astype(np.int64)
    if array.dtype.kind not in "iu" or get_minimum(array, 0) < 0:
        raise ModelError(
            f"{name} must contain only nonnegative integers; for labels, use from_transitions"
        )
    index_count = get_maximum(array, -1) + 1
    check_size(f"indices in {name}", index_count, MAX_STATES)
    return (array.astype(np.int64) if array.itemsize < 4 else array), index_count


def check_unmasked(name: str, values: object) -> None:
    """Raise `ModelError` if the argument `name` has masked entries."""
    if has_masked_entries(values):
        raise ModelError(f"{name} has masked entries; remove or fill them")


def get_minimum[T: (int, float)](array: NDArray[Any], default: T) -> T:
    """Return the minimum, or `default` if `array` is empty.

    Propagates NaN like `array.min()`, but is four times as fast on small arrays.
    """
    minimum: T = array.item(array.argmin()) if array.size else default
    return minimum


def get_maximum[T: (int, float)](array: NDArray[Any], default: T) -> T:
    """Return the maximum, or `default` if `array` is empty. See `get_minimum`."""
    maximum: T = array.item(array.argmax()) if array.size else default
    return maximum


def build_start_distribution(start: Mapping[int, float] | Floats, num_states: int) -> Floats:
    """Return a validated, normalized vector from a vector or a mapping `{index: probability}`."""
    is_mapping = isinstance(start, Mapping)
    probabilities = as_float_array(
        "start", list(start.values()) if isinstance(start, Mapping) else start
    )
    total = probabilities.sum()
    if not (abs(total - 1) <= SUM_TOLERANCE and probabilities.min() >= -SUM_ROUNDING_ERROR):
        raise ModelError(
            f"start probabilities must be nonnegative and sum to 1; they sum to {total:.9g}"
        )
    if not is_mapping and probabilities.shape != (num_states,):
        raise ModelError(f"start has shape {probabilities.shape}, expected {num_states} entries")
    probabilities = np.maximum(probabilities, 0)
    if abs(total - 1) > SUM_ROUNDING_ERROR:
        probabilities /= total
    distribution = np.zeros(num_states)
    distribution[list(start) if is_mapping else slice(None)] = probabilities
    return distribution


def check_measure_name(name: object) -> None:
    """Raise `ModelError` unless `name` can be used as a key of an env's `info`."""
    if not isinstance(name, str) or not name or name in _RESERVED_INFO_KEYS:
        raise ModelError(
            f"invalid measure name {name!r}: it becomes a key of `info`, so it must be a nonempty "
            "string other than 'state' and 'action_mask'"
        )


def parse_measure_names(measures: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct, validated names in `measures`, which may be a single string."""
    names = (measures,) if isinstance(measures, str) else tuple(measures)
    for name in names:
        check_measure_name(name)
    return tuple(dict.fromkeys(names))


def parse_measure_columns(measures: Mapping[str, object], outcome_count: int) -> dict[str, Floats]:
    """Convert each value of `measures` to a float array of length `outcome_count`."""
    if not isinstance(measures, Mapping):
        raise ModelError(
            "measures must map each name to an array with one value per outcome, got a "
            f"{type(measures).__name__}"
        )
    columns = {
        name: as_float_array(f"measure {name!r}", values) for name, values in measures.items()
    }
    for name, column in columns.items():
        if column.shape != (outcome_count,):
            raise ModelError(
                f"measure {name!r} has shape {column.shape}, expected one value for each of the "
                f"{outcome_count:,} outcomes"
            )
    return columns


def pack_outcome_rows(
    rows: OutcomeRows, states: Labels, actions: Labels, start: Floats, ends: Mask, discount: float
) -> dict[str, object]:
    """Validate `rows` and return the value of every `Model` field, by name.

    The indices in `rows` must be in range. Rows whose source state is terminal and rows with
    probability 0 are dropped.
    """
    discount = check_fraction("discount", discount)
    check_size("outcomes", len(rows.prob), MAX_OUTCOMES)
    rows, outcome_offsets = _group_by_choice(rows, ends, len(actions))

    min_probability = get_minimum(rows.prob, 1.0)
    if not min_probability >= -SUM_ROUNDING_ERROR:  # also true for NaN
        row = np.argmin(rows.prob >= -SUM_ROUNDING_ERROR)
        reason = f"probability {rows.prob[row]} must be a number from 0 to 1"
        raise RowError(states[rows.state[row]], actions[rows.action[row]], reason)
    totals = _sum_segments(rows.prob, outcome_offsets)
    max_deviation = max(get_maximum(totals, 1.0) - 1, 1 - get_minimum(totals, 1.0))
    if max_deviation > SUM_TOLERANCE:
        choice = np.argmax(np.abs(totals - 1) > SUM_TOLERANCE)
        row = outcome_offsets[choice]
        total = float(totals[choice])
        raise ProbabilitySumError(states[rows.state[row]], actions[rows.action[row]], total)
    if min_probability <= 0:
        rows, outcome_offsets = _group_by_choice(rows.take(rows.prob > 0), ends, len(actions))
    if max_deviation > SUM_ROUNDING_ERROR:
        totals = np.where(np.abs(totals - 1) <= SUM_ROUNDING_ERROR, 1.0, totals)
        rows = rows._replace(prob=rows.prob / np.repeat(totals, np.diff(outcome_offsets)))
    del totals  # reduces peak memory

    rewards = _pack_rewards(rows, outcome_offsets, states, actions)
    _check_measures(rows, states, actions)

    is_deterministic = len(outcome_offsets) > len(rows.prob)
    choice_state = rows.state if is_deterministic else rows.state[outcome_offsets[:-1]]
    choice_action = rows.action if is_deterministic else rows.action[outcome_offsets[:-1]]
    choice_action = _as_owned_array(choice_action, np.uint32)
    choice_offsets = choice_state.searchsorted(np.arange(len(states) + 1, dtype=choice_state.dtype))
    has_no_action = (choice_offsets[1:] == choice_offsets[:-1]) & ~ends
    if np.count_nonzero(has_no_action):
        state = int(has_no_action.argmax())
        raise NoActionError(states[state], is_start=bool(start[state]))
    return {
        "states": states,
        "actions": actions,
        "discount": discount,
        "start": start,
        "ends": ends,
        "choice_offsets": choice_offsets.astype(np.uint32),
        "choice_action": choice_action,
        "outcome_offsets": outcome_offsets.astype(np.uint32, copy=False),
        "mean_reward": rewards.mean_reward,
        "mean_abs_reward": rewards.mean_abs_reward,
        "next_state": _as_owned_array(rows.next_state, np.uint32),
        "prob": _as_owned_array(rows.prob, np.float64),
        "reward": rewards.reward,
        "forced_termination": _find_forced_terminations(rows, ends),
        "measures": frozendict(
            {name: _as_owned_array(column, np.float64) for name, column in rows.measures.items()}
        ),
    }


class _RewardArrays(NamedTuple):
    """The `Model` fields of the same names."""

    reward: Floats
    mean_reward: Floats
    mean_abs_reward: Floats


def _pack_rewards(
    rows: OutcomeRows, outcome_offsets: Indices, states: Labels, actions: Labels
) -> _RewardArrays:
    """Check that the rewards are finite, and compute their means per choice."""
    min_reward = get_minimum(rows.reward, 0.0)
    max_reward = get_maximum(rows.reward, 0.0)
    if not (math.isfinite(min_reward) and math.isfinite(max_reward)):
        row = np.argmin(np.isfinite(rows.reward))
        raise RowError(
            states[rows.state[row]],
            actions[rows.action[row]],
            f"reward {rows.reward[row]} must be finite",
            "to make an action unavailable, omit its rows",
        )
    if len(outcome_offsets) > len(rows.prob):  # every choice has exactly one outcome
        reward = _as_owned_array(rows.reward, np.float64)
        return _RewardArrays(reward, reward, reward)
    buffer = rows.prob * rows.reward
    mean_abs_reward = mean_reward = _sum_segments(buffer, outcome_offsets)
    if min_reward < 0 < max_reward:
        mean_abs_reward = _sum_segments(np.abs(buffer, out=buffer), outcome_offsets)
    # Reusing the buffer for the model's copy avoids the page faults of a new allocation.
    buffer[:] = rows.reward
    return _RewardArrays(buffer, mean_reward, mean_abs_reward)


def _check_measures(rows: OutcomeRows, states: Labels, actions: Labels) -> None:
    for name, column in rows.measures.items():
        check_measure_name(name)
        if not np.isfinite(column).all():
            row = np.argmin(np.isfinite(column))
            reason = f"measure {name!r} must be finite, got {column[row]}"
            raise RowError(states[rows.state[row]], actions[rows.action[row]], reason)


def _find_forced_terminations(rows: OutcomeRows, is_terminal: Mask) -> Mask | None:
    """Return the mask of rows that terminate in a nonterminal state, or None if none does."""
    if rows.terminated is None:
        return None
    is_forced = rows.terminated & ~is_terminal[rows.next_state]
    return is_forced if is_forced.any() else None


def _sum_segments(terms: Floats, offsets: Indices) -> Floats:
    """Sum each nonempty segment. If all have length 1, return `terms` itself."""
    return terms if len(offsets) > len(terms) else np.add.reduceat(terms, offsets[:-1])


def _as_owned_array[T: np.generic](array: NDArray[Any], dtype: type[T]) -> NDArray[T]:
    """Convert to `dtype`, copying unless `array` is read-only and owns its data."""
    return array.astype(dtype, copy=array.flags.writeable or array.base is not None)


def _group_by_choice(
    rows: OutcomeRows, is_terminal: Mask, num_actions: int
) -> tuple[OutcomeRows, Indices]:
    """Drop the rows of terminal states, and sort the others by (state, action).

    Returns:
        The sorted rows, and the offset of each state-action pair followed by the row count.
    """
    key_dtype = np.int32 if len(is_terminal) * num_actions < 2**31 else np.int64
    keys: Indices = rows.state.astype(key_dtype)
    keys *= num_actions
    keys += rows.action.astype(key_dtype, copy=False)
    if np.count_nonzero(keys[1:] < keys[:-1]):
        order = compute_stable_order(keys)
        rows = rows.take(order)
        keys = keys[order]
    has_terminal_source = is_terminal[rows.state]
    if np.count_nonzero(has_terminal_source):
        return _group_by_choice(rows.take(~has_terminal_source), is_terminal, num_actions)
    is_boundary = np.empty(len(keys) + 1, dtype=bool)
    is_boundary[0] = is_boundary[-1] = True
    np.not_equal(keys[1:], keys[:-1], out=is_boundary[1:-1])
    if is_boundary.all():
        return rows, np.arange(len(is_boundary), dtype=np.uint32)
    return rows, is_boundary.nonzero()[0]


def compute_stable_order(keys: Indices) -> Indices:
    """Return `keys.argsort(kind="stable")` for nonnegative `keys`."""
    index_bits = len(keys).bit_length()
    if index_bits < 9 or get_maximum(keys, 0).bit_length() + index_bits > 63:
        return keys.argsort(kind="stable")
    # With the row index in the low bits, an unstable value sort gives the stable order, and is
    # several times faster than a stable argsort.
    packed = keys.astype(np.int64) << index_bits | np.arange(len(keys))
    packed.sort()
    packed &= (1 << index_bits) - 1
    return packed
