"""The states of an explored model are ordered and looked up by their observations."""

import gymnasium as gym
import numpy as np
import pytest
from custom_envs import ChaseEnv
from gymnasium import spaces, wrappers

from mdp_agents import greedy_policy, labelled_policy, score, solve
from mdp_gym import explore


@pytest.mark.slow
def test_one_hot_observations_keep_state_order():
    lake = gym.make("FrozenLake-v1")
    expected = solve(lake)
    env = wrappers.FlattenObservation(lake)
    assert solve(env).values == pytest.approx(expected.values)
    expected_score = score(
        env, lambda observation: expected.q_values[observation.argmax()].argmax()
    )
    assert score(env, greedy_policy(env, expected.q_values)) == expected_score


def test_multi_discrete_observations_keep_state_order():
    lake = gym.make("FrozenLake-v1")
    expected = solve(lake)
    env = wrappers.TransformObservation(
        lake, lambda state: np.array(divmod(state, 4)), spaces.MultiDiscrete([4, 4])
    )
    assert solve(env).values == pytest.approx(expected.values)
    policy = greedy_policy(env, expected.q_values.reshape(4, 4, 4))
    assert policy(np.array([3, 2])) == expected.policy(14)


def test_q_table_is_indexed_by_tuple_observation():
    def select_threshold_action(observation):
        return int(observation[0] < 17)

    env = explore(gym.make("Blackjack-v1"))
    q_table = np.zeros((32, 11, 2, 2))
    q_table[:17, ..., 1] = 1
    expected_score = score(env, lambda observation: observation[0] < 17)
    assert score(env, greedy_policy(env, q_table)) == expected_score
    assert score(env, labelled_policy(env, select_threshold_action)).regret > 0


def test_solution_is_queried_by_dict_observation():
    solution = solve(ChaseEnv())
    observation = {"agent": np.array([0, 0]), "target": np.array([2, 0])}
    assert solution.value_of(observation) == -2
    assert solution.action_of(observation) == 0
    assert solution.q_values_of(observation).tolist() == [-2, -4, -3, -3]


def test_query_by_observation_matches_query_by_label():
    solution = solve(gym.make("DiceGame-v0"), horizon=2)
    assert solution.q_values_of(0, t=1).tolist() == solution.q_values_of("in", t=1).tolist()
    assert solution.value_of("in", t=1) == 10
