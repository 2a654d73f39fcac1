"""The `MDP` protocol, which defines a problem by four methods over state and action labels."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Protocol, runtime_checkable

from .model import Model

# Labels are annotated as `Any` here so that implementations can use their own concrete types.


class Step(NamedTuple):
    """One outcome of an action, expressed in labels.

    Attributes:
        action: Label of the action.
        prob: Probability of this outcome, given the action.
        reward: Reward of this outcome.
        state: Label of the next state.
    """

    action: Any
    prob: float
    reward: float
    state: Any


@runtime_checkable
class MDP(Protocol):
    """A finite Markov decision process, defined by four methods.

    Any object with these methods implements the protocol; subclassing is optional. States and
    actions can be any hashable values. `from_mdp` converts such an object to a `Model`.

    Examples:
        >>> import mdp_gym
        >>> class Countdown:
        ...     def start_state(self):
        ...         return 3
        ...
        ...     def successors(self, state):
        ...         return [mdp_gym.Step(action="tick", prob=1.0, reward=-1.0, state=state - 1)]
        ...
        ...     def is_end(self, state):
        ...         return state == 0
        ...
        ...     def discount(self):
        ...         return 1.0
        >>> mdp_gym.from_mdp(Countdown()).states
        (0, 1, 2, 3)
    """

    def start_state(self) -> Any:
        """Return the start state.

        Returns:
            A state label, or a mapping from state labels to probabilities.
        """

    def successors(self, state: Any) -> Iterable[Step]:
        """Return the outcomes of all actions that are available in `state`.

        Args:
            state: Label of a nonterminal state.

        Returns:
            One `Step` per outcome. The probabilities of each action must sum to 1.
        """

    def is_end(self, state: Any) -> bool:
        """Return whether `state` is terminal.

        Args:
            state: A state label.

        Returns:
            True if an episode terminates on entering `state`.
        """

    def discount(self) -> float:
        """Return the discount factor.

        Returns:
            A number in [0, 1].
        """


class ModelBackedMDP:
    """An implementation of `MDP` that reads a `Model` with a single start state.

    Attributes:
        model: The underlying model.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def start_state(self) -> Hashable:
        """Return the start state.

        Returns:
            The label of the start state.
        """
        return self.model.states[int(self.model.start.argmax())]

    def successors(self, state: Hashable) -> list[Step]:
        """Return the outcomes of all actions that are available in `state`.

        Args:
            state: A state label.

        Returns:
            One `Step` per outcome, ordered by action. Empty if `state` is terminal.

        Raises:
            ModelError: The model has no such state.
        """
        model = self.model
        observation = model.observation_of(state)
        return [
            Step(
                action=model.actions[action],
                prob=outcome.prob,
                reward=outcome.reward,
                state=model.states[outcome.next_observation],
            )
            for action in model.available(observation)
            for outcome in model.outcomes(observation, action)
        ]

    def is_end(self, state: Hashable) -> bool:
        """Return whether `state` is terminal.

        Args:
            state: A state label.

        Returns:
            True if an episode terminates on entering `state`.

        Raises:
            ModelError: The model has no such state.
        """
        return bool(self.model.ends[self.model.observation_of(state)])

    def discount(self) -> float:
        """Return the discount factor.

        Returns:
            The model's discount factor, in [0, 1].
        """
        return self.model.discount
