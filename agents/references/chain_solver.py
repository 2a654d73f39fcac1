"""Solve the linear system of one chain for several right-hand sides."""

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ..engine.average_reward.renewal import find_recurrent_states, restrict_states
from ..engine.average_reward.stationary_distribution import compute_state_occupancy
from ..engine.core.sparse_mdp import SparseMDP
from ..engine.core.tuning import OCCUPANCY_ELIMINATION_MAX_STATES
from ..engine.graph.components import find_components
from ..engine.linear.superlu import factorize_banded_chain
from ..planning.episode_statistics import VALUES_ONLY
from ..planning.result_validation import solve_and_validate
from ..task import Task


class ChainSolver:
    """Shares one factorization among the solves if that is cheap, and else solves each separately.

    Args:
        task: The task whose states `chain` has.
        chain: The chain. Its rewards are not used.
        solve_count: The number of solves that will follow.

    Attributes:
        is_recurrent: The states that are visited infinitely often, with no discount.
    """

    def __init__(self, task: Task, chain: SparseMDP, solve_count: int) -> None:
        self._task = task
        self._chain = chain
        self._states = chain.compute_choice_states()
        self.is_recurrent = np.zeros(chain.num_states, dtype=bool)
        if chain.discount == 1:
            self.is_recurrent, _ = find_recurrent_states(chain)
            chain = restrict_states(chain, ~self.is_recurrent)
        components = find_components(chain)
        is_large = solve_count * (components.max_state_count - 1) > OCCUPANCY_ELIMINATION_MAX_STATES
        self._factorization = factorize_banded_chain(chain, components) if is_large else None

    def compute_totals(self, state_rewards: Floats) -> Floats:
        """Return the expected discounted total of `state_rewards` from each state."""
        return self.compute_values(self._chain.with_rewards(state_rewards[self._states]))

    def compute_values(self, chain: SparseMDP) -> Floats:
        """Return the values of `chain`, which differs from the solver's only in its rewards."""
        if self._factorization and not chain.mean_abs_reward[self.is_recurrent[self._states]].any():
            state_rewards = np.zeros(chain.num_states)
            state_rewards[self._states] = chain.mean_reward
            values = self._factorization.solve(state_rewards)
            if values is not None:
                return values
        return solve_and_validate(self._task, chain, VALUES_ONLY).values

    def compute_visits(self, start: Floats) -> Floats:
        """Return the expected discounted visits to each state from the distribution `start`."""
        if self._factorization and not self.is_recurrent.any():
            visits = self._factorization.solve_transposed(start)
            if visits is not None:
                return visits
        return compute_state_occupancy(self._chain, start)
