"""The probability distribution of a policy's return."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from mdp_gym.utils.argument_checks import check_fraction
from mdp_gym.utils.progress import ProgressCallback, show_progress_bar
from mdp_gym.utils.text_formatting import format_columns
from mdp_gym.utils.type_aliases import Floats

from ..engine.core.sparse_mdp import restrict_choices
from ..engine.graph.attractor import compute_attractor
from ..engine.return_distribution.dispatch import compute_distribution
from ..engine.return_distribution.process import RewardProcess
from ..engine.strategies.dispatch import solve_mdp
from ..errors import FINITE_TOTAL_HINT, AccuracyWarning, UndefinedValueError
from ..planning.episode_statistics import VALUES_ONLY, EpisodeStatistics, ReturnMoments
from ..planning.result_formatting import APPROXIMATION_NOTICE
from ..policies.adapters import PolicyLike, as_policy
from ..policies.base import Policy
from ..task import Problem, Task, resolve_episodic_task

# A shorter horizon is cheap to propagate, so it is not worth testing whether it is negligible.
_MIN_NEGLIGIBLE_HORIZON = 10_000
# By Markov's inequality, at most 1/e of the remaining episodes outlast e times the longest expected
# length. After this many such lengths, the probability that remains is below 1e-30.
_NEGLIGIBLE_HORIZON_LENGTHS = 70 * math.e
# The relative allowance for rounding in the comparisons of `cdf` and `quantile`.
_COMPARISON_TOLERANCE = 1e-12
_DISPLAYED_QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)


@dataclass(frozen=True, eq=False, repr=False)
class ReturnDistribution:
    """The result of `return_distribution`: a discrete distribution of the discounted return.

    Attributes:
        returns: The support, in ascending order.
        probs: The probability of each entry of `returns`.
        mean: The mean of the true distribution. It is exact even if `returns` is not.
        variance: The variance of the true distribution, also exact.
        error_bound: A bound on the earth mover's (Wasserstein-1) distance to the true distribution.
        is_approximate: Whether it refers to a discretized model, and not to the real env.
    """

    returns: Floats
    probs: Floats
    mean: float
    variance: float
    error_bound: float
    is_approximate: bool = False
    _rounding_errors: Floats | float = 0.0

    @overload
    def cdf(self, x: float) -> float: ...

    @overload
    def cdf(self, x: ArrayLike) -> float | Floats: ...

    def cdf(self, x: ArrayLike) -> float | Floats:
        """Evaluate the cumulative distribution function.

        Args:
            x: A return, or an array of returns.

        Returns:
            The probability of a return of at most `x`: a float, or an array with the shape of `x`.
        """
        thresholds = np.asarray(x, dtype=float)
        # The allowances let 0.1 + 0.2 count as at most 0.3, and likewise 1e6 + 0.3 - 1e6.
        thresholds = thresholds * (1 + _COMPARISON_TOLERANCE * np.sign(thresholds))
        atom_counts = (self.returns - self._rounding_errors).searchsorted(thresholds, "right")
        probabilities = np.append(0.0, self._cumulative_probabilities)[atom_counts]
        return probabilities if probabilities.ndim else float(probabilities)

    def quantile(self, q: float) -> float:
        """Return a quantile of the return.

        Args:
            q: A probability in [0, 1].

        Returns:
            The smallest return whose `cdf` is at least `q`.

        Raises:
            ModelError: `q` is outside [0, 1].
        """
        threshold = check_fraction("q", q) * (1 - _COMPARISON_TOLERANCE)
        index = -1 if q == 1 else self._cumulative_probabilities.searchsorted(threshold)
        return float(self.returns[index])

    def cvar(self, alpha: float) -> float:
        """Return the conditional value at risk. Its error is at most `error_bound / alpha`.

        Args:
            alpha: A fraction of the episodes, in [0, 1].

        Returns:
            The mean return of the worst fraction `alpha` of episodes, or the smallest return if
                `alpha` is 0.

        Raises:
            ModelError: `alpha` is outside [0, 1].
        """
        if check_fraction("alpha", alpha) == 0:
            return float(self.returns[0])
        tail_probabilities = np.diff(np.minimum(self._cumulative_probabilities, alpha), prepend=0.0)
        return float(tail_probabilities @ self.returns / alpha)

    @cached_property
    def _cumulative_probabilities(self) -> Floats:
        sums = self.probs.cumsum()
        return np.asarray(sums / sums[-1])

    def __repr__(self) -> str:
        rows = [("level", "quantile", "CVaR")]
        rows += [
            (f"{level:.0%}", f"{self.quantile(level):.6g}", f"{self.cvar(level):.6g}")
            for level in _DISPLAYED_QUANTILES
        ]
        summary = (
            f"mean {self.mean:.10g}, variance {self.variance:.10g} "
            f"(the distribution's error is at most {self.error_bound:.2g})"
        )
        lines = [*format_columns(rows, right_aligned=range(3)), summary]
        if self.is_approximate:
            lines.append(APPROXIMATION_NOTICE)
        return "\n".join(lines)


def return_distribution(
    problem: Problem,
    policy: PolicyLike,
    *,
    horizon: int | None = None,
    discount: float | None = None,
    measure: str | None = None,
    progress: bool = False,
) -> ReturnDistribution:
    """Compute the probability distribution of a policy's discounted return, without sampling.

    Episodes begin in the start distribution, and are truncated at the env's time limit. The result
    is exact if there are few distinct returns, as with integer rewards at discount 1. Otherwise
    `error_bound` is at most 0.001 of their range, and the resolution is finer where the probability
    is concentrated, so a rare large loss does not distort the other quantiles.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: The policy, in any form that `score` accepts.
        horizon: The step at which to truncate episodes, if it precedes the time limit.
        discount: The discount factor, in [0, 1]. None uses the model's.
        measure: The name of a measure, whose discounted total replaces the return.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The distribution, with its exact mean and variance. An `AccuracyWarning` is issued if the
            work limit does not allow a resolution that separates the quartiles.

    Raises:
        ValueError: An argument is invalid, no finite model can be extracted from the env, or the
            estimated time or memory of the computation exceeds its limit.
        UndefinedValueError: The return is not finite with probability 1.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> dice = mdp_gym.DiceGameMDP()
        >>> distribution = mdp_agents.return_distribution(dice, mdp_agents.always_stay)
        >>> distribution.quantile(0.5), round(distribution.cdf(4), 4)
        (8.0, 0.3333)
    """
    policy = as_policy(policy)
    measures = () if measure is None else (measure,)
    task = resolve_episodic_task(
        problem, discount, policy.uses_action_masks, horizon, progress, measures
    )
    if measure is not None:
        task = task.with_rewards(task.model.get_measure(measure))
    statistics = _build_statistics(task, policy)
    moments = statistics.compute_moments()
    if not math.isfinite(moments.variance):
        quantity = "the return" if measure is None else f"the total of measure={measure!r}"
        raise UndefinedValueError(
            f"{quantity} is not finite: some episodes never terminate, and keep receiving nonzero "
            f"amounts. {FINITE_TOTAL_HINT}"
        )
    with show_progress_bar("computing the distribution", progress) as report_progress:
        process = _build_reward_process(task, statistics, moments, report_progress)
        distribution, is_resolved = compute_distribution(process)
    if not is_resolved:
        warnings.warn(
            "half of the probability lies in an interval narrower than error_bound="
            f"{distribution.error_bound:.3g}, and resolving it would take too long. Quantiles are "
            "accurate only to about that distance. Use a shorter horizon or a lower discount",
            AccuracyWarning,
            stacklevel=2,
        )
    return ReturnDistribution(
        returns=distribution.returns + 0.0,  # turns -0.0 into 0.0
        probs=distribution.probabilities,
        mean=moments.mean,
        variance=moments.variance,
        error_bound=distribution.error_bound,
        is_approximate=task.model.is_approximate,
        _rounding_errors=distribution.rounding_errors,
    )


def _build_statistics(task: Task, policy: Policy) -> EpisodeStatistics:
    """Return the policy's statistics, without the time limit if its effect is below rounding.

    The methods that handle long episodes quickly apply only without one.
    """
    statistics = EpisodeStatistics(task, policy)
    time_limit = task.time_limit
    if time_limit is None or time_limit < _MIN_NEGLIGIBLE_HORIZON:
        return statistics
    chain, choices = statistics.build_reachable_chain()
    if choices is not None:
        return statistics
    step_rewards = np.ones(len(chain.mean_reward))
    try:
        lengths = solve_mdp(chain.with_rewards(step_rewards), VALUES_ONLY)
    except OverflowError:
        return statistics
    max_length = (lengths.values + lengths.certificate.error).max()
    if time_limit >= _NEGLIGIBLE_HORIZON_LENGTHS * (max_length + 1):
        return EpisodeStatistics(replace(task, time_limit=None), policy)
    return statistics


def _build_reward_process(
    task: Task,
    statistics: EpisodeStatistics,
    moments: ReturnMoments,
    report_progress: ProgressCallback | None,
) -> RewardProcess:
    mdp, choices = statistics.build_reachable_chain()
    if choices is None:  # states from which no nonzero reward is reachable become terminal
        has_reward = np.logical_or.reduceat(mdp.outcome_reward != 0, mdp.outcome_offsets[:-1])
        reaches_reward, _ = compute_attractor(
            mdp, mdp.mark_states_with(has_reward), mdp.mark_all_choices()
        )
        mdp = restrict_choices(mdp, reaches_reward[mdp.compute_choice_states()])
        choices = mdp.get_first_choices()[None]

    if statistics.horizon is None:  # the remaining return is estimated by its mean
        tail_estimates = moments.state_means
        tail_errors = np.sqrt(np.maximum(moments.state_variances, 0)) + moments.mean_errors
    else:  # the remaining return is estimated by 0, with one largest reward per step as the error
        tail_estimates = np.zeros(mdp.num_states)
        tail_errors = np.full(mdp.num_states, np.abs(mdp.outcome_reward).max(initial=0))
    return RewardProcess(
        mdp=mdp,
        choices=choices,
        start=np.append(task.model.start, 0.0),
        horizon=statistics.horizon,
        mean=moments.mean,
        deviation=math.sqrt(moments.variance),
        tail_estimates=tail_estimates * ~mdp.is_terminal,
        tail_errors=tail_errors * ~mdp.is_terminal,
        mean_error=float(moments.mean_errors.max()),
        count_rewards=cache(statistics.compute_expected_reward_count),
        report=report_progress,
    )
