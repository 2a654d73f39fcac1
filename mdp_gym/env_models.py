"""Get the model of a Gymnasium env, from its transition table or by exploration."""

from collections.abc import Iterable

import gymnasium as gym

from .builders.toy_text import get_start_distribution, read_toy_text
from .envs.env import MDPEnv
from .envs.explored import ExploredEnv, get_space_mapping
from .envs.space_mapping import is_index_space
from .envs.vector import MDPVectorEnv
from .envs.wrapper_inspection import (
    get_layers,
    is_defined_in_package,
    preserves_dynamics,
    uses_dynamics_from,
)
from .exploration.explore import explore
from .exploration.table_verification import check_model_by_sampling, verify_transition_table
from .introspection.sb3_adapter import to_single_env
from .model import Model
from .utils.argument_checks import ModelError, check_count
from .utils.type_aliases import Env
from .validation import parse_measure_names


def from_env(
    env: Env | MDPVectorEnv, *, discount: float | None = None, measures: Iterable[str] = ()
) -> Model:
    """Return the exact model of a finite env.

    The env's own transition table is used if it is trusted or agrees with the env's `reset` and
    `step`. Otherwise the env is explored, as by `explore` with its default options.

    Args:
        env: A Gymnasium env with any wrappers, an `MDPVectorEnv`, or a Stable-Baselines3
            `DummyVecEnv`. Its state is restored before this function returns.
        discount: Discount factor in [0, 1]. None uses the env's own, which is 1 for an env that
            is not an `MDPEnv`.
        measures: Keys of the step's `info` to record in `Model.measures`.

    Returns:
        The model that the env samples from.

    Raises:
        ModelError: `discount` is invalid, a name in `measures` is unknown, or the env has no
            valid table and cannot be explored.

    Examples:
        >>> import gymnasium as gym
        >>> import mdp_gym
        >>> model = mdp_gym.from_env(gym.make("FrozenLake-v1"), discount=0.9)
        >>> model.num_states, model.num_actions, model.discount
        (16, 4, 0.9)
    """
    measure_names = parse_measure_names(measures)
    if isinstance(env, MDPVectorEnv):
        model = env.model
    else:
        model = _get_model_with_measures(to_single_env(env), measure_names)
    for name in measure_names:
        model.get_measure(name)  # Raises ModelError for an unknown name.
    if discount is None or discount == model.discount:
        return model
    return model.with_discount(discount)


def check_model(env: Env, *, num_steps: int = 50_000, seed: int = 0) -> None:
    """Run episodes of an env, and check every transition against the env's model.

    The model is the env's own transition table or, if it has none, its explored model. The check
    is statistical: it can miss an error in a transition that the episodes rarely take.

    Args:
        env: A Gymnasium env with any wrappers. Its state is restored before this function returns.
        num_steps: Approximate number of steps to run, over all episodes.
        seed: Seed for the choice of actions and for the env's random draws.

    Raises:
        ModelError: The env returned a result that has probability 0 in the model, or with a
            frequency that is inconsistent with the model. The message names the state and the
            action. Also raised if `num_steps` is not a positive integer, or if the env has no
            table and cannot be explored.

    Examples:
        >>> import gymnasium as gym
        >>> import mdp_gym
        >>> mdp_gym.check_model(gym.make("FrozenLake-v1"), num_steps=1000)
    """
    env = to_single_env(env)
    num_steps = check_count("num_steps", num_steps)
    env_with_model = env if get_declared_model(env) else explore(env)
    model = get_declared_model(env_with_model)
    assert model is not None
    try:
        check_model_by_sampling(env, model, get_space_mapping(env_with_model), num_steps, seed)
    except ModelError as mismatch:
        raise ModelError(
            f"{mismatch}. Correct the transition table, or use mdp_gym.explore(env)"
        ) from None


def get_trusted_model(env: Env) -> Model | None:
    """Return the env's own model, if only unmodified mdp-gym or Gymnasium code samples from it."""
    layers = get_layers(env)
    *wrappers, base_env = layers
    if not all(map(preserves_dynamics, wrappers)):
        return None
    if isinstance(base_env, MDPEnv):
        is_unmodified = any(uses_dynamics_from(base_env, cls) for cls in (MDPEnv, ExploredEnv))
        return base_env.model if is_unmodified else None
    # Taxi's table omits the destination change of a fickle passenger.
    if getattr(base_env, "fickle_passenger", False) and getattr(base_env, "fickle_probability", 1):
        return None
    table_depth = _find_table_depth(layers)
    if table_depth is None:
        return None
    is_stock_table = base_env is layers[table_depth] and _has_gymnasium_dynamics(base_env)
    has_no_dynamics = uses_dynamics_from(base_env, gym.Env)
    return read_toy_text(layers[table_depth:]) if is_stock_table or has_no_dynamics else None


def get_verified_model(env: Env) -> Model | None:
    """Return the env's own model, if it is trusted or agrees with the env's `reset` and `step`."""
    if model := get_trusted_model(env):
        return model
    layers = get_layers(env)
    table_depth = None if isinstance(layers[-1], MDPEnv) else _find_table_depth(layers)
    if table_depth is None or not all(map(preserves_dynamics, layers[:table_depth])):
        return None
    table_model = read_toy_text(layers[table_depth:])
    return table_model if verify_transition_table(layers[table_depth], table_model) else None


def get_declared_model(env: Env) -> Model | None:
    """Return the env's own model without verifying it, or None if the env has none."""
    layers = get_layers(env)
    if isinstance(layers[-1], MDPEnv):
        return layers[-1].model
    table_depth = _find_table_depth(layers)
    return None if table_depth is None else read_toy_text(layers[table_depth:])


def _get_model_with_measures(env: Env, measure_names: tuple[str, ...]) -> Model:
    model = get_verified_model(env)
    if model is not None and set(measure_names) <= set(model.measures):
        return model
    explored_env = explore(env, measures=measure_names).unwrapped
    assert isinstance(explored_env, ExploredEnv)
    return explored_env.model


def _has_gymnasium_dynamics(env: Env) -> bool:
    return (
        uses_dynamics_from(env, type(env))
        and is_defined_in_package(env.step, gym)
        and is_defined_in_package(env.reset, gym)
    )


def _find_table_depth(layers: list[Env]) -> int | None:
    """Return the index of the innermost layer with a table `P`, or None if there is no usable one.

    A table is usable if the layer has a start distribution and zero-based `Discrete` spaces.
    """
    for depth, layer in reversed(list(enumerate(layers))):
        if hasattr(layer, "P"):
            is_usable = (
                is_index_space(layer.observation_space)
                and is_index_space(layer.action_space)
                and get_start_distribution(layers[depth:]) is not None
            )
            return depth if is_usable else None
    return None
