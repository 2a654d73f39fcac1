"""Greedy policies over a learned Q table.

At discount 1, a deterministic zero-reward transition has the value of its next state. The Q values
of approaching the goal and of following a zero-reward cycle are then equal up to noise, although
following the cycle forever returns 0. The greedy actions are corrected to leave such cycles.
"""

from collections.abc import Callable, Hashable
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import dijkstra

from mdp_gym.envs.action_masks import decode_action_mask
from mdp_gym.envs.space_mapping import make_observation_key
from mdp_gym.utils.type_aliases import Floats, Indices, Mask

# The cost of a step as a fraction of the state's value. It breaks ties in favor of shorter paths.
_RELATIVE_STEP_COST = 1e-12


def compute_greedy_actions(q_values: Floats, zero_reward_successors: Indices) -> Indices:
    """Return the greedy action in each state, avoiding zero-reward cycles of positive value.

    The states with a positive value and their deterministic zero-reward transitions form a graph,
    in which every other action is an exit. Each of those states takes the first action of the path
    to an exit that loses the least Q value.

    Args:
        q_values: Q value by state and action, or -inf for an unavailable action.
        zero_reward_successors: By state and action, the next state of a deterministic zero-reward
            transition, or a negative number for any other.
    """
    state_count = len(q_values)
    greedy_actions: Indices = q_values.argmax(axis=1)
    values = q_values.max(axis=1)
    is_positive = values > 0
    greedy_successors = zero_reward_successors[np.arange(state_count), greedy_actions]
    if not (is_positive & (greedy_successors >= 0)).any():
        return greedy_actions

    exit_node = state_count
    node_count = state_count + 1
    states, actions = np.nonzero(is_positive[:, None] & (q_values > -np.inf))
    targets = zero_reward_successors[states, actions]
    targets = np.where((targets >= 0) & is_positive[targets], targets, exit_node)
    costs = values[states] - q_values[states, actions] + _RELATIVE_STEP_COST * values[states]
    # Keep the cheapest of parallel edges, whose costs the sparse matrix would otherwise sum.
    order = np.argsort(costs, kind="stable")
    _, first_indices = np.unique((states * node_count + targets)[order], return_index=True)
    edges = order[first_indices]
    reverse_graph = csr_array(
        (costs[edges], (targets[edges], states[edges])), shape=(node_count, node_count)
    )
    _, next_nodes = dijkstra(reverse_graph, indices=exit_node, return_predecessors=True)
    path_edges = edges[targets[edges] == next_nodes[states[edges]]]
    greedy_actions[states[path_edges]] = actions[path_edges]
    return greedy_actions


def read_action_mask(space: gym.Space[Any], env_mask: ArrayLike) -> Mask:
    """Return whether each action index is available, given the result of `action_masks()`."""
    if isinstance(space, gym.spaces.MultiDiscrete | gym.spaces.MultiBinary):
        return decode_action_mask(space, env_mask)
    return np.asarray(env_mask, dtype=bool)


def get_table_row(
    q_values: Floats, row_by_key: dict[Hashable, int] | None, observation: Any
) -> Floats:
    """Return the Q values of `observation`, which are 0 if it has no row.

    `row_by_key` has the row of each observation key, or is None if the observation is the row.
    """
    if row_by_key is None:
        row: int | None = int(observation)
    else:
        row = row_by_key.get(make_observation_key(observation))
    return np.zeros(q_values.shape[1]) if row is None else np.nan_to_num(q_values[row])


class GreedyPredictor:
    """A greedy policy for an env with action masks, or whose observations are not indices.

    Args:
        get_q_values: Returns the finite Q value of each action index, given an observation.
        action_space: The env's action space.
        actions: The env's action for each action index.
    """

    def __init__(
        self,
        get_q_values: Callable[[Any], Floats],
        action_space: gym.Space[Any],
        actions: list[Any],
    ) -> None:
        self._get_q_values = get_q_values
        self._action_space = action_space
        self._actions = actions

    def predict(
        self, observation: Any, action_masks: ArrayLike | None = None, **options: object
    ) -> tuple[Any, None]:
        """Return the best action in `action_masks`."""
        values = self._get_q_values(observation)
        if action_masks is not None:
            values = np.where(read_action_mask(self._action_space, action_masks), values, -np.inf)
        return self._select_output(values), None

    def __call__(self, observation: Any) -> Any:
        """Return the best action for `observation`."""
        action, _ = self.predict(observation)
        return action

    def _select_output(self, values: Floats) -> Any:
        return self._actions[int(values.argmax())]
