"""The array-backed policy, which is the representation that compiled code runs."""

from functools import cached_property
from typing import Any, NamedTuple, Self, override

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mdp_gym.alignment import align_values
from mdp_gym.axes import Axis
from mdp_gym.labelled_data import is_labelled, split_labels
from mdp_gym.model import Model, make_read_only
from mdp_gym.utils.argument_checks import ModelError
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Labels, Mask

from .base import Policy, PolicyQuery
from .decision_rules import DecisionRules, DeterministicRules, StochasticRules

_MAX_FLOAT_ACTION = 2**62  # A float below this converts to int64 without overflow.


class TableLabels(NamedTuple):
    """The meaning of the state and action indices in a policy's table.

    Attributes:
        states: The label of each row, or None for a policy that takes one action in every state.
        actions: The label of each action index.
        undefined_mask: The entries that are placeholders, indexed by state or by step and state.
    """

    states: Labels | None
    actions: Labels
    undefined_mask: Mask | None = None

    @classmethod
    def from_model(cls, model: Model, undefined_mask: Mask | None) -> Self:
        """Return the labels of a table over the states and actions of `model`."""
        return cls(states=model.states, actions=model.actions, undefined_mask=undefined_mask)


class TabularPolicy(Policy):
    """A callable policy that looks up each observation index in an array.

    Args:
        table: One action index for all states, an action index for each state, or probabilities of
            shape `(num_states, num_actions)`.
        timed: Whether `table` has a leading axis for the time step. The policy is then called as
            `policy(observation, t)`.
        seed: Seed for direct calls of a stochastic policy. `rollout` and `monte_carlo_evaluation`
            use their own `seed` instead.
        labels: The state and action labels of `table`, by which the policy is aligned with another
            problem. Planners and policy constructors set this.

    Raises:
        ValueError: `table` is not numeric, has too many or too few axes, or contains an action
            that is not an integer.

    Examples:
        >>> import numpy as np
        >>> from mdp_agents import TabularPolicy
        >>> policy = TabularPolicy([1, 0, 1])
        >>> policy(2)
        1
        >>> policy(np.array([0, 1])).tolist()
        [1, 0]
        >>> TabularPolicy([[0, 0], [1, 1]], timed=True)(0, t=1)
        1
    """

    def __init__(
        self,
        table: ArrayLike | DecisionRules,
        *,
        timed: bool = False,
        seed: int | None = None,
        labels: TableLabels | None = None,
    ) -> None:
        self.rules = (
            table if isinstance(table, DecisionRules) else build_decision_rules(table, timed)
        )
        self.labels = labels
        self.horizon = self.rules.horizon
        self.is_time_dependent = self.horizon is not None
        self.is_constant = self.rules.array.ndim == 1
        self._seed = seed

    @cached_property
    def _rng(self) -> np.random.Generator | None:
        # Created on first use, since exact scoring never samples.
        return np.random.default_rng(self._seed) if self.rules.is_stochastic else None

    @property
    def table(self) -> NDArray[Any]:
        """The read-only array of actions or probabilities, in the shape of the argument `table`."""
        array = self.rules.array
        return make_read_only(array if self.is_time_dependent else array[0, ...])

    @property
    def undefined_mask(self) -> Mask | None:
        """The entries of `table` that are placeholders, or None if that is not recorded."""
        return self.labels.undefined_mask if self.labels else None

    @property
    def caption(self) -> str:
        """The heading for a summary that shows one action per state."""
        heading = "most likely action" if self.rules.is_stochastic else "action"
        return f"{heading} at the first step" if self.is_time_dependent else heading

    def __call__(self, observation: Any, t: int | None = None) -> Any:
        """Return the action for `observation`, sampling it if the policy is stochastic.

        Args:
            observation: An observation, or a one-dimensional array of observation indices from a
                vector env.
            t: Number of steps taken in the episode. A time-dependent policy requires it.

        Returns:
            An action, or an array with one action for each observation.

        Raises:
            ValueError: `observation` or `t` is out of range, or the probabilities for
                `observation` are not a distribution.
        """
        if type(observation) is np.ndarray and observation.ndim == 1:
            indices = observation.tolist()
            return np.array([self.select_action(index, t, self._rng) for index in indices])
        return self.select_action(observation, t, self._rng)

    def select_action(
        self, observation: Any, t: int | None, rng: np.random.Generator | None
    ) -> Any:
        """Return the action for one observation, using the caller's random generator.

        Args:
            observation: An observation.
            t: Number of steps taken in the episode. A time-dependent policy requires it.
            rng: The generator to sample with. A stochastic policy requires it.

        Returns:
            An action.

        Raises:
            ValueError: As for calling the policy.
        """
        if self.is_constant:
            return self.rules.array.item()
        return self.rules.select_action(t, self._resolve_state(observation, t), rng)

    @override
    def make_query(self, *, is_sequential: bool) -> PolicyQuery:
        if self.rules.is_stochastic:
            return lambda observation, t, action_mask: self.rules.get_output(
                t, self._resolve_state(observation, t)
            )
        return lambda observation, t, action_mask: self.select_action(observation, t, None)

    def _resolve_state(self, observation: Any, t: int | None) -> int:
        """Return the row of the table for `observation`."""
        if type(observation) is not int and getattr(observation, "shape", None) == ():
            observation = observation.item()
        state_count = self.rules.num_states
        if not (isinstance(observation, int) and 0 <= observation < state_count):
            raise ValueError(
                f"observation must be an index in [0, {state_count}), got "
                f"{format_label(repr(observation))}. To look up a state by its label, use "
                "solution.action_of"
            )
        return observation

    def __repr__(self) -> str:
        timed_argument = ", timed=True" if self.is_time_dependent else ""
        return f"TabularPolicy({self.table!r}{timed_argument})"


def build_decision_rules(table: ArrayLike, timed: bool = False) -> DecisionRules:
    """Validate `table` and wrap it in decision rules. A writeable array is copied."""
    raw_array: NDArray[Any] = _align_by_index(table) if is_labelled(table) else np.asarray(table)
    array = raw_array if timed else raw_array[None]
    if array.dtype.kind not in "biuf" or array.ndim > 3 or (timed and array.ndim < 2):
        raise ValueError(
            "a policy table must hold an action index per state or (num_states, num_actions) "
            f"probabilities, got dtype {raw_array.dtype} and shape {raw_array.shape}; "
            "for labels, use labelled_policy"
        )
    horizon = len(array) if timed else None
    if array.ndim == 3:
        return StochasticRules(array.astype(np.float64, copy=array.flags.writeable), horizon)
    if array.dtype.kind in "bf":
        if not ((np.abs(array) < _MAX_FLOAT_ACTION).all() and (array % 1 == 0).all()):
            raise ValueError("a policy table with one action per state must contain only integers")
        return DeterministicRules(array.astype(np.int64), horizon)
    return DeterministicRules(array.copy() if array.flags.writeable else array, horizon)


def _align_by_index(table: Any) -> NDArray[Any]:
    """Convert a labelled `table`, whose labels must be indices in any order, to an array."""
    labelled = split_labels(table)
    shape = np.shape(table if labelled is None else labelled.data)
    axes = [Axis("position", range(size)) for size in shape]
    try:
        return align_values("table", table, axes)
    except ModelError as error:
        raise ValueError(f"{error}. For a table of labels, use labelled_policy") from None
