"""A Gymnasium environment that samples any `Model`."""

import operator
from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from ..builders.mdp_objects import from_mdp
from ..model import Model, Outcome
from ..private_api.gymnasium_internals import get_existing_rng
from ..protocol import MDP, Step
from ..utils.argument_checks import ModelError, check_finite
from ..utils.sampling import build_categorical_distribution
from ..utils.type_aliases import Env, Floats, Mask
from .info_labels import get_info_label
from .label_conversion import register_label_conversions
from .read_only_table import FrozenDict, FrozenList, raise_read_only_error
lazy from .rendering import Canvas

# The cache of labels and action masks is cleared when its estimated size exceeds this limit.
_MAX_STATE_INFO_BYTES = 4_000_000
_STATE_INFO_OVERHEAD_BYTES = 200  # per entry, in addition to the mask's data

type ToyTextTable = dict[int, dict[int, list[Outcome]]]
type Frame = str | NDArray[np.uint8] | None
# These are plain tuples because `step` creates or unpacks one of each on every call.
type Transition = tuple[int, float, float]  # (action, probability, reward)
type _StateInfo = tuple[Hashable, NDArray[np.int8]]  # (label, action_mask)


class _ModelViews:
    """A model's arrays as memoryviews, which return Python scalars much faster than numpy does."""

    def __init__(self, model: Model) -> None:
        self.choice_offsets = model.choice_offsets.data
        self.choice_action = model.choice_action.data
        self.outcome_offsets = model.outcome_offsets.data
        self.cumulative_probabilities = model.cumulative_probabilities.data
        self.probabilities = model.prob.data
        self.next_state = model.next_state.data
        self.reward = model.reward.data
        self.terminated: memoryview[Any] = model.terminated.data


class _Cache:
    """Lazily created data that is not part of an env's state, and is not copied or pickled."""

    def __init__(self, canvas: Canvas | None = None) -> None:
        self.canvas = canvas
        self.views: _ModelViews | None = None
        self.state_infos: dict[int, _StateInfo] = {}
        self.toy_text_tables: dict[float | None, ToyTextTable] = {}  # by invalid_action_reward


class MDPEnv(gym.Env[Any, Any]):
    """An environment that samples the transitions of a `Model`.

    ## Description

    `step` samples `model`, which is also what the planners read, so simulation and planning
    cannot disagree. Each call of `reset` or `step` consumes exactly one random number.

    ## Action Space

    `Discrete(model.num_actions)`. Action `a` has the label `model.actions[a]`. An action that is
    unavailable in the current state raises `ModelError`, unless `invalid_action_reward` is set.

    ## Observation Space

    `Discrete(model.num_states)`. Observation `i` has the label `model.states[i]`.

    ## Rewards

    The reward of the sampled outcome, without discounting. An unavailable action returns
    `invalid_action_reward`.

    ## Starting State

    Sampled from `model.start`. `reset(options={"state": label})` selects a state instead.

    ## Episode End

    - Termination: the sampled outcome terminates, or the action is unavailable and
      `invalid_action_reward` is set. If the episode starts in a terminal state, the first step
      terminates with reward 0.
    - Truncation: never. Use `gymnasium.wrappers.TimeLimit` for a time limit.

    ## Information

    `reset` and `step` return these keys:

    - `state`: the label of the current state.
    - `action_mask`: an `int8` array with 1 for each available action.

    `step` also returns the sampled outcome's value of each of `model.measures`, under its name.

    ## Arguments

    Args:
        model: The model to sample. An `MDP` is converted by `from_mdp`.
        invalid_action_reward: Reward of an unavailable action, which then terminates the episode.
            If None, an unavailable action raises `ModelError`.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Attributes:
        observation: Index of the current state, or None before the first `reset`.

    Raises:
        ModelError: `model` is invalid, or `invalid_action_reward` is not a finite number.
        ValueError: `render_mode` is not supported.

    Examples:
        >>> import mdp_gym
        >>> rows = [("home", "walk", "office", 1.0, -30.0)]
        >>> env = mdp_gym.MDPEnv(mdp_gym.from_transitions(rows, start="home", ends=["office"]))
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(0)
        >>> info["state"], reward, terminated
        ('office', -30.0, True)

    ## References

    `P`, `initial_state_distrib` and `info["action_mask"]` follow the conventions of Gymnasium's
    `TaxiEnv`.
    """

    metadata = {"render_modes": ["ansi", "rgb_array", "human"], "render_fps": 2}  # noqa: RUF012
    # Attributes that `explore` must not treat as state, although they change.
    CACHE_ATTRIBUTES = ("_cache",)

    def __init__(
        self,
        model: Model | MDP,
        *,
        invalid_action_reward: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        render_modes = self.metadata["render_modes"]
        if render_mode not in (None, *render_modes):
            raise ValueError(
                f"render_mode must be None or one of {render_modes}, got {render_mode!r}"
            )
        if invalid_action_reward is not None:
            invalid_action_reward = check_finite("invalid_action_reward", invalid_action_reward)
        self.invalid_action_reward = invalid_action_reward
        self.render_mode = render_mode
        register_label_conversions()
        self._cache = _Cache()
        self.model = model if isinstance(model, Model) else from_mdp(model)

    @property
    def model(self) -> Model:
        """The model that `step` samples. Assigning one replaces the spaces and requires a reset."""
        return self._model

    @model.setter
    def model(self, model: Model) -> None:
        self._model = model
        self.observation_space = gym.spaces.Discrete(model.num_states)
        self.action_space = gym.spaces.Discrete(model.num_actions)
        self.observation: int | None = None
        self._is_running = False
        self._last_transition: Transition | None = None
        start = build_categorical_distribution(model.start)
        self._start_states: list[int] = start.support.tolist()
        self._start_cumulative_probabilities: list[float] = start.cumulative_probabilities.tolist()
        self._all_actions_mask = np.ones(model.num_actions, dtype=np.int8)
        self._cache = _Cache(self._cache.canvas)

    def __getstate__(self) -> dict[str, object]:
        return {
            name: _Cache() if isinstance(value, _Cache) else value
            for name, value in vars(self).items()
        }

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: Seed for the env's random generator. None continues the current stream.
            options: `{"state": label}` starts in that state instead of a sampled one.

        Returns:
            The index of the initial state, and `info`.

        Raises:
            ModelError: `options["state"]` is not a state label of the model.
        """
        if seed is not None:
            super().reset(seed=seed)
        uniform = (get_existing_rng(self) or self.np_random).random()
        state = self._start_states[bisect_right(self._start_cumulative_probabilities, uniform)]
        if options and "state" in options:
            state = self.model.observation_of(options["state"])
        self.set_state(state)
        if self.render_mode == "human":
            self.render()
        label, mask = self._cache.state_infos.get(state) or self._cache_state_info(state)
        return state, {"state": label, "action_mask": mask.copy()}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Sample one outcome of `action` in the current state.

        Args:
            action: Index of the action.

        Returns:
            The tuple `(observation, reward, terminated, truncated, info)`. `truncated` is False.

        Raises:
            ModelError: `action` is not in the action space, or it is unavailable and
                `invalid_action_reward` is None.
            gymnasium.error.ResetNeeded: No episode is in progress.
        """
        state = self.observation
        if state is None or not self._is_running:
            raise gym.error.ResetNeeded("no episode is in progress; call reset() before step()")
        try:
            action = operator.index(action)
        except TypeError:
            raise ModelError(self.model.format_invalid_action_error(state, action)) from None
        cache = self._cache
        views = cache.views or self._cache_views()
        choice_stop = views.choice_offsets[state + 1]
        choice = bisect_left(views.choice_action, action, views.choice_offsets[state], choice_stop)
        if choice < choice_stop and views.choice_action[choice] == action:
            uniform = (get_existing_rng(self) or self.np_random).random()
            outcome = views.outcome_offsets[choice]
            if views.cumulative_probabilities[outcome] <= uniform:
                outcome_stop = views.outcome_offsets[choice + 1]
                outcome = bisect_right(
                    views.cumulative_probabilities, uniform, outcome, outcome_stop
                )
            probability: float = views.probabilities[outcome]
            next_state = views.next_state[outcome]
            reward: float = views.reward[outcome]
            terminated = views.terminated[outcome]
        else:
            outcome = None
            [(probability, next_state, reward, terminated)] = self.outcomes(state, action)
            self.np_random.random()  # keeps the stream aligned with that of MDPVectorEnv
        self.observation = next_state
        self._last_transition = (action, probability, reward)
        self._is_running = not terminated
        if self.render_mode == "human":
            self.render()
        label, mask = cache.state_infos.get(next_state) or self._cache_state_info(next_state)
        info = {"state": label, "action_mask": mask.copy()}
        if self._model.measures:
            for name, column in self._model.measures.items():
                info[name] = 0.0 if outcome is None else column.item(outcome)
        return next_state, reward, terminated, False, info

    @property
    def last_step(self) -> Step | None:
        """The most recent step of the episode, with labels, or None directly after `reset`."""
        if self._last_transition is None:
            return None
        action, probability, reward = self._last_transition
        state_label = self.model.states[self._get_state()]
        return Step(self.model.actions[action], probability, reward, state_label)

    def set_state(
        self, observation: int, last_transition: Transition | None = None, is_running: bool = True
    ) -> None:
        """Set the current state without validating it or consuming a random number.

        Args:
            observation: Index of the state.
            last_transition: The `(action, probability, reward)` that led to the state, or None at
                the start of an episode.
            is_running: Whether `step` may be called before the next `reset`.
        """
        self.observation = observation
        self._last_transition = last_transition
        self._is_running = is_running

    def action_masks(self) -> Mask:
        """Return the current action mask, as sb3-contrib's `MaskablePPO` requires.

        Returns:
            A boolean array of length `model.num_actions`, True for each available action.

        Raises:
            gymnasium.error.ResetNeeded: `reset` has not been called.
        """
        _, mask = self._cache_state_info(self._get_state())
        return mask.astype(bool)

    def outcomes(self, observation: int, action: int) -> list[Outcome]:
        """List the outcomes from which `step` samples.

        Unlike `Model.outcomes`, this covers terminal states and applies `invalid_action_reward`.

        Args:
            observation: Index of the state.
            action: Index of the action.

        Returns:
            The outcomes, whose probabilities sum to 1.

        Raises:
            ModelError: `action` is not in the action space, or it is unavailable and
                `invalid_action_reward` is None.
        """
        model = self.model
        if 0 <= action < model.num_actions and action not in model.available(observation):
            if model.ends[observation]:  # the episode started in a terminal state
                return [Outcome(1.0, observation, 0.0, True)]
            if self.invalid_action_reward is not None:
                return [Outcome(1.0, observation, self.invalid_action_reward, True)]
        return model.outcomes(observation, action)

    @property
    def P(self) -> ToyTextTable:  # noqa: N802
        """The read-only transition table `P[state][action]` of Gymnasium's toy-text envs.

        An action for which `step` would raise has no entry. Any modification raises `TypeError`.
        """
        tables = self._cache.toy_text_tables
        if self.invalid_action_reward not in tables:
            tables[self.invalid_action_reward] = self._build_toy_text_table()
        return tables[self.invalid_action_reward]

    @P.setter
    def P(self, table: ToyTextTable) -> None:  # noqa: N802
        raise_read_only_error()

    @property
    def initial_state_distrib(self) -> Floats:
        """The start distribution, under the name that Gymnasium's toy-text envs use."""
        return self.model.start

    def render(self) -> Frame:
        """Render the current state and the most recent step.

        Returns:
            A string in mode `"ansi"`, a `(256, 640, 3)` `uint8` array in mode `"rgb_array"`, and
                None otherwise.

        Raises:
            gymnasium.error.ResetNeeded: `render_mode` is set and `reset` has not been called.
        """
        if self.render_mode is None:
            return None
        if self.render_mode == "ansi":
            return f"{self._format_state()}\n{self._format_caption()}\n"
        if self._cache.canvas is None:
            self._cache.canvas = Canvas(use_window=self.render_mode == "human")
        canvas = self._cache.canvas
        canvas.start_frame(self._format_caption())
        self._draw_state(canvas)
        return canvas.finish_frame(duration_seconds=1 / self.metadata["render_fps"])

    def close(self) -> None:
        """Close the rendering window, if one is open."""
        if self._cache.canvas:
            self._cache.canvas.close()
            self._cache.canvas = None

    def _format_state(self) -> str:
        """Return the first line of an `"ansi"` frame. Subclasses may override this."""
        return f"state {self.model.states[self._get_state()]!r}"

    def _draw_state(self, canvas: Canvas) -> None:
        """Draw the current state on `canvas`. Subclasses may override this."""
        state = self._get_state()
        available_actions = self.model.available(state) if self._is_running else []
        action_labels = [self.model.actions[action] for action in available_actions]
        canvas.draw_state(self.model.states[state], action_labels)

    def _format_caption(self) -> str:
        step = self.last_step
        if step is None:
            return "start"
        suffix = "" if self._is_running else ", terminated"
        return f"action {step.action!r}, reward {step.reward:g}{suffix}"

    def _get_state(self) -> int:
        if self.observation is None:
            raise gym.error.ResetNeeded("the env has no current state; call reset() first")
        return self.observation

    def _build_toy_text_table(self) -> ToyTextTable:
        model = self.model
        table: ToyTextTable = {}
        for state, is_terminal in enumerate(model.ends.tolist()):
            accepts_all_actions = is_terminal or self.invalid_action_reward is not None
            actions = range(model.num_actions) if accepts_all_actions else model.available(state)
            table[state] = FrozenDict(
                {action: FrozenList(self.outcomes(state, action)) for action in actions}
            )
        return FrozenDict(table)

    def _cache_state_info(self, state: int) -> _StateInfo:
        """Compute, cache and return the label and the action mask of `state`."""
        views = self._cache.views or self._cache_views()
        choice_start = views.choice_offsets[state]
        choice_stop = views.choice_offsets[state + 1]
        mask = self._all_actions_mask
        if choice_stop - choice_start < len(mask):
            mask = np.zeros(len(mask), dtype=np.int8)
            mask.put(self.model.choice_action[choice_start:choice_stop], 1)
        state_infos = self._cache.state_infos
        if len(state_infos) * (len(mask) + _STATE_INFO_OVERHEAD_BYTES) > _MAX_STATE_INFO_BYTES:
            state_infos.clear()
        state_infos[state] = (get_info_label(self.model, state), mask)
        return state_infos[state]

    def _cache_views(self) -> _ModelViews:
        self._cache.views = _ModelViews(self.model)
        return self._cache.views


def get_env_discount(env: Env) -> float:
    """Return the model's discount if `env` is or wraps an `MDPEnv`, and 1 otherwise."""
    return env.unwrapped.model.discount if isinstance(env.unwrapped, MDPEnv) else 1.0
