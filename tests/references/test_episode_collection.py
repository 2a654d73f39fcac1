"""`collect_episodes`, from tables and through `env.step`."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from dense_chains import make_dense_problem

import mdp_agents
import mdp_gym
from mdp_agents import collect_episodes
from mdp_agents.references import table_episodes


def check_episode_structure(episodes):
    is_last = np.diff(episodes.episode_ids, append=-1) != 0
    assert np.array_equal(episodes.terminated ^ episodes.truncated, is_last)
    continues = ~is_last[:-1]
    assert np.array_equal(
        episodes.next_observations[:-1][continues], episodes.observations[1:][continues]
    )


def test_frequencies_match_the_model():
    problem = make_dense_problem(0, 1)
    episodes = collect_episodes(problem.model, problem.policy, 4000, seed=0, horizon=4)
    check_episode_structure(episodes)
    pairs = episodes.observations, episodes.actions
    assert episodes.action_probs == pytest.approx(problem.policy[pairs])
    assert episodes.rewards == pytest.approx(problem.rewards[pairs])
    assert np.array_equal(episodes.terminated, episodes.next_observations == 5)
    assert np.bincount(episodes.episode_ids).max() == 4
    counts = np.zeros(problem.transitions.shape)
    np.add.at(counts, (*pairs, episodes.next_observations), 1)
    visits = mdp_agents.occupancy(problem.model, problem.policy, horizon=4)
    expected = 4000 * visits[..., None] * problem.transitions
    assert (np.abs(counts - expected) <= 5 * np.sqrt(expected) + 1).all()


def test_episodes_do_not_depend_on_the_batch_size(monkeypatch):
    problem = make_dense_problem(1, 1)
    expected = collect_episodes(problem.model, problem.policy, 30, seed=1)
    monkeypatch.setattr(table_episodes, "_BATCH_SIZE", 7)
    np.testing.assert_equal(
        vars(collect_episodes(problem.model, problem.policy, 30, seed=1)), vars(expected)
    )


def test_time_dependent_policy():
    policy = mdp_agents.TabularPolicy([[0] * 7, [1] * 7, [0] * 7], timed=True)
    episodes = collect_episodes(gym.make("mdp_gym/Baird-v0"), policy, 2)
    assert episodes.actions.tolist() == [0, 1, 0] * 2
    assert episodes.truncated.tolist() == [False, False, True] * 2


def test_invalid_action_is_logged_as_the_env_steps_it():
    rows = [("a", "go", "b", 1, 2), ("b", "back", "a", 1, 0)]
    env = mdp_gym.MDPEnv(mdp_gym.from_transitions(rows, start="a"), invalid_action_reward=-7)
    episodes = collect_episodes(env, [0, 0], 1)
    assert episodes.rewards.tolist() == [2, -7]
    assert episodes.next_observations.tolist() == [1, 1]
    assert episodes.terminated.tolist() == [False, True]


def test_nonterminating_policy_requires_a_horizon():
    with pytest.raises(ValueError, match="pass horizon"):
        collect_episodes(gym.make("mdp_gym/Baird-v0"), [0] * 7, 1)


@pytest.mark.parametrize("is_explored", [False, True])
def test_tuple_observations_feed_from_experience(is_explored):
    env = gym.make("Blackjack-v1")
    problem = mdp_gym.explore(env) if is_explored else env
    episodes = collect_episodes(problem, lambda _: [0.25, 0.75], 200, seed=0)
    check_episode_structure(episodes)
    assert all(env.observation_space.contains(tuple(row)) for row in episodes.observations)
    assert np.array_equal(episodes.action_probs, np.where(episodes.actions, 0.75, 0.25))
    model = mdp_gym.from_experience(episodes, env=env, unseen_value=0)
    assert tuple(episodes.observations[0]) in model.states


def test_continuous_env_is_stepped_and_restored():
    env = gym.make("Pendulum-v1")
    env.reset(seed=0)
    state = env.unwrapped.state.copy()
    episodes = collect_episodes(env, lambda observation: -observation[2:] / 4, 2, seed=0, horizon=5)
    check_episode_structure(episodes)
    assert episodes.observations.shape == (10, 3)
    assert np.array_equal(episodes.actions, -episodes.observations[:, 2:] / 4)
    assert episodes.action_probs.tolist() == [1] * 10
    assert np.array_equal(env.unwrapped.state, state)


def test_function_that_samples_is_rejected():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="action_probs is unknown"):
        collect_episodes(gym.make("CartPole-v1"), lambda _: rng.integers(2), 5, seed=0)


@pytest.mark.slow
def test_results_on_a_discretized_env_say_that_they_are_approximate():
    car = gym.make("MountainCar-v0")
    env = mdp_gym.discretize(car, 20)
    policy = mdp_agents.solve(env).policy
    results = [
        collect_episodes(env, policy, 2, seed=0),
        mdp_agents.compute_td_fixed_point(env, policy, lambda observation: [1, *observation]),
        pickle.loads(pickle.dumps(mdp_agents.score(env, policy))),
    ]
    assert all("not to the real env" in repr(result) for result in results)
    assert repr(collect_episodes(car, policy, 2, seed=0)).endswith("transitions)")
    assert mdp_agents.compute_state_distribution(env, policy, 5).sum() == pytest.approx(6)
    assert np.isfinite(mdp_agents.compute_policy_gradient(env, policy)).all()
