"""Monte Carlo policy evaluation."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from mdp_gym.envs.env import get_env_discount
from mdp_gym.introspection.sb3_adapter import to_single_env
from mdp_gym.utils.argument_checks import check_count
from mdp_gym.utils.progress import show_progress_bar

from ..errors import AccuracyWarning
from ..planning.episode_statistics import EpisodeStatistics
from ..planning.result_formatting import APPROXIMATION_NOTICE
from ..policies.adapters import PolicyLike, as_policy
from ..policies.base import Policy
from ..task import Problem, Task, resolve_task_without_exploration
from .estimates import Estimate, SampleMoments
from .executors import map_calls
from .rollout import DEFAULT_MAX_STEPS, check_seed
from .samplers import Sampler, make_env_sampler, make_task_sampler

# The split into chunks depends only on `num_rollouts`, so the result is the same on any executor.
_MAX_CHUNK_COUNT = 64
_TARGET_CHUNK_SIZE = 4096


def monte_carlo_evaluation(
    problem: Problem,
    policy: PolicyLike,
    num_rollouts: int,
    *,
    seed: int | None = None,
    max_steps: int = DEFAULT_MAX_STEPS,
    executor: Executor | None = None,
    discount: float | None = None,
    progress: bool = False,
) -> Estimate:
    """Estimate the value of `policy` as the mean discounted return of sampled episodes.

    The env's time limit applies. An env that has no trusted transition table is run through its own
    `step`, so it need not be finite. Memory use does not depend on `num_rollouts`.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: A callable, an array of actions or probabilities, or an object with `predict`.
        num_rollouts: Number of episodes to sample.
        seed: Seed of the episodes. A given seed yields the same result on any executor.
        max_steps: Maximum number of steps in an episode.
        executor: A `concurrent.futures` executor that samples chunks of episodes in parallel. None
            samples in the calling thread.
        discount: Discount factor in [0, 1]. None uses the model's.
        progress: Whether to show a progress bar on standard error.

    Returns:
        An `Estimate` with the mean, its standard error and a 95% confidence interval.

    Raises:
        ValueError: An argument is invalid, the policy has no valid action in a state, or an episode
            exceeds `max_steps`. Truncating that episode would bias the mean.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> env = mdp_gym.DiceGameEnv()
        >>> estimate = mdp_agents.monte_carlo_evaluation(env, mdp_agents.always_stay, 1000, seed=0)
        >>> low, high = estimate.interval
        >>> low < 12 < high
        True
    """
    chunks = split_rollouts(num_rollouts, seed)
    policy = as_policy(policy)
    task = resolve_task_without_exploration(problem, discount, policy.uses_action_masks)
    if task:
        sampler = make_task_sampler(task, policy, max_steps)
    else:
        env = to_single_env(problem)
        discount = get_env_discount(env) if discount is None else discount
        sampler = make_env_sampler(env, policy, discount, max_steps)
    moments = SampleMoments()
    with show_progress_bar("sampling", progress) as report_progress:
        completed_count = 0

        def record_episodes(episode_count: int) -> None:
            nonlocal completed_count
            completed_count += episode_count
            if report_progress:
                report_progress(completed_count, num_rollouts, 0)

        # A worker may be another process, so it gets no callback and is counted when it finishes.
        on_batch = None if executor else record_episodes
        calls = [(sampler, size, chunk_seed, on_batch) for size, chunk_seed in chunks]
        for chunk_moments in map_calls(_sample_chunk, calls, executor):
            if executor:
                record_episodes(chunk_moments.size)
            moments = moments.merge(chunk_moments)
    estimate = moments.to_estimate(compute_exact_variance(task, policy) if task else None)
    if task and task.model.is_approximate:
        return replace(estimate, caveat=f"{APPROXIMATION_NOTICE} {estimate.caveat}".rstrip())
    return estimate


def compute_exact_variance(task: Task, policy: Policy) -> float | None:
    """Return the variance of the return, or None if `policy` cannot be evaluated exactly.

    That is the case, for example, for a recurrent policy or a function that samples its action.
    """
    try:
        with warnings.catch_warnings(action="ignore", category=AccuracyWarning):
            return EpisodeStatistics(task, policy).compute_moments().variance
    except ValueError, LookupError, OverflowError:
        return None


def split_rollouts(
    num_rollouts: int, seed: int | None
) -> Iterator[tuple[int, np.random.SeedSequence]]:
    """Split `num_rollouts` into chunks, and return the size and an independent seed of each."""
    num_rollouts = check_count("num_rollouts", num_rollouts)
    chunk_count = min(-(-num_rollouts // _TARGET_CHUNK_SIZE), _MAX_CHUNK_COUNT)
    chunk_seeds = np.random.SeedSequence(check_seed(seed)).spawn(chunk_count)
    return (
        ((num_rollouts + index) // chunk_count, chunk_seed)
        for index, chunk_seed in enumerate(chunk_seeds)
    )


def _sample_chunk(
    sampler: Sampler,
    episode_count: int,
    seed: np.random.SeedSequence,
    on_batch: Callable[[int], None] | None,
) -> SampleMoments:
    """Sample `episode_count` episodes, calling `on_batch` with the size of each batch."""
    moments = SampleMoments()
    for batch in sampler.sample_batches(episode_count, np.random.default_rng(seed)):
        moments = moments.merge(SampleMoments.from_batch(batch))
        if on_batch:
            on_batch(len(batch.returns))
    return moments
