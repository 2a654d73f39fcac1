"""The online regret of a vector env."""

from collections.abc import Iterator
from contextlib import closing
from hashlib import sha256
from pickle import PicklingError
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from mdp_gym import MDPVectorEnv, ModelError
from mdp_gym.envs.wrapper_inspection import get_layers
from mdp_gym.utils.type_aliases import Env, Floats, Mask

from ..task import Problem, Task, has_custom_action_masks, resolve_episodic_task
from .batch_trackers import ArrayTracker, BatchTracker, LoopTracker
from .online_regret import RegretTracker, compute_regret_table, select_discount
from .suboptimality_gaps import GapTable

type _VectorEnv = VectorEnv[Any, Any, Any]


class VectorRecordRegret(VectorWrapper[Any, Any, Any, Any, Any]):
    """`RecordRegret` for a vector env, in any autoreset mode.

    `info["regret"]` is an array with the regret of each sub-environment's step, and
    `info["_regret"]` is False for a step that only resets. When episodes end,
    `info["episode_regret"]` has their discounted sums, and `info["_episode_regret"]` marks them.

    Apply it inside any vector wrapper that changes observations, actions or rewards.

    Args:
        envs: A vector env of finite envs. The sub-environments of a `SyncVectorEnv` or an
            `AsyncVectorEnv` may differ. Those of the latter are created once more, to be solved.
        discount: Discount factor in [0, 1]. None uses the model's.
        average: Whether to use the long-run average reward, as in `RecordRegret`.
        single_env: An env that is equivalent to every sub-environment. It is required unless `envs`
            is an `MDPVectorEnv`, a `SyncVectorEnv` or an `AsyncVectorEnv`.

    Raises:
        ValueError: Both `discount` and `average` are set.
        ModelError: No finite model can be extracted, or its Q values over all steps would exceed
            the memory limit.
        UndefinedValueError: The optimal value is infinite or undefined.

    Examples:
        >>> import gymnasium as gym, mdp_agents
        >>> envs = mdp_agents.VectorRecordRegret(gym.make_vec("DiceGame-v0", 2))
        >>> observations, info = envs.reset(seed=0)
        >>> *_, info = envs.step([0, 1])  # Quit, and stay.
        >>> info["regret"].round(6).tolist()
        [2.0, 0.0]
    """

    def __init__(
        self,
        envs: _VectorEnv,
        *,
        discount: float | None = None,
        average: bool = False,
        single_env: Env | None = None,
    ) -> None:
        super().__init__(envs)
        self._tracker = _create_tracker(envs, single_env, discount, average)
        self._resets_in_same_step = _get_autoreset_mode(envs) is AutoresetMode.SAME_STEP
        self._is_resetting: Mask | None = None  # Ended and not yet reset, or None if none has.
        self._all_envs_mask = np.ones(envs.num_envs, dtype=bool)
        self._zeros = np.zeros(envs.num_envs)
        self._was_reset = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset the sub-environments and their accumulated regrets.

        Args:
            seed: Passed to the wrapped env.
            options: Passed to the wrapped env. `"reset_mask"` selects the sub-environments.

        Returns:
            The wrapped env's observations and `info`.
        """
        # Gymnasium's vector envs remove the mask from `options`.
        reset_mask = np.array((options or {}).get("reset_mask", self._all_envs_mask))
        observations, info = self.env.reset(seed=seed, options=options)
        self._tracker.start_episodes(reset_mask, observations, info)
        self._tracker.observe_states(observations)
        if self._is_resetting is not None:
            self._is_resetting = self._is_resetting & ~reset_mask
        self._was_reset |= bool(reset_mask.all())
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Floats, Mask, Mask, dict[str, Any]]:
        """Step the sub-environments and record the regrets of `actions`.

        Args:
            actions: Passed to the wrapped env.

        Returns:
            The wrapped env's result, with the regrets added to a copy of `info`.

        Raises:
            gymnasium.error.ResetNeeded: This wrapper has not reset all sub-environments.
            ModelError: A transition is not in the env's model.
        """
        if not self._was_reset:
            raise gym.error.ResetNeeded("call reset() for all sub-environments before step()")
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        tracker = self._tracker
        is_done = terminated | truncated
        is_resetting = self._is_resetting
        regrets = tracker.record_steps(is_resetting, actions, observations, rewards, is_done, info)
        tracker.observe_states(observations)
        is_stepped = self._all_envs_mask.copy() if is_resetting is None else ~is_resetting
        info = {**info, "regret": regrets, "_regret": is_stepped}
        if is_resetting is not None:
            tracker.start_episodes(is_resetting, observations, info)
        self._is_resetting = None
        if np.count_nonzero(is_done):
            info["episode_regret"] = np.where(is_done, tracker.episode_regrets, self._zeros)
            info["_episode_regret"] = is_done.copy()
            if self._resets_in_same_step:
                tracker.start_episodes(is_done, observations, info)
            else:
                self._is_resetting = is_done
        return observations, rewards, terminated, truncated, info


def _get_autoreset_mode(envs: _VectorEnv) -> AutoresetMode:
    base_envs = envs.unwrapped
    if isinstance(base_envs, SyncVectorEnv | AsyncVectorEnv):
        # Their `metadata` is shared with every other vector env of the same env class.
        return base_envs.autoreset_mode
    return AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def _create_tracker(
    envs: _VectorEnv, single_env: Env | None, discount: float | None, average: bool
) -> BatchTracker:
    discount = select_discount(discount, average=average)

    def solve_problem(problem: Problem) -> tuple[Task, GapTable]:
        task = resolve_episodic_task(problem, discount, masked=True, horizon=None)
        return task, compute_regret_table(task, average=average)

    source = _remove_monitoring_wrappers(envs) if single_env is None else single_env
    if isinstance(source, gym.Env | MDPVectorEnv):
        task, gap_table = solve_problem(source)
        # Another env may continue after a masked action, which only `RegretTracker` can follow.
        can_ignore_masks = isinstance(source, gym.Env) and has_custom_action_masks(source)
        if task.nontrivial_mapping is None and not can_ignore_masks:
            return ArrayTracker(task, gap_table, envs.num_envs)
        return LoopTracker([RegretTracker(task, gap_table) for _ in range(envs.num_envs)], envs)
    solution_by_digest: dict[bytes | int, tuple[Task, GapTable]] = {}
    trackers = []
    for index, env in enumerate(_iterate_sub_envs(source)):
        digest = _compute_digest(env) or index
        if digest not in solution_by_digest:
            solution_by_digest[digest] = solve_problem(env)
        trackers.append(RegretTracker(*solution_by_digest[digest]))
    return LoopTracker(trackers, envs)


def _remove_monitoring_wrappers(envs: _VectorEnv) -> _VectorEnv:
    """Return the vector env inside the wrappers that are known to leave its steps unchanged."""
    wrappers = gym.wrappers.vector
    monitoring_classes = (
        VectorRecordRegret,
        wrappers.HumanRendering,
        wrappers.RecordEpisodeStatistics,
        wrappers.RecordVideo,
    )
    while isinstance(envs, VectorWrapper):
        if type(envs) not in monitoring_classes:
            raise ModelError(
                f"{type(envs).__name__} may change the env's steps. Apply VectorRecordRegret "
                "inside it, or pass an equivalent single_env"
            )
        envs = envs.env
    return envs


def _iterate_sub_envs(envs: _VectorEnv) -> Iterator[Env]:
    if isinstance(envs, SyncVectorEnv):
        yield from envs.envs
    elif isinstance(envs, AsyncVectorEnv):
        for create_env in envs.env_fns:
            with closing(create_env()) as env:
                yield env
    else:
        raise ModelError(
            f"a {type(envs).__name__} does not expose its sub-environments; pass an equivalent "
            "single_env"
        )


def _compute_digest(env: Env) -> bytes | None:
    """Return a digest that is equal only for identical envs, or None if `env` has none."""
    # `EzPickle` would serialize only the constructor's arguments.
    layers = [(type(layer), vars(layer)) for layer in get_layers(env)]
    try:
        return sha256(cloudpickle.dumps(layers)).digest()
    except PicklingError, TypeError:  # For example, it has an open file.
        return None
