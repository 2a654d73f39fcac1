"""Build a model from a vectorized step function, which is called on batches of states."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..labelled_data import as_label_mapping, split_labels
from ..model import Model
from ..state_arguments import list_terminal_states
from ..utils.argument_checks import MAX_OUTCOMES, ModelError, check_fraction, check_size
from ..utils.text_formatting import format_label
from ..utils.type_aliases import Floats, Indices, Labels, Mask
from ..validation import RowError, as_float_array, build_start_distribution, check_unmasked
from .dense_blocks import BlockPacker, BlockShape, OutcomeBlock
from .exact_integers import as_exact_integers
from .state_grid import StateGrid, as_label_array, parse_distinct_labels

# Outcomes per call of the step function. Arrays of this size stay in the CPU cache.
_BATCH_SIZE = 150_000
_EXPECTED_RESULT = "(next_state, prob, reward), where next_state has one array per field"

# An argument is an array, or a named tuple of arrays whose fields the user defines.
type StepFunction = Callable[[Any, Any, Any], tuple[Any, ...]]
type TerminalPredicate = Callable[[Any], ArrayLike]


def from_function(
    step: StepFunction,
    *,
    states: Mapping[str, Iterable[Hashable]],
    actions: Iterable[Hashable] | Mapping[str, Iterable[Hashable]],
    events: Iterable[Hashable] | Mapping[str, Iterable[Hashable]],
    start: object,
    ends: TerminalPredicate | Iterable[object] | None = None,
    discount: float = 1.0,
) -> Model:
    """Build a model from a vectorized step function over a product state space.

    A state has one value for each named field. An *event* is a value of the random input to a
    transition, such as the demand in an inventory problem.

    Args:
        step: A function `step(state, action, event)`. `state` is a named tuple with one array per
            field. The arguments vary along separate axes and broadcast to
            `(states, actions, events)`. It returns `(next_state, prob, reward)`, where `next_state`
            has one array per field, in order or by name, and optionally a dictionary of measures
            as a fourth item. An action whose events all have probability 0 is unavailable. Integer
            arithmetic on the arguments is exact beyond 64 bits.
        states: The values of each field, by field name. Every combination is a state.
        actions: The action labels, or the values of each field by name. `step` then receives
            `action` as a named tuple, like `state`.
        events: The event labels, or the values of each field by name.
        start: A tuple of field values, or a mapping from such tuples to probabilities. With a
            single field, its value can replace the tuple.
        ends: The terminal states, or a vectorized function of `state` that returns their mask.
            None means that no state is terminal.
        discount: Discount factor in [0, 1].

    Returns:
        A model whose state labels are named tuples. The last field varies fastest.

    Raises:
        ModelError: An argument or a result of `step` is invalid, an event with positive
            probability leads outside `states`, or the model exceeds a size limit.

    Examples:
        >>> import numpy as np
        >>> import mdp_gym
        >>> def step(state, order, demand):
        ...     stock = np.minimum(state.stock + order, 3)
        ...     sales = np.minimum(stock, demand)
        ...     return (stock - sales,), 0.5, 2 * sales - order
        >>> model = mdp_gym.from_function(
        ...     step, states={"stock": range(4)}, actions=range(2), events=range(2), start=(0,)
        ... )
        >>> model.states[3]
        State(stock=3)
    """
    discount = check_fraction("discount", discount)
    grid = StateGrid(states)
    action_labels, make_action = _parse_step_argument("action", actions, (1, -1, 1))
    event_labels, make_event = _parse_step_argument("event", events, (1, 1, -1))
    distribution = _parse_start(grid, start)
    is_terminal = _compute_terminal_mask(grid, ends)
    nonterminal_states = np.flatnonzero(~is_terminal)
    outcomes_per_state = len(action_labels) * len(event_labels)
    check_size("action-event pairs", outcomes_per_state, MAX_OUTCOMES // 10)

    packer = BlockPacker(grid.labels, action_labels, len(nonterminal_states), len(event_labels))
    states_per_batch = max(_BATCH_SIZE // outcomes_per_state, 1)
    # A worker thread packs each block while `step` computes the next one.
    with ThreadPoolExecutor(1) as executor:
        pending = executor.submit(lambda: None)
        for offset in range(0, len(nonterminal_states), states_per_batch):
            batch = nonterminal_states[offset : offset + states_per_batch]
            state = grid.decode_states(batch[:, None, None])
            result = _call_step(step, state, make_action(), make_event())
            block = _parse_step_result(grid, batch, action_labels, event_labels, result)
            pending.result()
            pending = executor.submit(packer.add_block, block)
        pending.result()
    return packer.build_model(distribution, is_terminal, discount)


def _call_step(step: StepFunction, *arguments: Any) -> object:
    try:
        return step(*arguments)
    except (TypeError, ValueError) as error:
        error.add_note(
            "from_function calls step with arrays: use np.maximum, np.minimum and np.where in "
            "place of max, min and if, and index numpy arrays rather than lists or dictionaries"
        )
        raise


def _parse_step_argument(
    noun: str, values: object, shape: BlockShape
) -> tuple[Labels, Callable[[], Any]]:
    """Return the actions or the events, and a function that creates that argument of `step`.

    Each call creates new arrays, because `step` may modify its arguments in place.
    """
    if isinstance(values, Mapping) and all(map(np.iterable, values.values())):
        grid = StateGrid(values, noun)
        return grid.labels, lambda: grid.decode_states(np.arange(len(grid.labels)).reshape(shape))
    labels = parse_distinct_labels(f"{noun}s", values)
    check_size(f"{noun}s", len(labels), MAX_OUTCOMES // 10)
    array = as_label_array(labels).reshape(shape)
    return labels, lambda: as_exact_integers(array.copy())


def _parse_start(grid: StateGrid, start: object) -> Floats:
    is_state = grid.axis.find_key(start) is not None
    probabilities = None if is_state else as_label_mapping("start", start)
    if probabilities is None:
        return build_start_distribution({grid.get_index("start", start): 1.0}, len(grid.labels))
    distribution = np.zeros(len(grid.labels))
    indices = [grid.get_index("start", label) for label in probabilities]
    np.add.at(distribution, indices, as_float_array("start", list(probabilities.values())))
    return build_start_distribution(distribution, len(grid.labels))


def _compute_terminal_mask(
    grid: StateGrid, ends: TerminalPredicate | Iterable[object] | None
) -> Mask:
    is_terminal = np.zeros(len(grid.labels), dtype=bool)
    if callable(ends):
        for offset in range(0, len(is_terminal), _BATCH_SIZE):
            batch = np.arange(offset, min(offset + _BATCH_SIZE, len(is_terminal)))
            is_terminal[batch] = ends(grid.decode_states(batch))
    elif ends is not None:
        is_terminal[[grid.get_index("ends", label) for label in list_terminal_states(ends)]] = True
    return is_terminal


def _parse_step_result(
    grid: StateGrid, batch: Indices, actions: Labels, events: Labels, result: object
) -> OutcomeBlock:
    """Validate what the step function returned for the states in `batch`."""
    shape = len(batch), len(actions), len(events)
    if not isinstance(result, tuple) or len(result) not in (3, 4):
        raise ModelError(f"step must return {_EXPECTED_RESULT}")
    raw_fields, raw_probabilities, raw_reward, *optional_items = result
    raw_measures: dict[str, ArrayLike] = dict(*optional_items)
    field_names = grid.labels.fields
    raw_fields = _order_fields(raw_fields, list(field_names))
    if len(raw_fields) != len(field_names):
        raise ModelError(
            f"step returned {len(raw_fields)} of {len(field_names)} fields; expected "
            f"{_EXPECTED_RESULT}"
        )
    fields = [
        _as_broadcastable_array(f"next_state.{name}", values, shape)
        for name, values in zip(field_names, raw_fields, strict=True)
    ]
    probabilities = _copy_float_array("prob", raw_probabilities, shape)
    measures = {
        name: _copy_float_array(f"measure {name!r}", values, shape)
        for name, values in raw_measures.items()
    }
    next_state, is_off_grid = grid.encode_states(fields)
    if is_off_grid is not None and (is_invalid := is_off_grid & (probabilities > 0)).any():
        position = np.unravel_index(np.broadcast_to(is_invalid, shape).argmax(), shape)
        row, action, event = map(int, position)
        next_label = grid.labels.make_label(
            np.broadcast_to(field, shape).item(row, action, event) for field in fields
        )
        raise RowError(
            grid.labels[batch[row]],
            actions[action],
            f"event {events[event]!r} leads to {format_label(next_label, 200)}, which is not in "
            "states",
            "add the value to its field, clip it, or give the event probability 0",
        )
    reward = _copy_float_array("reward", raw_reward, shape)
    return OutcomeBlock(batch, next_state, probabilities, reward, measures)


def _order_fields(next_state: Any, field_names: list[str]) -> list[Any]:
    """Return the arrays of `next_state`, matching those of a record by name."""
    record = None if type(next_state) in (tuple, list) else split_labels(next_state)
    if record is None or isinstance(next_state, np.ndarray):
        return list(next_state) if isinstance(next_state, tuple | list) else [next_state]
    names = list(record.keys[0].labels or ())
    if sorted(map(str, names)) != sorted(field_names):
        raise ModelError(
            f"step returned next_state with the fields {names}, expected {field_names}"
        )
    return [record.data[names.index(name)] for name in field_names]


def _copy_float_array(name: str, values: ArrayLike, shape: BlockShape) -> Floats:
    """Return a float64 copy, because the step function may reuse its arrays in the next call."""
    array = _as_broadcastable_array(name, values, shape)
    return array.copy() if array.dtype == float else as_float_array(name, array)


def _as_broadcastable_array(name: str, values: ArrayLike, shape: BlockShape) -> NDArray[Any]:
    """Return `values` as a 3-D array that can be broadcast to `shape`, without expanding it."""
    check_unmasked(f"the {name} that step returned", values)
    array = np.asarray(values)
    padded_shape = (1,) * (3 - array.ndim) + array.shape
    if array.ndim > 3 or any(
        size not in (1, full_size) for size, full_size in zip(padded_shape, shape, strict=True)
    ):
        raise ModelError(
            f"step returned {name} with shape {array.shape}, which does not broadcast to (states, "
            f"actions, events) = {shape}. Compute it from the arguments of step"
        )
    return array.reshape(padded_shape)
