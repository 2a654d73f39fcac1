"""End-to-end tests of `explore`, on envs that have no trusted transition table."""

import copy
import pickle

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
import pytest
from custom_envs import CallbackEnv, ChaseEnv, HiddenCoinEnv, StepCostLakeEnv, sample_returns
from gymnasium import wrappers

import mdp_agents
import mdp_gym
from mdp_agents import monte_carlo_evaluation, score, solve
from mdp_gym import explore

ENVS_AND_OPTIMA = {
    "blackjack": (lambda: gym.make("Blackjack-v1"), -0.043113105),
    "fickle-taxi": (lambda: gym.make("Taxi-v4", fickle_passenger=True), 8.38),
    "clipped-taxi": (lambda: wrappers.ClipReward(gym.make("Taxi-v4"), -1, 1), -11.07),
    "one-hot-lake": (lambda: wrappers.FlattenObservation(gym.make("FrozenLake-v1")), 0.744190288),
    "minigrid": (lambda: gym.make("MiniGrid-Empty-5x5-v0"), 0.955),
    "step-cost-lake": (lambda: StepCostLakeEnv(is_slippery=False), 0.4),
    "hidden-coin": (HiddenCoinEnv, 0.5),
    "revealable-coin": (lambda: HiddenCoinEnv(price=0.2), 0.8),
    "chase": (ChaseEnv, -2),  # The mean distance between two distinct cells of a 3 x 3 grid is 2.
}
SLOW_ENVS = {"blackjack", "fickle-taxi", "clipped-taxi"}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow) if name in SLOW_ENVS else name
        for name in ENVS_AND_OPTIMA
    ],
)
def test_optimal_policy_attains_optimum_in_real_env(name):
    make_env, optimum = ENVS_AND_OPTIMA[name]
    env = make_env()
    solution = solve(env, horizon=100 if name == "one-hot-lake" else None)
    assert solution.start_value == pytest.approx(optimum, abs=1e-9)

    num_episodes = {"blackjack": 4000, "minigrid": 2}.get(name, 400)
    returns = sample_returns(env, solution.policy, num_episodes)
    standard_error = returns.std() / num_episodes**0.5
    assert abs(returns.mean() - optimum) <= 4 * standard_error + 1e-9

    if name != "minigrid":
        result = score(env, lambda observation, t=0: solution.policy(observation, t), horizon=100)
        assert result.value == pytest.approx(optimum, abs=1e-9)
        assert result.regret == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake8x8-v1", {}),
        ("CliffWalking-v1", {}),
        ("CliffWalkingSlippery-v1", {}),
        ("Taxi-v4", {"is_rainy": True}),
        ("FlakyTram-v0", {}),
        ("DiceGame-v0", {"discount": 0.9}),
    ],
)
@pytest.mark.slow
def test_explored_model_has_same_values_as_table(env_id, kwargs):
    env = gym.make(env_id, **kwargs)
    explored = explore(env)
    assert explored.observation_space == env.observation_space
    assert explored.action_space == env.action_space
    is_nonterminal = ~explored.unwrapped.model.ends
    expected_values = solve(env).values[is_nonterminal]
    assert solve(explored).values[is_nonterminal] == pytest.approx(expected_values, abs=1e-9)
    policy = mdp_agents.random_policy(env)
    assert vars(score(explored, policy)) == pytest.approx(vars(score(env, policy)))


def test_explored_env_and_its_copies_behave_like_original():
    explored = explore(wrappers.TimeLimit(ChaseEnv(), 3))
    for env in (explored, copy.deepcopy(explored), pickle.loads(pickle.dumps(explored))):
        observation, _ = env.reset(seed=1)
        assert observation in env.observation_space
        assert mdp_gym.check_model(env, num_steps=500) is None
        assert score(env, lambda observation: 0).expected_steps <= 3


@pytest.mark.parametrize("seed", range(3))
def test_single_seed_fixes_start_state(seed):
    observation, _ = ChaseEnv().reset(seed=seed)
    distance = abs(observation["agent"] - observation["target"]).sum()
    assert solve(explore(ChaseEnv(), seed=seed)).start_value == -distance


def test_multiple_seeds_are_equally_likely_and_hidden():
    def handle_reset(env):
        env.correct_action = env.np_random.integers(1000) % 3
        return 0

    def handle_step(env, action):
        return 1, float(action == env.correct_action), True

    env = CallbackEnv(handle_reset, handle_step, actions=3)
    correct_actions = [np.random.default_rng(seed).integers(1000) % 3 for seed in range(7)]
    expected = np.bincount(correct_actions).max() / 7
    assert solve(explore(env, seed=range(7))).start_value == pytest.approx(expected)


def test_options_are_passed_to_reset():
    env = wrappers.TransformReward(mdp_gym.FlakyTramEnv(), lambda reward: reward - 1)
    assert solve(explore(env, options={"state": 9})).start_value == -2


def test_monte_carlo_evaluation_does_not_require_exploration():
    estimate = monte_carlo_evaluation(gym.make("CartPole-v1"), lambda observation: 0, 200, seed=0)
    assert 9 < estimate.mean < 10
    lake = wrappers.FlattenObservation(gym.make("FrozenLake8x8-v1"))
    low, high = monte_carlo_evaluation(lake, lambda observation: [0.25] * 4, 50, seed=0).interval
    assert low <= 0.0019 <= high
