"""The subproblem under average reward, in which the total of an amount is its gain.

Kallenberg (1983), Linear Programming and Finite Markovian Control Problems, section 4.7.
"""

from typing import override

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ...engine.average_reward.multichain import solve_average_reward
from ...engine.average_reward.semi_markov import uniformize_mdp
from ...engine.average_reward.stationary_distribution import (
    compute_limiting_distribution,
    compute_state_occupancy,
)
from ...engine.core.options import Options
from ...engine.core.rounding import UNDERFLOW_TOLERANCE
from ...engine.core.sparse_mdp import map_to_original_choices, restrict_choices
from ...engine.graph.reachable import find_reachable_states
from ...policies.tabular import TabularPolicy
from ...task import Task, compute_start_value
from ..gain_chain import compute_start_gain
from .columns import Amounts, ColumnPolicy
from .subproblem import Occupancy, Subproblem


class AverageSubproblem(Subproblem):
    """The subproblem for the gain per step or, with `durations` by outcome, per unit of time."""

    QUANTITY_NAME = "gain"
    HAS_RECURRENCE = True
    COUNTS_RECURRENT_VISITS = True

    def __init__(self, task: Task, outcome_amounts: Floats, durations: Floats | None) -> None:
        super().__init__(task, outcome_amounts)
        self._durations = durations
        self._mean_durations = np.ones(len(self.mdp.mean_reward))
        if durations is not None:
            self._mean_durations = task.model.compute_choice_means(durations)
            self.mdp, _ = uniformize_mdp(self.mdp, self._mean_durations)
            self.amounts = Amounts(*(rows / self._mean_durations for rows in self.amounts))
        mdp = self.mdp.drop_outcome_rewards()
        # A gain has one error bound for all states, which unreachable states must not loosen.
        is_kept = find_reachable_states(mdp, self.start > 0)[mdp.compute_choice_states()]
        self._kept_choices = np.flatnonzero(is_kept)
        self._reachable_mdp = restrict_choices(mdp, is_kept)
        self._default_choices = mdp.get_first_choices()
        if not is_kept.all():
            self._default_choices = solve_average_reward(self.mdp, Options()).choices

    @override
    def compute_occupancy(self, policy: ColumnPolicy) -> Occupancy:
        visits = compute_state_occupancy(self._build_chain(policy), self.start)[None]
        is_recurrent = np.isinf(visits)
        # A frequency can underflow, but its state is still visited infinitely often.
        frequencies = np.maximum(self._compute_visits(policy), UNDERFLOW_TOLERANCE)
        # The uniformized chain measures time, whereas action probabilities are per decision.
        durations = np.append(self._mean_durations, 1.0).take(self.get_choices(policy), mode="clip")
        return Occupancy(
            transient=np.where(is_recurrent, 0.0, visits / durations),
            recurrent=np.where(is_recurrent, frequencies / durations, 0.0),
        )

    @override
    def evaluate_policy(
        self, policy: TabularPolicy, outcome_values: Floats, tolerance: float
    ) -> tuple[float, float]:
        task = self.task.with_rewards(outcome_values)
        return compute_start_gain(task, policy, self._durations, tolerance)

    @override
    def _compute_visits(self, policy: ColumnPolicy) -> Floats:
        return compute_limiting_distribution(self._build_chain(policy), self.start)[None]

    @override
    def _maximize(
        self, rewards: Floats, magnitudes: Floats, options: Options
    ) -> tuple[ColumnPolicy, float]:
        mdp = self._reachable_mdp.with_rewards(rewards[self._kept_choices])
        result = solve_average_reward(mdp, options)
        choices = map_to_original_choices(result.choices, self._kept_choices, self._default_choices)
        upper_bound = compute_start_value(self.task.model, result.gain) + result.error_bound
        return self._build_policy(choices), upper_bound
