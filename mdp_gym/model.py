"""`Model`: the sparse representation of an MDP that envs sample from and planners solve."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas

from .alignment import align_values, count_axes
from .axes import Axis, LoggedLabels
from .labelled_data import is_labelled, is_series, split_labels
from .product_labels import ApproximateLabels
from .state_arguments import parse_ends, parse_start
from .utils.argument_checks import (
    MAX_TABLE_CELLS,
    ModelError,
    check_finite,
    check_fraction,
    check_size,
)
from .utils.frames import build_label_columns, check_pandas_installed
from .utils.sampling import compute_cumulative_probabilities
from .utils.text_formatting import format_label, format_label_list
from .utils.type_aliases import Floats, Indices, Labels, Mask
from .validation import (
    OutcomeRows,
    as_float_array,
    as_index_array,
    pack_outcome_rows,
    parse_measure_columns,
)

# A function of the labels (state, action, next_state), or values that `align_values` accepts.
type MeasureDefinition = Callable[[Any, Any, Any], float] | ArrayLike | Mapping[Any, Any]


class Outcome(NamedTuple):
    """One outcome of an action, with the field order of Gymnasium's toy-text tables.

    Attributes:
        prob: Probability of the outcome, given the state and the action.
        next_observation: Index of the next state.
        reward: Reward of the outcome.
        terminated: Whether the outcome terminates the episode. In the model of a third-party env,
            this can be True although the next state is not terminal.
    """

    prob: float
    next_observation: int
    reward: float
    terminated: bool


def make_read_only[A: NDArray[Any]](array: A) -> A:
    """Clear the writeable flag of `array` in place, and return it."""
    array.setflags(write=False)
    return array


def expand_offsets(offsets: Indices) -> NDArray[np.uint32]:
    """Return the segment index of each item, where segment i is `offsets[i]:offsets[i + 1]`."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.uint32), np.diff(offsets))


def concatenate_ranges(starts: Indices, counts: Indices) -> Indices:
    """Return the concatenation of `range(starts[i], starts[i] + counts[i])` over all i."""
    output_offsets = np.cumsum(counts, dtype=np.int64) - counts
    shifts: Indices = np.repeat(starts - output_offsets, counts)
    return shifts + np.arange(len(shifts))


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An immutable, validated, picklable MDP in compressed sparse row form.

    Create a model with one of the `from_*` functions, `read_csv`, `read_excel` or `load`.
    `dataclasses.replace(model, reward=...)` returns a modified copy and validates it.

    A *choice* is an available state-action pair. Choices are ordered by state and then by action,
    and outcomes are ordered by choice. A terminal state has no choices. An *observation* is the
    index of a state. Below, S is the number of states and A is the number of actions.

    Attributes:
        states: State labels, by index. `range(S)` means that the states have no labels.
        actions: Action labels, by index. `range(A)` means that the actions have no labels.
        discount: Discount factor in [0, 1].
        start: Start distribution, of shape `(S,)`.
        ends: Mask of the terminal states, of shape `(S,)`.
        choice_offsets: State `s` has the choices `choice_offsets[s]:choice_offsets[s + 1]`.
        choice_action: Action index of each choice.
        outcome_offsets: Choice `c` has the outcomes `outcome_offsets[c]:outcome_offsets[c + 1]`.
        mean_reward: Expected reward of each choice. Derived from `prob` and `reward`.
        mean_abs_reward: Its absolute value is the expected absolute reward of each choice, which
            scales the rounding error of `mean_reward`. To save memory, it is the same array as
            `mean_reward` if no choice has rewards of both signs, so entries may be negative.
        next_state: Next state index of each outcome.
        prob: Probability of each outcome, given its choice.
        reward: Reward of each outcome.
        forced_termination: Mask of the outcomes that terminate the episode although their next
            state is not terminal, or None if there are none.
        measures: Additional named quantities, such as costs, each with one value per outcome.

    Raises:
        ModelError: The fields do not describe a valid MDP.

    Examples:
        >>> import mdp_gym
        >>> rows = [("in", "quit", "out", 1.0, 10.0), ("in", "stay", "in", 1.0, 4.0)]
        >>> model = mdp_gym.from_transitions(rows, start="in", ends=["out"], discount=0.5)
        >>> model.states, model.actions
        (('in', 'out'), ('quit', 'stay'))
        >>> model.outcomes(model.observation_of("in"), 0)
        [Outcome(prob=1.0, next_observation=1, reward=10.0, terminated=True)]
    """

    states: Labels
    actions: Labels
    discount: float
    start: Floats
    ends: Mask
    choice_offsets: Indices
    choice_action: Indices
    outcome_offsets: Indices
    mean_reward: Floats = field(init=False)
    mean_abs_reward: Floats = field(init=False)
    next_state: Indices
    prob: Floats
    reward: Floats
    forced_termination: Mask | None
    measures: Mapping[str, Floats] = frozendict()

    def __post_init__(self) -> None:
        """Validate and repack all fields. `dataclasses.replace` also calls this."""
        rows = _extract_outcome_rows(self)
        ends = parse_ends(self.ends, self.state_axis) if is_labelled(self.ends) else self.ends
        is_terminal = np.array(ends, dtype=bool)
        if is_terminal.shape != (self.num_states,):
            raise ModelError(
                f"ends must be a boolean mask of shape ({self.num_states},), got shape "
                f"{is_terminal.shape}"
            )
        start = parse_start(self.start, self.state_axis)
        model = assemble_model(rows, self.states, self.actions, start, is_terminal, self.discount)
        vars(self).update(vars(model))

    def __reduce__(self) -> tuple[Callable[..., Model], tuple[dict[str, object]]]:
        # Omits the cached properties, and makes the unpickled arrays read-only.
        return create_unchecked_model, (self._get_field_values(),)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __repr__(self) -> str:
        measures = f", measures {list(self.measures)}" if self.measures else ""
        approximation = ", approximate" if self.is_approximate else ""
        return (
            f"Model({self.num_states:,} states, {self.num_actions:,} actions, "
            f"{len(self.prob):,} outcomes, discount {self.discount}{measures}{approximation})"
        )

    @property
    def num_states(self) -> int:
        """The number of states, including terminal states."""
        return len(self.states)

    @property
    def num_actions(self) -> int:
        """The number of distinct actions over all states."""
        return len(self.actions)

    @property
    def rewards_may_cancel(self) -> bool:
        """Whether one choice may have both positive and negative outcome rewards."""
        return self.mean_abs_reward is not self.mean_reward

    @property
    def is_logged(self) -> bool:
        """Whether the states or the actions are the logged values of an env."""
        return isinstance(self.states, LoggedLabels) or isinstance(self.actions, LoggedLabels)

    @property
    def is_approximate(self) -> bool:
        """Whether `discretize` built this model, so that it only approximates the real env."""
        return isinstance(self.states, ApproximateLabels)

    @cached_property
    def state_axis(self) -> Axis:
        """The state labels, with a lookup of their indices."""
        return Axis("state", self.states)

    @cached_property
    def action_axis(self) -> Axis:
        """The action labels, with a lookup of their indices."""
        return Axis("action", self.actions)

    @cached_property
    def terminated(self) -> Mask:
        """The mask of the outcomes that terminate the episode."""
        enters_terminal_state = self.ends[self.next_state]
        if self.forced_termination is None:
            return make_read_only(enters_terminal_state)
        return make_read_only(enters_terminal_state | self.forced_termination)

    @cached_property
    def cumulative_probabilities(self) -> Floats:
        """The cumulative probability of each outcome within its choice, for sampling."""
        return make_read_only(compute_cumulative_probabilities(self.prob, self.outcome_offsets))

    @cached_property
    def action_mask(self) -> Mask:
        """The `(S, A)` mask of the actions that are available in each state."""
        is_available = np.ones(len(self.choice_action), dtype=bool)
        return make_read_only(self.tabulate_choice_values(is_available, False))

    def observation_of(self, state: object) -> int:
        """Return the index of a state.

        Args:
            state: A state label. A label with a single field may be given by that field's value.

        Returns:
            The index of `state` in `states`, which is its observation in an `MDPEnv`.

        Raises:
            ModelError: The model has no such state.
        """
        index = self.state_axis.find_key(state)
        if index is None:
            raise ModelError(
                f"the model has no state {format_label(repr(state), 200)}; its first states are "
                f"{format_label_list(self.states[:5])}"
            )
        return index

    def available(self, observation: int) -> list[int]:
        """Return the actions that are available in a state.

        Args:
            observation: A state index.

        Returns:
            The action indices in ascending order. Empty if the state is terminal.

        Raises:
            ModelError: `observation` is not a valid state index.
        """
        if not isinstance(observation, Integral) or not 0 <= observation < self.num_states:
            raise ModelError(
                f"observation must be an index from 0 to {self.num_states - 1}, got {observation!r}"
            )
        start, stop = self.choice_offsets[observation : observation + 2].tolist()
        actions: list[int] = self.choice_action[start:stop].tolist()
        return actions

    def outcomes(self, observation: int, action: int) -> list[Outcome]:
        """Return the outcomes of taking an action in a state.

        Args:
            observation: A state index.
            action: Index of an action that is available in that state.

        Returns:
            The outcomes with positive probability.

        Raises:
            ModelError: `observation` is not a valid state index, or `action` is not available.
        """
        available_actions = self.available(observation)
        if action not in available_actions:
            raise ModelError(self.format_invalid_action_error(observation, action))
        choice = self.choice_offsets.item(observation) + available_actions.index(action)
        rows = slice(*self.outcome_offsets[choice : choice + 2].tolist())
        columns = self.prob, self.next_state, self.reward, self.terminated
        return list(map(Outcome, *(column[rows].tolist() for column in columns), strict=False))

    def with_discount(self, discount: float) -> Model:
        """Return a copy with a different discount factor.

        Args:
            discount: Discount factor in [0, 1].

        Returns:
            A model that shares its arrays with this one.

        Raises:
            ModelError: `discount` is not in [0, 1].
        """
        discount = check_fraction("discount", discount)
        return create_unchecked_model(self._get_field_values() | {"discount": discount})

    def with_start(self, start: object) -> Model:
        """Return a copy with a different start distribution.

        Args:
            start: A state label, a mapping or Series of probabilities by state label, or a
                probability vector.

        Returns:
            A model that shares its transition arrays with this one.

        Raises:
            ModelError: A state is unknown, or the probabilities do not sum to 1.

        Examples:
            >>> import mdp_gym
            >>> mdp_gym.FlakyTramMDP(4).model.with_start({2: 0.5, 3: 0.5}).start.tolist()
            [0.0, 0.5, 0.5, 0.0]
        """
        distribution = parse_start(start, self.state_axis)
        return create_unchecked_model(self._get_field_values() | {"start": distribution})

    def with_reward(self, reward: MeasureDefinition) -> Model:
        """Return a copy with different rewards.

        Args:
            reward: The rewards, in any form that `with_measures` accepts.

        Returns:
            A model with the same transitions and measures.

        Raises:
            ModelError: `reward` has the wrong shape, has an unknown label, or lacks a finite value
                for an available action.

        Examples:
            >>> import mdp_gym
            >>> rows = [("home", "walk", "work", 1.0, -30.0), ("home", "taxi", "work", 1.0, -10.0)]
            >>> model = mdp_gym.from_transitions(rows, start="home", ends=["work"])
            >>> model.with_reward({"home": {"taxi": -35, "walk": -20}}).reward.tolist()
            [-20.0, -35.0]
        """
        return replace(self, reward=_evaluate_per_outcome(self, "reward", reward))

    def with_measures(self, **measures: MeasureDefinition) -> Model:
        """Return a copy with additional measures.

        Args:
            **measures: The definition of each measure, by name: a function of the labels
                `(state, action, next_state)`, a number, an `(S, A)` array, an array with one value
                per outcome, or a DataFrame, Series or mapping by state and action, or by state
                alone. It replaces an existing measure of the same name.

        Returns:
            A model with the existing and the new measures.

        Raises:
            ModelError: A name is `state` or `action_mask`, an array has the wrong shape, a label
                is unknown, or a value is missing or not finite.

        Examples:
            >>> import mdp_gym
            >>> rows = [("home", "walk", "work", 1.0, -30.0), ("home", "taxi", "work", 1.0, -10.0)]
            >>> model = mdp_gym.from_transitions(rows, start="home", ends=["work"])
            >>> model = model.with_measures(fare=lambda state, action, _: 25 * (action == "taxi"))
            >>> model.measures["fare"].tolist()
            [0.0, 25.0]
        """
        columns = {
            name: _evaluate_per_outcome(self, f"measure {name!r}", definition)
            for name, definition in measures.items()
        }
        return replace(self, measures={**self.measures, **columns})

    def to_frame(self) -> pandas.DataFrame:
        """Return the outcomes as a pandas DataFrame that `from_transitions` can read.

        Returns:
            One row per outcome, with the columns `state`, `action`, `next_state`, `probability`
                and `reward`, then `terminated` if `forced_termination` is set, and the measures.
                Labels with named fields have one column per field, such as `state.stock`.

        Raises:
            ImportError: pandas is not installed.
            ModelError: A measure has the name of another column.

        Examples:
            >>> import mdp_gym
            >>> model = mdp_gym.from_transitions([("a", "go", "b", 1, 5)], start="a", ends=["b"])
            >>> model.to_frame()
              state action next_state  probability  reward
            0     a     go          b          1.0     5.0
        """
        check_pandas_installed()
        state, action = self.compute_outcome_sources()
        columns: dict[str, Any] = {
            **build_label_columns("state", self.states, state),
            **build_label_columns("action", self.actions, action),
            **build_label_columns("next_state", self.states, self.next_state),
            "probability": self.prob,
            "reward": self.reward,
        }
        if self.forced_termination is not None:
            columns["terminated"] = self.terminated
        if shared_names := columns.keys() & self.measures.keys():
            raise ModelError(f"the measure {min(shared_names)!r} has the name of another column")
        return pandas.DataFrame(columns | dict(self.measures))

    def with_unchecked_reward(self, reward: Floats) -> Model:
        """Return a copy with different rewards, without validating them.

        Args:
            reward: One finite reward per outcome. The array is made read-only, not copied.

        Returns:
            A model that shares its transition arrays with this one.
        """
        mean_reward = self.compute_choice_means(reward)
        has_mixed_signs = reward.min(initial=0) < 0 < reward.max(initial=0)
        mean_abs = self.compute_choice_means(np.abs(reward)) if has_mixed_signs else mean_reward
        changes = {"reward": reward, "mean_reward": mean_reward, "mean_abs_reward": mean_abs}
        return create_unchecked_model(self._get_field_values() | changes)

    def get_measure(self, name: str) -> Floats:
        """Return the values of a measure.

        Args:
            name: A key of `measures`.

        Returns:
            One value per outcome.

        Raises:
            ModelError: The model has no such measure.
        """
        if name not in self.measures:
            raise ModelError(
                f"the model has no measure {name!r}; its measures are {list(self.measures)}. Add "
                "it with with_measures, or pass measures= or --measure when building the model"
            )
        return self.measures[name]

    def compute_choice_means(self, outcome_values: Floats) -> Floats:
        """Compute the expectation of a per-outcome quantity for each choice.

        Args:
            outcome_values: One value per outcome.

        Returns:
            One probability-weighted mean per choice.
        """
        return np.add.reduceat(self.prob * outcome_values, self.outcome_offsets[:-1])

    def compute_outcome_sources(self) -> tuple[Indices, Indices]:
        """Compute the source state and the action of each outcome.

        Returns:
            The state indices and the action indices, each with one entry per outcome.
        """
        choices = expand_offsets(self.outcome_offsets)
        return expand_offsets(self.choice_offsets)[choices], self.choice_action[choices]

    def tabulate_choice_values[T: np.generic](
        self, choice_values: NDArray[T], fill_value: float
    ) -> NDArray[T]:
        """Scatter per-choice values into a dense array.

        Args:
            choice_values: One value per choice.
            fill_value: Value for the unavailable state-action pairs.

        Returns:
            An `(S, A)` array with the dtype of `choice_values`.

        Raises:
            ModelError: The array would exceed the size limit for dense tables.
        """
        check_size("state-action pairs", self.num_states * self.num_actions, MAX_TABLE_CELLS)
        table = np.full((self.num_states, self.num_actions), fill_value, choice_values.dtype)
        table[expand_offsets(self.choice_offsets), self.choice_action] = choice_values
        return table

    def gather_choice_values[T: np.generic](self, table: NDArray[T]) -> NDArray[T]:
        """Gather per-choice values from a dense array: the inverse of `tabulate_choice_values`.

        Args:
            table: An `(S, A)` array.

        Returns:
            One value per choice.
        """
        return np.asarray(table[expand_offsets(self.choice_offsets), self.choice_action])

    def format_invalid_action_error(self, observation: int, action: object) -> str:
        """Format the error message for an action that is out of range or unavailable.

        Args:
            observation: A valid state index.
            action: The invalid action.

        Returns:
            A message that names the state, the action and the valid alternatives.
        """
        state = self.states[observation]
        if not isinstance(action, int | np.integer):
            index = self.action_axis.find_label(action)
            hint = "" if index is None else f"; the index of {action!r} is {index}"
            return (
                f"action {action!r} in state {state!r} is not an integer: step takes an index from "
                f"0 to {self.num_actions - 1}{hint}"
            )
        if not 0 <= action < self.num_actions:
            return (
                f"action {action!r} in state {state!r} is out of range: "
                f"expected an index from 0 to {self.num_actions - 1}"
            )
        alternatives = ", ".join(
            f"{index} ({self.actions[index]!r})" for index in self.available(observation)[:10]
        )
        hint = (
            f"choose from {alternatives}, or pass invalid_action_reward to MDPEnv"
            if alternatives
            else "the state is terminal"
        )
        label = self.actions[int(action)]
        return f"action {action} ({label!r}) is not available in state {state!r}: {hint}"

    def _get_field_values(self) -> dict[str, object]:
        return {spec.name: getattr(self, spec.name) for spec in fields(self)}


def assemble_model(
    rows: OutcomeRows, states: Labels, actions: Labels, start: Floats, ends: Mask, discount: float
) -> Model:
    """Validate `rows`, whose indices must be in range, and build a model from them."""
    return create_unchecked_model(pack_outcome_rows(rows, states, actions, start, ends, discount))


def create_unchecked_model(field_values: Mapping[str, Any]) -> Model:
    """Create a model from validated values for all fields, and make its arrays read-only."""
    for value in (*field_values.values(), *field_values["measures"].values()):
        if type(value) is np.ndarray:
            value.setflags(write=False)
    model = object.__new__(Model)
    vars(model).update(field_values)
    return model


def _extract_outcome_rows(model: Model) -> OutcomeRows:
    """Convert the unvalidated fields of `model` to rows whose indices are in range."""
    outcomes = Axis("outcome", range(len(model.next_state)))

    def align_column(name: str, values: object) -> Floats:
        if is_labelled(values):
            return align_values(name, values, [outcomes])
        return as_float_array(name, values)

    probabilities = align_column("prob", model.prob)
    reward = align_column("reward", model.reward)
    choice_action, action_count = as_index_array("choice_action", model.choice_action)
    next_state, state_count = as_index_array("next_state", model.next_state)
    if state_count > model.num_states or action_count > model.num_actions:
        raise ModelError(
            f"next_state must be below {model.num_states} and choice_action below "
            f"{model.num_actions}, got maxima of {state_count - 1} and {action_count - 1}"
        )
    if model.forced_termination is None:
        terminated = np.zeros(probabilities.shape, dtype=bool)
    else:
        terminated = np.asarray(model.forced_termination, dtype=bool)
    shapes = [next_state.shape, probabilities.shape, reward.shape, terminated.shape]
    if set(shapes) != {(probabilities.size,)}:
        raise ModelError(
            "next_state, prob, reward and forced_termination must be 1-D arrays of equal length, "
            f"got shapes {shapes}"
        )
    choice_count = len(choice_action)
    choice_state = _expand_checked_offsets(
        "choice_offsets", model.choice_offsets, model.num_states, choice_count
    )
    outcome_choice = _expand_checked_offsets(
        "outcome_offsets", model.outcome_offsets, choice_count, len(probabilities)
    )
    return OutcomeRows(
        state=choice_state[outcome_choice],
        action=choice_action[outcome_choice],
        next_state=next_state,
        prob=probabilities,
        reward=reward,
        terminated=terminated,
        measures=parse_measure_columns(model.measures, len(probabilities)),
    )


def _expand_checked_offsets(
    name: str, values: ArrayLike, segment_count: int, item_count: int
) -> Indices:
    """Validate the offsets in the field `name`, and return the segment index of each item."""
    offsets = np.asarray(values)
    if (
        offsets.shape != (segment_count + 1,)
        or offsets.dtype.kind not in "iu"
        or offsets[0] != 0
        or offsets[-1] != item_count
        or (offsets[1:] < offsets[:-1]).any()
    ):
        raise ModelError(
            f"{name} must be {segment_count + 1} nondecreasing integers from 0 to {item_count}"
        )
    return expand_offsets(offsets.astype(np.int64))


def _evaluate_per_outcome(model: Model, name: str, definition: MeasureDefinition) -> Floats:
    """Return the value of the argument `name` for each outcome of `model`."""
    state, action = model.compute_outcome_sources()
    if callable(definition):
        states = np.fromiter(model.states, object, model.num_states)
        actions = np.fromiter(model.actions, object, model.num_actions)
        results = map(definition, states[state], actions[action], states[model.next_state])
        try:
            return as_float_array(name, list(results))
        except TypeError as error:
            error.add_note(f"{name} is called with the labels (state, action, next_state)")
            raise
    axes = [model.state_axis, model.action_axis]
    axis_count = count_axes(definition, axes)
    if axis_count == 2:
        return align_values(name, definition, axes, required=model.action_mask)[state, action]
    if axis_count == 0:
        return np.full(len(state), check_finite(name, definition))
    if axis_count != 1:
        raise ModelError(
            f"{name} must have shape (states, actions) = {model.num_states, model.num_actions}, "
            "or be a function of (state, action, next_state)"
        )
    if _is_indexed_by_state(model, name, definition):
        return align_values(name, definition, axes[:1], required=~model.ends)[state]
    return align_values(name, definition, [Axis("outcome", range(len(state)))])


def _is_indexed_by_state(model: Model, name: str, values: Any) -> bool:
    """Return whether one-dimensional `values` are by state, and not by row of `to_frame`."""
    if not is_series(values):
        return split_labels(values) is not None
    keys = values.index.tolist()
    outcome_count = len(model.prob)
    if len(keys) != outcome_count or set(keys) != set(range(outcome_count)):
        return True
    indices = set(map(model.state_axis.find_key, keys))
    could_be_states = None not in indices and indices >= set(np.flatnonzero(~model.ends).tolist())
    outcome_states = [model.states[state] for state in model.compute_outcome_sources()[0].tolist()]
    if could_be_states and outcome_states != list(range(outcome_count)):
        raise ModelError(
            f"the index of {name} could hold either states or outcomes; pass a dictionary for "
            "states, or an array for outcomes"
        )
    return False
