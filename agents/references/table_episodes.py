"""Log the episodes of a tabular policy in compiled code."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdp_gym.utils.argument_checks import check_size
from mdp_gym.utils.sampling import (
    CategoricalDistribution,
    build_categorical_distribution,
    compute_cumulative_probabilities,
)
from mdp_gym.utils.type_aliases import Floats, Indices

from ..engine.average_reward.renewal import find_recurrent_states, restrict_to_reachable
from ..engine.core.sparse_mdp import SparseMDP, compute_offsets, search_cdf
from ..engine.jit.decorators import inline_function
from ..engine.jit.intrinsics import Index, to_signed
from ..engine.jit.kernel import kernel
from ..policies.base import Policy
from ..policies.conversion import get_episode_limit
from ..policies.decision_rules import Support
from ..simulation.samplers import UNLIMITED_STEPS
from ..task import Task
from .episodes import MAX_TRANSITIONS, Episodes, stack_elements
from .policy_process import PolicyProcess

_INVALID = -1  # the choice and the outcome of an unavailable action
_BATCH_SIZE = 2**16  # transitions per kernel call


class _ActionTable(NamedTuple):
    """The entries of a policy's `Support`, grouped for sampling.

    Attributes:
        offsets: The first entry of group `state * rule_count + step`, followed by the entry count.
        cumulative_probabilities: The cumulative probability of each entry within its group.
        choices: The model's choice for each entry, or `_INVALID`.
        rule_count: The number of decision rules. The last also applies to all later steps.
    """

    offsets: Indices
    cumulative_probabilities: Floats
    choices: Indices
    rule_count: int


def collect_table_episodes(
    task: Task, policy: Policy, episode_count: int, rng: np.random.Generator
) -> Episodes:
    """Sample `episode_count` episodes of `policy` from the model of `task`."""
    model = task.model
    horizon = get_episode_limit(task, policy)
    process = PolicyProcess.build(task, policy, horizon)
    if horizon is None:
        _check_termination(process)
    rules = process.policy.rules.truncate(horizon)
    support = rules.compute_support(~model.ends)
    table = _build_action_table(task, support, len(rules.array))
    entries, outcomes, episode_ids = _sample_transitions(task, table, horizon, episode_count, rng)

    # The last element, at the index `_INVALID`, is for an unavailable action.
    states = support.states[entries]
    next_states = np.where(outcomes == _INVALID, states, model.next_state[outcomes])
    rewards = np.append(model.reward, task.invalid_action_reward or 0.0)[outcomes]
    terminated = np.append(model.terminated, True)[outcomes]
    if task.space_mapping:
        terminated &= ~task.space_mapping.is_truncating[next_states]
    is_last = np.diff(episode_ids, append=episode_count) > 0
    observations, actions = _list_env_elements(task)
    return Episodes(
        observations=observations[states],
        actions=actions[support.actions[entries]],
        rewards=rewards,
        next_observations=observations[next_states],
        terminated=terminated,
        truncated=is_last & ~terminated,
        action_probs=support.probabilities[entries],
        episode_ids=episode_ids.copy(),
        is_approximate=model.is_approximate,
    )


def _check_termination(process: PolicyProcess) -> None:
    is_recurrent, _ = find_recurrent_states(restrict_to_reachable(process.mdp, process.start))
    if is_recurrent.any():
        state = process.task.model.state_axis.format_entry(int(is_recurrent.argmax()))
        raise ValueError(
            f"the policy never terminates once it reaches {state}, and there is no time limit; "
            "pass horizon, the number of steps after which to truncate an episode"
        )


def _build_action_table(task: Task, support: Support, rule_count: int) -> _ActionTable:
    model = task.model
    groups = support.states * rule_count + support.steps
    offsets = compute_offsets(np.bincount(groups, minlength=model.num_states * rule_count))
    choice_table = model.tabulate_choice_values(np.arange(len(model.choice_action)), _INVALID)
    return _ActionTable(
        offsets=offsets,
        cumulative_probabilities=compute_cumulative_probabilities(support.probabilities, offsets),
        choices=choice_table[support.states, support.actions],
        rule_count=rule_count,
    )


def _list_env_elements(task: Task) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the env's observation for each state, and its action for each action index."""
    mapping = task.nontrivial_mapping
    if mapping is None:
        return np.arange(task.model.num_states), np.arange(task.model.num_actions)
    observations = stack_elements(mapping.observation_space, mapping.observations)
    actions = stack_elements(mapping.action_space, mapping.actions)
    # The mapping is cached, so the caller must not be able to modify its objects.
    return deepcopy(observations)[mapping.observation_indices], deepcopy(actions)


def _sample_transitions(
    task: Task,
    table: _ActionTable,
    horizon: int | None,
    episode_count: int,
    rng: np.random.Generator,
) -> Indices:
    """Return three rows: the entry in `table`, the outcome and the episode of each transition."""
    mdp = task.build_sparse_mdp()
    start = build_categorical_distribution(task.model.start)
    max_steps = UNLIMITED_STEPS if horizon is None else min(horizon, UNLIMITED_STEPS)
    cursor = np.zeros(3, dtype=np.int64)
    batches: list[Indices] = []
    while cursor[0] < episode_count:
        batch = np.empty((3, _BATCH_SIZE), dtype=np.int64)
        row_count = _fill_batch(
            mdp,
            task.model.cumulative_probabilities,
            table,
            start,
            max_steps,
            episode_count,
            rng,
            cursor,
            batch,
        )
        check_size("transitions", len(batches) * _BATCH_SIZE + row_count, MAX_TRANSITIONS)
        batches.append(batch[:, :row_count])
    return np.concatenate(batches, axis=1)


@inline_function
def _sample_in_group(
    cumulative_probabilities: Floats, offsets: Indices, group: Index, rng: np.random.Generator
) -> int:
    start = to_signed(offsets[group])
    count = to_signed(offsets[group + 1]) - start
    return search_cdf(cumulative_probabilities, start, count, rng.random())


@kernel
def _fill_batch(
    mdp: SparseMDP,
    cumulative_probabilities: Floats,
    table: _ActionTable,
    start: CategoricalDistribution,
    max_steps: int,
    episode_count: int,
    rng: np.random.Generator,
    cursor: Indices,
    batch: Indices,
) -> int:
    """Write transitions to the columns of `batch`, and return their number.

    `cursor` holds the episode, its step and its state, from which the next call continues.
    """
    episode = to_signed(cursor[0])
    t = to_signed(cursor[1])
    state = to_signed(cursor[2])
    count = 0
    while episode < episode_count and count < batch.shape[1]:
        if t == 0:
            index = search_cdf(start.cumulative_probabilities, 0, len(start.support), rng.random())
            state = to_signed(start.support[index])
        if t == max_steps or mdp.choice_offsets[state] == mdp.choice_offsets[state + 1]:
            episode += 1
            t = 0
            continue
        group = state * table.rule_count + min(t, table.rule_count - 1)
        entry = _sample_in_group(table.cumulative_probabilities, table.offsets, group, rng)
        choice = table.choices[entry]
        outcome = _INVALID
        state = len(mdp.choice_offsets) - 2  # the sink
        if choice != _INVALID:
            outcome = _sample_in_group(cumulative_probabilities, mdp.outcome_offsets, choice, rng)
            state = to_signed(mdp.next_state[outcome])
        batch[0, count] = entry
        batch[1, count] = outcome
        batch[2, count] = episode
        count += 1
        t += 1
    cursor[0] = episode
    cursor[1] = t
    cursor[2] = state
    return count
