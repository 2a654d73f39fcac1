"""The trainer interface, and the training loop that runs any learner through `env.step`."""

from typing import NamedTuple, Protocol

import numpy as np

from mdp_gym.utils.type_aliases import Env, Floats, Indices, Mask

from ..simulation.rollout import is_in_terminal_state
from .learners import Learner
from .online_regret import RegretTracker


class TrainingHistory(NamedTuple):
    """Statistics of one training run, with one entry per episode.

    Attributes:
        returns: The discounted return.
        step_counts: The number of steps.
        reached_max_steps: Whether `max_steps` truncated the episode.
        online_regret: The online regret, or 0 if it is unavailable.
    """

    returns: Floats
    step_counts: Indices
    reached_max_steps: Mask
    online_regret: Floats

    @classmethod
    def allocate(cls, episode_count: int) -> TrainingHistory:
        """Return a zero-filled history of `episode_count` episodes."""
        return cls(
            returns=np.zeros(episode_count),
            step_counts=np.zeros(episode_count, dtype=np.int64),
            reached_max_steps=np.zeros(episode_count, dtype=bool),
            online_regret=np.zeros(episode_count),
        )


class Trainer(Protocol):
    """A training loop that returns regularly, so that its caller can report progress or stop."""

    def run_episodes(self, history: TrainingHistory, start: int, stop: int) -> int:
        """Run a prefix of the episodes in `range(start, stop)`, and record them in `history`.

        Return the index of the first episode that is not complete.
        """


class StepTrainer:
    """A `Trainer` that calls the learner's methods and `env.step`."""

    def __init__(
        self,
        env: Env,
        learner: Learner,
        *,
        discount: float,
        regret_tracker: RegretTracker | None,
        max_steps: int,
        seed: int,
    ) -> None:
        self._env = env
        self._learner = learner
        self._discount = discount
        self._regret_tracker = regret_tracker
        self._max_steps = max_steps
        self._seed = seed
        env.action_space.seed(seed + 1)  # Learners often explore with `action_space.sample()`.

    def run_episodes(self, history: TrainingHistory, start: int, stop: int) -> int:
        """Run the single episode `start`, and return `start + 1`."""
        env = self._env
        learner = self._learner
        observation, info = env.reset(seed=None if start else self._seed)
        episode_return = 0.0
        discount_weight = 1.0
        step_count = 0
        done = is_in_terminal_state(env)
        tracker = None if done else self._regret_tracker
        if tracker:
            tracker.start_episode(observation, info)
        while not done and step_count < self._max_steps:
            action = learner.get_action(observation)
            if isinstance(observation, np.ndarray):  # `step` may overwrite the array.
                observation = observation.copy()
            next_observation, raw_reward, terminated, truncated, info = env.step(action)
            reward = float(raw_reward)
            done = terminated or truncated
            if tracker:
                tracker.record_step(action, next_observation, reward, done, info)
            learner.incorporate_feedback(observation, action, reward, next_observation, terminated)
            observation = next_observation
            episode_return += discount_weight * reward
            discount_weight *= self._discount
            step_count += 1
        if hasattr(learner, "end_episode"):
            learner.end_episode()
        if tracker:
            tracker.end_episode()
            history.online_regret[start] = tracker.episode_regret
        history.returns[start] = episode_return
        history.step_counts[start] = step_count
        history.reached_max_steps[start] = not done
        return start + 1
