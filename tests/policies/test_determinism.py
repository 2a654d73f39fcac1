"""Detection of policy functions that sample their actions."""

import itertools
import random
import time

import numpy as np
import pytest

from mdp_agents import labelled_policy, policy_evaluation, score


class EpsilonAgent:
    """Takes action 1 with probability `epsilon`. It draws a number even if `epsilon` is 0."""

    def __init__(self, rng, epsilon):
        self.rng = rng
        self.epsilon = epsilon

    def select_action(self, observation):
        return int(self.rng.random() < self.epsilon)


@pytest.mark.parametrize("seed", range(5))
def test_rare_exploration_is_detected(tram, seed):
    for rng in (np.random.default_rng(seed), random.Random(seed), random, np.random):
        with pytest.raises(ValueError, match="different actions"):
            score(tram, EpsilonAgent(rng, 0.001).select_action)


def test_sampling_from_stateless_generator_is_detected(tram):
    with pytest.raises(ValueError, match="different actions"):
        score(tram, lambda observation: int(random.SystemRandom().random() < 0.02))


def test_sampling_from_default_argument_is_detected(tram):
    generator = np.random.default_rng(0)
    with pytest.raises(ValueError, match="different actions"):
        policy_evaluation(tram, lambda observation, rng=generator: rng.integers(2))


def test_sampling_in_labelled_rule_is_detected(tram):
    with pytest.raises(ValueError, match=r"\{action: probability\}"):
        labelled_policy(tram, lambda state: random.choice(["walk", "tram"]))


def test_draw_that_does_not_affect_action_is_accepted(tram):
    assert score(tram, EpsilonAgent(random.Random(0), 0).select_action).value == -9


def test_detection_does_not_depend_on_the_clock(tram, monkeypatch):
    monkeypatch.setattr(time, "perf_counter", itertools.count(step=100).__next__)
    with pytest.raises(ValueError, match="different actions"):
        score(tram, EpsilonAgent(random.Random(3), 2e-4).select_action)
