"""Pack dense blocks of outcomes directly into the arrays of a model, without sorting rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..model import Model, create_unchecked_model
from ..utils.argument_checks import MAX_OUTCOMES, SUM_TOLERANCE, check_size
from ..utils.type_aliases import Floats, Indices, Labels, Mask
from ..validation import (
    SUM_ROUNDING_ERROR,
    OutcomeRows,
    RowError,
    check_measure_name,
    pack_outcome_rows,
)

# The number of states in a block, the number of actions, and the number of events.
type BlockShape = tuple[int, int, int]


class OutcomeBlock(NamedTuple):
    """The outcomes of a batch of states. All arrays but `states` broadcast to a `BlockShape`."""

    states: Indices
    next_state: Indices
    prob: Floats
    reward: Floats
    measures: dict[str, Floats]


class BlockPacker:
    """Accumulates blocks, in ascending state order, into preallocated model arrays.

    The arrays are sized for the worst case. Pages that are never written use no physical memory.
    """

    def __init__(
        self, states: Labels, actions: Labels, nonterminal_count: int, event_count: int
    ) -> None:
        self._states = states
        self._actions = actions
        self._event_count = event_count
        choice_capacity = min(nonterminal_count * len(actions), MAX_OUTCOMES)
        outcome_capacity = min(choice_capacity * event_count, MAX_OUTCOMES)
        self._choices_per_state = np.zeros(len(states), dtype=np.uint32)
        self._choice_action = np.empty(choice_capacity, dtype=np.uint32)
        self._outcomes_per_choice = np.empty(choice_capacity, dtype=np.uint32)
        self._mean_reward = np.empty(choice_capacity)
        self._mean_abs_reward = np.empty(choice_capacity)
        self._next_state = np.empty(outcome_capacity, dtype=np.uint32)
        self._probabilities = np.empty(outcome_capacity)
        self._reward = np.empty(outcome_capacity)
        self._measures: dict[str, Floats] = {}
        self._choice_count = 0
        self._outcome_count = 0
        self._rewards_may_cancel = False

    def add_block(self, block: OutcomeBlock) -> None:
        """Validate `block` and append its outcomes that have positive probability."""
        shape = len(block.states), len(self._actions), self._event_count
        block = block._replace(prob=self._normalize_probabilities(block, shape))
        is_possible = block.prob > 0
        outcome_counts = np.broadcast_to(is_possible.sum(axis=2), shape[:2])
        is_available = outcome_counts > 0
        has_action = is_available.any(axis=1)
        if not has_action.all():
            raise RowError(
                self._states[block.states[has_action.argmin()]],
                None,
                "every event has probability 0 under every action",
                "make an action available, or declare the state terminal with ends=",
            )
        outcomes = slice(self._outcome_count, self._outcome_count + int(outcome_counts.sum()))
        check_size("or more outcomes", outcomes.stop, MAX_OUTCOMES)
        self._store_outcomes(block, shape, is_possible, outcomes)

        choices = slice(self._choice_count, self._choice_count + int(is_available.sum()))
        self._choices_per_state[block.states] = is_available.sum(axis=1)
        self._choice_action[choices] = is_available.nonzero()[1]
        self._outcomes_per_choice[choices] = outcome_counts[is_available]
        self._store_mean_rewards(choices, outcomes)
        # A sum is not finite if any of its terms is not.
        measure_sums = [column[outcomes].sum() for column in self._measures.values()]
        if not np.isfinite([self._mean_abs_reward[choices].sum(), *measure_sums]).all():
            self._validate_as_rows(block, shape)
        self._choice_count = choices.stop
        self._outcome_count = outcomes.stop

    def build_model(self, start: Floats, is_terminal: Mask, discount: float) -> Model:
        """Create the model from the added blocks. The arguments must already be validated."""
        choices = slice(self._choice_count)
        outcomes = slice(self._outcome_count)
        mean_reward = self._mean_reward[choices]
        mean_abs = self._mean_abs_reward[choices] if self._rewards_may_cancel else mean_reward
        measures = {name: column[outcomes] for name, column in self._measures.items()}
        return create_unchecked_model(
            {
                "states": self._states,
                "actions": self._actions,
                "discount": discount,
                "start": start,
                "ends": is_terminal,
                "choice_offsets": _compute_offsets(self._choices_per_state),
                "choice_action": self._choice_action[choices],
                "outcome_offsets": _compute_offsets(self._outcomes_per_choice[choices]),
                "mean_reward": mean_reward,
                "mean_abs_reward": mean_abs,
                "next_state": self._next_state[outcomes],
                "prob": self._probabilities[outcomes],
                "reward": self._reward[outcomes],
                "forced_termination": None,
                "measures": frozendict(measures),
            }
        )

    def _normalize_probabilities(self, block: OutcomeBlock, shape: BlockShape) -> Floats:
        """Check that the probabilities of each action sum to 0 or 1, and normalize them."""
        probabilities = np.broadcast_to(block.prob, (*block.prob.shape[:2], self._event_count))
        min_probability = probabilities.min()
        if min_probability < 0:  # a rounding error, as in 1 - 0.8 - 0.2, or rejected below
            probabilities = np.maximum(probabilities, 0.0)
        totals = probabilities.sum(axis=2, keepdims=True)
        deviations = np.abs(totals - 1) * (totals != 0)
        max_deviation = deviations.max()
        if not (min_probability >= -SUM_ROUNDING_ERROR and max_deviation <= SUM_TOLERANCE):
            self._validate_as_rows(block, shape)
        if max_deviation > SUM_ROUNDING_ERROR:
            return probabilities / np.where(deviations > SUM_ROUNDING_ERROR, totals, 1.0)
        return probabilities

    def _store_outcomes(
        self, block: OutcomeBlock, shape: BlockShape, is_possible: Mask, outcomes: slice
    ) -> None:
        """Copy the entries of `block` where `is_possible` to the slice `outcomes`."""
        for name in block.measures:
            if name not in self._measures:
                check_measure_name(name)
                self._measures[name] = np.zeros(len(self._probabilities))
        copies: list[tuple[NDArray[Any], NDArray[Any]]] = [
            (self._next_state, block.next_state),
            (self._probabilities, block.prob),
            (self._reward, block.reward),
            *((self._measures[name], values) for name, values in block.measures.items()),
        ]
        selection = None if is_possible.all() else np.broadcast_to(is_possible, shape)
        for destination, source in copies:
            if selection is None:
                destination[outcomes].reshape(shape)[...] = source
            else:
                destination[outcomes] = np.broadcast_to(source, shape)[selection]

    def _store_mean_rewards(self, choices: slice, outcomes: slice) -> None:
        probabilities = self._probabilities[outcomes]
        reward = self._reward[outcomes]
        outcome_counts = self._outcomes_per_choice[choices]

        def compute_means(values: Floats) -> Floats:
            dense_shape = len(outcome_counts), self._event_count
            if len(values) == len(outcome_counts) * self._event_count:
                means: Floats = np.einsum(
                    "ij,ij->i", probabilities.reshape(dense_shape), values.reshape(dense_shape)
                )
                return means
            offsets = outcome_counts.cumsum(dtype=np.int64) - outcome_counts
            return np.add.reduceat(probabilities * values, offsets)

        self._mean_abs_reward[choices] = self._mean_reward[choices] = compute_means(reward)
        if reward.max() > 0 > reward.min():
            self._mean_abs_reward[choices] = compute_means(np.abs(reward))
            self._rewards_may_cancel = True

    def _validate_as_rows(self, block: OutcomeBlock, shape: BlockShape) -> None:
        """Run the row-based validation on `block`, to raise the same error as other builders."""
        is_nonzero = np.broadcast_to(block.prob != 0, shape)

        def select_nonzero[T: np.generic](array: NDArray[T]) -> NDArray[T]:
            return np.asarray(np.broadcast_to(array, shape)[is_nonzero])

        block_row, action, _ = is_nonzero.nonzero()
        rows = OutcomeRows(
            state=block.states[block_row],
            action=action,
            next_state=select_nonzero(block.next_state),
            prob=select_nonzero(block.prob),
            reward=select_nonzero(block.reward),
            measures={name: select_nonzero(values) for name, values in block.measures.items()},
        )
        # States outside the block have no rows here, so they are passed as terminal.
        is_outside = np.ones(len(self._states), dtype=bool)
        is_outside[block.states] = False
        pack_outcome_rows(
            rows,
            self._states,
            self._actions,
            start=np.zeros(len(is_outside)),
            ends=is_outside,
            discount=1.0,
        )


def _compute_offsets(counts: Indices) -> Indices:
    return np.cumulative_sum(counts, dtype=np.uint32, include_initial=True)
