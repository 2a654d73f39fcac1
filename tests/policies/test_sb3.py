"""Integration with Stable-Baselines3. Run with `uv run --group sb3 pytest -m sb3`."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from examples import build_branching_model

import mdp_agents
import mdp_gym

pytestmark = pytest.mark.sb3


@pytest.mark.parametrize("env_id", ["FlakyTram-v0", "DiceGame-v0"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_env_passes_sb3_checker(env_id):
    from stable_baselines3.common.env_checker import check_env

    assert check_env(gym.make(env_id), skip_render_check=False) is None


def test_ppo_reaches_low_regret_on_tram(tram):
    from stable_baselines3 import PPO

    learner = PPO("MlpPolicy", "FlakyTram-v0", n_steps=512, gamma=1.0, seed=0).learn(15_000)
    score = mdp_agents.score(learner.get_env().envs[0], learner)  # This env has a Monitor.
    assert score == mdp_agents.score(tram, learner)
    assert score.optimal_value == pytest.approx(-22 / 3)
    assert score.regret < 5  # The random policy has regret 72.


def test_maskable_ppo_takes_only_available_actions():
    from sb3_contrib import MaskablePPO

    env = mdp_gym.MDPEnv(build_branching_model())  # It raises on an unavailable action.
    learner = MaskablePPO("MlpPolicy", env, n_steps=256, gamma=1.0, seed=0).learn(5000)
    assert mdp_agents.score(env, learner).regret == pytest.approx(0, abs=1e-9)


def test_ppo_with_one_hot_observations_is_scored():
    from stable_baselines3 import PPO

    env = gym.wrappers.FlattenObservation(gym.make("FrozenLake-v1", is_slippery=False))
    learner = PPO("MlpPolicy", env, n_steps=512, seed=0).learn(10_000)
    result = mdp_agents.score(env, learner)
    assert result == mdp_agents.score(learner.get_env(), learner)
    assert result.value == mdp_agents.rollout(env, learner).utility
    assert result.optimal_value == 1

    def get_probabilities(observation):
        batch, _ = learner.policy.obs_to_tensor(observation)
        return learner.policy.get_distribution(batch).distribution.probs[0]

    assert 0 < mdp_agents.score(env, get_probabilities).value < 1


def test_maskable_ppo_receives_custom_action_masks():
    from sb3_contrib import MaskablePPO
    from sb3_contrib.common.wrappers import ActionMasker

    env = ActionMasker(gym.make("Taxi-v4"), lambda env: env.unwrapped.action_mask(env.unwrapped.s))
    assert mdp_agents.score(env, MaskablePPO("MlpPolicy", env, seed=0)).value > -200.001


def test_recurrent_ppo_state_is_carried_between_steps():
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.evaluation import evaluate_policy

    learner = RecurrentPPO(
        "MlpLstmPolicy", gym.make("CliffWalking-v1", max_episode_steps=30), seed=1
    )
    env = learner.get_env()
    expected_return, _ = evaluate_policy(learner, env, 1)
    assert mdp_agents.monte_carlo_evaluation(env, learner, 2).mean == expected_return
    with pytest.raises(ValueError, match="recurrent"):
        mdp_agents.score(env, learner)


def test_monitor_logs_episode_regret():
    from stable_baselines3 import PPO
    from stable_baselines3.common.monitor import Monitor

    env = Monitor(
        mdp_agents.RecordRegret(gym.make("DiceGame-v0")), info_keywords=("episode_regret",)
    )
    learner = PPO("MlpPolicy", env, n_steps=64, seed=0).learn(64)
    logged_regrets = {round(episode["episode_regret"], 9) for episode in learner.ep_info_buffer}
    assert logged_regrets == {0, 2}  # Quitting has Q value 10, and the optimal value is 12.
    assert mdp_agents.score(learner.get_env(), learner).optimal_value == pytest.approx(12)


@pytest.mark.parametrize("frame_count", [1, 2, 3])
def test_score_applies_vector_env_observation_wrappers(frame_count):
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

    lake = gym.wrappers.FlattenObservation(gym.make("FrozenLake-v1", is_slippery=False))
    normalized_env = VecNormalize(DummyVecEnv([lambda: lake]), norm_reward=False)
    env = VecFrameStack(normalized_env, frame_count)
    learner = PPO("MlpPolicy", env, n_steps=512, seed=0).learn(6000)
    sample_count = normalized_env.obs_rms.count
    result = mdp_agents.score(env, learner)
    assert normalized_env.obs_rms.count == sample_count
    normalized_env.training = False
    expected_return, _ = evaluate_policy(learner, env, 1, warn=False)
    assert result.value == expected_return
    assert result.regret == 0


@pytest.mark.parametrize("channels_order", ["first", "last"])
def test_single_env_matches_vector_env_observations(channels_order):
    from stable_baselines3.common import vec_env

    from mdp_gym.introspection.sb3_adapter import to_single_env

    def make_env():
        image = gym.spaces.Box(0, 255, (5, 4, 3), np.uint8)
        space = gym.spaces.Dict({"image": image, "location": gym.spaces.Box(0, 9, (1,))})
        pixels = np.arange(60, dtype=np.uint8).reshape(5, 4, 3)
        return gym.wrappers.TransformObservation(
            gym.make("FlakyTram-v0"),
            lambda state: {"image": pixels + state, "location": np.float32([state])},
            space,
        )

    env = vec_env.VecTransposeImage(vec_env.DummyVecEnv([make_env]))
    env = vec_env.VecNormalize(env, training=False, norm_obs_keys=["location"], clip_obs=2)
    env = vec_env.VecFrameStack(env, 3, channels_order)
    env.reset()
    expected_batches = [copy.deepcopy(env.step([0])[0]) for _ in range(4)]
    single_env = to_single_env(env)
    single_env.reset()
    for batch in expected_batches:
        observation = single_env.step(0)[0]
        assert all(np.array_equal(observation[key], batch[key][0]) for key in batch)
