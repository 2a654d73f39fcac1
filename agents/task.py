"""Conversion of every accepted problem type to a `Task`."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import gymnasium as gym
import numpy as np

from mdp_gym import MDP, MDPEnv, MDPVectorEnv, Model, from_mdp
from mdp_gym.alignment import align_values
from mdp_gym.axes import Axis
from mdp_gym.env_models import get_trusted_model, get_verified_model
from mdp_gym.envs.action_masks import encode_action_mask
from mdp_gym.envs.explored import ExploredEnv, get_space_mapping
from mdp_gym.envs.logged_spaces import get_logged_mapping
from mdp_gym.envs.space_mapping import SpaceMapping
from mdp_gym.envs.wrapper_inspection import find_action_masks_method, get_time_limit
from mdp_gym.exploration.explore import explore_with_settings
from mdp_gym.exploration.settings import ExplorationSettings
from mdp_gym.introspection.env_preservation import SharedEnv
from mdp_gym.introspection.sb3_adapter import is_env, to_single_env
from mdp_gym.labelled_data import split_labels
from mdp_gym.utils.argument_checks import check_count, check_finite, check_fraction
from mdp_gym.utils.type_aliases import Env, Floats, Mask

from .engine.core.options import Method, Options
from .engine.core.sparse_mdp import SparseMDP, build_sparse_mdp

Problem = gym.Env[Any, Any] | MDPVectorEnv | Model | MDP


@dataclass(frozen=True)
class Task:
    """A model, a discount factor, and the episode settings that an env adds to the model.

    Attributes:
        model: The transition model.
        discount: Discount factor, which overrides `model.discount`.
        time_limit: Number of steps after which an episode is truncated, if any.
        invalid_action_reward: Reward of an unavailable action. If None, taking one is an error.
        space_mapping: Mapping between the model and the spaces of an explored env, or the logged
            values of an empirical model.
        load_unmasked_task: Returns the same task with the env's action masks ignored. None if the
            model was not restricted by masks.
    """

    model: Model
    discount: float
    time_limit: int | None = None
    invalid_action_reward: float | None = None
    space_mapping: SpaceMapping | None = None
    load_unmasked_task: Callable[[], Task] | None = None

    @property
    def nontrivial_mapping(self) -> SpaceMapping | None:
        """`space_mapping`, or None if observations and actions are the model's own indices."""
        mapping = self.space_mapping
        return None if mapping is None or mapping.is_identity else mapping

    @property
    def observation_axis(self) -> Axis:
        """The labels by which a user refers to states. Several states may share one."""
        mapping = self.nontrivial_mapping
        return Axis("state", mapping.observation_labels) if mapping else self.model.state_axis

    def get_observed_label(self, state: int) -> Hashable:
        """Return the label in `observation_axis` of the state with index `state`."""
        if mapping := self.nontrivial_mapping:
            return mapping.observation_labels[int(mapping.observation_indices[state])]
        return self.model.states[state]

    def get_env_action_mask(self, state: int) -> Mask:
        """Return the action mask of `state`, in the layout of the env's `action_masks`."""
        is_available: Mask = self.model.action_mask[state]
        if mapping := self.space_mapping:
            return encode_action_mask(mapping.action_space, is_available)
        return is_available

    def align_state_values(
        self,
        name: str,
        values: object,
        *,
        other_axes: Sequence[Axis] = (),
        required: Mask | bool = True,
    ) -> Floats:
        """Apply `align_values` to an argument with one entry per state, or per observation."""
        state_axis = self.model.state_axis
        mapping = self.nontrivial_mapping
        labelled = split_labels(values)
        keys = labelled.keys[0].labels if labelled else None
        observation_axis = self.observation_axis
        axes = [observation_axis, *other_axes]
        if mapping is None or not keys or _has_hidden_state_key(keys, state_axis, observation_axis):
            return align_values(name, values, [state_axis, *other_axes], required=required)
        is_required = np.zeros(tuple(map(len, axes)), dtype=bool)
        np.logical_or.at(is_required, mapping.observation_indices, required)
        return align_values(name, values, axes, required=is_required)[mapping.observation_indices]

    def build_sparse_mdp(self) -> SparseMDP:
        """Return the solver's representation of the model at this task's discount."""
        return build_sparse_mdp(self.model, self.discount)

    def with_rewards(self, reward: Floats) -> Task:
        """Return a copy with `reward` for each outcome, and reward 0 for an invalid action."""
        return replace(
            self,
            model=self.model.with_unchecked_reward(reward),
            invalid_action_reward=None if self.invalid_action_reward is None else 0.0,
        )

    def with_horizon(self, horizon: int | None) -> Task:
        """Return a copy whose time limit is at most `horizon`."""
        if horizon is None:
            return self
        horizon = check_count("horizon", horizon, minimum=0)
        return replace(self, time_limit=min(horizon, self.time_limit or horizon))

    def is_done_within(self, step_count: int | None) -> bool:
        """Return whether every episode terminates or truncates within `step_count` steps.

        That is known only if the model's states include the step count.
        """
        if self.space_mapping is None or step_count is None:
            return False
        return bool(self.space_mapping.max_episode_length <= step_count)

    def build_start_mask(self) -> Mask:
        """Return the mask of start states, with a final entry for the sink of the `SparseMDP`."""
        return np.append(self.model.start > 0, False)

    def make_env(self) -> MDPEnv:
        """Return a new env with this task's dynamics and no time limit."""
        if self.space_mapping:
            return ExploredEnv(self.model, self.space_mapping)
        return MDPEnv(self.model, invalid_action_reward=self.invalid_action_reward)


def _has_hidden_state_key(keys: Sequence[object], states: Axis, observations: Axis) -> bool:
    """Return whether a key is the label of a state that its observation does not identify."""
    return any(
        observations.find_key(key) is None and states.find_key(key) is not None for key in keys
    )


def resolve_task(
    problem: Problem,
    discount: float | None = None,
    *,
    masked: bool = False,
    horizon: int | None = None,
    measures: tuple[str, ...] = (),
    progress: bool = False,
) -> Task:
    """Convert `problem` to a task, exploring an env that has no verified transition table.

    Args:
        problem: An env, a `Model`, or an object that implements `MDP`.
        discount: Discount factor. None uses the model's.
        masked: Whether a custom `action_masks` method takes precedence over the env's table.
        horizon: Number of steps after which the model of an explored env may be truncated.
        measures: Names of measures to read from an env's `info`, or from the attributes of an
            `MDP`'s steps.
        progress: Whether to show a progress bar during exploration.
    """
    if measures and not (isinstance(problem, Model) or is_env(problem)):
        problem = from_mdp(cast(MDP, problem), measures=measures)
    task = resolve_task_without_exploration(problem, discount, masked, get_verified_model)
    env = get_steppable_env(problem)
    if task and (not measures or env is None or isinstance(env.unwrapped, MDPEnv)):
        return task
    assert env is not None
    settings = ExplorationSettings(horizon=horizon, measures=measures, progress=progress)
    task = resolve_task(explore_with_settings(env, settings), discount)
    if not find_action_masks_method(env):
        return task
    return replace(task, load_unmasked_task=_UnmaskedTaskLoader(SharedEnv(env), settings, discount))


def resolve_episodic_task(
    problem: Problem,
    discount: float | None,
    masked: bool,
    horizon: int | None,
    progress: bool = False,
    measures: tuple[str, ...] = (),
) -> Task:
    """Convert `problem` to a task truncated at the smaller of `horizon` and its time limit."""
    env = get_steppable_env(problem)
    step_limits = [get_time_limit(env)] if env else []
    if horizon is not None:
        step_limits.append(check_count("horizon", horizon, minimum=0))
    step_limit = min(filter(None, step_limits), default=None)
    task = resolve_task(
        problem, discount, masked=masked, horizon=step_limit, measures=measures, progress=progress
    )
    return task.with_horizon(horizon)


@dataclass
class _UnmaskedTaskLoader:
    """Explores an env without its action masks on the first call, and caches the task."""

    env: SharedEnv
    settings: ExplorationSettings
    discount: float | None
    task: Task | None = None

    def __call__(self) -> Task:
        if self.task is None:
            with self.env.acquire() as env:
                explored_env = explore_with_settings(env, self.settings._replace(masked=False))
            self.task = resolve_task(explored_env, self.discount)
        return self.task


def resolve_task_without_exploration(
    problem: Problem,
    discount: float | None,
    masked: bool,
    get_model: Callable[[Env], Model | None] = get_trusted_model,
) -> Task | None:
    """Convert `problem` to a task, or return None for an env that would have to be explored.

    That is the case if `get_model` returns None, or if `masked` is set and the env has custom
    action masks, which its transition table does not reflect.
    """
    if discount is not None:
        discount = check_fraction("discount", discount)
    if isinstance(problem, Model):
        return _create_task(problem, discount, space_mapping=get_logged_mapping(problem))
    if isinstance(problem, MDPVectorEnv):
        return _create_task(
            problem.model,
            discount,
            time_limit=problem.max_episode_steps,
            invalid_action_reward=problem.invalid_action_reward,
        )
    if not is_env(problem):
        return _create_task(from_mdp(cast(MDP, problem)), discount)
    env = to_single_env(problem)
    model = None if masked and has_custom_action_masks(env) else get_model(env)
    if model is None:
        return None
    base_env = env.unwrapped
    invalid_action_reward = base_env.invalid_action_reward if isinstance(base_env, MDPEnv) else None
    return _create_task(
        model,
        discount,
        time_limit=get_time_limit(env),
        invalid_action_reward=invalid_action_reward,
        space_mapping=get_space_mapping(env),
    )


def _create_task(
    model: Model,
    discount: float | None,
    *,
    time_limit: int | None = None,
    invalid_action_reward: float | None = None,
    space_mapping: SpaceMapping | None = None,
) -> Task:
    """Create a task whose discount defaults to the model's."""
    return Task(
        model=model,
        discount=model.discount if discount is None else discount,
        time_limit=time_limit,
        invalid_action_reward=invalid_action_reward,
        space_mapping=space_mapping,
    )


def has_custom_action_masks(env: Env) -> bool:
    """Return whether `env` has an `action_masks` method other than that of `MDPEnv`."""
    method = find_action_masks_method(env)
    return method is not None and getattr(method, "__func__", None) is not MDPEnv.action_masks


def get_steppable_env(problem: Problem) -> Env | None:
    """Return `problem` as a single env, or None for a model, an `MDP` or an `MDPVectorEnv`."""
    if not is_env(problem) or isinstance(problem, MDPVectorEnv):
        return None
    return to_single_env(problem)


def compute_start_value(model: Model, values: Floats) -> float:
    """Return the mean of `values` under the start distribution of `model`."""
    start_states = np.flatnonzero(model.start)
    with np.errstate(invalid="ignore"):  # The mean of +inf and -inf is NaN by design.
        return float((model.start[start_states] * values[start_states]).sum())


def build_solver_options(method: Method | None, tolerance: float) -> Options:
    """Validate `tolerance` and return the solver options for `method`."""
    return Options(method=method, tolerance=check_tolerance(tolerance))


def check_tolerance(tolerance: float) -> float:
    """Return `tolerance` as a float, or raise `ValueError` unless it is in (0, 1)."""
    if not 0 < check_finite("tolerance", tolerance) < 1:
        raise ValueError(f"tolerance must be a relative error in (0, 1), got {tolerance}")
    return float(tolerance)
