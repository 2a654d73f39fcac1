"""The `Learner` protocol and the tabular epsilon-greedy baselines."""

from typing import Any, Protocol, override, runtime_checkable

import numpy as np

from mdp_gym.utils.type_aliases import Env, Floats

from ..policies.adapters import PolicyLike
from . import update_rules
from .baseline import Baseline
from .empirical_model import TransitionCounts
from .schedules import Schedule
from .update_rules import TRANSITION_DTYPE

_MAX_BUFFER_SIZE = 2**20  # Transitions between two solves of the model-based learner.


@runtime_checkable
class Learner(Protocol):
    """The interface of a reinforcement learning agent that `learning_curve` can train.

    A learner may also define `end_episode()`, which is called after every episode, whether it
    terminated or was truncated.
    """

    def get_action(self, observation: Any) -> Any:
        """Select the action to take during training.

        Args:
            observation: The env's current observation.

        Returns:
            An action in the env's action space, which may be exploratory.
        """

    def incorporate_feedback(
        self, observation: Any, action: Any, reward: float, next_observation: Any, terminated: bool
    ) -> None:
        """Learn from one transition.

        Args:
            observation: The observation before the step.
            action: The action that was taken.
            reward: The reward of the step.
            next_observation: The observation after the step.
            terminated: Whether the step terminated the episode. It is False on truncation.
        """

    @property
    def policy(self) -> PolicyLike:
        """The current policy without exploration, in any form that `score` accepts."""


class QLearning(Baseline):
    """Q-learning: off-policy temporal-difference control.

    The update target is the reward plus the discounted maximum Q value of the next state.

    Args:
        env: The env to learn. Its action space must be finite.
        seed: Seed of the learner's random generator.
        epsilon: Probability of a uniformly random action, or a function from the 0-based episode to
            that probability. None uses 0.2.
        step_size: A step size in [0, 1], or a function from the 0-based episode to one. None uses
            `15 / (15 + n)` for a state-action pair that has been updated `n` times.
        initial_value: The Q value of every pair before training.
        discount: Discount factor in [0, 1]. None uses the one that `learning_curve` scores with or,
            outside `learning_curve`, the env's.

    Raises:
        ModelError: An argument is out of range, or the Q table would exceed the memory limit.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> learner = mdp_agents.QLearning(mdp_gym.DiceGameEnv(), seed=0, step_size=0.5)
        >>> learner.incorporate_feedback(0, 0, 10.0, 1, terminated=True)
        >>> learner.q_table[0].tolist()
        [5.0, 0.0]
    """

    @override
    def _update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        update_rules.update_q_learning(
            self.learner_state, state, action, reward, next_state, terminated
        )


class Sarsa(Baseline):
    """SARSA: on-policy temporal-difference control.

    The update target is the reward plus the discounted Q value of the action that is taken next.

    Args:
        env: The env to learn. Its action space must be finite.
        seed: Seed of the learner's random generator.
        epsilon: Probability of a uniformly random action, or a function from the 0-based episode to
            that probability. None uses 0.1.
        step_size: A step size in [0, 1], or a function from the 0-based episode to one. None uses
            `10 / (10 + n)` for a state-action pair that has been updated `n` times.
        initial_value: The Q value of every pair before training.
        discount: Discount factor in [0, 1]. None uses the one that `learning_curve` scores with or,
            outside `learning_curve`, the env's.

    Raises:
        ModelError: An argument is out of range, or the Q table would exceed the memory limit.
    """

    _DEFAULT_EPSILON = 0.1
    _STEP_SIZE_DECAY = 10.0

    @override
    def _update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        update_rules.update_sarsa(
            self.learner_state, state, action, reward, next_state, terminated, self.rng
        )


class ModelFreeMonteCarlo(Baseline):
    """First-visit Monte Carlo control.

    The update target is the discounted return that follows the first visit to a state-action pair
    in an episode. On truncation, and after every 10,000 steps of an episode, the return is
    bootstrapped from the maximum Q value of the last state.

    Args:
        env: The env to learn. Its action space must be finite.
        seed: Seed of the learner's random generator.
        epsilon: Probability of a uniformly random action, or a function from the 0-based episode to
            that probability. None uses 0.1.
        step_size: A step size in [0, 1], or a function from the 0-based episode to one. None uses
            `5 / (5 + n)` for a state-action pair that has been updated `n` times.
        initial_value: The Q value of every pair before training.
        discount: Discount factor in [0, 1]. None uses the one that `learning_curve` scores with or,
            outside `learning_curve`, the env's.

    Raises:
        ModelError: An argument is out of range, or the Q table would exceed the memory limit.
    """

    _DEFAULT_EPSILON = 0.1
    _STEP_SIZE_DECAY = 5.0
    _BUFFER_SIZE = 10_000

    @override
    def _finish_episode(self) -> None:
        update_rules.back_up_truncated_episode(self.learner_state)

    @override
    def _update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        update_rules.update_monte_carlo(
            self.learner_state, state, action, reward, next_state, terminated
        )


class ModelBasedMonteCarlo(Baseline):
    """Certainty-equivalence control: periodically solves the maximum-likelihood model.

    The model is solved at a discount of at most 0.999999. A state-action pair that has not been
    tried has the Q value `initial_value`.

    Args:
        env: The env to learn. Its action space must be finite.
        seed: Seed of the learner's random generator.
        epsilon: Probability of a uniformly random action, or a function from the 0-based episode to
            that probability. None uses 0.2.
        initial_value: The Q value of every pair before training.
        discount: Discount factor in [0, 1]. None uses the one that `learning_curve` scores with or,
            outside `learning_curve`, the env's.

    Raises:
        ModelError: An argument is out of range, or the Q table would exceed the memory limit.
    """

    _BUFFER_SIZE = 32

    def __init__(
        self,
        env: Env,
        seed: int | None = None,
        *,
        epsilon: Schedule | None = None,
        initial_value: float = 0.0,
        discount: float | None = None,
    ) -> None:
        super().__init__(env, seed, epsilon=epsilon, initial_value=initial_value, discount=discount)
        self._counts = TransitionCounts.create_empty()

    @override
    def run_deferred_updates(self) -> None:
        """Solve the model if the transition buffer is full."""
        current = self.learner_state
        if current.buffer_length[0] < len(current.buffer):
            return
        self._counts = self._count_transitions()
        current.q_values[:] = self._counts.compute_q_table(current)
        current.buffer_length[0] = 0
        # Geometric growth keeps the solves a small part of the training time.
        buffer_size = min(len(current.buffer) * 5 // 4, _MAX_BUFFER_SIZE)
        self.learner_state = current._replace(buffer=np.zeros(buffer_size, dtype=TRANSITION_DTYPE))

    @override
    def _update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        is_buffer_full = update_rules.append_transition(
            self.learner_state, state, action, reward, next_state, terminated
        )
        if is_buffer_full:
            self.run_deferred_updates()

    @override
    def _compute_q_table(self) -> Floats:
        """Return the optimal Q values of the model of all observed transitions."""
        return self._count_transitions().compute_q_table(self.learner_state)[: self._row_count]

    def _count_transitions(self) -> TransitionCounts:
        """Return the counts of all transitions, including those that are still buffered."""
        current = self.learner_state
        return self._counts.with_transitions(current.buffer[: current.buffer_length[0]])
