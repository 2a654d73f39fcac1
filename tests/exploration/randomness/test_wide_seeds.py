"""Tests of generators that are spawned, or seeded by another draw."""

import gc
import itertools
import random
import time

import gymnasium as gym
import numpy as np
import pytest
from custom_envs import CallbackEnv, make_one_step_env

from mdp_agents import solve
from mdp_gym import ModelError, explore

SEED_EXPRESSIONS = [
    "rng.integers(2**32)",
    "int(rng.integers(1, 2**31 - 1)) + 1",
    "rng.integers(2**32, size=2)[1]",
    "random.getrandbits(32)",
    "random.randint(0, 10**9)",
    "np.random.randint(10**6)",
]
DRAW_TEMPLATES = [
    "np.random.default_rng({}).integers(4)",
    "np.random.default_rng([{}, 7]).spawn(2)[1].integers(4)",
    "np.random.RandomState({}).randint(4)",
    "np.random.Generator(np.random.PCG64({})).integers(4)",
    "np.random.default_rng(np.random.SeedSequence({}).spawn(2)[1]).integers(4)",
    "random.Random(int({})).randrange(4)",
    "gym.spaces.Discrete(4, seed=int({})).sample()",
]
COMBINATIONS = list(itertools.product(DRAW_TEMPLATES, SEED_EXPRESSIONS))


@pytest.mark.parametrize(("template", "seed_expression"), COMBINATIONS[::5])
@pytest.mark.slow
def test_generators_with_wide_seeds_are_independent(template, seed_expression):
    draw = template.format(seed_expression)
    draw_reward = eval(f"lambda rng: {draw} * {draw}", {"np": np, "random": random, "gym": gym})
    assert solve(make_one_step_env(draw_reward)).start_value == pytest.approx(1.5**2)


@pytest.mark.parametrize(
    "make_rng",
    [
        lambda env: np.random.default_rng(int(env.np_random.integers(2**32))),
        lambda env: env.np_random.spawn(1)[0],
        lambda env: np.random.default_rng(env.seed_sequence.spawn(1)[0]),
        lambda env: np.random.Generator(np.random.PCG64()),
    ],
)
@pytest.mark.slow
def test_stream_of_one_episode_cannot_be_predicted(make_rng):
    def reset(env):
        env.episode_rng = make_rng(env)
        env.t = 0
        return 0

    def step(env, action):
        env.t += 1
        return env.t, float(action == env.episode_rng.integers(2)), env.t == 3

    env = CallbackEnv(reset, step, 4, 2, seed_sequence=np.random.SeedSequence(1))
    assert solve(env).start_value == pytest.approx(1.5)
    assert env.seed_sequence.n_children_spawned == 0


def test_children_of_seeded_generator_are_deterministic():
    def reset(env):
        env.parent_rng = np.random.default_rng(3)
        env.t = 0
        return 0

    def step(env, action):
        env.t += 1
        return env.t, env.parent_rng.spawn(1)[0].integers(1000), env.t == 2

    expected = sum(child.integers(1000) for child in np.random.default_rng(3).spawn(2))
    assert solve(CallbackEnv(reset, step, 3, 2)).start_value == expected


@pytest.mark.parametrize(
    "draw_reward",
    [
        lambda rng: np.random.default_rng(rng.integers(1)).integers(100),
        lambda rng: np.random.Generator(np.random.PCG64(2**100)).integers(100),
    ],
)
def test_seed_with_one_value_is_deterministic(draw_reward):
    expected = draw_reward(np.random.default_rng(0))
    assert solve(make_one_step_env(draw_reward)).start_value == expected


def test_clock_read_by_gc_callback_is_not_attributed_to_env():
    def time_collection(phase, info):
        time.perf_counter()

    def draw_reward(rng):
        gc.collect(0)
        return np.random.default_rng(rng.integers(1)).integers(100)

    gc.callbacks.append(time_collection)
    try:
        value = solve(make_one_step_env(draw_reward)).start_value
    finally:
        gc.callbacks.remove(time_collection)
    assert value == np.random.default_rng(0).integers(100)


def draw_twice_from_one_seed(rng):
    seed = rng.integers(2**32)
    return np.random.default_rng(seed).integers(2) == np.random.default_rng(seed + 0).integers(2)


@pytest.mark.parametrize(
    ("draw_reward", "message"),
    [
        (draw_twice_from_one_seed, "same random seed"),
        (lambda rng: int(rng.integers(2**32)) % 2, "execution paths"),
        (lambda rng: rng.integers(2**32) == 5, "execution paths"),
    ],
)
@pytest.mark.slow
def test_other_use_of_wide_draw_is_rejected(draw_reward, message):
    with pytest.raises(ModelError, match=message):
        explore(make_one_step_env(draw_reward))
