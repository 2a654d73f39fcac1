"""Planning and simulation run the caller's env object, and leave it unchanged."""

import pickle
import threading

import numpy as np
import pytest
from custom_envs import CallbackEnv, ChaseEnv, make_one_step_env
from gymnasium import wrappers

from mdp_agents import monte_carlo_evaluation, solve
from mdp_agents.simulation.estimates import CAVEAT
from mdp_gym import ModelError, explore


@pytest.mark.slow
def test_env_and_wrappers_are_restored_after_success_and_failure():
    base_env = ChaseEnv()
    calls = []

    def log_and_transform(reward):
        calls.append(1)
        return reward - len(calls)

    statistics_wrapper = wrappers.RecordEpisodeStatistics(base_env)
    env = wrappers.TransformReward(statistics_wrapper, log_and_transform)
    env.reset(seed=3)
    initial_state = pickle.dumps(vars(base_env))

    with pytest.raises(ModelError, match=r"func\.calls"):
        explore(env, max_states=2000)  # `calls` grows without bound.
    env.func = lambda reward: reward * (1 + np.array_equal(base_env.agent, base_env.target))
    assert solve(env).start_value == pytest.approx(-3)
    monte_carlo_evaluation(wrappers.TimeLimit(env, 5), lambda observation: 0, 5)

    assert pickle.dumps(vars(base_env)) == initial_state
    assert calls == []
    assert statistics_wrapper.episode_count == 0


def test_set_iteration_order_is_preserved():
    walls = set(range(100))
    for cell in set(range(100)) - {3, 64}:  # A new set of these two iterates in the reverse order.
        walls.remove(cell)
    initial_order = list(walls)
    env = CallbackEnv(lambda env: 0, lambda env, action: (1, len(env.walls), True), walls=walls)
    assert solve(env).start_value == 2
    assert list(walls) == initial_order


def test_env_that_cannot_be_copied_is_explored_and_simulated():
    lock = threading.Lock()
    discrete_env = make_one_step_env(lambda rng: rng.integers(3), lock=lock)
    assert solve(discrete_env).start_value == pytest.approx(1)

    continuous_env = make_one_step_env(lambda rng: rng.normal(5), lock=lock)
    estimate = monte_carlo_evaluation(continuous_env, [0, 0], 400, seed=0)
    assert estimate.mean == pytest.approx(5, abs=0.2)
    assert estimate.caveat == CAVEAT
