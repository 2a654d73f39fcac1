"""The flat arrays of a set of logged episodes."""

from collections.abc import Sequence
from dataclasses import InitVar, dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from mdp_gym.axes import is_integer
from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..planning.result_formatting import append_approximation_notice

MAX_TRANSITIONS = 50_000_000  # about 2.5 GB for a tabular env


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """The result of `collect_episodes`: one row per transition, in the order of the steps.

    Observations and actions are in the env's own spaces. Those of an array space, or of a `Tuple`
    of `Discrete` spaces, are stacked along axis 0. Those of any other space are Python objects.

    Attributes:
        observations: The observation before each step.
        actions: The action.
        rewards: The reward.
        next_observations: The observation after the step.
        terminated: Whether the step terminated the episode.
        truncated: Whether a time limit ended the episode at this step, without termination.
        action_probs: The probability with which the policy selected the action.
        episode_ids: The index of the episode. One that starts in a terminal state has no rows.
        is_approximate: Whether the episodes were sampled from a discretized model.
    """

    observations: NDArray[Any]
    actions: NDArray[Any]
    rewards: Floats
    next_observations: NDArray[Any]
    terminated: Mask
    truncated: Mask
    action_probs: Floats
    episode_ids: Indices
    is_approximate: InitVar[bool] = False  # not a field, since fields are read as columns

    def __post_init__(self, is_approximate: bool) -> None:
        object.__setattr__(self, "is_approximate", is_approximate)

    def __repr__(self) -> str:
        episode_count = np.count_nonzero(self.terminated | self.truncated)
        text = f"Episodes({episode_count:,} episodes, {len(self.rewards):,} transitions)"
        return append_approximation_notice(text, vars(self)["is_approximate"])


def stack_elements(space: gym.Space[Any], elements: Sequence[Any]) -> NDArray[Any]:
    """Return the `elements` of `space` as an array, in the layout that `Episodes` describes."""
    if space.shape is not None:
        return np.array(elements, dtype=space.dtype).reshape(len(elements), *space.shape)
    is_discrete_tuple = isinstance(space, gym.spaces.Tuple) and all(
        isinstance(subspace, gym.spaces.Discrete) for subspace in space.spaces
    )
    if is_discrete_tuple or all(map(is_integer, elements)):
        return np.array(elements, dtype=np.int64)
    return np.fromiter(elements, dtype=object, count=len(elements))
