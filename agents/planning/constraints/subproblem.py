"""The subproblem of column generation: the unconstrained optimum of a weighted sum of amounts.

Each criterion has a subclass. This module has those under which every total is finite.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, override

import numpy as np

from mdp_gym.model import expand_offsets, make_read_only
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.type_aliases import Floats, Indices

from ...engine.average_reward.renewal import restrict_to_reachable
from ...engine.average_reward.stationary_distribution import compute_state_occupancy
from ...engine.core.options import Options
from ...engine.core.results import SolverResult
from ...engine.core.rounding import (
    EPS,
    MEAN_REWARD_EXTRA_TERMS,
    UNDERFLOW_TOLERANCE,
)
from ...engine.core.sparse_mdp import NO_CHOICE, SparseMDP, build_policy_chain
from ...engine.finite_horizon.backward_induction import (
    NO_FIXED_CHOICES,
    PolicyBuffers,
    bound_relative_error,
    compute_initial_values,
    solve_by_backward_induction,
)
from ...engine.linear.occupancy import compute_finite_horizon_occupancy
from ...engine.strategies.dispatch import solve_mdp
from ...policies.induced_chain import build_chain_and_choices, build_induced_chain
from ...policies.tabular import TabularPolicy
from ...task import Task, compute_start_value
from .columns import TOTAL_ERROR, Amounts, Column, ColumnPolicy

# Relative to the absolute values: covers a pairwise sum over fewer than 2^32 start states.
_START_MEAN_ERROR = 32 * EPS
# Up to this size of the transition matrix, dense LU is faster than setting up a sparse elimination.
_MAX_DENSE_ENTRIES = 2**16
# The system is diagonally dominant by columns, so LU does not pivot and only the diagonal cancels.
# The relative error of each visit count is about EPS / (1 - discount), which is within TOTAL_ERROR.
_MAX_DENSE_DISCOUNT = 0.995


class Occupancy(NamedTuple):
    """A policy's weight on each step and state, separately for transient and recurrent states."""

    transient: Floats
    recurrent: Floats


class Subproblem(ABC):
    """Optimizes and evaluates policies under one criterion.

    Args:
        task: The task. Its time limit is the horizon.
        outcome_amounts: The reward and the costs, indexed by amount and outcome.

    Attributes:
        amounts: `outcome_amounts` by choice.
        start: The start distribution over the states of `mdp`.
        is_absorbing: The choices of the end components in which an episode can stay at no cost,
            instead of terminating.
    """

    QUANTITY_NAME: ClassVar[str] = "total"
    # Whether a mixture can have recurrent classes, so that no stationary policy may equal it.
    HAS_RECURRENCE: ClassVar[bool] = False
    # Whether the totals count the recurrent visits instead of the transient ones.
    COUNTS_RECURRENT_VISITS: ClassVar[bool] = False
    # The fraction of a policy's magnitude that the bound of `find_policy` omits.
    BOUND_MARGIN: ClassVar[float] = 0.0

    def __init__(self, task: Task, outcome_amounts: Floats) -> None:
        self.task = task
        self.outcome_amounts = outcome_amounts
        self.mdp = task.build_sparse_mdp()
        self.start = np.append(task.model.start, 0.0)
        compute_means = task.model.compute_choice_means
        self.amounts = Amounts(
            means=np.array([compute_means(row) for row in outcome_amounts]),
            magnitudes=np.array([compute_means(np.abs(row)) for row in outcome_amounts]),
        )
        self.is_absorbing = np.zeros(len(self.mdp.mean_reward), dtype=bool)
        self._start_states = np.flatnonzero(self.start)
        self._is_terminal = self.mdp.is_terminal
        self._local_choice_dtype = np.min_scalar_type(task.model.num_actions)
        self._max_outcome_count = int(np.diff(self.mdp.outcome_offsets).max(initial=0))

    def find_policy(
        self, amounts: Amounts, weights: Floats, tolerance: float
    ) -> tuple[ColumnPolicy, float]:
        """Return a policy that maximizes `weights @ totals`, and an upper bound on that maximum."""
        term_count = self._max_outcome_count + len(weights) + MEAN_REWARD_EXTRA_TERMS
        magnitudes = np.abs(weights) @ amounts.magnitudes
        # Rounding up makes the optimum an upper bound, whatever amounts the policies accumulate.
        rewards = weights @ amounts.means + term_count * EPS * magnitudes
        return self._maximize(rewards, magnitudes, Options(tolerance=tolerance))

    def build_column(self, amounts: Amounts, policy: ColumnPolicy) -> Column:
        """Compute the totals of `amounts` under `policy`."""
        flow = self.compute_flow(policy)
        totals = amounts.means @ flow
        magnitudes = amounts.magnitudes @ flow
        is_zero = magnitudes < UNDERFLOW_TOLERANCE
        if policy.is_ray:  # its weight is unbounded, and would amplify a rounding error
            is_zero |= np.abs(totals) < TOTAL_ERROR / 4 * magnitudes
        return Column(policy, np.where(is_zero, 0.0, totals), magnitudes)

    def compute_flow(self, policy: ColumnPolicy) -> Floats:
        """Return the weight of each choice in the totals of `policy`."""
        is_nonterminal = ~self._is_terminal
        choices = self.get_choices(policy)[:, is_nonterminal]
        visits = self._compute_visits(policy)[:, is_nonterminal]
        return np.bincount(choices.ravel(), visits.ravel(), len(self.mdp.mean_reward))

    def compute_occupancy(self, policy: ColumnPolicy) -> Occupancy:
        """Return the weights with which `policy` enters the action probabilities of a mixture."""
        visits = self._compute_visits(policy)
        return Occupancy(transient=visits, recurrent=np.zeros_like(visits))

    def get_choices(self, policy: ColumnPolicy) -> Indices:
        """Return the choices of `policy`, by step and state."""
        choices = self.mdp.choice_offsets[:-1] + policy.local_choices
        return np.where(self._is_terminal, NO_CHOICE, choices)

    def evaluate_policy(
        self, policy: TabularPolicy, outcome_values: Floats, tolerance: float
    ) -> tuple[float, float]:
        """Return the total of `outcome_values` under `policy`, and a bound on its error."""
        chain = build_induced_chain(self.task.with_rewards(outcome_values), policy)
        options = Options(tolerance=tolerance, break_ties=False)
        result = solve_mdp(restrict_to_reachable(chain, self.start), options)
        return self._compute_start_value(result)

    def compute_allowed_error(self, scale: float, tolerance: float) -> float:
        """Return the error that `tolerance` allows in a total reward with the magnitude `scale`.

        As in `solve`, the error of a value of 0 is relative to the rewards.
        """
        scale = scale or self.amounts.magnitudes[0].max(initial=0)
        return float(tolerance * scale + UNDERFLOW_TOLERANCE)

    @abstractmethod
    def _maximize(
        self, rewards: Floats, magnitudes: Floats, options: Options
    ) -> tuple[ColumnPolicy, float]:
        """Return an optimal policy for the choice `rewards`, and an upper bound on its total."""

    @abstractmethod
    def _compute_visits(self, policy: ColumnPolicy) -> Floats:
        """Return the weight of each step and state in the totals of `policy`."""

    def _build_policy(self, choices: Indices, ray_state: int | None = None) -> ColumnPolicy:
        local_choices = np.where(self._is_terminal, 0, choices - self.mdp.choice_offsets[:-1])
        return ColumnPolicy(local_choices.astype(self._local_choice_dtype)[None], ray_state)

    def _build_chain(self, policy: ColumnPolicy) -> SparseMDP:
        return build_policy_chain(self.mdp.drop_outcome_rewards(), self.get_choices(policy)[0])

    def _compute_start_value(self, result: SolverResult) -> tuple[float, float]:
        """Return the start value of `result` and its error bound, which no other state affects."""
        states = self._start_states
        values = result.values[states]
        errors = result.certificate.error[states] + _START_MEAN_ERROR * np.abs(values)
        with np.errstate(invalid="ignore"):  # the mean of +inf and -inf is NaN
            return float((self.start[states] * values).sum()), float(self.start[states] @ errors)


class DiscountedSubproblem(Subproblem):
    """The subproblem for a discount below 1 and no horizon."""

    def __init__(self, task: Task, outcome_amounts: Floats) -> None:
        super().__init__(task, outcome_amounts)
        mdp = self.mdp
        self._dense_transitions: Floats | None = None
        choice_count = len(mdp.mean_reward)
        is_small = max(choice_count, 4 * mdp.num_states) * mdp.num_states <= _MAX_DENSE_ENTRIES
        if is_small and mdp.discount <= _MAX_DENSE_DISCOUNT:
            # The last row is for the terminal states, which have no choice.
            self._dense_transitions = np.zeros((choice_count + 1, mdp.num_states))
            entries = (expand_offsets(mdp.outcome_offsets), mdp.next_state)
            np.add.at(self._dense_transitions, entries, mdp.discount * mdp.probability)

    @override
    def _maximize(
        self, rewards: Floats, magnitudes: Floats, options: Options
    ) -> tuple[ColumnPolicy, float]:
        result = solve_mdp(self.mdp.with_rewards(rewards), options)
        return self._build_policy(result.choices), sum(self._compute_start_value(result))

    @override
    def _compute_visits(self, policy: ColumnPolicy) -> Floats:
        if self._dense_transitions is None:
            return compute_state_occupancy(self._build_chain(policy), self.start)[None]
        transitions = self._dense_transitions.take(self.get_choices(policy)[0], axis=0, mode="clip")
        return np.linalg.solve(np.eye(len(transitions)) - transitions.T, self.start)[None]


class FiniteHorizonSubproblem(Subproblem):
    """The subproblem for the horizon `task.time_limit`.

    The error of a policy's value under backward induction is proportional to the magnitude of that
    policy alone. Large values of states that it avoids therefore do not loosen the bounds.
    """

    def __init__(self, task: Task, outcome_amounts: Floats) -> None:
        super().__init__(task, outcome_amounts)
        assert task.time_limit is not None
        self._horizon = task.time_limit
        check_size("step-state pairs", self._horizon * task.model.num_states, MAX_TABLE_CELLS)

    @override
    def evaluate_policy(
        self, policy: TabularPolicy, outcome_values: Floats, tolerance: float
    ) -> tuple[float, float]:
        task = self.task.with_rewards(outcome_values)
        mdp, choices = build_chain_and_choices(task, policy, self._horizon)

        def compute_total(mdp: SparseMDP) -> float:
            values = compute_initial_values(mdp, self._horizon, choices)
            return compute_start_value(task.model, values)

        magnitude = compute_total(mdp.with_rewards(np.abs(mdp.mean_abs_reward)))
        return compute_total(mdp), bound_relative_error(mdp, self._horizon) * magnitude

    @override
    def _maximize(
        self, rewards: Floats, magnitudes: Floats, options: Options
    ) -> tuple[ColumnPolicy, float]:
        mdp = self.mdp
        mdp = mdp.with_rewards(rewards + bound_relative_error(mdp, self._horizon) * np.abs(rewards))
        first_choices = mdp.choice_offsets[mdp.compute_choice_states()]
        choice_indices = np.arange(len(rewards), dtype=np.uint32)
        local_choices = np.zeros((self._horizon, mdp.num_states), self._local_choice_dtype)
        buffers = PolicyBuffers(
            fixed_choices=NO_FIXED_CHOICES,
            choice_actions=make_read_only(choice_indices - first_choices),
            output_actions=local_choices,
        )
        terminal_values = np.zeros(mdp.num_states)
        options = options._replace(tolerance=1.0)  # skips the engine's own error bounds
        result = solve_by_backward_induction(mdp, self._horizon, buffers, terminal_values, options)
        return ColumnPolicy(local_choices), compute_start_value(self.task.model, result.values)

    @override
    def _compute_visits(self, policy: ColumnPolicy) -> Floats:
        choices = self.get_choices(policy)
        return compute_finite_horizon_occupancy(self.mdp, choices, self.start, self._horizon)
