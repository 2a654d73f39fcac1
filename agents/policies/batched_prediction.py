"""Query an agent's `predict` method on batches of observations."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim
from gymnasium.vector.utils import concatenate, create_empty_array

from mdp_gym.utils.type_aliases import Indices

from ..task import Task
from .adapters import PredictorPolicy

# The number of network inputs in a batch, with discrete observations encoded as one-hot vectors.
_MAX_BATCH_INPUTS = 2**24
_MAX_BATCH_SIZE = 4096
# The number of states in which a batch's action is compared with that of a single query.
_VERIFIED_STATE_COUNT = 64


def predict_in_batches(
    task: Task,
    policy: PredictorPolicy,
    states: Indices,
    verify_states: Callable[[list[int]], list[Any]],
) -> Indices | None:
    """Return the action index in each of `states`, or None if the agent needs single queries.

    Stable-Baselines3's `predict` accepts a batch, but an agent may imitate only its signature. So
    the result is compared with single queries on a sample of the states.

    Args:
        task: The task whose states are queried.
        policy: The agent.
        states: The state indices.
        verify_states: Returns the outputs of single queries, after testing their determinism.
    """
    if not policy.has_batch_signature or len(states) <= _VERIFIED_STATE_COUNT:
        return None
    mapping = task.space_mapping
    try:
        input_count = flatdim(mapping.observation_space) if mapping else task.model.num_states
        batch_size = min(_MAX_BATCH_INPUTS // input_count + 1, _MAX_BATCH_SIZE)
        batches = np.split(states, range(batch_size, len(states), batch_size))
        actions = np.concatenate([_predict_batch(task, policy, batch) for batch in batches])
    except Exception:  # An error that is not caused by the batch recurs in a single query.
        return None
    # Evenly spaced states, and one for each action, since the sample may miss a rare one.
    _, first_positions = np.unique(actions, return_index=True)
    spaced_positions = np.linspace(0, len(states) - 1, _VERIFIED_STATE_COUNT).astype(np.int64)
    positions = np.union1d(spaced_positions, first_positions[:_VERIFIED_STATE_COUNT])
    outputs = verify_states(states[positions].tolist())
    is_consistent = all(map(np.array_equal, outputs, actions[positions]))
    return actions if is_consistent else None


def _predict_batch(task: Task, policy: PredictorPolicy, states: Indices) -> Indices:
    """Return the action indices for `states`, or raise an exception if the output is not those."""
    mapping = task.nontrivial_mapping
    observations: Any = states.copy()
    if mapping:
        space = mapping.observation_space
        items = list(map(mapping.get_observation, states.tolist()))
        buffer: Any = create_empty_array(space, len(items))
        observations = concatenate(space, items, buffer)
    keywords = {}
    if policy.uses_action_masks:
        keywords["action_masks"] = np.array(list(map(task.get_env_action_mask, states.tolist())))
    outputs: Any = policy.agent.predict(observations, deterministic=True, **keywords)[0]
    if mapping:
        outputs = list(map(mapping.get_action_index, outputs))
    return np.asarray(outputs).astype(np.int64, casting="safe").reshape(states.shape)
