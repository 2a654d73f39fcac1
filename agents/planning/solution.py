"""The result type of the planners."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdp_gym import Model, Outcome
from mdp_gym.model import make_read_only
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_count, check_size
from mdp_gym.utils.type_aliases import Floats

from .. import bellman
from ..engine.finite_horizon.backward_induction import (
    compute_values_by_step,
    make_evaluation_buffers,
)
from ..policies.induced_chain import build_chain_and_choices
from ..policies.interpolated_policy import InterpolatedPolicy
from ..policies.tabular import TabularPolicy
from ..task import Task, compute_start_value
from .average_reward import compute_average_reward
from .base_result import PolicyResult
from .state_lookup import query_state


def compute_q_table(model: Model, discount: float, values: Floats) -> Floats:
    """Return the `(S, A)` Q values: -inf for unavailable actions, and 0 in terminal states."""
    choice_q_values = bellman.compute_q_values(model, values, discount)
    q_table = model.tabulate_choice_values(choice_q_values, -np.inf)
    q_table[model.ends] = 0
    return q_table


@dataclass(frozen=True, eq=False, repr=False)
class Solution(PolicyResult):
    """The result of a planner: values, a policy that attains them, and an error bound.

    Attributes:
        values: The value of each state, with shape `(S,)`. With a horizon, the values at step 0. At
            discount 1 an entry can be infinite, or NaN if it is undefined.
        policy: The optimal policy, or the evaluated policy as a table.
        error_bound: A proven bound on the error of every finite value.
        converged: Whether the error meets the requested tolerance.
        distances: The largest change of a value in each iteration.
        method: The names of the algorithms that produced the result, in the order of their use.
        horizon: The number of planned steps, or None if the policy is stationary.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> solution = mdp_agents.solve(mdp_gym.FlakyTramMDP())
        >>> solution.action_of(5), round(solution.value_of(5), 4)
        ('tram', -3.3333)
        >>> solution.q_values_of(5).round(4).tolist()
        [-5.0, -3.3333]
    """

    _task: Task
    values: Floats
    policy: TabularPolicy
    error_bound: float
    converged: bool
    distances: Floats
    method: str
    horizon: int | None = None
    _next_values: Floats | None = None  # with a horizon: the values at step 1
    _terminal_values: Floats | None = None  # with a horizon: the values at step `horizon`

    _VALUE_NAME = "value"

    def __post_init__(self) -> None:
        if isinstance(self.policy, InterpolatedPolicy) and self.horizon is None:
            self.policy.q_values = self.q_values

    @property
    def model(self) -> Model:  # type: ignore[override]
        """The model that was solved."""
        return self._task.model

    @property
    def discount(self) -> float:
        """The discount factor that was used."""
        return self._task.discount

    @property
    def iterations(self) -> int:
        """The largest number of iterations of any strongly connected component."""
        return len(self.distances)

    @cached_property
    def start_value(self) -> float:
        """The expected value under the start distribution."""
        return compute_start_value(self.model, self.values)

    @cached_property
    def gain(self) -> Floats:
        """The policy's long-run average reward per step from each state, with shape `(S,)`.

        It is 0 where the value is finite.

        Raises:
            ValueError: The discount is below 1, or the solution has a horizon.
        """
        if self.horizon is not None or self.discount < 1:
            raise ValueError(
                f"gain requires discount 1 and no horizon, got discount={self.discount} and "
                f"horizon={self.horizon}. Use average_reward instead"
            )
        if np.isfinite(self.values).all():
            return np.zeros(len(self.values))
        return compute_average_reward(self._task, self.policy).gain

    @cached_property
    def q_values(self) -> Floats:
        """The Q values, with shape `(S, A)`. With a horizon, those at step 0.

        An unavailable action has `-inf`, and the row of a terminal state is 0.
        """
        model = self.model
        if self.horizon == 0:
            return np.where(model.action_mask | model.ends[:, None], self.values[:, None], -np.inf)
        next_values = self.values if self._next_values is None else self._next_values
        return compute_q_table(model, self.discount, next_values)

    def values_at(self, t: int) -> Floats:
        """Return the values of all states after `t` steps.

        Args:
            t: The number of steps already taken, from 0 to `horizon`. Ignored without a horizon.

        Returns:
            An array of shape `(S,)`.

        Raises:
            ValueError: `t` is not an integer from 0 to `horizon`.
        """
        if self.horizon is None or check_count("t", t, minimum=0) == 0:
            return self.values
        if t > self.horizon:
            raise ValueError(f"t must be at most the horizon, {self.horizon}, got {t}")
        return np.asarray(self._values_by_step[t, :-1])

    def value_of(self, state: object, t: int = 0) -> float:
        """Return the value of one state.

        Args:
            state: A state label, or an observation of the env.
            t: The number of steps already taken.

        Returns:
            The value after `t` steps.

        Raises:
            ValueError: `t` exceeds `horizon`.
            ModelError: `state` is unknown, or is an observation of several states whose values
                differ.
        """
        return float(query_state(self._task, state, t, self.values_at(t).item))

    def q_values_of(self, state: object, t: int = 0) -> Floats:
        """Return the Q values of one state.

        Args:
            state: A state label, or an observation of the env.
            t: The number of steps already taken.

        Returns:
            An array of shape `(A,)`, with the conventions of `q_values`.

        Raises:
            ValueError: `t` is not below `horizon`.
            ModelError: `state` is unknown, or is an observation of several states whose Q values
                differ.
        """
        if t == self.horizon:
            raise ValueError(f"t must be less than the horizon, {self.horizon}, got {t}")
        model = self.model
        discount = self.discount
        next_values = self.values_at(t + 1)

        def compute_target(outcome: Outcome) -> float:
            if outcome.terminated or discount == 0:  # the next value may be infinite
                return outcome.reward
            next_value: float = next_values[outcome.next_observation]
            return outcome.reward + discount * next_value

        def compute_q_row(state_index: int) -> Floats:
            q_row = np.full(model.num_actions, 0.0 if model.ends[state_index] else -np.inf)
            for action in model.available(state_index):
                outcomes = model.outcomes(state_index, action)
                q_row[action] = sum(outcome.prob * compute_target(outcome) for outcome in outcomes)
            return q_row

        return query_state(self._task, state, t, compute_q_row)

    @cached_property
    def _values_by_step(self) -> Floats:
        """The values at every step, recomputed on demand: they take 8 times the policy's memory."""
        assert self.horizon is not None
        assert self._terminal_values is not None
        check_size("step-state pairs", self.horizon * len(self.values), MAX_TABLE_CELLS)
        mdp, choices = build_chain_and_choices(self._task, self.policy, self.horizon)
        buffers = make_evaluation_buffers(mdp, choices)
        terminal_values = np.append(self._terminal_values, 0.0)
        values = compute_values_by_step(mdp, self.horizon, buffers, terminal_values)
        return make_read_only(values + 0.0)  # turns -0.0 into 0.0

    def _get_state_values(self, t: int) -> Floats:
        return self.values_at(t)

    def _get_horizon(self) -> int | None:
        return self.horizon

    def _format_summary(self) -> list[str]:
        settings = f"discount {self.discount:.10g}"
        if self.horizon is not None:
            settings += f", horizon {self.horizon}"
        if np.isinf(self.start_value):
            gain = compute_start_value(self.model, self.gain)
            details = f"({settings}): episodes may not terminate; the gain is {gain:.10g} per step"
        else:
            details = f"({settings}, error at most {self.error_bound:.2g})"
        lines = [f"start value {self.start_value:.10g} {details}"]
        time_limit = self._task.time_limit
        if time_limit and self.horizon is None:
            lines.append(
                f"These values ignore the env's time limit. To apply it, use horizon {time_limit}."
            )
        return lines
