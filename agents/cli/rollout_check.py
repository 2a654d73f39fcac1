"""Rollouts of a planned policy through `env.step`, with a bound on the total number of steps."""

import math
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from ..criteria.soft_optimum import SoftSolution
from ..planning.episode_statistics import EpisodeStatistics
from ..planning.solution import Solution
from ..policies.base import Policy
from ..simulation.estimates import EpisodeBatch, Estimate, SampleMoments
from ..simulation.monte_carlo import compute_exact_variance
from ..simulation.rollout import DEFAULT_MAX_STEPS, rollout
from ..simulation.samplers import compute_effective_horizon
from .problem_loader import LoadedProblem

_MAX_TOTAL_STEPS = 100_000  # no further episode starts after this many steps
# With a greater expected length, an episode is too likely to exceed DEFAULT_MAX_STEPS.
_MAX_EXPECTED_STEPS = DEFAULT_MAX_STEPS / 1.5


class RolloutCheck(NamedTuple):
    """A sampled estimate of a policy's value, and the exact value to compare it with.

    Attributes:
        exact_value: The expected return of the sampled episodes. Unlike the solution's value, it
            accounts for the env's time limit and excludes any entropy term.
        estimate: The sampled estimate, or None if the episodes are too long to sample.
        note: An explanation of any truncation, or of why `estimate` is None.
    """

    exact_value: float
    estimate: Estimate | None
    note: str = ""

    def serialize(self) -> dict[str, object]:
        """Return the fields of the JSON object `rollouts`."""
        estimate_fields = asdict(self.estimate) if self.estimate else {}
        return {"exact": self.exact_value, **estimate_fields, "note": self.note}


def run_rollout_check(
    problem: LoadedProblem, solution: Solution, rollout_count: int, seed: int
) -> RolloutCheck:
    """Run up to `rollout_count` episodes of `solution.policy` in `problem.env`."""
    task = problem.task
    policy = solution.policy
    has_unplanned_time_limit = bool(task.time_limit) and not problem.horizon
    exact_value = solution.start_value
    if has_unplanned_time_limit or isinstance(solution, SoftSolution):
        exact_value = EpisodeStatistics(task, policy).compute_value()

    effective_horizon = compute_effective_horizon(task.discount)
    step_limit = min(task.time_limit or math.inf, effective_horizon)
    if step_limit > DEFAULT_MAX_STEPS:
        expected_steps = EpisodeStatistics(task, policy).compute_expected_steps()
        if expected_steps > _MAX_EXPECTED_STEPS:
            if math.isinf(expected_steps):
                reason = "may never terminate"
            else:
                reason = f"take {expected_steps:.3g} steps on average"
            note = f"Rollouts were skipped because episodes {reason}. Set --horizon."
            return RolloutCheck(exact_value, None, note)

    max_steps = int(min(step_limit, DEFAULT_MAX_STEPS))
    returns, truncated_count = _sample_returns(problem, policy, rollout_count, max_steps, seed)
    if truncated_count and max_steps == effective_horizon:
        note = (
            f"{truncated_count:,} episodes did not terminate within {max_steps:,} steps, and were "
            "truncated there because the discount makes later rewards negligible."
        )
    elif truncated_count and max_steps != task.time_limit:
        note = f"An episode exceeded {max_steps:,} steps. Set --horizon."
        return RolloutCheck(exact_value, None, note)
    elif has_unplanned_time_limit:
        note = f"Episodes are truncated at the env's time limit of {task.time_limit:,} steps."
    else:
        note = ""
    moments = SampleMoments.from_batch(EpisodeBatch(np.array(returns), truncated_count))
    estimate = moments.to_estimate(compute_exact_variance(task, policy))
    return RolloutCheck(exact_value, estimate, note)


def _sample_returns(
    problem: LoadedProblem, policy: Policy, rollout_count: int, max_steps: int, seed: int
) -> tuple[list[float], int]:
    """Return the returns of the sampled episodes, and the number that were truncated."""
    returns: list[float] = []
    total_steps = 0
    truncated_count = 0
    while len(returns) < rollout_count and total_steps < _MAX_TOTAL_STEPS:
        episode = rollout(
            problem.env,
            policy,
            seed=None if returns else seed,  # later episodes continue the env's random stream
            max_steps=max_steps,
            discount=problem.task.discount,
        )
        returns.append(episode.utility)
        total_steps += len(episode.steps)
        truncated_count += not episode.terminated
    return returns, truncated_count
