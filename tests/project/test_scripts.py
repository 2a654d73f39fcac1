"""The example scripts."""

import gymnasium as gym
import pytest
from subprocesses import run_python

import mdp_agents

pytestmark = pytest.mark.slow


def test_lecture_script_prints_lecture_results():
    output = run_python("scripts/lecture.py").stdout
    for expected in (
        "-1.99609375",
        "-12 exactly",
        "28 sweeps",
        "58.9744",
        "-42",
        "27.28",
        "39 sweeps",
    ):
        assert expected in output


def test_q_learning_script_reaches_zero_regret(tmp_path):
    plot_path = tmp_path / "regret.png"
    output = run_python("scripts/q_learning.py", "--seeds", "2", "--plot", plot_path).stdout
    regrets = [float(line.split()[-1]) for line in output.splitlines()]
    assert len(regrets) == 5
    assert regrets[0] == 0
    assert plot_path.exists()


def test_dask_script_matches_single_process():
    output = run_python("scripts/dask_sweep.py").stdout
    env = gym.make("FlakyTram-v0")
    policy = mdp_agents.tram_if_possible(env)
    estimate = mdp_agents.monte_carlo_evaluation(env, policy, 10**6, seed=0)
    assert repr(estimate.mean) in output
    assert "num_locs=10 failure_prob=0.4: -7.3333" in output
    curve = mdp_agents.learning_curve(env, mdp_agents.Sarsa, 200)
    assert repr(float(curve.returns.mean())) in output
