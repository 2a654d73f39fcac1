"""Build the finite model that approximates a continuous env."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np

from ..envs.explored import ExploredEnv
from ..envs.space_mapping import enumerate_actions, is_index_space, make_label
from ..envs.wrapper_inspection import get_time_limit
from ..introspection.sb3_adapter import to_single_env
from ..model import Model, assemble_model
from ..utils.argument_checks import (
    MAX_OUTCOMES,
    ModelError,
    check_count,
    check_fraction,
    check_size,
)
from ..utils.progress import show_progress_bar
from ..utils.type_aliases import Env, Floats, Labels
from ..validation import OutcomeRows
from .grid import InterpolationGrid
from .grid_mapping import GridMapping
from .simulator import Simulator
from .state_spaces import Bounds, Conversion, StateSetter, StateSpace, get_default_state_space

# Building needs about 70 bytes per outcome.
_MAX_GRID_OUTCOMES = MAX_OUTCOMES // 2
_DEFAULT_POINT_COUNT = 10_000
_START_SAMPLE_COUNT = 2000
_STEPS_PER_BATCH = 4096
_MIN_STEPS_FOR_PROGRESS = 100_000  # a few seconds for a typical env


def discretize(
    env: Env,
    bins: int | Sequence[int] | None = None,
    *,
    bounds: Bounds | None = None,
    actions: Iterable[Any] | None = None,
    set_state: StateSetter | None = None,
    to_state: Conversion | None = None,
    to_observation: Conversion | None = None,
    periodic: Sequence[str | int] | None = None,
    num_samples: int | None = None,
    discount: float | None = None,
    progress: bool | None = None,
) -> Env:
    """Approximate an env that has continuous states by a finite model on a regular grid.

    Each action is taken in each grid point, and the next state is distributed over the surrounding
    points with multilinear weights. The start distribution is estimated from 2,000 resets.

    The model is an approximation: values, regrets and error bounds refer to it, and not to `env`.
    A policy that is planned on it accepts the observations of `env`, so `monte_carlo_evaluation`
    can measure its real value.

    Gymnasium's MountainCar, MountainCarContinuous, CartPole, Pendulum and Acrobot have defaults for
    every argument.

    Args:
        env: A Gymnasium env with a `Box` observation space. The object itself is run, and is then
            restored together with the global random generators.
        bins: The number of grid points on every axis, or on each. None gives about 10,000 in all.
        bounds: A `(low, high)` pair for each axis of the state, as a sequence or by axis name. A
            next state beyond them is clipped. None uses those of the observation space.
        actions: The actions to consider. None uses all, if the action space is finite.
        set_state: A function `set_state(env.unwrapped, state)` that moves the env to `state`, a
            1-D array. It is verified against real episodes.
        to_state: Converts an observation to the state. None uses the flattened observation.
        to_observation: The inverse of `to_state`, which requires it.
        periodic: The names or indices of the axes that wrap around, such as angles.
        num_samples: The number of steps to take for each point and action. It is required if `step`
            draws random numbers.
        discount: The model's discount factor in [0, 1]. None uses 0.99 for CartPole and Pendulum,
            0.999 for MountainCarContinuous, and otherwise 1.
        progress: Whether to show a progress bar on standard error. None shows it for over 100,000
            steps.

    Returns:
        An env that samples the model, with the observation space and the time limit of `env`. Its
            actions are those of `env` if they are all included, and otherwise only `actions`.

    Raises:
        ModelError: An argument is missing or invalid, `set_state` does not reproduce real steps,
            or the model would have over 100 million outcomes.

    Examples:
        >>> import gymnasium as gym
        >>> import mdp_agents, mdp_gym
        >>> env = gym.make("MountainCar-v0")
        >>> policy = mdp_agents.solve(mdp_gym.discretize(env, 40)).policy
        >>> mdp_agents.rollout(env, policy, seed=0).terminated
        True
    """
    env = to_single_env(env)
    overrides: dict[str, Any] = {
        "bins": bins,
        "bounds": bounds,
        "periodic": periodic,
        "actions": None if actions is None else list(actions),
        "set_state": set_state,
        "to_state": to_state,
        "to_observation": to_observation,
        "discount": None if discount is None else check_fraction("discount", discount),
    }
    space = _resolve_state_space(env, overrides)
    if space.set_state is None:
        raise ModelError(
            f"set_state is required for {type(env.unwrapped).__name__}. Pass a function such as "
            "lambda env, state: setattr(env, 'state', state)"
        )
    grid = _build_grid(env, space)
    env_actions = _list_actions(env.action_space, space.actions)
    sample_count = 1 if num_samples is None else check_count("num_samples", num_samples)
    step_count = grid.size * len(env_actions) * sample_count
    outcome_count = step_count * 2 ** len(grid.shape)
    check_size("outcomes (bins x actions x num_samples)", outcome_count, _MAX_GRID_OUTCOMES)
    if progress is None:
        progress = step_count > _MIN_STEPS_FOR_PROGRESS

    with ExitStack() as exit_stack:
        simulator = Simulator(
            env,
            exit_stack,
            set_state=space.set_state,
            to_state=space.to_state,
            allows_draws=num_samples is not None,
        )
        start = _estimate_start_distribution(simulator, grid)
        observations = _compute_observations(env, space, grid)
        simulator.verify_set_state(grid, env_actions)
        rows = _sample_outcomes(simulator, grid, env_actions, sample_count, progress)
    action_labels = _get_action_labels(env.action_space, env_actions)
    is_terminal = np.zeros(grid.size, dtype=bool)
    model = assemble_model(
        rows, grid.build_labels(), action_labels, start, is_terminal, space.discount
    )
    return _make_env(env, model, grid, space, observations, env_actions)


def _resolve_state_space(env: Env, overrides: dict[str, Any]) -> StateSpace:
    """Return the defaults for `env`, updated with the `overrides` that are not None."""
    if not isinstance(env.observation_space, gym.spaces.Box):
        raise ModelError(
            f"env must have a Box observation space, got {env.observation_space}. A finite env "
            "needs no discretization; for a composite space, apply FlattenObservation"
        )
    if (overrides["to_state"] is None) != (overrides["to_observation"] is None):
        raise ModelError("to_state and to_observation must be passed together")
    defaults = get_default_state_space(env)
    if overrides["bounds"] is not None and isinstance(defaults.bounds, dict):
        overrides["bounds"] = _merge_bounds(defaults.bounds, overrides["bounds"])
    return defaults._replace(
        **{name: value for name, value in overrides.items() if value is not None}
    )


def _merge_bounds(defaults: dict[str, tuple[float, float]], bounds: Bounds) -> Bounds:
    """Apply `bounds` to the named axes of a classic control env."""
    if isinstance(bounds, Mapping):
        if bounds.keys() <= defaults.keys():
            return {**defaults, **bounds}
    elif len(bounds) == len(defaults):
        return dict(zip(defaults, bounds, strict=True))
    raise ModelError(f"bounds must refer to the axes {list(defaults)}, got {bounds!r}")


def _build_grid(env: Env, space: StateSpace) -> InterpolationGrid:
    bounds = space.bounds
    if bounds is None:
        box = env.observation_space
        assert isinstance(box, gym.spaces.Box)
        # Envs often declare an unbounded axis by the largest float32.
        is_bounded = np.abs([box.low, box.high]).max() < np.finfo(np.float32).max
        if not is_bounded or space.to_state is not np.ravel:
            raise ModelError(
                f"bounds is required, since the observation space {box} does not bound the state. "
                "Pass a (low, high) pair for each axis"
            )
        bounds = list(zip(box.low.flat, box.high.flat, strict=True))
    bins = space.bins
    if bins is None:
        bins = max(round(_DEFAULT_POINT_COUNT ** (1 / max(len(bounds), 1))), 2)
    return InterpolationGrid(bounds, bins, space.periodic)


def _list_actions(action_space: gym.Space[Any], actions: Sequence[Any] | None) -> list[Any]:
    """Return `actions` as members of `action_space`, or all its members if `actions` is None."""
    is_box = isinstance(action_space, gym.spaces.Box)
    if actions is None:
        if is_box and np.issubdtype(action_space.dtype, np.floating):
            raise ModelError(f"actions is required: list some members of {action_space}")
        return enumerate_actions(action_space)
    members = [
        np.array(action, action_space.dtype, ndmin=1) if is_box else action for action in actions
    ]
    for action in members:
        if action not in action_space:
            raise ModelError(f"actions must be in {action_space}, got {action!r}")
    if not members or len(set(map(make_label, members))) < len(members):
        raise ModelError(f"actions must list one or more distinct actions, got {actions!r}")
    return members


def _get_action_labels(action_space: gym.Space[Any], actions: list[Any]) -> Labels:
    labels = tuple(make_label(np.squeeze(action)) for action in actions)
    indices = range(len(actions))
    return indices if is_index_space(action_space) and labels == tuple(indices) else labels


def _estimate_start_distribution(simulator: Simulator, grid: InterpolationGrid) -> Floats:
    states = simulator.sample_start_states(_START_SAMPLE_COUNT)
    if states.shape[1] != len(grid.names):
        raise ModelError(
            f"the state has {states.shape[1]} dimensions, but bounds has {len(grid.names)}. "
            "Correct bounds, or pass to_state and to_observation"
        )
    if (is_outside := grid.find_outside(states) | np.isnan(states)).any():
        sample, axis = np.argwhere(is_outside)[0]
        raise ModelError(
            f"reset returned {grid.names[axis]} = {states[sample, axis]:g}, which is outside "
            "bounds. Widen them"
        )
    corners, weights = grid.compute_weights(states)
    return np.bincount(corners.ravel(), weights.ravel(), grid.size) / weights.sum()


def _compute_observations(env: Env, space: StateSpace, grid: InterpolationGrid) -> list[Any]:
    """Return the observation of each grid point."""
    box = env.observation_space
    points = grid.compute_points()
    observations = np.array(list(map(space.to_observation, points)), dtype=box.dtype)
    if observations.size != grid.size * np.prod(box.shape or ()):
        raise ModelError(
            f"to_observation must return shape {box.shape}, got {observations.shape[1:]}"
        )
    return list(observations.reshape(grid.size, *box.shape or ()))


def _sample_outcomes(
    simulator: Simulator,
    grid: InterpolationGrid,
    actions: list[Any],
    sample_count: int,
    progress: bool,
) -> OutcomeRows:
    """Step from every grid point, and return one outcome for each corner of each next state."""
    points = grid.compute_points()
    repeated_actions = [action for action in actions for _ in range(sample_count)]
    batch_size = max(_STEPS_PER_BATCH // len(repeated_actions), 1)
    batches = []
    with show_progress_bar("discretizing", progress) as report_progress:
        for offset in range(0, grid.size, batch_size):
            batch = points[offset : offset + batch_size]
            transitions = simulator.step_from_states(batch, repeated_actions)
            if not (is_finite := np.isfinite(transitions.next_states).all(axis=1)).all():
                point, action = divmod(int(is_finite.argmin()), len(repeated_actions))
                raise ModelError(
                    f"from state {batch[point].tolist()}, action {repeated_actions[action]!r} led "
                    "to a state that is not finite. Narrow bounds to where step is defined"
                )
            corners, weights = grid.compute_weights(transitions.next_states)
            steps, slots = weights.nonzero()
            states, action_indices = np.divmod(steps // sample_count, len(actions))
            batches.append(
                {
                    "state": (states + offset).astype(np.int32),
                    "action": action_indices.astype(np.int32),
                    "next_state": corners[steps, slots].astype(np.int32),
                    "prob": weights[steps, slots] / sample_count,
                    "reward": transitions.rewards[steps],
                    "terminated": transitions.terminated[steps],
                }
            )
            if report_progress:
                report_progress(offset + len(batch), grid.size, 0)
    columns: dict[str, Any] = {
        name: np.concatenate([batch.pop(name) for batch in batches]) for name in list(batches[0])
    }
    return OutcomeRows(**columns)


def _make_env(
    env: Env,
    model: Model,
    grid: InterpolationGrid,
    space: StateSpace,
    observations: list[Any],
    actions: list[Any],
) -> Env:
    mapping = GridMapping(
        observation_space=env.observation_space,
        action_space=env.action_space,
        observations=observations,
        observation_labels=model.states,
        observation_indices=np.arange(grid.size),
        is_truncating=np.zeros(grid.size, dtype=bool),
        actions=actions,
        action_masks=[None],
        mask_indices=np.zeros(grid.size, dtype=np.int8),
        step_counts=None,
        grid=grid,
        to_state=space.to_state,
    )
    grid_env = ExploredEnv(model, mapping)
    time_limit = get_time_limit(env)
    return grid_env if time_limit is None else gym.wrappers.TimeLimit(grid_env, time_limit)
