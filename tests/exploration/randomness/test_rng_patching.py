"""Tests of seeded generators, and of the removal of all patches."""

import os
import random
import threading

import gymnasium as gym
import numpy as np
import pytest
from custom_envs import CallbackEnv

from mdp_agents import solve
from mdp_gym import explore


def test_generator_with_constant_seed_is_deterministic():
    def reset(env):
        env.seeded_rng = random.Random(5)
        return 0

    def step(env, action):
        return 1, float(action == env.seeded_rng.randrange(4)), True

    assert solve(CallbackEnv(reset, step, 2, 4)).start_value == 1
    assert solve(explore(CallbackEnv(reset, step, 2, 4), seed=3)).start_value == 1


def capture_state(env):
    """Return everything that exploration patches or advances."""
    return {
        "python_rng": (env.python_rng, env.python_rng.getstate()),
        "np_random": (env.np_random, env.np_random.bit_generator.state),
        "modules": [(type(module), dict(vars(module))) for module in (random, np.random, os)],
        "classes": [dict(vars(cls)) for cls in (random.Random, threading.Thread)],
        "box_sample": gym.spaces.Box.sample,
        "global_rngs": (random.getstate(), np.random.get_state()[1].tolist()),  # noqa: NPY002
        "history": list(env.history),
        "attribute_names": list(vars(env)),
        "class_attributes": dict(vars(type(env))),
    }


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, ValueError])
def test_env_and_modules_are_restored_after_error(error_type, capsys):
    def reset(env):
        env.history.clear()
        return 0

    def step(env, action):
        global_draws = random.randrange(2) + np.random.randint(2)  # noqa: NPY002
        env.history.append(global_draws + env.python_rng.randrange(2))
        if len(env.history) > 2:
            raise error_type
        return 0, 0, False

    env = CallbackEnv(reset, step, history=[7], python_rng=random.Random(0))
    state_before = capture_state(env)
    with pytest.raises(error_type):
        explore(env, progress=True)
    assert capture_state(env) == state_before
    assert "exploring" in capsys.readouterr().err
