"""The input and the output of every method that computes a distribution of returns."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.progress import ProgressCallback
from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.rounding import EPS
from ..core.sparse_mdp import SparseMDP

# The error allowed in an exact distribution, relative to |mean| + standard deviation.
_EXACT_TOLERANCE = 1e-13


class RewardProcess(NamedTuple):
    """The episodes of a fixed policy, with an estimate of the return that remains in each state.

    Attributes:
        mdp: The MDP in which the policy acts. Without a horizon it is a chain, and at discount 1
            that chain terminates with probability 1.
        choices: The policy, with one row per step, or a single row if it is stationary.
        start: The start distribution.
        horizon: The step at which episodes are truncated, or None.
        mean: The mean of the return.
        deviation: The standard deviation of the return.
        tail_estimates: The mean return from each state, or 0 if there is a horizon.
        tail_errors: A bound on the root mean square error of each estimate, before scaling by
            `compute_tail_scale`.
        mean_error: A bound on the error of every state's mean.
        count_rewards: Returns the expected number of nonzero rewards in an episode.
        report: The callback that receives progress updates.
    """

    mdp: SparseMDP
    choices: Indices
    start: Floats
    horizon: int | None
    mean: float
    deviation: float
    tail_estimates: Floats
    tail_errors: Floats
    mean_error: float
    count_rewards: Callable[[], float]
    report: ProgressCallback | None

    @property
    def max_exact_error(self) -> float:
        """The error up to which a distribution counts as exact."""
        return _EXACT_TOLERANCE * (abs(self.mean) + self.deviation)

    @property
    def is_total_reward(self) -> bool:
        """Whether there is neither discounting nor a horizon, so that time is irrelevant."""
        return self.mdp.discount == 1 and self.horizon is None

    def get_choices(self, t: int) -> Indices:
        """Return the choice of each state at step `t`."""
        return np.asarray(self.choices[min(t, len(self.choices) - 1)])

    def compute_tail_scale(self, t: int) -> float:
        """Return the factor that scales `tail_errors` after `t` steps."""
        discount = self.mdp.discount
        if self.horizon is None:
            return discount**t
        if discount == 1:
            return self.horizon - t
        return (discount**t - discount**self.horizon) / (1 - discount)

    def bound_step_count(self, max_tail_error: float) -> float:
        """Return the step by which the horizon or discounting leaves at most `max_tail_error`."""
        horizon = math.inf if self.horizon is None else self.horizon
        if self.mdp.discount == 1:
            return horizon
        initial_error = self.tail_errors.max()
        if self.horizon is not None:
            initial_error /= 1 - self.mdp.discount
        log_ratio = math.log(max(initial_error / max_tail_error, 1.0))
        return min(horizon, math.ceil(log_ratio / -math.log(max(self.mdp.discount, EPS))) + 1)

    def report_progress(self, completed: int, total: float) -> None:
        """Report `completed` units of work out of an estimated `total`."""
        if self.report:
            self.report(completed, max(int(total), completed + 1), 0)


class Distribution(NamedTuple):
    """A discrete distribution of returns.

    Attributes:
        returns: The support, in ascending order.
        probabilities: The probability of each entry of `returns`.
        rounding_errors: A bound on the rounding error of each return that is a sum of rewards.
        error_bound: A bound on the earth mover's distance to the true distribution.
    """

    returns: Floats
    probabilities: Floats
    rounding_errors: Floats
    error_bound: float

    @classmethod
    def from_points(
        cls, returns: Floats, probabilities: Floats, error_bound: float
    ) -> Distribution:
        """Sort the `returns` that have positive `probabilities`, merge equal ones and normalize."""
        is_possible = probabilities > 0
        support, indices = np.unique(returns[is_possible], return_inverse=True)
        totals = np.bincount(indices, probabilities[is_possible])
        return cls(support, totals / totals.sum(), np.zeros(len(support)), error_bound)

    def add_error(self, error: float) -> Distribution:
        """Return a copy whose error bound is larger by `error`."""
        return self._replace(error_bound=self.error_bound + error)

    def clip_returns(self, minimum: float, maximum: float) -> Distribution:
        """Clip the returns to limits that the true ones satisfy, which cannot add error."""
        if minimum <= self.returns[0] and self.returns[-1] <= maximum:
            return self
        returns = self.returns.clip(minimum, maximum)
        return Distribution.from_points(returns, self.probabilities, self.error_bound)

    def compute_min_width(self, probability: float) -> float:
        """Return the width of the narrowest interval that has at least this `probability`."""
        cumulative = self.probabilities.cumsum()
        stops = cumulative.searchsorted(cumulative - self.probabilities + probability)
        return float((np.append(self.returns, np.inf)[stops] - self.returns).min())


class Plan(NamedTuple):
    """A computation of the distribution that has not started yet.

    Attributes:
        cost: Its estimated time in seconds. This is an operation count times a constant, so the
            selection of a method does not depend on the machine.
        run: Performs the computation.
    """

    cost: float
    run: Callable[[], Distribution]
