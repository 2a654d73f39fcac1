"""The interface that every policy representation implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

type PolicyQuery = Callable[[Any, int, ArrayLike | None], object]
"""Maps `(observation, t, action_mask)` to an action, or to the probability of each action."""

type ActionSelector = Callable[[Any, int, float], Any]
"""Maps `(observation, t, previous_reward)` to the action to pass to `env.step`."""


class UndefinedActionError(ValueError):
    """A policy was queried in a state for which it defines no action."""


class Policy(ABC):
    """A mapping from an observation and the step count `t` to an action.

    Attributes:
        horizon: Number of steps for which the policy is defined, or None if it is unlimited.
        is_time_dependent: Whether the action depends on `t`.
        uses_action_masks: Whether queries should pass the env's action mask.
    """

    horizon: int | None = None
    is_time_dependent = False
    uses_action_masks = False

    @abstractmethod
    def make_query(self, *, is_sequential: bool) -> PolicyQuery:
        """Return a function that queries the policy.

        Args:
            is_sequential: Whether the queries will follow the steps of episodes in order, so that
                a recurrent policy can carry its state from one to the next.
        """
