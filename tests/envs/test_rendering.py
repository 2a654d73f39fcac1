"""Tests of the render modes."""

from importlib.util import find_spec

import gymnasium as gym
import numpy as np
import pytest
from examples import build_model

import mdp_agents
from mdp_gym import MDPEnv


def test_ansi_frame_shows_state_and_last_step():
    env = gym.make("FlakyTram-v0", render_mode="ansi")
    env.reset()
    env.step(0)
    assert env.render() == "1 [2] 3 4 5 6 7 8 9 10\naction 'walk', reward -1\n"


def test_ansi_frame_omits_distant_locations():
    env = gym.make("FlakyTram-v0", num_locs=5000, render_mode="ansi")
    env.reset(options={"state": 2000})
    assert env.render().startswith("... 1993 ")


def test_ansi_frame_escapes_control_characters():
    env = MDPEnv(build_model(("\x1b[2J", "go", "end", 1, 0)), render_mode="ansi")
    env.reset()
    assert "\x1b" not in env.render()


@pytest.mark.parametrize("env_id", ["FlakyTram-v0", "DiceGame-v0", None])
def test_rgb_frame_changes_with_state(env_id):
    if env_id:
        env = gym.make(env_id, render_mode="rgb_array")
    else:  # these labels are invalid as mathtext
        env = MDPEnv(build_model(("$\\frac{$", "$x", "end", 1, 0)), render_mode="rgb_array")
    env.reset()
    first_frame = env.render()
    env.step(0)
    assert first_frame.shape == (256, 640, 3)
    assert first_frame.dtype == np.uint8
    assert (first_frame != env.render()).any()


@pytest.mark.skipif(not find_spec("moviepy"), reason="requires the video dependency group")
def test_record_video_writes_file(tmp_path):
    env = gym.make("FlakyTram-v0", render_mode="rgb_array")
    env = gym.wrappers.RecordVideo(env, tmp_path / "videos")
    mdp_agents.rollout(env, mdp_agents.solve(env).policy, seed=0)
    env.close()
    [video_path] = tmp_path.glob("videos/*.mp4")
    assert video_path.stat().st_size > 1000
