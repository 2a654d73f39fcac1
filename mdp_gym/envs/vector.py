"""A vector env that steps all sub-environments of one model with array operations."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from ..model import Model
from ..protocol import MDP
from ..utils.argument_checks import ModelError, check_count, check_size
from ..utils.type_aliases import Floats, Indices, Mask
from .env import Frame, MDPEnv, Transition
from .info_labels import build_label_array
from .uniform_streams import UniformStreams
from .vector_tables import VectorTables
from .wrapper_inspection import uses_dynamics_from

_MAX_NUM_ENVS = 1_000_000
_NO_TIME_LIMIT = -1  # as in `gym.make(max_episode_steps=-1)`


class _RenderState(NamedTuple):
    """What a sub-environment's frame shows in addition to its state."""

    last_transition: Transition | None = None
    is_running: bool = True


class MDPVectorEnv(VectorEnv[Any, Any, Any]):
    """A vectorized `MDPEnv`.

    ## Description

    All sub-environments are stepped together with array operations. For equal seeds, the
    observations, rewards, flags and infos equal those of a `SyncVectorEnv` of `MDPEnv`s.

    ## Action Space

    `MultiDiscrete`, with one action index for each sub-environment.

    ## Observation Space

    `MultiDiscrete`, with one state index for each sub-environment.

    ## Rewards

    Those of `MDPEnv`. In `NEXT_STEP` mode, the step that resets a sub-environment has reward 0.

    ## Starting State

    Sampled from `model.start`, independently for each sub-environment. See `reset` for options.

    ## Episode End

    - Termination: as in `MDPEnv`.
    - Truncation: after `max_episode_steps` steps.

    `autoreset_mode` selects what follows the end of a sub-environment's episode:

    - `NEXT_STEP`: the next step resets it, and ignores its action.
    - `SAME_STEP`: the same step resets it, and returns the last observation and info as
      `info["final_obs"]` and `info["final_info"]`.
    - `DISABLED`: the caller must reset it, with `options={"reset_mask": ...}`.

    ## Information

    The keys of `MDPEnv`, batched. As in Gymnasium, `info["_" + key]` marks the sub-environments
    for which `info[key]` is set.

    ## Arguments

    Args:
        model: The model to sample. An `MDPEnv` also supplies its rendering, and the defaults for
            `env_options`.
        num_envs: Number of sub-environments, at most 1,000,000.
        max_episode_steps: Time limit of an episode. None or -1 means no limit.
        autoreset_mode: A `gymnasium.vector.AutoresetMode`, or its value.
        **env_options: The keyword arguments of `MDPEnv`: `invalid_action_reward` and
            `render_mode`.

    Raises:
        ModelError: An argument is invalid, or `model` is an env that overrides `step` or `reset`.

    Examples:
        >>> import mdp_gym
        >>> envs = mdp_gym.MDPVectorEnv(mdp_gym.FlakyTramMDP(), 3)
        >>> observations, info = envs.reset(seed=0)
        >>> observations, rewards, terminated, truncated, info = envs.step([0, 0, 0])
        >>> info["state"].tolist(), rewards.tolist()
        ([2, 2, 2], [-1.0, -1.0, -1.0])

    ## References

    Seeding, autoreset and the batching of `info` follow `gymnasium.vector.SyncVectorEnv`.
    """

    def __init__(
        self,
        model: Model | MDP | MDPEnv,
        num_envs: int,
        *,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **env_options: Any,
    ) -> None:
        self.num_envs = check_count("num_envs", num_envs)
        check_size("sub-environments (num_envs)", num_envs, _MAX_NUM_ENVS)
        if max_episode_steps in (None, _NO_TIME_LIMIT):
            self.max_episode_steps = None
        else:
            self.max_episode_steps = check_count("max_episode_steps", max_episode_steps)
        env = _make_template_env(model, env_options)
        self._template_env = env
        self.model = env.model
        self.render_mode = env.render_mode
        self.invalid_action_reward = env.invalid_action_reward
        self.autoreset_mode = _parse_autoreset_mode(autoreset_mode)
        self.metadata = {**env.metadata, "autoreset_mode": self.autoreset_mode}
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, num_envs)
        self.action_space = batch_space(env.action_space, num_envs)

        self._tables = VectorTables(self.model, self.invalid_action_reward)
        self._num_actions = self.model.num_actions
        self._action_masks = self.model.action_mask.view(np.int8)
        self._state_labels = build_label_array(self.model)
        # If False, no sampled outcome has a negative next state, and `step` skips that check.
        self._may_keep_state = self.invalid_action_reward is not None or bool(
            self.model.ends[self._tables.start.support].any()
        )

        self._streams = UniformStreams(num_envs)
        self._all_envs_mask = np.ones(num_envs, dtype=bool)
        self._was_reset = np.zeros(num_envs, dtype=bool)
        self._all_were_reset = False
        self._is_done = np.zeros(num_envs, dtype=bool)
        self._observations = np.zeros(num_envs, dtype=np.int64)
        self._step_counts = np.zeros(num_envs, dtype=np.int64)
        self._render_states = [_RenderState()] * num_envs  # updated only if render_mode is set

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Indices, dict[str, Any]]:
        """Start an episode in every sub-environment, or in selected ones.

        Args:
            seed: One seed for each sub-environment, or an integer, which gives sub-environment `i`
                the seed `seed + i`. None continues the current stream.
            options: `"state"` is the label of the state to start in. `"reset_mask"` is a boolean
                array that selects the sub-environments to reset.

        Returns:
            The observations of all sub-environments, and `info`.

        Raises:
            ValueError: `seed` or `options["reset_mask"]` does not match `num_envs`.
            ModelError: `options["state"]` is not a state label of the model.
        """
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        seeds = [None] * self.num_envs if seed is None else seed
        if len(seeds) != self.num_envs:
            raise ValueError(
                f"seed must be an integer or a sequence of length {self.num_envs}, "
                f"got length {len(seeds)}"
            )
        options = options or {}
        reset_mask = np.asarray(options.get("reset_mask", self._all_envs_mask))
        if reset_mask.shape != (self.num_envs,) or reset_mask.dtype != bool or not reset_mask.any():
            raise ValueError(
                f"reset_mask must be {self.num_envs} booleans with at least one True, "
                f"got {reset_mask!r}"
            )
        start_state = self.model.observation_of(options["state"]) if "state" in options else None

        for index in np.flatnonzero(reset_mask).tolist():
            self._streams.initialize_stream(index, seeds[index])
        self._start_episodes(reset_mask)
        if start_state is not None:
            self._observations[reset_mask] = start_state
            self._may_keep_state = True  # start_state may be terminal
        self._was_reset[reset_mask] = True
        self._all_were_reset = bool(self._was_reset.all())

        info = self._build_partial_info(reset_mask)
        if self.render_mode == "human":
            self.render()
        return self._observations.copy(), info

    def step(self, actions: ArrayLike) -> tuple[Indices, Floats, Mask, Mask, dict[str, Any]]:
        """Step every sub-environment, and reset finished ones as `autoreset_mode` specifies.

        Args:
            actions: One action index for each sub-environment.

        Returns:
            The batched tuple `(observations, rewards, terminated, truncated, info)`.

        Raises:
            ModelError: `actions` is not `num_envs` integers, an action is not in the action space,
                or an action is unavailable and `invalid_action_reward` is None.
            gymnasium.error.ResetNeeded: Some sub-environment has never been reset, or its episode
                has ended and `autoreset_mode` is `DISABLED`.
        """
        if not self._all_were_reset:
            raise gym.error.ResetNeeded("call reset() for every sub-environment before step()")
        is_resetting = self._is_done
        if self.autoreset_mode is AutoresetMode.DISABLED and is_resetting.any():
            raise gym.error.ResetNeeded(
                f"the episode of sub-environment {is_resetting.argmax()} has ended and autoreset "
                "is disabled; call reset(options={'reset_mask': terminated | truncated})"
            )
        tables = self._tables
        actions = np.asarray(actions)
        outcomes = self._get_first_outcomes(actions)
        uniforms = self._streams.draw_all()
        tables.advance_outcomes(outcomes, uniforms)
        if len(tables.start.support) > 1:
            outcomes[is_resetting] += tables.sample_start_indices(uniforms[is_resetting])

        observations = tables.next_state.take(outcomes)
        if self._may_keep_state:
            observations = np.where(observations < 0, self._observations, observations)
        rewards = tables.reward.take(outcomes)
        terminated = tables.terminated.take(outcomes)
        if self.max_episode_steps is None:
            truncated = np.zeros(self.num_envs, dtype=bool)
        else:
            self._step_counts += 1
            self._step_counts *= ~is_resetting
            truncated = self._step_counts >= self.max_episode_steps
        self._observations = observations
        self._is_done = terminated | truncated

        if self.render_mode:
            self._update_render_states(actions, rewards, terminated, is_resetting)
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._is_done.any():
            info = self._reset_in_same_step(outcomes)
        else:
            info = self._build_info(self._all_envs_mask)
            if tables.measures:
                self._add_measures(info, outcomes, ~is_resetting)  # a reset has no measures
        if self.render_mode == "human":
            self.render()
        return self._observations.copy(), rewards, terminated, truncated, info

    def action_masks(self) -> Mask:
        """Return the current action masks.

        Returns:
            A boolean array of shape `(num_envs, num_actions)`, True for each available action.
        """
        return self._action_masks[self._observations].astype(bool)

    def render(self) -> tuple[Frame, ...] | None:  # type: ignore[override]
        """Render the current state of every sub-environment.

        Returns:
            One result of `MDPEnv.render` for each sub-environment, or None if `render_mode` is
                None.
        """
        if self.render_mode is None:
            return None
        frames = []
        for observation, render_state in zip(
            self._observations.tolist(), self._render_states, strict=True
        ):
            self._template_env.set_state(
                observation, render_state.last_transition, render_state.is_running
            )
            frames.append(self._template_env.render())
        return tuple(frames)

    def close_extras(self, **kwargs: Any) -> None:
        """Close the rendering window, if one is open. Gymnasium calls this from `close`.

        Args:
            **kwargs: Ignored.
        """
        self._template_env.close()

    def _start_episodes(self, mask: Mask) -> None:
        """Sample a start state for each sub-environment in `mask`."""
        env_indices = np.flatnonzero(mask)
        start_indices = self._tables.sample_start_indices(self._streams.draw_selected(env_indices))
        self._observations[env_indices] = self._tables.start.support[start_indices]
        self._step_counts[env_indices] = 0
        self._is_done[env_indices] = False
        if self.render_mode:
            for index in env_indices:
                self._render_states[index] = _RenderState()

    def _reset_in_same_step(self, outcomes: Indices) -> dict[str, Any]:
        """Reset the sub-environments whose episode just ended, and return the step's info."""
        is_done = self._is_done.copy()
        final_observations = np.full(self.num_envs, None)
        final_observations[is_done] = self._observations[is_done]
        final_info = self._build_partial_info(is_done)
        self._add_measures(final_info, outcomes, is_done)
        self._start_episodes(is_done)
        info = self._build_info(self._all_envs_mask)
        self._add_measures(info, outcomes, ~is_done)
        return info | {
            "final_obs": final_observations,
            "_final_obs": is_done,
            "final_info": final_info,
            "_final_info": is_done.copy(),
        }

    def _get_first_outcomes(self, actions: NDArray[Any]) -> Indices:
        """Validate `actions`, and return the first outcome of each one or of the autoreset."""
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise ModelError(
                f"actions must be {self.num_envs} integers, got an array of dtype {actions.dtype} "
                f"and shape {actions.shape}"
            )
        tables = self._tables
        pair_indices = self._observations * self._num_actions
        signed_actions = actions.astype(np.int64, copy=False)
        pair_indices += signed_actions
        np.putmask(pair_indices, self._is_done, tables.reset_offset)
        # As an unsigned integer, a negative action also exceeds the upper bound.
        is_invalid = signed_actions.view(np.uint64) >= self._num_actions
        if np.count_nonzero(is_invalid):
            self._reject_actions(actions, is_invalid & ~self._is_done)
        outcomes: Indices = tables.first_outcomes.take(pair_indices)
        if tables.has_error_actions:
            self._reject_actions(actions, outcomes < 0)
        return outcomes

    def _reject_actions(self, actions: Indices, is_invalid: Mask) -> None:
        """Raise `ModelError` for the first action in `is_invalid`, if there is one."""
        if not np.count_nonzero(is_invalid):
            return
        index = is_invalid.argmax()
        message = self.model.format_invalid_action_error(
            int(self._observations[index]), int(actions[index])
        )
        raise ModelError(f"sub-environment {index}: {message}")

    def _build_info(self, is_present: Mask) -> dict[str, Any]:
        return {
            "state": self._state_labels.take(self._observations),
            "_state": is_present.copy(),
            "action_mask": self._action_masks.take(self._observations, axis=0),
            "_action_mask": is_present.copy(),
        }

    def _build_partial_info(self, is_present: Mask) -> dict[str, Any]:
        """Like `_build_info`, with Gymnasium's fill values outside `is_present`."""
        info = self._build_info(is_present)
        is_absent = ~is_present
        info["action_mask"][is_absent] = 0
        info["state"][is_absent] = None if self._state_labels.dtype == object else 0
        return info

    def _add_measures(self, info: dict[str, Any], outcomes: Indices, is_present: Mask) -> None:
        if not np.count_nonzero(is_present):
            return
        for name, column in self._tables.measures.items():
            info[name] = np.where(is_present, column.take(outcomes), 0.0)
            info[f"_{name}"] = is_present.copy()

    def _update_render_states(
        self, actions: Indices, rewards: Floats, terminated: Mask, is_resetting: Mask
    ) -> None:
        # No frame shows the probability of a transition, so it is recorded as NaN.
        self._render_states = [
            _RenderState() if was_reset else _RenderState((action, np.nan, reward), is_running)
            for action, reward, is_running, was_reset in zip(
                actions.tolist(), rewards.tolist(), ~terminated, is_resetting, strict=True
            )
        ]


def _parse_autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        values = [member.value for member in AutoresetMode]
        raise ModelError(
            f"autoreset_mode must be an AutoresetMode or one of {values}, got {mode!r}"
        ) from None


def _make_template_env(model: Model | MDP | MDPEnv, env_options: dict[str, Any]) -> MDPEnv:
    """Create the single env that validates `env_options` and renders the frames."""
    if not isinstance(model, MDPEnv):
        return MDPEnv(model, **env_options)
    if not uses_dynamics_from(model, MDPEnv):
        raise ModelError(
            f"{type(model).__name__} overrides step or reset, which MDPVectorEnv would not call; "
            "use gymnasium.vector.SyncVectorEnv"
        )
    env = copy(model)
    validated_env = MDPEnv(model.model, **env_options)
    for name in env_options:
        setattr(env, name, getattr(validated_env, name))
    return env
