"""Exact expectations over the episodes of a policy, truncated at the env's time limit."""

import math
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..engine.core.options import Options
from ..engine.core.sparse_mdp import SparseMDP, restrict_choices
from ..engine.finite_horizon.backward_induction import compute_initial_values
from ..engine.finite_horizon.return_moments import compute_return_moments
from ..engine.graph.attractor import compute_attractor
from ..engine.graph.reachable import find_reachable_states
from ..policies.base import Policy
from ..policies.conversion import get_episode_limit, to_tabular_policy
from ..policies.induced_chain import build_chain_and_choices
from ..task import Task, compute_start_value
from .average_reward import compute_average_reward
from .result_validation import solve_and_validate
from .start_value import evaluate_from_start

VALUES_ONLY = Options(break_ties=False)


class ReturnMoments(NamedTuple):
    """The mean and variance of the return.

    Attributes:
        mean: The mean from the start distribution, or NaN if a reachable mean is not finite.
        variance: The variance from the start distribution, or inf if `mean` is NaN.
        state_means: The mean from each state.
        state_variances: The variance from each state.
        mean_errors: A bound on the error of each state's mean. Zero with a horizon.
    """

    mean: float
    variance: float
    state_means: Floats
    state_variances: Floats
    mean_errors: Floats


class EpisodeStatistics:
    """Computes expectations over the episodes of one policy, from the start distribution.

    Attributes:
        horizon: The step at which episodes are truncated, or None if they are not.
    """

    def __init__(self, task: Task, policy: Policy) -> None:
        self._task = task
        self.horizon = get_episode_limit(task, policy)
        self._policy = to_tabular_policy(task, policy, self.horizon)

    def compute_value(self) -> float:
        """Return the expected discounted return."""
        return self.compute_value_and_error()[0]

    def compute_value_and_error(self) -> tuple[float, float]:
        """Return the expected discounted return, and a bound on its error or 0 if none is kept."""
        if self.horizon is None and (result := evaluate_from_start(self._task, self._policy.rules)):
            return result
        mdp, choices = build_chain_and_choices(self._task, self._policy, self.horizon)
        return self._compute_total_reward(mdp, choices), 0.0

    def compute_measure_totals(self) -> dict[str, float]:
        """Return the expected discounted total of each measure, by name."""
        totals = {}
        for name, outcome_values in self._task.model.measures.items():
            measure_task = self._task.with_rewards(outcome_values)
            mdp, choices = build_chain_and_choices(measure_task, self._policy, self.horizon)
            totals[name] = self._compute_total_reward(mdp, choices) + 0.0  # turns -0.0 into 0.0
        return totals

    def compute_moments(self) -> ReturnMoments:
        """Return the mean and the variance of the return."""
        mdp, choices = self.build_reachable_chain()
        if self.horizon is None:
            result = solve_and_validate(self._task, mdp, VALUES_ONLY)
            means = result.values
            mean_errors = result.certificate.error
            if not np.isfinite(means).all():
                return ReturnMoments(math.nan, math.inf, means, means, mean_errors)
            variance_chain = _build_variance_chain(mdp, means)
            variances = solve_and_validate(self._task, variance_chain, VALUES_ONLY).values
        else:
            if choices is None:
                choices = mdp.get_first_choices()[None]
            means, variances = compute_return_moments(mdp, choices, self.horizon)
            mean_errors = np.zeros(mdp.num_states)
        mean = compute_start_value(self._task.model, means)
        variance = compute_start_value(self._task.model, variances + (means - mean) ** 2)
        return ReturnMoments(mean + 0.0, variance, means, variances, mean_errors)

    def compute_gain(self) -> tuple[float, float]:
        """Return the long-run average reward per step, and a bound on its error."""
        result = compute_average_reward(self._task, self._policy)
        return result.start_gain, result.error_bound

    def compute_expected_steps(self) -> float:
        """Return the expected length of an episode."""
        mdp, choices = self.build_reachable_chain()
        return self._count_outcomes(mdp, choices, np.ones(len(mdp.probability)))

    def compute_expected_reward_count(self) -> float:
        """Return the expected number of steps with a nonzero reward."""
        mdp, choices = self.build_reachable_chain()
        return self._count_outcomes(mdp, choices, (mdp.outcome_reward != 0).astype(float))

    def compute_termination_probability(self) -> float:
        """Return the probability that an episode terminates, instead of truncating or looping."""
        mdp, choices = self.build_reachable_chain()
        model = self._task.model
        is_terminating = mdp.is_terminal
        if mapping := self._task.space_mapping:  # an env can also truncate by its own step counter
            is_terminating = is_terminating & ~np.append(mapping.is_truncating, False)
        may_truncate = (mdp.is_terminal & ~is_terminating)[mdp.next_state].any()
        if self.horizon is None and not may_truncate:
            reaches_terminal, _ = compute_attractor(mdp, mdp.is_terminal, mdp.mark_all_choices())
            if reaches_terminal.all():
                return 1.0
        indicator_mdp = _build_undiscounted_mdp(mdp, is_terminating[mdp.next_state].astype(float))
        probability = self._compute_total_reward(indicator_mdp, choices)
        return min(probability + float(model.start[model.ends].sum()), 1.0)

    def build_reachable_chain(self) -> tuple[SparseMDP, Indices | None]:
        """Return the policy's MDP, and its choices per step if the policy depends on the step.

        For a stationary policy, unreachable states become terminal, as their totals might overflow.
        """
        mdp, choices = build_chain_and_choices(self._task, self._policy, self.horizon)
        if choices is None:
            is_reachable = find_reachable_states(mdp, self._task.build_start_mask())
            mdp = restrict_choices(mdp, is_reachable[mdp.compute_choice_states()])
        return mdp, choices

    def _count_outcomes(self, mdp: SparseMDP, choices: Indices | None, weights: Floats) -> float:
        """Return the expected undiscounted total of the outcomes' `weights`, or inf on overflow."""
        try:
            return self._compute_total_reward(_build_undiscounted_mdp(mdp, weights), choices)
        except OverflowError:
            return math.inf

    def _compute_total_reward(self, mdp: SparseMDP, choices: Indices | None) -> float:
        if self.horizon is None:
            values = solve_and_validate(self._task, mdp, VALUES_ONLY).values
        else:
            values = compute_initial_values(mdp, self.horizon, choices)
        return compute_start_value(self._task.model, values)


def _build_undiscounted_mdp(mdp: SparseMDP, outcome_reward: Floats) -> SparseMDP:
    """Return `mdp` at discount 1, with `outcome_reward` as the reward of each outcome."""
    mean_reward = np.add.reduceat(mdp.probability * outcome_reward, mdp.outcome_offsets[:-1])
    return mdp.with_rewards(mean_reward).with_fields(outcome_reward=outcome_reward, discount=1.0)


def _build_variance_chain(chain: SparseMDP, values: Floats) -> SparseMDP:
    """Return a chain whose values are the return variances; see `finite_horizon.return_moments`."""
    td_targets = chain.outcome_reward + chain.discount * values[chain.next_state]
    td_errors = td_targets - values[chain.compute_outcome_states()]
    return _build_undiscounted_mdp(chain, td_errors**2)._replace(discount=chain.discount**2)
