"""Pure function caches are solved, others are rejected by name, and none is left changed."""

import random
from functools import cache, lru_cache

import numpy as np
import pytest
from custom_envs import make_three_step_env

from mdp_agents import solve
from mdp_gym import ModelError, explore


@pytest.mark.parametrize("is_cleared", [False, True])
def test_cached_draw_is_rejected_by_name(is_cleared):
    @cache
    def draw_prize():
        return random.randint(0, 1)

    env = make_three_step_env(
        lambda env, action: draw_prize(), lambda env: is_cleared and draw_prize.cache_clear()
    )
    with pytest.raises(ModelError, match="draw_prize draws a random number"):
        explore(env)
    assert draw_prize.cache_info().currsize == 0


def test_cached_draw_in_static_method_is_rejected_by_name():
    class Prizes:
        @staticmethod
        @cache
        def draw_prize():
            return random.randint(0, 1)

    with pytest.raises(ModelError, match="draw_prize draws a random number"):
        explore(make_three_step_env(lambda env, action: Prizes.draw_prize()))


@pytest.mark.parametrize("is_filled", [False, True])
@pytest.mark.parametrize("is_stored", [False, True])
def test_mutated_result_is_rejected_by_name(is_stored, is_filled):
    @lru_cache
    def load_rewards():
        return [1, 1]

    def consume_reward(env, action):
        rewards = env.rewards if is_stored else load_rewards()
        reward = rewards[action]
        rewards[action] = 0
        return reward

    if is_filled:
        load_rewards()
    env = make_three_step_env(consume_reward, lambda env: setattr(env, "rewards", load_rewards()))
    with pytest.raises(ModelError, match=r"mutates a result of the cached function .*load_rewards"):
        explore(env)
    assert load_rewards() == [1, 1]


def test_existing_entries_are_used():
    get_config = cache(lambda: {"reward": 1})
    get_config()["reward"] = 5
    assert solve(make_three_step_env(lambda env, action: get_config()["reward"])).start_value == 15


def test_cache_with_its_own_seeded_generator_is_pure():
    load_table = cache(lambda seed: np.random.default_rng(seed).random((3, 2)))
    env = make_three_step_env(lambda env, action: load_table(0)[env.t, action])
    assert solve(env).start_value == pytest.approx(load_table(0).max(axis=1).sum())


def test_deeply_recursive_cache_is_solved():
    @cache
    def count_down(n):
        return n and 1 + count_down(n - 1)

    assert solve(make_three_step_env(lambda env, action: count_down(600))).start_value == 1800


def test_cleared_cache_may_depend_on_state():
    get_prize = cache(lambda env: env.prize)

    def start_episode(env):
        env.prize = random.randint(0, 1)
        get_prize.cache_clear()

    env = make_three_step_env(lambda env, action: get_prize(env), start_episode)
    assert solve(env).start_value == pytest.approx(1.5)
