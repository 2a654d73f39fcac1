"""The `RecordRegret` wrapper."""

import copy
import pickle
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from custom_envs import CallbackEnv, HiddenCoinEnv, TaxiActionMasker, TMazeEnv
from learning_utils import make_uncompiled_subclass

import mdp_gym
from mdp_agents import (
    QLearning,
    RecordRegret,
    UndefinedValueError,
    always_quit,
    always_walk,
    learning_curve,
    score,
)


def collect_infos(env, policy, seed=None):
    """Run one episode, and return the `info` of each step."""
    observation, _ = env.reset(seed=seed)
    infos = []
    while not (infos and "episode_regret" in infos[-1]):
        observation, *_, info = env.step(policy(observation))
        infos.append(info)
    return infos


def collect_step_regrets(env, policy, seed=None):
    return [info["regret"] for info in collect_infos(env, policy, seed)]


def measure_episode_regret(env, policy, seed=None):
    return collect_infos(env, policy, seed)[-1]["episode_regret"]


def test_regret_occurs_at_suboptimal_step(tram):
    env = RecordRegret(tram)
    assert collect_step_regrets(env, always_walk) == pytest.approx([0, 0, 0, 0, 5 / 3, 0, 0, 0, 0])
    assert measure_episode_regret(env, always_walk) == pytest.approx(5 / 3)


@pytest.mark.parametrize(
    ("make_env", "action", "discount"),
    [
        (lambda: gym.make("FrozenLake-v1", max_episode_steps=12), 1, None),
        (lambda: gym.make("FrozenLake-v1"), 2, 0.9),
        (lambda: gym.make("DiceGame-v0", quit_reward=13), 1, 0.8),
        pytest.param(lambda: gym.make("Blackjack-v1"), 1, None, marks=pytest.mark.slow),
        (lambda: gym.wrappers.TimeLimit(HiddenCoinEnv(price=0.1), 3), 2, None),
        (TMazeEnv, 0, None),
    ],
)
def test_mean_episode_regret_equals_exact_regret(make_env, action, discount):
    env = RecordRegret(make_env(), discount=discount)
    regrets = [measure_episode_regret(env, lambda _: action, seed) for seed in range(1000)]
    expected = score(env, lambda _: action, discount=discount).regret
    standard_error = np.std(regrets) / np.sqrt(len(regrets))
    assert min(regrets) >= 0
    assert np.mean(regrets) == pytest.approx(expected, abs=4 * standard_error + 1e-9)


def test_regret_depends_on_earlier_observations():
    env = RecordRegret(TMazeEnv())
    for seed in range(6):
        regrets = collect_step_regrets(env, lambda _: 1, seed)
        assert regrets == [0, 0, 1 - env.unwrapped.cue]


def test_regret_of_masked_action_uses_observed_return():
    env = RecordRegret(TaxiActionMasker(gym.make("Taxi-v4", max_episode_steps=3)))
    optimal_return = -3
    observed_return = -30
    regret = measure_episode_regret(env, lambda _: 5, seed=0)
    assert regret == pytest.approx(optimal_return - observed_return)


def test_regret_of_unavailable_action_uses_invalid_action_reward():
    model = mdp_gym.from_transitions([(0, 0, 1, 1, 2), (1, 1, 2, 1, 3)], start=0, ends=[2])
    env = RecordRegret(mdp_gym.MDPEnv(model, invalid_action_reward=-4))
    assert collect_step_regrets(env, lambda _: 0) == [0, 3 + 4]


def test_step_after_episode_requires_reset(tram):
    env = RecordRegret(tram)
    collect_infos(env, always_walk)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_wrapper_supports_spec_deepcopy_and_pickle(tram):
    env = RecordRegret(tram, discount=0.9)
    expected = measure_episode_regret(env, always_walk)
    for env_copy in (gym.make(env.spec), copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert measure_episode_regret(env_copy, always_walk) == expected


def test_wrapper_supports_vector_env():
    envs = gym.make_vec("DiceGame-v0", 2, "sync", wrappers=[RecordRegret])
    observations, _ = envs.reset(seed=0)
    *_, info = envs.step(always_quit(observations))
    assert info["episode_regret"] == pytest.approx([2, 2])


def test_wrapper_supports_autoreset(dice):
    env = RecordRegret(gym.wrappers.Autoreset(dice))
    env.reset(seed=0)
    infos = [env.step(always_quit(0))[-1] for _ in range(3)]
    assert [info["regret"] for info in infos] == pytest.approx([2, 0, 2])


def test_observation_outside_model_raises():
    base_env = CallbackEnv(lambda env: env.start, lambda env, action: (0, 1.0, True), 3, start=1)
    env = RecordRegret(base_env)
    base_env.start = 2
    with pytest.raises(mdp_gym.ModelError, match="does not allow"):
        env.reset()


def test_online_regret_is_undefined_for_infinite_optimal_value():
    env = gym.make("mdp_gym/RiverSwim-v0").unwrapped
    with pytest.raises(UndefinedValueError, match="time limit"):
        RecordRegret(env)
    curve = learning_curve(env, QLearning, 2, seeds=1, max_steps=5)
    with pytest.raises(UndefinedValueError, match="time limit"):
        _ = curve.online_regret


@pytest.mark.parametrize("learner_class", [QLearning, make_uncompiled_subclass(QLearning)])
def test_online_regret_is_infinite_after_state_of_infinite_cost(learner_class):
    rows = [(0, 0, 2, 1, 1), (0, 1, 1, 1, 0), (1, 0, 1, 1, -1), (1, 1, 1, 1, -2)]
    model = mdp_gym.from_transitions(rows, start=0, ends=[2])
    curve = learning_curve(model, learner_class, 50, seeds=1, checkpoints=1, max_steps=5)
    assert curve.cut.any()
    assert np.array_equal(curve.online_regret, np.where(curve.cut, np.inf, 0))


def test_long_time_limit_allocates_only_rows_before_convergence():
    env = gym.make("DiceGame-v0", max_episode_steps=10**9)
    RecordRegret(env)  # Any compilation happens outside the measurement.
    tracemalloc.start()
    recorded = RecordRegret(env)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 10**8
    assert measure_episode_regret(recorded, always_quit) == pytest.approx(2)
