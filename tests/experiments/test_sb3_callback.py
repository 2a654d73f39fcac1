"""`CurveCallback`, with a real PPO."""

import gymnasium as gym
import pytest

import mdp_agents

pytestmark = pytest.mark.sb3


def train_ppo(seed, total_timesteps=10**6, normalize=False):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    from mdp_agents.sb3 import CurveCallback

    envs = make_vec_env(lambda: gym.make("FlakyTram-v0"), n_envs=2)
    if normalize:
        envs = VecNormalize(envs, norm_obs=False)
    callback = CurveCallback(200, checkpoints=4)
    ppo = PPO("MlpPolicy", envs, n_steps=64, learning_rate=3e-3, seed=seed)
    return ppo.learn(total_timesteps, callback=callback), callback


@pytest.mark.parametrize("normalize", [False, True])
def test_curve_has_exact_regret_and_unnormalized_returns(normalize):
    ppo, callback = train_ppo(0, normalize=normalize)
    curve = callback.curve
    assert curve.episodes.tolist() == [50, 100, 150, 200]
    assert curve.regret[0, -1] == mdp_agents.score(gym.make("FlakyTram-v0"), ppo).regret
    monitored = {(episode["r"], episode["l"]) for episode in ppo.ep_info_buffer}
    assert set(zip(curve.returns[0, -90:], curve.steps[0, -90:], strict=True)) <= monitored


def test_ppo_joins_comparison():
    curve = mdp_agents.Curve.concatenate(train_ppo(seed)[1].curve for seed in range(2))
    problems = {"tram": gym.make("FlakyTram-v0")}
    comparison = mdp_agents.compare_learners(problems, {"SARSA": mdp_agents.Sarsa}, 200, seeds=2)
    comparison = comparison.with_learner("PPO", {"tram": curve})
    assert comparison.compute_summary()["PPO"].estimate < 0.2


def test_short_training_is_reported():
    with pytest.raises(ValueError, match="Increase total_timesteps"):
        _ = train_ppo(0, total_timesteps=10)[1].curve
