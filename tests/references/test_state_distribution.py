"""`compute_state_distribution`, against products of transition matrices."""

import gymnasium as gym
import numpy as np
import pytest
from dense_chains import make_dense_problem

import mdp_agents
import mdp_gym
from mdp_agents import compute_state_distribution


@pytest.mark.parametrize("horizon", [0, 5])
def test_time_dependent_policy(horizon):
    problem = make_dense_problem(0, 0.5)
    rules = [make_dense_problem(seed, 0.5).policy for seed in range(5)]
    expected = [problem.model.start]
    for rule in rules[:horizon]:
        matrix, _ = problem.compute_chain(rule)
        matrix[-1, -1] = 1
        expected.append(expected[-1] @ matrix)
    policy = mdp_agents.TabularPolicy(rules, timed=True)
    actual = compute_state_distribution(problem.model, policy, horizon)
    assert actual == pytest.approx(np.array(expected))


def test_discount_weights_the_rows():
    actual = compute_state_distribution(mdp_gym.DiceGameMDP(), [1, 1], 2, discount=0.5)
    assert actual.sum(axis=1) == pytest.approx([1, 0.5, 0.25])


def test_episode_stays_where_it_terminates_in_a_nonterminal_state():
    env = gym.make("CliffWalking-v1")
    actual = compute_state_distribution(env, mdp_agents.solve(env).policy, 20)
    assert actual.argmax(axis=1).tolist() == [36, *range(24, 36), *[47] * 8]
    assert actual.max(axis=1).tolist() == [1] * 21


def test_invalid_action_keeps_the_state():
    rows = [("a", "go", "b", 1, 0), ("b", "back", "a", 1, 0)]
    env = mdp_gym.MDPEnv(mdp_gym.from_transitions(rows, start="a"), invalid_action_reward=-1)
    actual = compute_state_distribution(env, np.full((2, 2), 0.5), 2)
    assert actual.tolist() == [[1, 0], [0.5, 0.5], [0.75, 0.25]]


@pytest.mark.parametrize(("horizon", "message"), [(-1, "horizon"), (10**12, "too much memory")])
def test_invalid_horizon(horizon, message):
    with pytest.raises(ValueError, match=message):
        compute_state_distribution(mdp_gym.DiceGameMDP(), [0, 0], horizon)
