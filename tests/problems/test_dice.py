"""Tests of the dice game against the lecture's values, and of its edge cases."""

import math

import gymnasium as gym
import numpy as np
import pytest

from mdp_agents import always_quit, always_stay, policy_evaluation, q_values, trace


def test_constant_policy_values(dice):
    assert policy_evaluation(dice, always_quit).start_value == 10
    assert policy_evaluation(dice, always_stay).start_value == pytest.approx(12)


def test_optimal_policy_stays(dice, planner):
    solution = planner(dice)
    assert solution.policy(0) == 1
    np.testing.assert_allclose(solution.q_values, [[10, 12], [0, 0]])


def test_q_values_of_arbitrary_state_values(dice):
    assert q_values(dice, [3, 0])[0] == pytest.approx([10, 6])


def test_trace_lengths_match_lecture(dice):
    assert len(trace(dice, always_stay).distances) == 39
    assert len(trace(dice).distances) == 30


def test_nonterminating_game_has_infinite_value(planner):
    assert planner(gym.make("DiceGame-v0", end_prob=0)).start_value == math.inf
