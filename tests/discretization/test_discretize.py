"""`discretize`, against closed forms and real episodes."""

import pickle
import random

import gymnasium as gym
import numpy as np
import pytest

import mdp_agents
import mdp_gym
from mdp_agents.cli import run_command
from mdp_gym import ModelError


class DecayEnv(gym.Env):
    """x <- x / 2 + push + noise, with reward x. Its values are linear, so a grid is exact."""

    observation_space = gym.spaces.Box(-4, 4, (1,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float64)

    def __init__(self, draw_noise=lambda env: 0.0):
        self.draw_noise = draw_noise
        self.x = 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0.3
        return np.array([self.x]), {}

    def step(self, action):
        reward = self.x
        self.x = self.x / 2 + action[0] + self.draw_noise(self)
        return np.array([self.x]), reward, False, False, {}


def set_x(env, state):
    env.x = state[0]


def discretize_decay(env=None, **options):
    options = {"actions": [-0.7, 0.7], "set_state": set_x, "discount": 0.9} | options
    return mdp_gym.discretize(env or DecayEnv(), options.pop("bins", 9), **options)


def compute_decay_value(x, push):
    return (x + 0.9 * push / (1 - 0.9)) / (1 - 0.9 / 2)


def test_linear_values_are_exact():
    solution = mdp_agents.solve(discretize_decay())
    assert solution.values == pytest.approx(compute_decay_value(np.arange(-4, 5), 0.7))
    assert solution.start_value == pytest.approx(compute_decay_value(0.3, 0.7))
    assert solution.policy(np.array([0.123])).tolist() == [0.7]
    assert solution.value_of(np.array([0.9])) == solution.values[5]


def test_policy_of_real_observations_is_scored():
    result = mdp_agents.score(discretize_decay(), lambda observation: np.array([-0.7]))
    assert result.value == pytest.approx(compute_decay_value(0.3, -0.7))


def test_reward_wrapper_is_applied():
    env = gym.wrappers.TransformReward(DecayEnv(), lambda reward: -reward)
    expected = -compute_decay_value(0.3, -0.7)
    assert mdp_agents.solve(discretize_decay(env)).start_value == pytest.approx(expected)


@pytest.mark.parametrize(
    "draw_noise",
    [
        lambda env: env.np_random.uniform(0, 0.2),
        lambda env: random.uniform(0, 0.2),
        lambda env: random.uniform(0, 0.2) if env.x == -4 else 0.1,
    ],
)
def test_random_step_requires_samples(draw_noise):
    with pytest.raises(ModelError, match="num_samples"):
        discretize_decay(DecayEnv(draw_noise))
    solution = mdp_agents.solve(discretize_decay(DecayEnv(draw_noise), num_samples=400))
    assert solution.start_value == pytest.approx(compute_decay_value(0.3, 0.8), rel=0.02)


def test_caller_env_and_global_generator_are_restored():
    env = gym.make("CartPole-v1")
    env.reset(seed=1)
    env.step(0)
    expected = pickle.dumps(env), random.getstate()
    mdp_gym.discretize(env, 3, progress=True)
    assert (pickle.dumps(env), random.getstate()) == expected


def test_periodic_axis_wraps():
    model = mdp_gym.discretize(gym.make("Pendulum-v1"), (4, 3)).unwrapped.model
    outcomes = model.outcomes(model.observation_of(model.states[2]), 2)  # hanging, at top speed
    assert model.states[2] == pytest.approx((-np.pi, 8))
    assert [outcome.next_observation for outcome in outcomes] == [2, 5]
    outcomes = model.outcomes(0, 2)  # the same in reverse, which crosses the seam
    assert {outcome.next_observation: outcome.prob for outcome in outcomes} == pytest.approx(
        {0: 1 - 0.4 / (np.pi / 2), 9: 0.4 / (np.pi / 2)}, abs=1e-6
    )


def test_results_say_that_they_are_approximate(tmp_path):
    env = discretize_decay()
    mdp_gym.save(env.unwrapped.model, tmp_path / "model.npz")
    model = mdp_gym.load(tmp_path / "model.npz")
    solution = mdp_agents.solve(env)
    results = [model, solution, mdp_agents.solve(model), mdp_agents.average_reward(env)]
    for text in [*map(repr, results), mdp_agents.plot.values(solution).get_ylabel()]:
        assert "pproximat" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set_state": None}, "set_state is required"),
        ({"set_state": lambda env, state: None}, "after set_state"),
        ({"actions": None}, "actions is required"),
        ({"actions": [2.0]}, "actions must be in"),
        ({"bounds": [(1, 2)]}, "x0 = 0.3, which is outside bounds"),
        ({"bounds": [(1, 0)]}, "low < high"),
        ({"bounds": [(0, 1), (0, 1)]}, "state has 1 dimensions"),
        ({"bins": 1}, "bins must be"),
        ({"bins": 10**12}, "too much memory"),
        ({"periodic": ["angle"]}, "periodic must list"),
        ({"to_state": np.sin}, "passed together"),
    ],
)
def test_invalid_argument_is_named(options, message):
    with pytest.raises(ModelError, match=message):
        discretize_decay(**options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "min_return"),
    [
        ("MountainCar-v0", -103),
        ("MountainCarContinuous-v0", 90),
        ("CartPole-v1", 495),
        ("Pendulum-v1", -145),
        ("Acrobot-v1", -100),
    ],
)
def test_default_policy_controls_real_env(env_id, min_return):
    env = gym.make(env_id)
    policy = mdp_agents.solve(mdp_gym.discretize(env)).policy
    returns = [mdp_agents.rollout(env, policy, seed=seed).utility for seed in range(30)]
    assert np.mean(returns) >= min_return


@pytest.mark.parametrize("command", ["evaluate", "play"])
def test_command_says_that_model_is_approximate(command, tmp_path, capsys):
    path = tmp_path / "car.npz"
    mdp_gym.save(mdp_gym.discretize(gym.make("MountainCar-v0"), 5).unwrapped.model, path)
    assert run_command([command, str(path), "--horizon", "3", "--json"]) == 0
    assert "Approximation" in capsys.readouterr().err
