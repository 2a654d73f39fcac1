"""A callback that records a learning curve. Importing it requires Stable-Baselines3."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from mdp_gym.utils.argument_checks import check_count

from .learning.curve import Curve
from .learning.curves import parse_checkpoints
from .learning.training_problem import resolve_training_problem
from .policies.adapters import as_policy
from .task import Problem


class CurveCallback(BaseCallback):  # type: ignore[misc]
    """Scores an agent's deterministic policy exactly at checkpoints, and then stops its training.

    Episodes are counted over all sub-environments in the order in which they end, so the curve
    has the same axis as those of `learning_curve`.

    Args:
        num_episodes: Number of training episodes. Give `learn` enough time steps to reach it.
        checkpoints: The episode counts at which to score the policy, or a number of evenly spaced
            checkpoints. `num_episodes` is always included.
        problem: The problem on which to score. None uses the agent's training env.
        discount: Discount factor of the regrets and returns, in [0, 1]. None uses the model's.
    """

    def __init__(
        self,
        num_episodes: int,
        *,
        checkpoints: int | Iterable[int] = 100,
        problem: Problem | None = None,
        discount: float | None = None,
    ) -> None:
        super().__init__()
        self._num_episodes = check_count("num_episodes", num_episodes)
        self._checkpoints = parse_checkpoints(checkpoints, num_episodes)
        self._problem = problem
        self._discount = discount
        self._regrets: list[float] = []
        self._returns: list[float] = []
        self._step_counts: list[int] = []

    @property
    def curve(self) -> Curve:
        """The curve of this one seed. `Curve.concatenate` combines those of several.

        Raises:
            ValueError: Training stopped before `num_episodes` episodes.
        """
        if len(self._regrets) < len(self._checkpoints):
            raise ValueError(
                f"training stopped after {len(self._returns):,} of {self._num_episodes:,} "
                "episodes. Increase total_timesteps; the callback stops training after the last"
            )
        curve = Curve.from_arrays(
            self._checkpoints,
            self._regrets,
            returns=self._returns[: self._num_episodes],
            steps=self._step_counts[: self._num_episodes],
            seeds=[self.model.seed or 0],
        )
        return replace(curve, is_approximate=self._reference.task.model.is_approximate)

    def _on_training_start(self) -> None:
        self._prepare_scoring()
        self._partial_returns = np.zeros(self.training_env.num_envs)
        self._partial_step_counts = np.zeros(self.training_env.num_envs, dtype=np.int64)
        self._score_due_checkpoints()

    def _on_step(self) -> bool:
        normalizer = self.model.get_vec_normalize_env()
        rewards = normalizer.get_original_reward() if normalizer else self.locals["rewards"]
        self._partial_returns += self._reference.task.discount**self._partial_step_counts * rewards
        self._partial_step_counts += 1
        is_done = self.locals["dones"]
        self._returns += self._partial_returns[is_done].tolist()
        self._step_counts += self._partial_step_counts[is_done].tolist()
        self._partial_returns[is_done] = 0
        self._partial_step_counts[is_done] = 0
        self._score_due_checkpoints()
        return len(self._returns) < self._num_episodes

    def _prepare_scoring(self) -> None:
        problem = self.training_env if self._problem is None else self._problem
        resolved = resolve_training_problem(problem, self._discount, average=False, progress=False)
        if resolved.reference is None:
            raise ValueError(
                "the env has no finite model, and therefore no exact regret. To score on an "
                "approximation, pass problem=mdp_gym.discretize(env)"
            )
        self._reference = resolved.reference

    def _score_due_checkpoints(self) -> None:
        reached_count = int(self._checkpoints.searchsorted(len(self._returns), "right"))
        if reached_count == len(self._regrets):
            return
        if self.model.get_vec_normalize_env():  # its statistics change the observations
            self._prepare_scoring()
        policy = as_policy(self.model)
        regret = self._reference.compute_policy_regret(policy, uses_masks=policy.uses_action_masks)
        self._regrets += [regret] * (reached_count - len(self._regrets))
