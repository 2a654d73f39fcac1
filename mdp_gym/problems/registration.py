"""Registration of the built-in envs with `gym.make` and `gym.make_vec`."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from ..envs.env import MDPEnv
from ..envs.vector import MDPVectorEnv


def register_env(
    env_id: str, env_class: type[MDPEnv], max_episode_steps: int | None = None
) -> None:
    """Register `env_class` as `env_id`.

    The module of `env_class` must define the vector entry point
    `make_vector = partial(make_vector_env, env_class)`.
    """
    # The entry points are strings so that an `EnvSpec` can be serialized as JSON.
    module_name = env_class.__module__
    gym.register(
        env_id,
        entry_point=f"{module_name}:{env_class.__name__}",
        vector_entry_point=f"{module_name}:make_vector",
        max_episode_steps=max_episode_steps,
        # MDPEnv validates its own calls, so these two wrappers would only slow down each step.
        order_enforce=False,
        disable_env_checker=True,
    )


def make_vector_env(
    env_class: type[MDPEnv],
    num_envs: int,
    max_episode_steps: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **env_kwargs: Any,
) -> MDPVectorEnv:
    """Create a vector env with `num_envs` sub-environments of `env_class(**env_kwargs)`."""
    return MDPVectorEnv(
        env_class(**env_kwargs),
        num_envs,
        max_episode_steps=max_episode_steps,
        autoreset_mode=autoreset_mode,
    )
