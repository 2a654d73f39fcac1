"""A step counter is part of the state only if the env reads it, and adds few env calls."""

import functools
import json

import pytest
from custom_envs import CallbackEnv, StepCountingLakeEnv, sample_returns

from mdp_agents import solve
from mdp_gym.exploration.explore import extract_verified_model
from mdp_gym.exploration.settings import ExplorationSettings


@pytest.mark.parametrize("counter_name", ["total_steps", "episode_steps"])
def test_counter_without_effect_is_excluded_from_state(counter_name):
    solution = solve(StepCountingLakeEnv(counter_name))
    assert solution.model.num_states == 16
    assert solution.start_value == pytest.approx(14 / 17)


def test_env_call_count_does_not_depend_on_clock_range(monkeypatch):
    monkeypatch.setattr("mdp_gym.exploration.explore._MIN_VERIFICATION_STEPS", 0)

    def count_env_calls(max_steps):
        env = StepCountingLakeEnv("episode_steps", max_steps)
        return extract_verified_model(env, ExplorationSettings()).env_call_count

    assert count_env_calls(100) == count_env_calls(1000) < 500


@pytest.mark.slow
def test_solution_of_env_with_clock_depends_on_time_step():
    env = StepCountingLakeEnv("episode_steps", 100)
    solution = solve(env)
    assert solution.start_value == pytest.approx(0.744190288)
    assert solution.value_of(14, t=99) == pytest.approx(1 / 3)
    assert solution.q_values_of(14, t=99) == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3])
    assert solution.action_of(0) == 0
    with pytest.raises(ValueError, match="from 5 to 99"):
        solution.value_of(14)
    with pytest.raises(ValueError, match=r"policy\(observation, t\)"):
        solution.policy(0)
    assert 0.65 < sample_returns(env, solution.policy, 300).mean() < 0.84


def test_clock_is_detected_in_object_created_by_reset():
    def handle_reset(env):
        env.game = {"steps_left": 500, "score": 0}
        return 0

    def handle_step(env, action):
        env.game["steps_left"] -= 1
        reward = action * min(env.game["steps_left"], 300) / 100
        return 0, reward, action or not env.game["steps_left"]

    result = extract_verified_model(CallbackEnv(handle_reset, handle_step), ExplorationSettings())
    assert solve(result.model).start_value == 3
    assert result.env_call_count < 20


def make_schedule_env(compute_reward, step_count):
    """Return an env in which action 1 has the reward `compute_reward(t)`, and action 0 has 0."""

    def handle_reset(env):
        env.t = 0
        return 0

    def handle_step(env, action):
        reward = action * compute_reward(env.t)
        env.t += 1
        return 0, reward, env.t == step_count

    return CallbackEnv(handle_reset, handle_step)


def test_function_cache_receives_ordinary_numbers():
    get_price = functools.cache(lambda t: 2 - 0.5 * t)
    solution = solve(make_schedule_env(get_price, 6))
    assert solution.start_value == 5
    assert [solution.policy(0, t) for t in (3, 5)] == [1, 0]
    assert json.dumps([get_price(t) for t in range(3)]) == "[2.0, 1.5, 1.0]"


@pytest.mark.parametrize(
    "compute_reward", [lambda t: 3**t % 7 - 3, lambda t: (t * (2**61 - 1) + 1) % 5 - 2]
)
def test_remainder_of_large_integer_is_exact(compute_reward):
    expected = sum(max(compute_reward(t), 0) for t in range(60))
    assert solve(make_schedule_env(compute_reward, 60)).start_value == expected
