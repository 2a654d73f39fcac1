"""Storage of a tabular policy: one deterministic or stochastic decision rule per time step."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, override

import numpy as np
from numpy.typing import NDArray

from mdp_gym.utils.argument_checks import SUM_TOLERANCE
from mdp_gym.utils.type_aliases import Floats, Indices, Mask


class Support(NamedTuple):
    """The `(state, step, action)` triples with positive probability, in lexicographic order."""

    states: Indices
    steps: Indices
    actions: Indices
    probabilities: Floats


@dataclass(frozen=True, eq=False)
class DecisionRules(ABC):
    """A sequence of decision rules, each of which maps every state to an action or distribution.

    Attributes:
        array: The rules, with the time step on axis 0 and the state on axis 1.
        horizon: Number of time steps. If None, `array` holds one rule, which applies at every step.
    """

    array: NDArray[Any]
    horizon: int | None

    is_stochastic: ClassVar[bool]

    @property
    def num_states(self) -> int:
        """The number of states in each rule."""
        return int(self.array.shape[1])

    def get_rule(self, t: int | None) -> NDArray[Any]:
        """Return the rule for step `t`, indexed by state."""
        return self.array[self.get_step_index(t), ...]

    def get_step_index(self, t: int | None) -> int:
        """Return the index of step `t` in `array`, or raise `ValueError` if it has no rule."""
        if self.horizon is None:
            return 0
        if t is None or not 0 <= t < self.horizon:
            raise ValueError(
                f"the policy is defined for {self.horizon} steps; call it as "
                f"policy(observation, t) with 0 <= t < {self.horizon}, got t={t}"
            )
        return t

    def truncate(self, step_count: int | None) -> Self:
        """Return the rules for at most the first `step_count` steps."""
        if self.horizon is None or step_count is None or step_count >= self.horizon:
            return self
        return replace(self, array=self.array[:step_count], horizon=step_count)

    def select_states(self, states: Indices) -> Self:
        """Return rules whose state `i` is the state `states[i]` of these rules."""
        return replace(self, array=self.array.take(states, axis=1))

    def find_differences(self, t: int | None, states: Indices, other_states: Indices) -> Mask:
        """Return whether the rule for step `t` differs between each pair of states."""
        rule = self.get_rule(t)
        is_unequal = rule[states] != rule[other_states]
        return np.asarray(is_unequal.any(axis=tuple(range(1, is_unequal.ndim))))

    @abstractmethod
    def get_output(self, t: int | None, state: int) -> int | Floats:
        """Return the action in `state` at step `t`, or the probability of each action."""

    @abstractmethod
    def select_action(self, t: int | None, state: int, rng: np.random.Generator | None) -> int:
        """Return an action for `state` at step `t`. Stochastic rules require `rng`."""

    @abstractmethod
    def get_most_likely_actions(self, t: int) -> Indices:
        """Return the action with the highest probability in each state at step `t`."""

    @abstractmethod
    def get_probabilities(self, t: int | None, states: Indices, actions: Indices) -> Floats:
        """Return the probability of `actions[i]` in `states[i]` at step `t`, for each `i`."""

    @abstractmethod
    def compute_support(self, state_mask: Mask) -> Support:
        """Return the support in the states of `state_mask`, with normalized probabilities."""

    @abstractmethod
    def find_invalid_distribution(self, state_mask: Mask) -> tuple[int, int] | None:
        """Return the first `(step, state)` in `state_mask` whose entry is not a distribution."""

    @abstractmethod
    def renumber_actions(self, new_indices: Indices, num_actions: int) -> tuple[Self, Mask]:
        """Replace each action `a` by `new_indices[a]`, which is -1 for an action that is removed.

        Returns:
            The new rules, and a mask by step and state of the entries that use a removed action.
        """

    @abstractmethod
    def fill_undefined(self, undefined_mask: Mask, default_actions: Indices) -> Self:
        """Return rules that take `default_actions[state]` wherever `undefined_mask` is set."""


class DeterministicRules(DecisionRules):
    """Rules whose `array` holds an action index for each step and state."""

    is_stochastic = False

    @override
    def get_output(self, t: int | None, state: int) -> int:
        return int(self.array.item(self.get_step_index(t), state))

    @override
    def select_action(self, t: int | None, state: int, rng: np.random.Generator | None) -> int:
        return self.get_output(t, state)

    @override
    def get_most_likely_actions(self, t: int) -> Indices:
        return self.get_rule(t)

    @override
    def get_probabilities(self, t: int | None, states: Indices, actions: Indices) -> Floats:
        return np.asarray(self.get_rule(t)[states] == actions, dtype=float)

    @override
    def compute_support(self, state_mask: Mask) -> Support:
        states, steps = np.nonzero(np.broadcast_to(state_mask, self.array.shape).T)
        return Support(
            states=states,
            steps=steps,
            actions=self.array[steps, states],
            probabilities=np.ones(len(states)),
        )

    @override
    def find_invalid_distribution(self, state_mask: Mask) -> None:
        return None

    @override
    def renumber_actions(self, new_indices: Indices, num_actions: int) -> tuple[Self, Mask]:
        actions = new_indices.take(self.array, mode="clip")
        return replace(self, array=actions), actions < 0

    @override
    def fill_undefined(self, undefined_mask: Mask, default_actions: Indices) -> Self:
        actions = np.where(undefined_mask, default_actions.astype(np.int64), self.array)
        return replace(self, array=actions)


class StochasticRules(DecisionRules):
    """Rules whose `array` holds a probability for each step, state and action."""

    is_stochastic = True

    @override
    def get_output(self, t: int | None, state: int) -> Floats:
        step = self.get_step_index(t)
        probabilities: Floats = self.array[step, state]
        if not self._is_distribution[step, state]:
            raise ValueError(format_probability_error(probabilities, f"observation {state}"))
        return probabilities

    @override
    def select_action(self, t: int | None, state: int, rng: np.random.Generator | None) -> int:
        assert rng is not None
        return sample_action(self.get_output(t, state), rng)

    @override
    def get_most_likely_actions(self, t: int) -> Indices:
        return np.asarray(self.get_rule(t).argmax(axis=1))

    @override
    def get_probabilities(self, t: int | None, states: Indices, actions: Indices) -> Floats:
        return np.asarray(self.get_rule(t)[states, actions])

    @override
    def compute_support(self, state_mask: Mask) -> Support:
        weights = np.where(state_mask[:, None], self.array, 0.0).swapaxes(0, 1)
        states, steps, actions = np.nonzero(weights)
        row_sums = weights.sum(axis=2)[states, steps]
        return Support(
            states=states,
            steps=steps,
            actions=actions,
            probabilities=weights[states, steps, actions] / row_sums,
        )

    @override
    def find_invalid_distribution(self, state_mask: Mask) -> tuple[int, int] | None:
        is_invalid = state_mask & ~self._is_distribution
        return divmod(int(is_invalid.argmax()), self.num_states) if is_invalid.any() else None

    @override
    def renumber_actions(self, new_indices: Indices, num_actions: int) -> tuple[Self, Mask]:
        is_kept = new_indices >= 0
        probabilities = np.zeros((len(self.array), self.num_states, num_actions))
        probabilities[..., new_indices[is_kept]] = self.array[..., is_kept]
        uses_removed_action = np.asarray(self.array[..., ~is_kept].any(axis=2))
        return replace(self, array=probabilities), uses_removed_action

    @override
    def fill_undefined(self, undefined_mask: Mask, default_actions: Indices) -> Self:
        one_hot = default_actions[:, None] == np.arange(self.array.shape[2])
        return replace(self, array=np.where(undefined_mask[..., None], one_hot, self.array))

    @cached_property
    def _is_distribution(self) -> Mask:
        return are_distributions(self.array)


def format_probability_error(probabilities: Floats, location: str) -> str:
    """Return the error message for `probabilities` that are not a distribution."""
    return (
        f"the policy's probabilities in {location} must be nonnegative and sum to 1, "
        f"got {probabilities}. For a Q table, use greedy_policy"
    )


def are_distributions(rows: Floats) -> Mask:
    """Return whether each vector along the last axis is nonnegative and sums to 1."""
    is_normalized = np.abs(rows.sum(axis=-1) - 1) <= SUM_TOLERANCE
    return np.asarray(is_normalized & (rows >= 0).all(axis=-1))


def sample_action(probabilities: Floats, rng: np.random.Generator) -> int:
    """Sample an action index from `probabilities`, using one random number."""
    cumulative = probabilities.cumsum()
    return int(cumulative.searchsorted(rng.random() * cumulative[-1], "right"))
