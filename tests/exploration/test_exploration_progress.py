"""A slow search logs an estimate of its remaining time."""

import logging

from custom_envs import make_one_step_env

from mdp_gym import explore
from mdp_gym.exploration import progress


def test_slow_search_logs_remaining_time(monkeypatch, caplog):
    monkeypatch.setattr(progress, "_MIN_LOG_INTERVAL_SECONDS", 0.0)
    with caplog.at_level(logging.WARNING, "mdp_gym"):
        explore(make_one_step_env(lambda rng: rng.integers(2, size=10).sum()))
    assert "will take about" in caplog.text
