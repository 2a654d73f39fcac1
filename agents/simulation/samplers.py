"""Samplers of episode returns: compiled for a tabular policy, and through `env.step` otherwise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdp_gym.envs.wrapper_inspection import get_time_limit
from mdp_gym.introspection.env_preservation import SharedEnv
from mdp_gym.utils.argument_checks import check_count
from mdp_gym.utils.sampling import (
    CategoricalDistribution,
    build_categorical_distribution,
    compute_cumulative_probabilities,
)
from mdp_gym.utils.type_aliases import Env, Floats, Indices

from ..engine.core.rounding import EPS
from ..engine.core.sparse_mdp import NO_CHOICE, SparseMDP, search_cdf
from ..engine.jit.decorators import inline_function
from ..engine.jit.intrinsics import to_signed, to_unsigned
from ..engine.jit.kernel import kernel
from ..policies.action_selectors import make_action_selector
from ..policies.base import ActionSelector, Policy
from ..policies.conversion import get_episode_limit, to_tabular_policy
from ..policies.induced_chain import build_chain_and_choices
from ..policies.tabular import TabularPolicy
from ..task import Task
from .estimates import EpisodeBatch, ValueRange
from .rollout import is_in_terminal_state

UNLIMITED_STEPS = 2**62
"""A step limit that is never reached, and to which a kernel can add without int64 overflow."""

# Episodes per batch, which bounds the memory use and the interval between progress reports.
_TABLE_BATCH_SIZE = 16_384
_STEP_BATCH_SIZE = 256
# The kernel returns to Python after about this many steps, so that Ctrl-C is handled.
_STEPS_PER_INTERRUPT_CHECK = 10_000_000

# The episode that is in progress when the kernel returns. There is none if `t` is 0.
_SUSPENDED_EPISODE_DTYPE = np.dtype(
    [
        ("t", np.int64),
        ("episode_return", np.float64),
        ("discount_weight", np.float64),
        ("choice", np.uint32),
    ]
)


class CutoffReason(Enum):
    """The limit that stops an episode that has not terminated."""

    TIME_LIMIT = auto()
    EFFECTIVE_HORIZON = auto()
    MAX_STEPS = auto()


class Cutoff(NamedTuple):
    """The number of steps after which an episode is stopped, and the limit that requires it."""

    step_count: int
    reason: CutoffReason

    def count_truncations(self, stopped_count: int) -> int:
        """Return how many of `stopped_count` stopped episodes are reported as truncated.

        Raises:
            ValueError: An episode was stopped by `max_steps`.
        """
        if stopped_count and self.reason is CutoffReason.MAX_STEPS:
            raise ValueError(
                f"an episode did not terminate within max_steps={self.step_count:,} steps, and "
                "truncating it would bias the mean. Increase max_steps or, if the policy never "
                "terminates, use a discount below 1, a time limit, or policy_evaluation"
            )
        return stopped_count if self.reason is CutoffReason.TIME_LIMIT else 0


@dataclass(frozen=True)
class TableSampler:
    """Samples the episodes of a tabular policy in compiled code.

    Attributes:
        mdp: The MDP in which `choices` are made.
        cumulative_probabilities: The cumulative probability of each outcome within its choice.
        choices: The policy's choice by step and state. A single row applies at every step.
        start_distribution: The distribution of the initial state.
        cutoff: The limit on the length of an episode.
    """

    mdp: SparseMDP
    cumulative_probabilities: Floats
    choices: Indices
    start_distribution: CategoricalDistribution
    cutoff: Cutoff

    def sample_batches(
        self, episode_count: int, rng: np.random.Generator
    ) -> Iterator[EpisodeBatch]:
        """Yield batches that total `episode_count` episodes. Each reuses the previous buffer."""
        # Unpickled arrays are writeable, which numba would compile as a new signature.
        mdp = self.mdp.with_fields()
        returns = np.empty(min(episode_count, _TABLE_BATCH_SIZE))
        suspended_episode = np.zeros(1, dtype=_SUSPENDED_EPISODE_DTYPE)
        remaining_count = episode_count
        while remaining_count:
            completed_count, stopped_count = _simulate_episodes(
                mdp,
                self.cumulative_probabilities,
                self.choices,
                self.start_distribution,
                self.cutoff.step_count,
                self.cutoff.reason is CutoffReason.MAX_STEPS,
                rng,
                suspended_episode,
                returns[:remaining_count],
            )
            if completed_count:
                yield EpisodeBatch(
                    returns=returns[:completed_count],
                    truncated_count=self.cutoff.count_truncations(stopped_count),
                )
            remaining_count -= completed_count


@dataclass(frozen=True)
class StepSampler:
    """Samples episodes through `env.step`, querying the policy at each step."""

    env: SharedEnv
    policy: Policy
    discount: float
    cutoff: Cutoff

    def sample_batches(
        self, episode_count: int, rng: np.random.Generator
    ) -> Iterator[EpisodeBatch]:
        """Yield batches that total `episode_count` episodes, then restore the env's state."""
        with self.env.acquire() as env:
            select_action = make_action_selector(self.policy, env, rng)
            seed = int(rng.integers(2**31))
            env.action_space.seed(seed + 1)  # The env itself may sample from its action space.
            for start in range(0, episode_count, _STEP_BATCH_SIZE):
                batch_size = min(_STEP_BATCH_SIZE, episode_count - start)
                yield self._sample_batch(env, select_action, batch_size, None if start else seed)

    def _sample_batch(
        self, env: Env, select_action: ActionSelector, batch_size: int, seed: int | None
    ) -> EpisodeBatch:
        """Run `batch_size` episodes, of which the first is reset with `seed`."""
        returns = np.empty(batch_size)
        truncated_count = 0
        lengths = set()
        rewards: set[float] = set()
        for episode in range(batch_size):
            observation, _ = env.reset(seed=None if episode else seed)
            returns[episode], length, truncated = self._run_episode(
                env, observation, select_action, rewards
            )
            truncated_count += truncated
            lengths.add(length)
        return EpisodeBatch(
            returns=returns,
            truncated_count=truncated_count,
            reward_range=ValueRange(min(rewards), max(rewards)) if rewards else ValueRange(),
            length_range=ValueRange(min(lengths), max(lengths)),
        )

    def _run_episode(
        self, env: Env, observation: Any, select_action: ActionSelector, rewards: set[float]
    ) -> tuple[float, int, bool]:
        """Return an episode's `(return, length, truncated)`, and add its rewards to `rewards`."""
        if is_in_terminal_state(env):
            return 0.0, 0, False
        episode_return = 0.0
        discount_weight = 1.0
        reward = 0.0
        discount = self.discount
        for t in range(self.cutoff.step_count):
            action = select_action(observation, t, reward)
            observation, raw_reward, terminated, truncated, _ = env.step(action)
            reward = float(raw_reward)
            rewards.add(reward)
            episode_return += discount_weight * reward
            discount_weight *= discount
            if terminated or truncated:
                return episode_return, t + 1, not terminated
        return episode_return, self.cutoff.step_count, bool(self.cutoff.count_truncations(1))


type Sampler = TableSampler | StepSampler


def make_env_sampler(env: Env, policy: Policy, discount: float, max_steps: int) -> StepSampler:
    """Return a sampler for an env that has no trusted transition table."""
    cutoff = _select_cutoff(get_time_limit(env) or policy.horizon, discount, max_steps)
    return StepSampler(env=SharedEnv(env), policy=policy, discount=discount, cutoff=cutoff)


def make_task_sampler(task: Task, policy: Policy, max_steps: int) -> Sampler:
    """Return a sampler that draws transitions from the model of `task`."""
    time_limit = get_episode_limit(task, policy)
    cutoff = _select_cutoff(time_limit, task.discount, max_steps)
    if not isinstance(policy, TabularPolicy):
        env = SharedEnv(task.make_env())
        return StepSampler(env=env, policy=policy, discount=task.discount, cutoff=cutoff)
    tabular = to_tabular_policy(task, policy, time_limit)
    if tabular.horizon is not None:
        check_count("the policy's horizon", tabular.horizon)
    mdp, choices = build_chain_and_choices(task, tabular, cutoff.step_count)
    cumulative_probabilities = compute_cumulative_probabilities(
        mdp.probability, mdp.outcome_offsets
    )
    return TableSampler(
        mdp=mdp,
        cumulative_probabilities=cumulative_probabilities,
        choices=mdp.get_first_choices()[None] if choices is None else choices,
        start_distribution=build_categorical_distribution(task.model.start),
        cutoff=cutoff,
    )


def compute_effective_horizon(discount: float) -> float:
    """Return the number of steps after which `discount**t` is below the unit roundoff."""
    if discount == 0:
        return 1
    if discount == 1:
        return math.inf
    return math.ceil(math.log(EPS / 2) / math.log(discount))


def _select_cutoff(time_limit: int | None, discount: float, max_steps: int) -> Cutoff:
    max_steps = min(check_count("max_steps", max_steps), UNLIMITED_STEPS)
    if time_limit is not None and time_limit <= max_steps:
        # Run to the time limit even beyond the effective horizon, to count the truncations.
        return Cutoff(int(time_limit), CutoffReason.TIME_LIMIT)
    effective_horizon = compute_effective_horizon(discount)
    if effective_horizon <= max_steps:
        return Cutoff(int(effective_horizon), CutoffReason.EFFECTIVE_HORIZON)
    return Cutoff(max_steps, CutoffReason.MAX_STEPS)


@inline_function
def _sample_index(
    cumulative_probabilities: Floats, start: int, count: int, rng: np.random.Generator
) -> int:
    """Sample one of the `count` indices from `start`. If `count` is 1, draw no random number."""
    return search_cdf(cumulative_probabilities, start, count, rng.random()) if count > 1 else start


@kernel
def _simulate_episodes(
    mdp: SparseMDP,
    cumulative_probabilities: Floats,
    choices: Indices,
    start_distribution: CategoricalDistribution,
    max_steps: int,
    abort_at_max_steps: bool,
    rng: np.random.Generator,
    suspended_episode: NDArray[np.void],
    returns: Floats,
) -> tuple[int, int]:
    """Write episode returns to `returns` until it is full or an interrupt check is due.

    An unfinished episode is saved in `suspended_episode`, from which the next call resumes it.
    Return the number of completed episodes, and how many of those were stopped at `max_steps`.
    """
    remaining_steps = _STEPS_PER_INTERRUPT_CHECK
    stopped_count = 0
    last_row = len(choices) - 1
    start_states = start_distribution.support
    episode = 0
    suspended = suspended_episode[0]
    t = to_signed(suspended["t"])
    episode_return = suspended["episode_return"]
    discount_weight = suspended["discount_weight"]
    choice = suspended["choice"]
    while (
        episode < len(returns)
        and remaining_steps > 0
        and not (stopped_count and abort_at_max_steps)
    ):
        if t == 0:
            start_index = _sample_index(
                start_distribution.cumulative_probabilities, 0, len(start_states), rng
            )
            episode_return = 0.0
            discount_weight = 1.0
            choice = choices[0, to_unsigned(start_states[start_index])]
        first_step = t
        stop_step = min(max_steps, t + _STEPS_PER_INTERRUPT_CHECK)
        while choice != NO_CHOICE and t < stop_step:
            start = to_signed(mdp.outcome_offsets[choice])
            outcome_count = to_signed(mdp.outcome_offsets[choice + 1]) - start
            outcome = to_unsigned(
                _sample_index(cumulative_probabilities, start, outcome_count, rng)
            )
            episode_return += discount_weight * mdp.outcome_reward[outcome]
            discount_weight *= mdp.discount
            t += 1
            choice = choices[to_unsigned(min(t, last_row)), mdp.next_state[outcome]]
        remaining_steps -= t - first_step
        if choice == NO_CHOICE or t == max_steps:
            returns[episode] = episode_return
            stopped_count += to_signed(choice != NO_CHOICE)
            episode += 1
            t = 0
    suspended["t"] = t
    suspended["episode_return"] = episode_return
    suspended["discount_weight"] = discount_weight
    suspended["choice"] = choice
    return episode, stopped_count
