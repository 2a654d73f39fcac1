"""The subproblem at discount 1 without a horizon, over the policies whose totals are all finite.

Such a policy terminates, or stays in an end component in which every amount is 0. It can spend any
expected time in other end components; the columns for those are rays.
"""

import math
from typing import override

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ...engine.average_reward.multichain import solve_average_reward
from ...engine.average_reward.stationary_distribution import (
    compute_limiting_distribution,
    compute_state_occupancy,
)
from ...engine.core.options import Options
from ...engine.core.results import SolverResult
from ...engine.core.sparse_mdp import SparseMDP, map_to_original_choices, restrict_choices
from ...engine.graph.almost_sure import find_almost_sure_choices
from ...engine.graph.attractor import compute_attractor
from ...engine.graph.end_components import find_end_components
from ...engine.graph.reachable import find_reachable_states
from ...engine.strategies.dispatch import solve_mdp
from ...engine.undiscounted.quotient import Quotient
from ...errors import UndefinedValueError
from ...task import Task
from .columns import TOTAL_ERROR, ColumnPolicy
from .subproblem import Occupancy, Subproblem


class UndiscountedSubproblem(Subproblem):
    """The subproblem for the total reward.

    Attributes:
        has_infinite_totals: Whether some policy has a total that is not finite.

    Raises:
        UndefinedValueError: No policy has finite totals.
    """

    HAS_RECURRENCE = True
    BOUND_MARGIN = 2 * TOTAL_ERROR

    def __init__(self, task: Task, outcome_amounts: Floats) -> None:
        super().__init__(task, outcome_amounts)
        mdp = self.mdp.drop_outcome_rewards()
        is_start = self.start > 0
        is_zero = ~self.amounts.magnitudes.any(axis=0)
        self.is_absorbing = find_end_components(mdp, is_zero).is_internal
        is_goal = mdp.is_terminal | mdp.mark_states_with(self.is_absorbing)
        is_finite = find_almost_sure_choices(mdp, is_goal, mdp.mark_all_choices())
        reaches_goal, _ = compute_attractor(mdp, is_goal, is_finite)
        if not reaches_goal[is_start].all():
            raise UndefinedValueError(
                "under every policy, the total of the reward or of a measure is infinite or "
                "undefined"
            )
        is_reachable = find_reachable_states(mdp, is_start, is_finite)
        is_reachable_choice = is_reachable[mdp.compute_choice_states()]
        is_kept = is_finite & is_reachable_choice
        self._kept_choices = np.flatnonzero(is_kept)
        self._finite_mdp = restrict_choices(mdp, is_kept)
        self._zero_components = find_end_components(self._finite_mdp, is_zero[is_kept])
        all_choices = self._finite_mdp.mark_all_choices()
        self._is_cyclic = find_end_components(self._finite_mdp, all_choices).is_internal
        self.has_infinite_totals = bool(
            (is_reachable_choice & ~is_finite).any() or (self._is_cyclic & ~is_zero[is_kept]).any()
        )
        # No column visits the other states, so they take the unconstrained optimum.
        self._default_choices = mdp.get_first_choices()
        if not (is_reachable | mdp.is_terminal).all():
            self._default_choices = solve_mdp(self.mdp, Options()).choices

    @override
    def compute_occupancy(self, policy: ColumnPolicy) -> Occupancy:
        chain = self._build_chain(policy)
        if policy.is_ray:
            start = (np.arange(chain.num_states) == policy.ray_state).astype(float)
            frequencies = compute_limiting_distribution(chain, start)[None]
            return Occupancy(transient=frequencies, recurrent=np.zeros_like(frequencies))
        visits = compute_state_occupancy(chain, self.start)[None]
        is_recurrent = np.isinf(visits)
        return Occupancy(np.where(is_recurrent, 0.0, visits), is_recurrent.astype(float))

    @override
    def _compute_visits(self, policy: ColumnPolicy) -> Floats:
        return self.compute_occupancy(policy).transient

    @override
    def _maximize(
        self, rewards: Floats, magnitudes: Floats, options: Options
    ) -> tuple[ColumnPolicy, float]:
        # At the optimal multipliers, a ray of the mixture has the gain 0, so its total reward is
        # undefined. The margin makes every such gain negative.
        kept_rewards = rewards[self._kept_choices]
        margins = TOTAL_ERROR * magnitudes[self._kept_choices] * self._is_cyclic
        mdp = self._finite_mdp.with_rewards(kept_rewards - margins)
        quotient = Quotient(mdp, self._zero_components)
        result = quotient.lift_result(_solve_over_proper_policies(quotient.mdp, options))
        if np.isfinite(result.values).all():
            return self._lift_policy(result.choices), sum(self._compute_start_value(result))

        gains = solve_average_reward(restrict_choices(mdp, self._is_cyclic), options)
        cyclic_choices = np.flatnonzero(self._is_cyclic)
        choices = map_to_original_choices(gains.choices, cyclic_choices, mdp.get_first_choices())
        return self._lift_policy(choices, ray_state=int(gains.gain.argmax())), math.inf

    def _lift_policy(self, choices: Indices, ray_state: int | None = None) -> ColumnPolicy:
        choices = map_to_original_choices(choices, self._kept_choices, self._default_choices)
        return self._build_policy(choices, ray_state)


def _solve_over_proper_policies(mdp: SparseMDP, options: Options) -> SolverResult:
    """Solve `mdp` without the option of staying in a zero-reward end component.

    An amount whose weight is 0 would accumulate there indefinitely.
    """
    components = find_end_components(mdp, mdp.mean_reward == 0)
    if not components.is_internal.any():
        return solve_mdp(mdp, options)
    quotient = Quotient(mdp, components, np.full(mdp.num_states, -np.inf))
    is_allowed = quotient.mdp.mean_reward > -np.inf
    result = solve_mdp(restrict_choices(quotient.mdp, is_allowed), options)
    choices = map_to_original_choices(result.choices, np.flatnonzero(is_allowed), result.choices)
    return quotient.lift_result(result._replace(choices=choices))
